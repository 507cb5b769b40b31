#include "server/admission/workers.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>
#include <utility>

namespace tenfold::server {
namespace {

constexpr Duration kTurn(20);

thread_local const Workers* employer = nullptr;
thread_local Clock::time_point turn_start;

}  // namespace

Workers::Workers(int threads, int niceness, int max_paused) : max_paused_(max_paused) {
  const std::lock_guard lock(mutex_);
  for (int i = 0; i < threads; ++i) StartThread(niceness);
}

Workers::~Workers() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  posted_.notify_all();
  changed_.wait(lock, [this] { return threads_ == 0; });
}

void Workers::Post(std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  queue_.push_back({std::move(task)});
  posted_.notify_one();
}

// A new thread takes this one's place, and the thread that wakes this one ends. So no more than
// `threads` run, and no more than that keep their scratch memory while no call pays for it. Once no
// more tasks may begin, this one changes places with the one that has been paused longest.
void Workers::GiveWay() {
  if (employer != this || Clock::now() - turn_start < kTurn) return;
  std::unique_lock lock(mutex_);
  if (queue_.empty()) return;
  if (paused_ < max_paused_) {
    try {
      StartThread(0);
    } catch (const std::system_error&) {
      return;
    }
    ++paused_;
  } else {
    const auto longest = std::ranges::find_if(queue_, &Waiting::resumed);
    if (longest == queue_.end()) return;
    *longest->resumed = true;
    queue_.erase(longest);
    changed_.notify_all();
  }
  bool resumed = false;
  queue_.push_back({.resumed = &resumed});
  posted_.notify_one();
  changed_.wait(lock, [&] { return resumed; });
  turn_start = Clock::now();
}

void Workers::StartThread(int niceness) {
  std::thread([this, niceness] {
    // On Linux this affects the one thread, and those that it starts.
    setpriority(PRIO_PROCESS, gettid(), getpriority(PRIO_PROCESS, gettid()) + niceness);
    Run();
  }).detach();
  ++threads_;
}

void Workers::Run() {
  employer = this;
  std::unique_lock lock(mutex_);
  while (true) {
    posted_.wait(lock, [this] { return stopping_ || !queue_.empty(); });
    if (queue_.empty()) break;
    Waiting next = std::move(queue_.front());
    queue_.pop_front();
    if (next.resumed != nullptr) {
      *next.resumed = true;
      --paused_;
      break;
    }
    lock.unlock();
    turn_start = Clock::now();
    std::exchange(next.task, nullptr)();
    lock.lock();
  }
  --threads_;
  changed_.notify_all();
}

std::jthread Every(Duration interval, std::function<void()> tick) {
  return std::jthread([interval, tick = std::move(tick)](const std::stop_token& stop) {
    std::mutex mutex;
    std::condition_variable_any never_notified;
    std::unique_lock lock(mutex);
    while (!never_notified.wait_for(lock, stop, interval, [&] { return stop.stop_requested(); })) {
      tick();
    }
  });
}

}  // namespace tenfold::server
