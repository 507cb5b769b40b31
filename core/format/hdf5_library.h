// The way into the HDF5 library. It reads through a driver of ours, which serves one StoredFile and
// nothing else, so no name in a file leads anywhere. File and LockLibrary are thread-safe; the rest
// may be called only within File::With.
#pragma once

#include <hdf5.h>

#include <map>
#include <mutex>
#include <utility>

#include "absl/functional/function_ref.h"
#include "tenfold/core/format/container.h"

namespace tenfold::format::hdf5 {

// One for the process. It is never held while waiting for a network, nor across a fork.
std::unique_lock<std::mutex> LockLibrary();

class File {
 public:
  explicit File(StoredFile stored);

  [[nodiscard]] const StoredFile& stored() const { return stored_; }

  // Opens the file, calls `work` under the lock, and closes it, since an open file takes half a
  // megabyte. If `work` needs remote bytes that are not here, the library's call fails, they are
  // fetched without the lock, and `work` starts again.
  absl::Status With(absl::FunctionRef<absl::Status(hid_t file)> work) const;

  using Blocks = std::map<int64_t, std::shared_ptr<const std::vector<std::byte>>>;

 private:
  StoredFile stored_;
  std::string id_;  // Of no other File in the process.
};

// Whether a read has failed, so that what `work` finds from now on must not be kept.
bool Interrupted();

// Owns an identifier.
class Id {
 public:
  Id() = default;
  explicit Id(hid_t id) : id_(id) {}
  Id(Id&& other) noexcept : id_(std::exchange(other.id_, H5I_INVALID_HID)) {}
  Id& operator=(Id&& other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }
  ~Id() {
    if (id_ >= 0) H5Idec_ref(id_);
  }

  operator hid_t() const { return id_; }

 private:
  hid_t id_ = H5I_INVALID_HID;
};

// These take what a call has just returned. If that is negative, DATA_LOSS has the library's cause.
absl::Status Check(int64_t result);
absl::StatusOr<Id> Own(hid_t result);

// NOT_FOUND if there is no such object. A path through an external link is refused.
absl::StatusOr<Id> OpenObject(hid_t file, const std::string& path);

struct ChunkPlace {
  uint64_t offset = 0;  // From the start of the file, user block included.
  uint64_t length = 0;  // 0 if the chunk was never written.
  uint32_t skipped_filters = 0;
};
absl::StatusOr<ChunkPlace> FindChunk(hid_t dataset, const hsize_t* first_element);

}  // namespace tenfold::format::hdf5
