// Tells whether the objects that one call reads are all of one state of their store, without
// listing it. The store's own clock settles most of them as they are read: one that was written
// before the call began is sound, and one that was written since is not. Where the clock leaves
// doubt, the objects are asked for again at the end. So they are if one is fresh, after a pause in
// which a writer that is halfway through would show itself. Thread-safe.
#pragma once

#include <chrono>
#include <string>
#include <unordered_map>
#include <vector>

#include "tenfold/core/store/store.h"
#include "tenfold/core/tensor/mutex.h"

namespace tenfold {

class ChangeWatch {
 public:
  // The call began when the object `anchor_key` was read, which must never change.
  ChangeWatch(SharedStore store, std::string anchor_key, const ObjectInfo& anchor);
  ChangeWatch(const ChangeWatch&) = delete;
  ChangeWatch& operator=(const ChangeWatch&) = delete;
  ~ChangeWatch();

  // Takes what reading an object gave, even NOT_FOUND. ABORTED if that shows a change.
  absl::Status Note(const std::string& key, const absl::StatusOr<Blob>& read);

  // Asked after the last read, and perhaps after earlier ones too. Once it has failed, it
  // always does.
  absl::Status Check();

 private:
  // How many of the objects have to be asked for again.
  enum class Doubt : uint8_t { kNone, kSample, kAll };
  using Seen = std::pair<const std::string, std::string>;  // A key, and its version.

  [[nodiscard]] absl::StatusOr<Doubt> Judge(const std::optional<StoreTimes>& times) const;
  [[nodiscard]] double SecondsToSettle(const std::optional<StoreTimes>& times) const;
  [[nodiscard]] std::vector<const Seen*> TakeSuspects();
  [[nodiscard]] absl::Status AskAgain(std::span<const Seen* const> suspects) const;

  const SharedStore store_;
  const std::optional<StoreTimes> began_;
  const Seen anchor_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();

  Mutex check_mutex_;  // Keeps a second check from passing while the first has the doubt.
  Mutex mutex_;
  absl::Status verdict_ ABSL_GUARDED_BY(mutex_);
  double settling_seconds_ ABSL_GUARDED_BY(mutex_) = 0;  // From the start.
  Doubt doubt_ ABSL_GUARDED_BY(mutex_) = Doubt::kNone;
  std::unordered_map<std::string, std::string> seen_ ABSL_GUARDED_BY(mutex_);
  // In the order of reading.
  std::vector<const Seen*> present_ ABSL_GUARDED_BY(mutex_);
  std::vector<const Seen*> absent_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tenfold
