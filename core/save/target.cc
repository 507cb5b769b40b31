#include "tenfold/core/save/target.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "tenfold/core/save/disk.h"
#include "tenfold/core/source/place.h"
#include "tenfold/core/store/local.h"

namespace tenfold::save {
namespace {

absl::StatusOr<DataRoot::Entry> FindEntry(const Store& store, std::string key,
                                          bool makes_directories) {
  while (key.size() > 1 && key.ends_with('/')) key.pop_back();
  absl::StatusOr<DataRoot::Entry> entry = FindLocalEntry(store, key);
  const size_t slash = key.rfind('/');
  if (!absl::IsNotFound(entry.status()) || !makes_directories || slash == std::string::npos ||
      slash == 0)
    return entry;
  TENFOLD_ASSIGN_OR_RETURN(const DataRoot::Entry holder,
                           FindEntry(store, key.substr(0, slash), true));
  if (mkdirat(holder.directory, holder.name.c_str(), 0777) != 0 && errno != EEXIST)
    return WriteError();
  return FindLocalEntry(store, key);
}

bool HasZarrMetadata(int directory) {
  return std::ranges::any_of(std::array{"zarr.json", ".zgroup", ".zarray"}, [&](const char* name) {
    struct stat info{};
    return fstatat(directory, name, &info, 0) == 0 && S_ISREG(info.st_mode);
  });
}

// A stray zarr.json does not make a store of a directory that holds other things.
absl::Status CheckIsZarrStore(int directory) {
  if (!HasZarrMetadata(directory)) {
    return absl::FailedPreconditionError(
        "it is a directory but no Zarr store, so it is never replaced");
  }
  TENFOLD_ASSIGN_OR_RETURN(const std::vector<std::string> names, NamesIn(directory));
  for (const std::string& name : names) {
    constexpr auto kOwn = std::to_array<std::string_view>(
        {"zarr.json", ".zgroup", ".zarray", ".zattrs", ".zmetadata", ".DS_Store"});
    const bool is_chunk =
        name.find_first_not_of(".0123456789", name[0] == 'c' ? 1 : 0) == std::string::npos;
    if (is_chunk || std::ranges::count(kOwn, name) > 0 ||
        HasZarrMetadata(OpenDirectory(directory, name).get()))
      continue;
    return absl::FailedPreconditionError(
        "it holds " + Quoted(name) + ", which is no part of a Zarr store, so it is never replaced");
  }
  return absl::OkStatus();
}

// Whether `outer` is `inner`, or a directory above it.
bool Encloses(const std::filesystem::path& outer, const std::string& inner) {
  std::error_code error;
  for (auto path = std::filesystem::weakly_canonical(inner, error); path.has_relative_path();
       path = path.parent_path()) {
    if (std::filesystem::equivalent(outer, path, error)) return true;
  }
  return false;
}

}  // namespace

absl::StatusOr<Target> Target::Find(const Sources& sources, const std::string& path,
                                    bool makes_directories) {
  const absl::StatusOr<source::Place> place = sources.places().Find(path);
  if (!sources.enabled() || (place.ok() && !place->may_write)) {
    return absl::PermissionDeniedError(
        "nothing may be written there; that takes a mount that is marked #writable, and a token "
        "that is not read-only");
  }
  TENFOLD_RETURN_IF_ERROR(place.status());
  if (place->store->is_remote()) {
    return absl::UnimplementedError(
        "a save goes only to a directory, not to S3; save it there and copy it");
  }
  TENFOLD_ASSIGN_OR_RETURN(const DataRoot::Entry entry,
                           FindEntry(*place->store, place->key, makes_directories));
  if (entry.name.empty() || entry.name == ".")
    return absl::InvalidArgumentError("it must end in a name");
  Descriptor directory = OpenDirectory(entry.directory, ".");
  if (directory.get() < 0) return WriteError();
  return Target{std::move(directory), entry.name, LocalPath(*place->store, place->key)};
}

absl::StatusOr<std::optional<struct stat>> Target::FindReplaced(bool is_store,
                                                                bool overwrite) const {
  struct stat info{};
  if (fstatat(directory.get(), name.c_str(), &info, AT_SYMLINK_NOFOLLOW) != 0) {
    if (errno == ENOENT) return std::nullopt;
    return WriteError();
  }
  if (!(is_store ? S_ISDIR(info.st_mode) : S_ISREG(info.st_mode))) {
    return absl::FailedPreconditionError(
        is_store ? "it exists and is no directory, so no store replaces it"
                 : "it exists and is no regular file, so no file replaces it");
  }
  if (is_store)
    TENFOLD_RETURN_IF_ERROR(CheckIsZarrStore(OpenDirectory(directory.get(), name).get()));
  if (!overwrite) return absl::AlreadyExistsError("it exists; set overwrite to replace it");
  return info;
}

absl::Status Target::CheckIsNoInput(const std::vector<std::string>& inputs) const {
  std::error_code error;
  const bool exists = std::filesystem::exists(local_path, error);
  for (const std::string& input : inputs) {
    if ((exists && Encloses(local_path, input)) ||
        (std::filesystem::is_directory(input, error) && Encloses(input, local_path))) {
      return absl::FailedPreconditionError("this call reads it; save under another name");
    }
  }
  return absl::OkStatus();
}

}  // namespace tenfold::save
