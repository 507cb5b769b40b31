#include "tenfold/core/store/change_watch.h"

#include <algorithm>
#include <atomic>
#include <thread>

#include "absl/strings/str_cat.h"

namespace tenfold {
namespace {

// Of the objects that were present, and of the absent. With the anchor they are one round trip.
constexpr size_t kSampleSize = 15;
constexpr size_t kAskedAtOnce = 256;
constexpr double kLongestPauseSeconds = 0.25;
// In the whole process, beyond a sample for each watch. That is about 32 MiB.
constexpr size_t kMostRemembered = 1 << 17;
std::atomic<size_t> remembered = 0;

constexpr char kAbsent[] = "absent";

std::string VersionOf(const ObjectInfo& object) {
  return object.version.empty() ? absl::StrCat(object.size) : object.version;
}

// Errors other than NOT_FOUND stay errors.
absl::StatusOr<std::string> VersionOf(const absl::StatusOr<Blob>& read) {
  if (absl::IsNotFound(read.status())) return kAbsent;
  TENFOLD_RETURN_IF_ERROR(read.status());
  return VersionOf(read->object);
}

absl::Status Changed() {
  return absl::AbortedError("the store changed while it was read; call again once it is written");
}

}  // namespace

ChangeWatch::ChangeWatch(SharedStore store, std::string anchor_key, const ObjectInfo& anchor)
    : store_(std::move(store)),
      began_(anchor.times),
      anchor_(std::move(anchor_key), VersionOf(anchor)) {}

ChangeWatch::~ChangeWatch() { remembered -= seen_.size(); }

absl::StatusOr<ChangeWatch::Doubt> ChangeWatch::Judge(
    const std::optional<StoreTimes>& times) const {
  if (!began_ || !times) return Doubt::kSample;
  // A directory that is renamed into place brings old times, and asking a disk costs little.
  if (times->written < began_->earliest) return store_->is_remote() ? Doubt::kNone : Doubt::kSample;
  // A time in the future is by some other clock.
  if (times->written > began_->latest && times->written <= times->latest) return Changed();
  return Doubt::kAll;
}

// A writer is taken to pause for no longer than it has been at work on the array.
double ChangeWatch::SecondsToSettle(const std::optional<StoreTimes>& times) const {
  if (!began_ || !times) return 0;
  const double start = (began_->earliest + began_->latest) / 2;
  const double written = std::min(times->written, start);
  return std::clamp(written - began_->written, 0.0, kLongestPauseSeconds) - (start - written);
}

absl::Status ChangeWatch::Note(const std::string& key, const absl::StatusOr<Blob>& read) {
  TENFOLD_ASSIGN_OR_RETURN(std::string version, VersionOf(read));
  const std::optional<StoreTimes> times = read.ok() ? read->object.times : store_->AbsentSince(key);
  TENFOLD_ASSIGN_OR_RETURN(const Doubt doubt, Judge(times));
  const Lock lock(mutex_);
  if (const auto earlier = seen_.find(key); earlier != seen_.end()) {
    return earlier->second == version ? absl::OkStatus() : Changed();
  }
  const double to_settle = SecondsToSettle(times);
  settling_seconds_ = std::max(settling_seconds_, to_settle);
  doubt_ = to_settle > 0 ? Doubt::kAll : std::max(doubt_, doubt);
  std::vector<const Seen*>& kind = read.ok() ? present_ : absent_;
  if (kind.size() < kSampleSize || remembered < kMostRemembered) {
    ++remembered;
    kind.push_back(&*seen_.emplace(key, std::move(version)).first);
  }
  return absl::OkStatus();
}

std::vector<const ChangeWatch::Seen*> ChangeWatch::TakeSuspects() {
  const Lock lock(mutex_);
  const Doubt doubt = std::exchange(doubt_, Doubt::kNone);
  std::vector<const Seen*> suspects = {&anchor_};
  if (doubt == Doubt::kNone) return suspects;
  for (const std::vector<const Seen*>* kind : {&present_, &absent_}) {
    const size_t count = doubt == Doubt::kAll ? kind->size() : std::min(kind->size(), kSampleSize);
    for (size_t i = 0; i < count; ++i) {
      suspects.push_back((*kind)[i * (kind->size() - 1) / std::max<size_t>(count - 1, 1)]);
    }
  }
  return suspects;
}

// If all are as they were, the store held all that was read at the moment of the last read.
absl::Status ChangeWatch::AskAgain(std::span<const Seen* const> suspects) const {
  for (size_t first = 0; first < suspects.size(); first += kAskedAtOnce) {
    std::vector<ObjectRead> reads;
    for (size_t i = first; i < std::min(first + kAskedAtOnce, suspects.size()); ++i) {
      reads.push_back({suspects[i]->first, ByteRange::First(0)});
    }
    for (size_t i = first; const PendingRead& read : store_->Start(reads)) {
      TENFOLD_ASSIGN_OR_RETURN(const std::string version, VersionOf(read()));
      if (version != suspects[i++]->second) return Changed();
    }
  }
  return absl::OkStatus();
}

// The reductions of a batch share a watch, and a doubt is raised only once.
absl::Status ChangeWatch::Check() {
  const Lock checking(check_mutex_);
  const auto settled = [&] {
    const Lock lock(mutex_);
    return start_ + std::chrono::duration<double>(settling_seconds_);
  }();
  std::this_thread::sleep_until(settled);
  const absl::Status status = AskAgain(TakeSuspects());
  const Lock lock(mutex_);
  verdict_.Update(status);
  return verdict_;
}

}  // namespace tenfold
