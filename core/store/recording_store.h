// Another store, with a note of the version or the absence of each object that is asked for. What
// was made through it holds for as long as those do. Thread-safe.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "tenfold/core/cache/entry.h"
#include "tenfold/core/store/store.h"
#include "tenfold/core/tensor/mutex.h"

namespace tenfold {

class RecordingStore final : public Store {
 public:
  explicit RecordingStore(SharedStore store) : store_(std::move(store)) {}

  // Nothing if some answer was of a kind that no version proves, or an object had two versions.
  [[nodiscard]] std::optional<cache::Dependencies> Seen() const;

  [[nodiscard]] std::vector<PendingRead> Start(std::span<const ObjectRead> reads) const override;
  [[nodiscard]] absl::StatusOr<ObjectInfos> StatAll(
      std::span<const std::string> keys) const override;
  [[nodiscard]] absl::StatusOr<ObjectInfo> Stat(const std::string& key) const override {
    return Unproven().Stat(key);
  }
  [[nodiscard]] absl::StatusOr<std::vector<StoreEntry>> List(
      const std::string& directory) const override {
    return Unproven().List(directory);
  }
  [[nodiscard]] absl::StatusOr<Object> Open(const std::string& key) const override {
    return Unproven().Open(key);
  }
  [[nodiscard]] bool MayHaveMoved(const std::string& directory, std::span<const std::string> keys,
                                  double since) const override {
    return store_->MayHaveMoved(directory, keys, since);
  }
  [[nodiscard]] std::optional<StoreTimes> AbsentSince(const std::string& key) const override {
    return store_->AbsentSince(key);
  }
  [[nodiscard]] bool is_remote() const override { return store_->is_remote(); }

 private:
  // Gives up the record.
  const Store& Unproven() const;
  // `object` is null if it is absent.
  void Note(const std::string& key, const ObjectInfo* object) const;

  const SharedStore store_;
  mutable Mutex mutex_;
  mutable bool is_proven_ ABSL_GUARDED_BY(mutex_) = true;
  mutable std::map<std::string, cache::Stamp> stamps_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tenfold
