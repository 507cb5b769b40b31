#include "tenfold/core/engine/context.h"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <optional>

namespace tenfold {

struct ThreadPool::Arena {
  std::optional<tbb::global_control> raised_limit;
  tbb::task_arena arena;
};

ThreadPool::ThreadPool(int threads) : arena_(std::make_unique<Arena>()) {
  const int cpus = tbb::info::default_concurrency();
  if (threads <= 0) threads = cpus;
  // oneTBB starts no more threads than there are CPUs unless it is told to.
  if (threads > cpus) {
    arena_->raised_limit.emplace(tbb::global_control::max_allowed_parallelism, threads);
  }
  arena_->arena.initialize(threads);
}

ThreadPool::~ThreadPool() = default;

int ThreadPool::threads() const { return arena_->arena.max_concurrency(); }

void ThreadPool::ForEach(int64_t count, absl::FunctionRef<void(int64_t)> task) {
  arena_->arena.execute(
      [&] { tbb::parallel_for(int64_t{0}, count, task, tbb::simple_partitioner()); });
}

}  // namespace tenfold
