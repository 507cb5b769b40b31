#include "tenfold/core/source/kept_coordinates.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "tenfold/core/cache/cache.h"
#include "tenfold/core/source/parts.h"
#include "tenfold/core/store/recording_store.h"
#include "tenfold/core/store/version_ledger.h"

namespace tenfold::source {
namespace {

constexpr int64_t kKeptCoordinateOverheadBytes = 512;

absl::StatusOr<bool> AreUnchanged(const Store& store, const cache::Dependencies& objects) {
  if (objects.empty()) return true;
  std::vector<std::string> keys;
  keys.reserve(objects.size());
  for (const cache::Dependency& object : objects) keys.push_back(object.name);
  const absl::StatusOr<ObjectInfos> now = store.StatAll(keys);
  // After an outage, reading would only wait as long again. It will explain any other error.
  if (!now.ok())
    return absl::IsUnavailable(now.status()) ? now.status() : absl::StatusOr<bool>(false);
  return std::ranges::equal(objects, *now, [&](const auto& then, const auto& object) {
    return then.stamp == StampOf(store, object ? &*object : nullptr);
  });
}

}  // namespace

cache::Digest KeptCoordinates::KeyOf(const std::string& user) const {
  return cache::DigestOf(cache::Kind::kMetadata, std::string_view("coordinates"), place_.root,
                         place_.login, place_.key, place_.is_immutable(), version_, user);
}

absl::Status KeptCoordinates::Check(const std::string& user) {
  if (place_.cache == nullptr) return absl::OkStatus();
  if (const Lock lock(mutex_); valid_.contains(user)) return absl::OkStatus();
  std::vector<std::pair<std::string, std::shared_ptr<const Kept>>> all;
  if (const cache::SharedEntry entry = place_.cache->FindInMemory(KeyOf(user))) {
    const auto& kept = *static_cast<const ByName*>(entry->attachment.get());
    all.assign(kept.begin(), kept.end());
  }
  const bool waits = place_.store->is_remote() && !place_.is_immutable() && version_.empty();
  TENFOLD_RETURN_IF_ERROR(ForEachPart(all.size(), waits, [&](size_t index) {
    const absl::StatusOr<bool> holds = AreUnchanged(*place_.store, all[index].second->objects);
    if (!holds.value_or(false)) all[index].second = nullptr;
    return holds.status();
  }));
  std::erase_if(all, [](const auto& one) { return one.second == nullptr; });
  const Lock lock(mutex_);
  valid_[user].insert(all.begin(), all.end());
  return absl::OkStatus();
}

absl::StatusOr<SharedCoordinate> KeptCoordinates::Get(const std::string& user,
                                                      const std::string& name, MemoryCharge& charge,
                                                      Read read) {
  if (place_.cache == nullptr) return read(place_.store);
  TENFOLD_RETURN_IF_ERROR(Check(user));
  std::shared_ptr<const Kept> kept;
  {
    const Lock lock(mutex_);
    const ByName& valid = valid_[user];
    if (const auto found = valid.find(name); found != valid.end()) kept = found->second;
  }
  place_.cache->Count(cache::Kind::kMetadata, kept ? cache::Cache::kHit : cache::Cache::kMiss);
  if (kept != nullptr) {
    TENFOLD_RETURN_IF_ERROR(charge.Add(kept->coordinate ? kept->coordinate->held_bytes() : 0));
    return kept->coordinate;
  }
  const auto recording = place_.is_immutable() || !version_.empty()
                             ? nullptr
                             : std::make_shared<RecordingStore>(place_.store);
  TENFOLD_ASSIGN_OR_RETURN(SharedCoordinate coordinate,
                           read(recording != nullptr ? recording : place_.store));
  if (auto objects = recording != nullptr ? recording->Seen() : cache::Dependencies()) {
    Keep(user, name, {coordinate, *std::move(objects)});
  }
  return coordinate;
}

void KeptCoordinates::Keep(const std::string& user, const std::string& name, Kept kept) {
  const auto entry = std::make_shared<cache::Entry>();
  const Lock lock(mutex_);
  ByName& valid = valid_[user];
  valid[name] = std::make_shared<const Kept>(std::move(kept));
  entry->attachment = std::make_shared<const ByName>(valid);
  for (const auto& [own_name, one] : valid) {
    entry->attachment_bytes += kKeptCoordinateOverheadBytes + std::ssize(own_name) +
                               cache::BytesOf(one->objects) +
                               (one->coordinate ? one->coordinate->held_bytes() : 0);
  }
  place_.cache->Put(cache::Kind::kMetadata, KeyOf(user), entry, /*to_disk=*/false);
}

}  // namespace tenfold::source
