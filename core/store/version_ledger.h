// The versions of one Zarr array's objects, as one call has seen them. It passes what is read to a
// ChangeWatch and, once it is opened, also keeps what the cache needs: see cache/storage.h.
// Thread-safe.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <optional>

#include "tenfold/core/cache/entry.h"
#include "tenfold/core/store/change_watch.h"

namespace tenfold {

// Whether any later change to an object that was just read will show in its version. `is_vouched`
// is the store's word for a local one.
bool VersionProves(const Store& store, const ObjectInfo& object, bool is_vouched);

// `object` is null if it is absent.
cache::Stamp StampOf(const Store& store, const ObjectInfo* object);

class VersionLedger {
 public:
  VersionLedger(const std::shared_ptr<const ObjectGrid>& grid, std::vector<Anchor> anchors)
      : grid_(grid), watch_(grid, std::move(anchors)) {}

  [[nodiscard]] const ObjectGrid& grid() const { return *grid_; }

  // For an immutable mount: nothing is noted or checked from now on.
  void Trust() { is_trusted_ = true; }
  // Keeps the versions of what is read from now on.
  void Open() { is_open_ = true; }

  // The read of an object that Note will be given.
  [[nodiscard]] ObjectRead ReadOf(const Dims& position, ByteRange range) const {
    return {grid_->KeyAt(position), range, "", /*wants_vouching=*/is_open_};
  }
  // As in ChangeWatch.
  absl::Status Note(const ObjectRead& asked, const absl::StatusOr<Blob>& read);
  absl::Status Check() { return is_trusted_ ? absl::OkStatus() : watch_.Check(); }

  // As in cache::Storage.
  absl::Status Look(std::span<const std::string> names);
  [[nodiscard]] bool Has(const cache::Dependency& object) const;
  [[nodiscard]] bool Use(const cache::Dependency& object);
  [[nodiscard]] std::optional<cache::Dependencies> UsedIn(const Dims& origin,
                                                          const Dims& shape) const;

 private:
  struct Record {
    std::optional<cache::Stamp> stamp;  // Nothing if its version proves nothing, or it had two.
    bool is_used = false;
    std::optional<ObjectInfo> object;  // As Look found it, until it is used.
  };

  // Nothing unless it names an object of the grid.
  [[nodiscard]] std::optional<int64_t> NumberOf(const std::string& name) const;

  const std::shared_ptr<const ObjectGrid> grid_;
  ChangeWatch watch_;
  std::atomic<bool> is_trusted_ = false;
  std::atomic<bool> is_open_ = false;
  std::atomic<bool> has_gaps_ = false;  // Whether something was read that has no record.

  mutable Mutex mutex_;
  std::map<int64_t, Record> records_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tenfold
