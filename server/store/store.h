// Tensors kept in memory under unguessable handles. Nothing is ever evicted to make room: a tensor
// goes only when it is deleted or has been idle too long. Each has an owner, a name without spaces,
// and to any other its handle means nothing. Thread-safe.
#pragma once

#include <atomic>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "server/store/units.h"
#include "tenfold/core/tensor/logical_type.h"
#include "tenfold/core/tensor/tensor.h"

namespace tenfold::source {
struct Coordinate;
}

namespace tenfold::server {

// That many bytes from the system's secure generator, in hexadecimal.
std::string RandomHex(size_t bytes);

struct HeldTensor {
  TensorView values;
  std::optional<TensorView> mask;  // Bool, and it broadcasts to the values.
  std::vector<std::string> dims;
  std::string attrs_json;
  LogicalType logical_type;
  std::vector<std::shared_ptr<const source::Coordinate>>
      coordinates;  // One for each axis, or none.
};

// It must outlive every reservation and every view that it gave out.
class TensorStore {
 public:
  // What each tensor counts for beyond its buffer.
  static constexpr int64_t kEntryBytes = 1024;

  struct Usage {
    int64_t tensors = 0;
    int64_t bytes = 0;  // Including uploads in progress, and deleted tensors still in use.
    int64_t expired = 0;
  };

  TensorStore(int64_t capacity_bytes, Duration idle_timeout)
      : capacity_(capacity_bytes), idle_timeout_(idle_timeout) {}

  struct Room {
    std::shared_ptr<const void> kept;       // The room is taken for as long as this lives.
    std::shared_ptr<const void> uploading;  // And while this does, it may well come free again.
  };

  // Takes room for a tensor of that size. A refusal has a retry hint if uploads are in the way.
  // `quota` is the most that the owner may have in all.
  absl::StatusOr<Room> Reserve(const std::string& owner, int64_t buffer_bytes, int64_t quota);

  // Returns the handle. The tensor's bytes should own their reservation.
  std::string Add(const std::string& owner, HeldTensor tensor);

  // Restarts the tensor's idle time. The view stays valid whatever happens to the handle.
  // NOT_FOUND says why there is no such tensor, but never repeats the handle, which is a secret.
  absl::StatusOr<HeldTensor> Find(const std::string& owner, const std::string& handle,
                                  std::string_view field);

  absl::Status Delete(const std::string& owner, const std::string& handle, std::string_view field);

  // Drops the tensors that are not in use and have been idle for the timeout at `now`.
  void Expire(Clock::time_point now);

  [[nodiscard]] Usage usage() const;
  [[nodiscard]] int64_t BytesOf(const std::string& owner) const;

  // Nothing changes while the result lives, so a process may fork.
  [[nodiscard]] std::unique_lock<std::mutex> Freeze() const { return std::unique_lock(mutex_); }

 private:
  struct Entry {
    std::string key;  // Its owner and its handle.
    HeldTensor tensor;
    Clock::time_point last_used;
  };
  using Entries = std::list<Entry>;
  enum class Fate : uint8_t { kDeleted, kExpired };

  void Remove(Entries::iterator entry, Fate fate, Entries& removed);
  [[nodiscard]] absl::Status NotFound(const std::string& owner, const std::string& handle,
                                      std::string_view field) const;

  const int64_t capacity_;
  const Duration idle_timeout_;
  const std::string prefix_ = RandomHex(4) + "-";  // Tells this run's handles from any other's.
  std::atomic<int64_t> reserved_ = 0;
  std::atomic<int64_t> uploading_ = 0;  // Of those.

  mutable std::mutex mutex_;
  // Tensors point into this, so it outlives them and none of its counts is ever removed.
  std::map<std::string, std::atomic<int64_t>> reserved_by_owner_;
  Entries entries_;  // The longest idle first.
  std::map<std::string, Entries::iterator> by_key_;
  std::map<std::string, Fate> fates_;  // Of the latest tensors to go.
  std::deque<std::map<std::string, Fate>::iterator> fate_order_;
  int64_t expired_ = 0;
};

}  // namespace tenfold::server
