#include "tenfold/core/store/recording_store.h"

#include <vector>

#include "tenfold/core/store/version_ledger.h"

namespace tenfold {

std::optional<cache::Dependencies> RecordingStore::Seen() const {
  const Lock lock(mutex_);
  if (!is_proven_) return std::nullopt;
  cache::Dependencies objects;
  objects.reserve(stamps_.size());
  for (const auto& [key, stamp] : stamps_) objects.push_back({key, stamp});
  return objects;
}

const Store& RecordingStore::Unproven() const {
  const Lock lock(mutex_);
  is_proven_ = false;
  return *store_;
}

void RecordingStore::Note(const std::string& key, const ObjectInfo* object) const {
  const cache::Stamp stamp = StampOf(*store_, object);
  const Lock lock(mutex_);
  is_proven_ = is_proven_ && std::ssize(stamps_) < cache::kMostDependencies &&
               stamps_.try_emplace(key, stamp).first->second == stamp;
}

std::vector<PendingRead> RecordingStore::Start(std::span<const ObjectRead> reads) const {
  std::vector<ObjectRead> vouched(reads.begin(), reads.end());
  for (ObjectRead& read : vouched) read.wants_vouching = true;
  std::vector<PendingRead> pending = store_->Start(vouched);
  for (size_t at = 0; at < pending.size(); ++at) {
    pending[at] = [this, key = reads[at].key, wait = std::move(pending[at])] {
      absl::StatusOr<Blob> blob = wait();
      const bool proves = blob.ok() ? VersionProves(*store_, blob->object, blob->is_vouched)
                                    : absl::IsNotFound(blob.status());
      if (!proves) Unproven();
      Note(key, blob.ok() ? &blob->object : nullptr);
      return blob;
    };
  }
  return pending;
}

// These need no proof: a version alone is of use only if it is one whose bytes were proven.
absl::StatusOr<ObjectInfos> RecordingStore::StatAll(std::span<const std::string> keys) const {
  absl::StatusOr<ObjectInfos> objects = store_->StatAll(keys);
  for (size_t at = 0; objects.ok() && at < keys.size(); ++at) {
    const std::optional<ObjectInfo>& object = (*objects)[at];
    Note(keys[at], object ? &*object : nullptr);
  }
  return objects;
}

}  // namespace tenfold
