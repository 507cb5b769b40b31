#include "server/telemetry/mount_watch.h"

#include <algorithm>
#include <utility>

#include "server/telemetry/log.h"
#include "tenfold/core/tensor/wait_scope.h"

namespace tenfold::server {
namespace {

constexpr std::chrono::seconds kCheckPatience(10);

absl::Status CheckInTime(const source::Place& root, const std::stop_token& stop) {
  const WaitScope::Check check_stop = [&, deadline = Clock::now() + kCheckPatience] {
    if (Clock::now() < deadline && !stop.stop_requested()) return absl::OkStatus();
    return absl::DeadlineExceededError("it gave no good answer within 10 s");
  };
  const WaitScope waits(check_stop);
  return source::CheckMount(root);
}

}  // namespace

MountWatch::MountWatch(const source::Places& places, Duration interval) : interval_(interval) {
  for (source::Place& root : places.roots()) watched_.push_back({std::move(root)});
}

MountWatch::~MountWatch() {
  for (std::jthread& thread : threads_) thread.request_stop();
}

void MountWatch::Start() {
  Lock lock(mutex_);
  for (size_t index = 0; index < watched_.size(); ++index) {
    threads_.emplace_back([this, index](const std::stop_token& stop) { Watch(index, stop); });
  }
  changed_.wait_for(lock, std::chrono::seconds(1), [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return std::ranges::all_of(watched_, &Watched::was_checked);
  });
}

void MountWatch::Watch(size_t index, const std::stop_token& stop) {
  Lock lock(mutex_);
  Watched& watched = watched_[index];
  const std::string& name = watched.root.mount->name;
  absl::Status last;
  do {
    lock.unlock();
    const absl::Status status = CheckInTime(watched.root, stop);
    lock.lock();
    if (stop.stop_requested()) return;
    if (status.ok() && !last.ok()) Log(LogLevel::kInfo, "mount_recovered", {{"mount", name}});
    if (!status.ok() && status != last) {
      Log(LogLevel::kError, "mount_failed", {{"mount", name}, {"error", CauseOf(status)}});
    }
    last = status;
    watched.up_until =
        status.ok() ? Clock::now() + interval_ + 2 * kCheckPatience : Clock::time_point::min();
    if (!std::exchange(watched.was_checked, true)) changed_.notify_all();
  } while (!changed_.wait_for(lock, stop, interval_, [&] { return stop.stop_requested(); }));
}

std::vector<MountWatch::Reading> MountWatch::readings() const {
  std::vector<Reading> readings;
  const Lock lock(mutex_);
  readings.reserve(watched_.size());
  for (const Watched& watched : watched_) {
    readings.push_back({watched.root.mount, Clock::now() < watched.up_until});
  }
  return readings;
}

}  // namespace tenfold::server
