#include "tenfold/core/store/version_ledger.h"

#include <algorithm>
#include <utility>

#include "tenfold/core/store/response.h"

namespace tenfold {
namespace {

// nginx and others make an entity tag of a file's size and its time in whole seconds.
constexpr double kEntityTagSeconds = 2;

}  // namespace

// A listing and a read spell a remote version differently, but for its entity tag.
cache::Stamp StampOf(const Store& store, const ObjectInfo* object) {
  if (object == nullptr) return {};
  const cache::Digest digest =
      cache::DigestOf(store.is_remote() ? EntityTagOf(object->version) : object->version);
  return {digest[0], digest[1]};
}

bool VersionProves(const Store& store, const ObjectInfo& object, bool is_vouched) {
  if (!store.is_remote()) return is_vouched;
  const std::optional<StoreTimes>& times = object.times;
  return !EntityTagOf(object.version).empty() &&
         (!times || times->cannot_be_set || times->written <= times->earliest - kEntityTagSeconds);
}

std::optional<int64_t> VersionLedger::NumberOf(const std::string& name) const {
  if (ElementCount(grid_->array_shape) == 0) return std::nullopt;
  const int64_t number = grid_->NumberOf(name);
  return grid_->KeyOf(number) == JoinKey(grid_->directory, name) ? std::optional(number)
                                                                 : std::nullopt;
}

absl::Status VersionLedger::Note(const ObjectRead& asked, const absl::StatusOr<Blob>& read) {
  if (is_trusted_) return absl::OkStatus();
  TENFOLD_RETURN_IF_ERROR(watch_.Note(asked, read));
  if (!is_open_) {
    // A shard's index is read only once, so a later reading of its chunks would go unnoted.
    has_gaps_ = true;
    return absl::OkStatus();
  }
  const Store& store = *grid_->store;
  std::optional<cache::Stamp> stamp;
  if (!read.ok() || VersionProves(store, read->object, read->is_vouched)) {
    stamp = StampOf(store, read.ok() ? &read->object : nullptr);
  }
  const int64_t number = grid_->NumberOf(asked.key);
  const Lock lock(mutex_);
  if (std::ssize(records_) >= cache::kMostDependencies && !records_.contains(number))
    has_gaps_ = true;
  if (has_gaps_) return absl::OkStatus();
  Record& record = records_[number];
  record = {record.is_used && record.stamp != stamp ? std::nullopt : stamp, /*is_used=*/true};
  return absl::OkStatus();
}

absl::Status VersionLedger::Look(std::span<const std::string> names) {
  Open();
  std::map<int64_t, std::string> unseen;
  for (const std::string& name : names) {
    const std::optional<int64_t> number = NumberOf(name);
    const Lock lock(mutex_);
    if (number && !records_.contains(*number)) unseen[*number] = JoinKey(grid_->directory, name);
  }
  std::vector<std::string> keys;
  keys.reserve(unseen.size());
  for (auto& [number, key] : unseen) keys.push_back(std::move(key));
  TENFOLD_ASSIGN_OR_RETURN(ObjectInfos objects, grid_->store->StatAll(keys));
  auto object = objects.begin();
  const Lock lock(mutex_);
  for (const auto& [number, key] : unseen) {
    const cache::Stamp stamp = StampOf(*grid_->store, *object ? &**object : nullptr);
    records_.try_emplace(number, Record{stamp, /*is_used=*/false, std::move(*object++)});
  }
  return absl::OkStatus();
}

bool VersionLedger::Has(const cache::Dependency& object) const {
  const std::optional<int64_t> number = NumberOf(object.name);
  const Lock lock(mutex_);
  const auto found = number ? records_.find(*number) : records_.end();
  return found != records_.end() && found->second.stamp == object.stamp;
}

bool VersionLedger::Use(const cache::Dependency& object) {
  const std::optional<int64_t> number = NumberOf(object.name);
  const Lock lock(mutex_);
  const auto found = number ? records_.find(*number) : records_.end();
  if (found == records_.end() || found->second.stamp != object.stamp) return false;
  Record& record = found->second;
  if (record.is_used) return true;
  absl::StatusOr<Blob> seen = absl::NotFoundError("");
  if (record.object) seen = Blob{.object = *record.object};
  // If this shows a change, so will the read that the caller falls back on.
  record.is_used = watch_.Note({JoinKey(grid_->directory, object.name)}, seen).ok();
  return record.is_used;
}

std::optional<cache::Dependencies> VersionLedger::UsedIn(const Dims& origin,
                                                         const Dims& shape) const {
  Dims first;
  Dims last;
  int64_t least = 0;
  int64_t greatest = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    first.push_back(origin[axis] / grid_->object_shape[axis]);
    last.push_back((origin[axis] + shape[axis] - 1) / grid_->object_shape[axis]);
    least = least * grid_->Extent(axis) + first.back();
    greatest = greatest * grid_->Extent(axis) + last.back();
  }
  const Lock lock(mutex_);
  if (!is_open_ || has_gaps_) return std::nullopt;
  cache::Dependencies used;
  Dims position(shape.size());
  for (auto next = records_.lower_bound(least); next != records_.end() && next->first <= greatest;
       ++next) {
    bool counts = next->second.is_used;
    int64_t rest = next->first;
    for (size_t axis = shape.size(); axis-- > 0; rest /= grid_->Extent(axis)) {
      position[axis] = rest % grid_->Extent(axis);
      counts &= position[axis] >= first[axis] && position[axis] <= last[axis];
    }
    if (!counts) continue;
    if (!next->second.stamp) return std::nullopt;
    used.push_back({grid_->NameAt(position), *next->second.stamp});
  }
  return used;
}

}  // namespace tenfold
