// The pool has no state outside its own object, so a forked child can start a new one. Libraries
// with a process-wide scheduler, such as oneTBB and OpenMP, cannot be used again after a fork.
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "tenfold/core/engine/context.h"

namespace tenfold {
namespace {

// Waking a thread takes about this long, so one that has run out of work looks for more that long.
constexpr std::chrono::microseconds kSpinTime(100);

int UsableCpus() {
  cpu_set_t sets[8];  // One set holds 1,024 CPUs.
  if (sched_getaffinity(0, sizeof sets, sets) != 0) return 1;
  return CPU_COUNT_S(sizeof sets, sets);
}

// One call of ForEach.
struct Loop {
  const int64_t count;
  const absl::FunctionRef<void(int64_t)> task;
  const Loop* const parent;  // The loop whose task made the call, if any.
  std::atomic<int64_t> next = 0;
  int helpers = 0;  // The other threads that are in it. Needs the pool's lock.
  std::once_flag failed;
  std::exception_ptr failure;

  [[nodiscard]] bool IsInside(const Loop* outer) const {
    return parent == outer || (parent != nullptr && parent->IsInside(outer));
  }
};

thread_local const Loop* current_loop = nullptr;

// Runs the loop's tasks until each has been begun by some thread.
void RunTasks(Loop& loop) {
  const Loop* const outer = std::exchange(current_loop, &loop);
  try {
    for (int64_t index = loop.next++; index < loop.count; index = loop.next++) loop.task(index);
  } catch (...) {
    loop.next = loop.count;
    std::call_once(loop.failed, [&] { loop.failure = std::current_exception(); });
  }
  current_loop = outer;
}

}  // namespace

struct ThreadPool::Arena {
  using Lock = std::unique_lock<std::mutex>;

  // Helps with the loops inside `outer`, or with any if it is null, until `done`. Were it not for
  // `outer`, a thread that waits in a short reduction could take up half of a long one.
  void HelpUntil(Lock& lock, const Loop* outer, absl::FunctionRef<bool()> done) {
    while (!done()) {
      // The oldest loop has the largest tasks.
      const auto found = std::ranges::find_if(loops, [&](const Loop* loop) {
        return loop->next < loop->count && loop->IsInside(outer);
      });
      if (found == loops.end()) {
        AwaitChange(lock);
        continue;
      }
      Loop& loop = **found;
      ++loop.helpers;
      lock.unlock();
      RunTasks(loop);
      lock.lock();
      if (--loop.helpers == 0) Announce();
    }
  }

  void AwaitChange(Lock& lock) {
    const auto has_changed = [this, seen = changes.load()] { return changes != seen; };
    lock.unlock();
    const auto end = std::chrono::steady_clock::now() + kSpinTime;
    while (!has_changed() && std::chrono::steady_clock::now() < end) std::this_thread::yield();
    lock.lock();
    changed.wait(lock, has_changed);
  }

  // These two need the lock.
  void Announce() {
    ++changes;
    changed.notify_all();
  }

  void StartWorkers() try {
    while (std::ssize(workers) < threads - 1) {
      workers.emplace_back([this] {
        Lock lock(mutex);
        HelpUntil(lock, nullptr, [this] { return stopping; });
      });
    }
  } catch (const std::system_error&) {
    return;  // The system allows no more threads. Those that exist do the work.
  }

  int threads = 1;
  std::atomic<uint64_t> changes = 0;
  std::mutex mutex;  // Guards the rest.
  std::condition_variable changed;
  std::vector<Loop*> loops;  // The oldest first.
  bool stopping = false;
  std::vector<std::jthread> workers;
};

ThreadPool::ThreadPool(int threads) : arena_(std::make_unique<Arena>()) {
  arena_->threads = threads > 0 ? threads : UsableCpus();
}

ThreadPool::~ThreadPool() {
  const std::lock_guard lock(arena_->mutex);
  arena_->stopping = true;
  arena_->Announce();
}

int ThreadPool::threads() const { return arena_->threads; }

void ThreadPool::ForEach(int64_t count, absl::FunctionRef<void(int64_t)> task) {
  Loop loop{count, task, current_loop};
  if (arena_->threads == 1) {
    RunTasks(loop);
  } else {
    Arena::Lock lock(arena_->mutex);
    arena_->StartWorkers();
    arena_->loops.push_back(&loop);
    arena_->Announce();
    lock.unlock();
    RunTasks(loop);
    lock.lock();
    std::erase(arena_->loops, &loop);
    arena_->HelpUntil(lock, &loop, [&] { return loop.helpers == 0; });
  }
  if (loop.failure) std::rethrow_exception(loop.failure);
}

}  // namespace tenfold
