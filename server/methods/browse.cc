// Browse: the mounts that a caller may read, and what lies in their folders.
#include <algorithm>
#include <filesystem>
#include <system_error>

#include "server/methods/jobs.h"
#include "tenfold/core/format/json.h"
#include "tenfold/core/io/shown_path.h"
#include "tenfold/core/source/place.h"
#include "tenfold/core/store/local.h"

namespace tenfold::server {
namespace {

constexpr int kMaxBrowsedEntries = 1000;
// A store lists a folder whole, up to kMaxListedEntries.
constexpr int64_t kFolderBytes = 16 * kMiB;

// False once the reply is full.
bool AddEntry(const v1::BrowseRequest& request, const std::string& name, const std::string& path,
              bool is_folder, v1::BrowseResponse& reply) {
  // A request could not name what is not UTF-8.
  if (name <= request.after() || format::ValidUtf8(name) != name) return true;
  if (reply.entries_size() == kMaxBrowsedEntries) {
    reply.set_next(reply.entries(kMaxBrowsedEntries - 1).name());
    return false;
  }
  v1::BrowseResponse::Entry& entry = *reply.add_entries();
  entry.set_name(name);
  entry.set_path(path);
  entry.set_is_folder(is_folder);
  return true;
}

v1::BrowseResponse BrowseMounts(const source::Places& places, const v1::BrowseRequest& request) {
  std::vector<std::string> names;
  for (const source::Place& root : places.roots()) names.push_back(root.mount->name);
  std::ranges::sort(names);
  v1::BrowseResponse reply;
  for (const std::string& name : names) {
    if (!AddEntry(request, name, name == source::kDataRootName ? name : name + ":", true, reply))
      break;
  }
  return reply;
}

absl::StatusOr<v1::BrowseResponse> BrowseFolder(const source::Places& places,
                                                const v1::BrowseRequest& request) {
  StorageMeter::NoteSource(PathAsShown(request.path()));
  TENFOLD_RETURN_IF_ERROR(places.CheckAny());
  TENFOLD_ASSIGN_OR_RETURN(source::Place folder, places.Find(request.path()));
  if (folder.key == ".") folder.key.clear();
  const std::vector<std::string> marks = {folder.Child("zarr.json").key,
                                          folder.Child(".zgroup").key, folder.Child(".zarray").key};
  v1::BrowseResponse reply;
  // A store's own entries are its arrays or its chunks, which may be millions.
  const absl::StatusOr<ObjectInfos> found = folder.store->StatAll(marks);
  reply.set_is_dataset(found.ok() &&
                       std::ranges::any_of(*found, &std::optional<ObjectInfo>::has_value));
  if (reply.is_dataset()) return reply;

  const absl::StatusOr<std::vector<StoreEntry>> entries = folder.store->List(folder.key);
  if (!folder.key.empty() && (!entries.ok() || entries->empty())) {
    reply.set_is_dataset(folder.store->Stat(folder.key).ok());
    if (reply.is_dataset()) return reply;
  }
  TENFOLD_RETURN_IF_ERROR(entries.status());
  // A store lists an absent folder as an empty one. In a bucket the two are the same.
  if (std::error_code ignored;
      entries->empty() && !folder.store->is_remote() && !folder.key.empty() &&
      !std::filesystem::is_directory(LocalPath(*folder.store, folder.key), ignored)) {
    return absl::NotFoundError("there is no such folder");
  }
  for (const auto& [name, is_directory] : *entries) {
    // Alone, a name with a colon could pass for one in a mount.
    const bool is_bare =
        request.path() == source::kDataRootName && name.find(':') == std::string::npos;
    if (!AddEntry(request, name, is_bare ? name : folder.Child(name).Path(),
                  is_directory && !name.ends_with(".zarr"), reply))
      break;
  }
  return reply;
}

}  // namespace

JobOr<v1::BrowseResponse> MakeJob(Opener& opener, const v1::BrowseRequest& request) {
  const source::Places& places = opener.scope().caller.sources.places();
  if (request.path().empty()) {
    return Job<v1::BrowseResponse>{{.reply_bytes = 64 * kKiB},
                                   [&](proto::Payloads&) { return BrowseMounts(places, request); }};
  }
  const int64_t entry_bytes = 3 * (std::ssize(request.path()) + kKiB);
  return Job<v1::BrowseResponse>{
      {kMaxBrowsedEntries * entry_bytes, kFolderBytes, kSlowWork},
      [&](proto::Payloads&) -> absl::StatusOr<v1::BrowseResponse> {
        absl::StatusOr<v1::BrowseResponse> reply = BrowseFolder(places, request);
        if (reply.ok()) return reply;
        return FieldError(reply.status().code(), "path", CauseOf(reply.status()));
      }};
}

}  // namespace tenfold::server
