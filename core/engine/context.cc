#include "tenfold/core/engine/context.h"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <optional>
#include <utility>

#include "absl/cleanup/cleanup.h"

namespace tenfold {

struct ThreadPool::Arena {
  int threads = 0;
  std::optional<tbb::global_control> raised_limit;
  tbb::task_arena arena;
};

ThreadPool::ThreadPool(int threads, int callers) : arena_(std::make_unique<Arena>()) {
  const int cpus = tbb::info::default_concurrency();
  if (threads <= 0) threads = cpus;
  // oneTBB starts no more threads than there are CPUs unless it is told to.
  if (threads > cpus) {
    arena_->raised_limit.emplace(tbb::global_control::max_allowed_parallelism, threads);
  }
  arena_->threads = threads;
  // A caller that finds no slot waits until those who have one run out of work.
  arena_->arena.initialize(threads - 1 + callers, callers);
}

ThreadPool::~ThreadPool() = default;

int ThreadPool::threads() const { return arena_->threads; }

void ThreadPool::ForEach(int64_t count, absl::FunctionRef<void(int64_t)> task) {
  thread_local const ThreadPool* inside = nullptr;
  const auto run = [&](int64_t index) {
    const absl::Cleanup restore = [outer = std::exchange(inside, this)] { inside = outer; };
    task(index);
  };
  const auto run_all = [&] {
    tbb::parallel_for(int64_t{0}, count, run, tbb::simple_partitioner());
  };
  if (inside == this) return run_all();
  // Without isolation, a thread that waits in a short reduction could take up half of a long one.
  arena_->arena.execute([&] { tbb::this_task_arena::isolate(run_all); });
}

}  // namespace tenfold
