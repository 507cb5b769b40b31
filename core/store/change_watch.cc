#include "tenfold/core/store/change_watch.h"

#include <algorithm>
#include <thread>
#include "tenfold/core/tensor/storage_meter.h"

namespace tenfold {
namespace {

constexpr size_t kKeysAtOnce = 1 << 14;
constexpr double kLongestPauseSeconds = 0.25;
// A bucket may date an object by when its upload began.
constexpr double kLongestUploadSeconds = 3600;

absl::Status Changed() {
  return absl::AbortedError("the store changed while it was read; call again once it is written");
}

// Errors other than NOT_FOUND stay errors.
absl::StatusOr<Sighting> SightingOf(const absl::StatusOr<Blob>& read) {
  if (absl::IsNotFound(read.status())) return Sighting{};
  TENFOLD_RETURN_IF_ERROR(read.status());
  return Sighting::Of(&read->object);
}

Sighting SightingOf(const std::optional<ObjectInfo>& object) {
  return Sighting::Of(object ? &*object : nullptr);
}

Sighting SightingOf(const std::optional<SummedObject>& summed) {
  return summed ? Sighting{Fingerprint(summed->object.version, summed->checksum)} : Sighting{};
}

}  // namespace

ChangeWatch::ChangeWatch(std::shared_ptr<const ObjectGrid> grid, std::vector<Anchor> anchors)
    : grid_(std::move(grid)),
      anchors_(std::move(anchors)),
      began_(anchors_.front().object.value_or(ObjectInfo{}).times) {}

bool ChangeWatch::NeedsChecksum(const ObjectInfo& object) const {
  return !VersionTells(*grid_->store, object, began_ ? began_->earliest : 0);
}

absl::StatusOr<Sighting> ChangeWatch::Sight(const ObjectRead& asked,
                                            const absl::StatusOr<Blob>& read) {
  if (!read.ok() || !NeedsChecksum(read->object)) return SightingOf(read);
  if (std::ssize(read->bytes) == read->object.size) {
    return Sighting{Fingerprint(read->object.version, ChecksumOf(read->bytes))};
  }
  // More parts will be read, so all of it is summed. This part came first, and must still hold.
  TENFOLD_ASSIGN_OR_RETURN(const auto sums, ReadChecksums(*grid_->store, {&asked.key, 1}));
  TENFOLD_ASSIGN_OR_RETURN(const Blob again,
                           grid_->store->Read({asked.key, asked.range, read->object.version}));
  if (again.text() != read->text()) return Changed();
  const Lock lock(mutex_);
  has_loose_parts_ = true;
  return SightingOf(sums.front());
}

absl::StatusOr<ChangeWatch::Age> ChangeWatch::AgeOf(const std::optional<StoreTimes>& times) const {
  if (!began_ || !times) return Age::kUnknown;
  // A time in the future is by some other clock.
  const auto is_since = [&](double time) { return time > began_->latest && time <= times->latest; };
  if (is_since(times->changed) && is_since(times->written)) return Changed();
  if (!times->cannot_be_set || times->changed >= began_->earliest) return Age::kUnknown;
  const bool may_be_under_way =
      grid_->store->is_remote() && times->changed >= began_->earliest - kLongestUploadSeconds;
  return may_be_under_way ? Age::kRecent : Age::kOld;
}

// A writer is taken to pause for no longer than it has been at work on the array.
double ChangeWatch::SecondsToSettle(const std::optional<StoreTimes>& times) const {
  if (!began_ || !times) return 0;
  const double start = (began_->earliest + began_->latest) / 2;
  const double changed = std::min(times->changed, start);
  return std::clamp(changed - began_->changed, 0.0, kLongestPauseSeconds) - (start - changed);
}

absl::Status ChangeWatch::Note(const ObjectRead& asked, const absl::StatusOr<Blob>& read) {
  const std::string& key = asked.key;
  TENFOLD_ASSIGN_OR_RETURN(const Sighting sighting, Sight(asked, read));
  const std::optional<StoreTimes> times =
      read.ok() ? read->object.times : grid_->store->AbsentSince(key);
  TENFOLD_ASSIGN_OR_RETURN(const Age age, AgeOf(times));
  const int64_t number = grid_->NumberOf(key);
  const double to_settle = SecondsToSettle(times);

  const Lock lock(mutex_);
  if (const std::optional<Sighting> earlier = seen_.Find(number)) {
    return earlier->Matches(sighting) ? absl::OkStatus() : Changed();
  }
  has_forgotten_ |= !seen_.Add(number, sighting);
  ++objects_;
  ++news_.objects;
  news_.least_number = std::min(news_.least_number, number);
  news_.age = std::max(news_.age, to_settle > 0 ? Age::kUnknown : age);
  news_.settling_seconds = std::max(news_.settling_seconds, to_settle);
  return absl::OkStatus();
}

// Moves `first` past them.
std::vector<std::string> ChangeWatch::NextKeys(int64_t& first) {
  const std::vector<int64_t> numbers = [&] {
    const Lock lock(mutex_);
    return seen_.NumbersFrom(first, kKeysAtOnce);
  }();
  std::vector<std::string> keys;
  keys.reserve(numbers.size());
  for (const int64_t number : numbers) keys.push_back(grid_->KeyOf(number));
  if (!numbers.empty()) first = numbers.back() + 1;
  return keys;
}

Sighting ChangeWatch::AsRead(const std::string& key) {
  const Lock lock(mutex_);
  return seen_.Find(grid_->NumberOf(key)).value_or(Sighting{});
}

absl::Status ChangeWatch::CompareVersions(std::span<const std::string> keys) {
  TENFOLD_ASSIGN_OR_RETURN(const ObjectInfos objects, grid_->store->StatAll(keys));
  for (size_t at = 0; at < keys.size(); ++at) {
    const Sighting earlier = AsRead(keys[at]);
    if (earlier.Matches(SightingOf(objects[at]))) continue;
    // A service's listing may spell a version otherwise than its objects do.
    TENFOLD_ASSIGN_OR_RETURN(const Sighting now,
                             SightingOf(grid_->store->Read({keys[at], ByteRange::First(0)})));
    if (!earlier.Matches(now)) return Changed();
  }
  return absl::OkStatus();
}

absl::Status ChangeWatch::CompareChecksums(std::span<const std::string> keys) {
  TENFOLD_ASSIGN_OR_RETURN(const auto sums, ReadChecksums(*grid_->store, keys));
  for (size_t at = 0; at < keys.size(); ++at) {
    if (!AsRead(keys[at]).Matches(SightingOf(sums[at]))) return Changed();
  }
  return absl::OkStatus();
}

absl::Status ChangeWatch::CompareObjects() {
  for (int64_t first = 0;;) {
    std::vector<std::string> keys = NextKeys(first);
    if (keys.empty()) return absl::OkStatus();
    const auto summed = std::ranges::stable_partition(keys, [&](const std::string& key) {
      const std::optional<Fingerprint> earlier = AsRead(key).fingerprint;
      return !earlier || !earlier->has_checksum();
    });
    TENFOLD_RETURN_IF_ERROR(CompareVersions(std::span(keys).first(keys.size() - summed.size())));
    TENFOLD_RETURN_IF_ERROR(CompareChecksums(std::span(keys).last(summed.size())));
  }
}

absl::Status ChangeWatch::AskAgain(bool for_objects) {
  std::vector<ObjectRead> reads;
  reads.reserve(anchors_.size());
  for (const Anchor& anchor : anchors_) {
    const bool is_summed = anchor.object && NeedsChecksum(*anchor.object);
    reads.push_back({anchor.key, ByteRange::First(is_summed ? anchor.object->size : 0)});
  }
  const std::vector<PendingRead> pending = grid_->store->Start(reads);
  if (for_objects) TENFOLD_RETURN_IF_ERROR(CompareObjects());
  for (size_t at = 0; at < anchors_.size(); ++at) {
    const absl::StatusOr<Blob> read = pending[at]();
    TENFOLD_ASSIGN_OR_RETURN(const Sighting now, SightingOf(read));
    if (!SightingOf(anchors_[at].object).Matches(now)) return Changed();
    if (reads[at].range.length > 0 && ChecksumOf(read->bytes) != anchors_[at].checksum) {
      return Changed();
    }
  }
  return absl::OkStatus();
}

// A directory that is renamed into place brings old dates with it. A bucket has no directories.
absl::Status ChangeWatch::ProveByDates(const News& news) {
  const Store& store = *grid_->store;
  if (store.is_remote() || !began_) return absl::OkStatus();
  bool has_moved = false;
  for (int64_t first = news.least_number; !has_moved;) {
    const std::vector<std::string> keys = NextKeys(first);
    if (keys.empty()) break;
    has_moved = store.MayHaveMoved(grid_->directory, keys, began_->earliest);
  }
  return AskAgain(/*for_objects=*/has_moved);
}

absl::Status ChangeWatch::Prove() {
  News news;
  bool is_alone = false;
  bool has_forgotten = false;
  {
    const Lock lock(mutex_);
    is_alone = objects_ == 1 && !has_loose_parts_;
    has_forgotten = has_forgotten_;
    // A lone object is not asked for again, so its age still counts if others follow.
    news = std::exchange(news_, is_alone ? News{.age = news_.age} : News{});
    // Such parts are not noted, so any may have been read since the last check.
    if (has_loose_parts_) {
      news.objects = objects_;
      news.age = Age::kUnknown;
    }
  }
  if (news.objects == 0) return absl::OkStatus();
  if (news.age == Age::kOld || (is_alone && news.age == Age::kRecent)) return ProveByDates(news);
  // One object is of one moment, and has only to fit its description.
  if (is_alone) return AskAgain(/*for_objects=*/false);
  if (has_forgotten) {
    return absl::ResourceExhaustedError(
        "it has too many chunks to tell whether they changed while they were read; reduce it in "
        "parts");
  }
  const StorageMeter::Wait waiting;
  std::this_thread::sleep_until(start_ + std::chrono::duration<double>(news.settling_seconds));
  return AskAgain(/*for_objects=*/true);
}

// The reductions of a batch share a watch.
absl::Status ChangeWatch::Check() {
  const Lock checking(check_mutex_);
  if (verdict_.ok()) verdict_ = Prove();
  return verdict_;
}

}  // namespace tenfold
