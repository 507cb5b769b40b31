#include "tenfold/core/source/place.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "tenfold/core/io/shown_path.h"
#include "tenfold/core/source/immutable_store.h"
#include "tenfold/core/store/local.h"
#include "tenfold/core/store/remote.h"
#include "tenfold/core/store/url.h"

namespace tenfold::source {
namespace {

bool IsUrl(const std::string& text) {
  const size_t end = text.find("://");
  return end != std::string::npos && IsMountName(text.substr(0, end));
}

std::string LocalRoot(const std::string& directory) {
  std::array<char, HOST_NAME_MAX + 1> host{};
  gethostname(host.data(), HOST_NAME_MAX);
  struct stat info{};
  stat(directory.c_str(), &info);
  return absl::StrCat(host.data(), " ", info.st_dev, " ", info.st_ino);
}

absl::StatusOr<Place> PlaceAt(const std::string& location, const S3Choices& s3, WebSettings web,
                              const std::shared_ptr<StoreTally>& tally) {
  if (location.starts_with("s3://")) {
    TENFOLD_ASSIGN_OR_RETURN(const S3Settings settings, S3Settings::Resolve(s3, tally));
    TENFOLD_ASSIGN_OR_RETURN(SharedStore store, S3Store(location, settings));
    return Place{std::move(store), settings.endpoint + " " + location,
                 settings.credentials != nullptr ? settings.credentials->id() : ""};
  }
  if (location.starts_with("http://") || location.starts_with("https://")) {
    web.tally = tally;
    TENFOLD_ASSIGN_OR_RETURN(SharedStore store, WebStore(location, web));
    return Place{std::move(store), location};
  }
  if (IsUrl(location)) {
    return absl::InvalidArgumentError("the schemes that are read are s3, http and https");
  }
  TENFOLD_ASSIGN_OR_RETURN(SharedStore store, DirectoryStore(location, tally));
  return Place{std::move(store), LocalRoot(location)};
}

// A bucket and a web server would each take "." and "//" in a way of their own.
absl::StatusOr<std::string> RemoteKey(const std::string& path) {
  std::vector<std::string> parts = absl::StrSplit(path, '/', absl::SkipEmpty());
  std::erase(parts, ".");
  if (path.size() < PATH_MAX && path.find('\\') == std::string::npos)
    return absl::StrJoin(parts, "/");
  return absl::InvalidArgumentError("it is too long, or holds a backslash");
}

// Where the last name of a web address starts. Some services want "%2F" between the names of a key.
size_t LastNameOf(const std::string& address) {
  const size_t slash = address.rfind('/');
  const size_t escape = absl::AsciiStrToLower(address).rfind("%2f");
  return escape != std::string::npos && escape > slash ? escape + 3 : slash + 1;
}

absl::StatusOr<Place> PlaceOfUrl(const std::string& url) {
  const bool is_bucket = url.starts_with("s3://");
  const size_t query = is_bucket ? url.size() : std::min(url.find('?'), url.size());
  const std::string address =
      url.substr(0, query) + (url.find('/', url.find("//") + 2) < query ? "" : "/");
  const size_t key = is_bucket ? UrlOrigin(address).size() + 1 : LastNameOf(address);
  const std::string name = address.substr(key);
  TENFOLD_ASSIGN_OR_RETURN(Place place, PlaceAt(address.substr(0, key) + url.substr(query), {},
                                                {.roams = true, .spelled_name = name}, nullptr));
  place.may_write = is_bucket;
  TENFOLD_ASSIGN_OR_RETURN(place.key, RemoteKey(is_bucket ? name : UrlDecoded(name)));
  place.shown = PathAsShown(url);
  place.userinfo = UrlUserinfo(url);
  place.query = url.substr(query);
  return place;
}

absl::StatusOr<Place> PlaceOfMount(Mount mount) {
  TENFOLD_ASSIGN_OR_RETURN(
      Place place, PlaceAt(mount.location, mount.s3, {.redirects = mount.redirects}, mount.tally));
  place.may_write = mount.is_writable;
  place.mount = std::make_shared<Mount>(std::move(mount));
  return place;
}

absl::StatusOr<Place> Inside(Place place, const std::string& path) {
  place.key = path;
  if (place.store->is_remote()) {
    TENFOLD_RETURN_IF_ERROR(CheckStaysInside(path));
    TENFOLD_ASSIGN_OR_RETURN(place.key, RemoteKey(path));
    return place;
  }
  if (path.empty()) place.key = ".";
  // The store confines the path, but lets Zarr's reader have its hidden files.
  const std::string name = path.substr(path.rfind('/') + 1);
  if (name != "..") TENFOLD_RETURN_IF_ERROR(CheckStaysInside(name.substr(0, 2)));
  return place;
}

}  // namespace

Place Place::Child(std::string_view name) const {
  Place child = *this;
  child.key = JoinKey(key, name);
  child.shown = shown.ends_with(':') ? shown + std::string(name) : JoinKey(shown, name);
  return child;
}

std::string Place::Path() const {
  std::string path = shown + query;
  if (!userinfo.empty()) path.insert(path.find("//") + 2, userinfo);
  return path;
}

absl::StatusOr<Places> Places::Create(const SourceOptions& options) {
  Places places;
  places.trusted_ = options.trusted;
  places.cache_ = options.cache;
  if (!options.data_root.empty()) {
    const auto mount = std::make_shared<Mount>(Mount{kDataRootName, options.data_root});
    TENFOLD_ASSIGN_OR_RETURN(SharedStore store, DirectoryStore(mount->location, mount->tally));
    places.unmounted_ = Place{std::move(store), LocalRoot(mount->location)};
    places.unmounted_->mount = mount;
  } else if (options.trusted) {
    places.unmounted_ = Place{FileSystemStore(), LocalRoot("/"), "unconfined"};
    places.confined_ = false;
  }
  if (places.unmounted_) places.unmounted_->may_write = options.trusted;
  for (const std::string& text : options.mounts) {
    TENFOLD_ASSIGN_OR_RETURN(const Mount mount, ParseMount(text));
    const absl::StatusOr<Place> place = PlaceOfMount(mount);
    if (!place.ok()) {
      return absl::Status(place.status().code(),
                          "mount " + Quoted(mount.name) + ": " + CauseOf(place.status()));
    }
    if (!places.mounts_.emplace(mount.name, *place).second) {
      return absl::InvalidArgumentError("two mounts are named " + Quoted(mount.name));
    }
  }
  return places;
}

absl::StatusOr<Places> Places::For(const SourceRights& rights) const {
  Places own;
  own.cache_ = cache_;
  own.is_restricted_ = rights.mounts.has_value();
  own.identity_ = rights.caller;
  std::set<std::string> unknown = rights.mounts.value_or(std::set<std::string>());
  for (Place& place : roots()) {
    const std::string name = place.mount->name;
    if (own.is_restricted_ && unknown.erase(name) == 0) continue;
    absl::StrAppend(&own.identity_, " ", name);
    absl::StrAppend(&place.login, "\n", rights.caller);
    place.may_write &= !rights.is_read_only;
    (name == kDataRootName ? own.unmounted_.emplace() : own.mounts_[name]) = std::move(place);
  }
  if (unknown.empty()) return own;
  return absl::InvalidArgumentError("it names a mount that the server does not have");
}

absl::Status Places::CheckAny() const {
  if (unmounted_ || !mounts_.empty()) return absl::OkStatus();
  if (is_restricted_) return absl::PermissionDeniedError("this token may read no files");
  return absl::FailedPreconditionError(
      "this server reads no files; start it with --data-root or --mount");
}

std::vector<Place> Places::roots() const {
  std::vector<Place> roots;
  if (unmounted_ && confined_) roots.push_back(*unmounted_);
  for (const auto& mount : mounts_) roots.push_back(mount.second);
  return roots;
}

std::vector<std::string> Places::mount_names() const {
  std::vector<std::string> names;
  names.reserve(mounts_.size());
  for (const auto& mount : mounts_) names.push_back(mount.first);
  return names;
}

absl::StatusOr<Place> Places::Find(const std::string& path) const {
  TENFOLD_ASSIGN_OR_RETURN(Place place, Resolve(path));
  place.cache = cache_;
  if (cache_ != nullptr && place.is_immutable() && place.store->is_remote()) {
    place.store = ImmutableStoreAt(place);
  }
  return place;
}

absl::StatusOr<Place> Places::Resolve(const std::string& path) const {
  if (path.empty()) return absl::InvalidArgumentError("it has 0 bytes; give a path");
  if (IsUrl(path)) {
    if (trusted_) return PlaceOfUrl(path);
    return absl::PermissionDeniedError(
        "a server fetches no URL that a caller gives; start it with --mount NAME=LOCATION, and "
        "write NAME:path");
  }
  const size_t colon = path.find(':');
  const auto mount = colon < path.size() ? mounts_.find(path.substr(0, colon)) : mounts_.end();
  if (mount == mounts_.end() && !unmounted_) {
    if (is_restricted_) {
      return absl::PermissionDeniedError(
          "this token reads only its own mounts; write NAME:path, where NAME is one of them: " +
          absl::StrJoin(mount_names(), ", "));
    }
    return absl::FailedPreconditionError(
        "the server has no --data-root; write NAME:path, where NAME is one of its mounts: " +
        absl::StrJoin(mount_names(), ", "));
  }
  Place place = mount != mounts_.end() ? mount->second : *unmounted_;
  place.shown = path;
  if (mount != mounts_.end()) return Inside(std::move(place), path.substr(colon + 1));
  if (confined_) return Inside(std::move(place), path);
  place.key = path;
  return place;
}

absl::Status CheckMount(const Place& root) {
  const std::string& probe = root.mount->probe;
  return probe.empty() ? root.store->Check() : root.store->Stat(probe).status();
}

}  // namespace tenfold::source
