// What all calls share, apart from the network. Every member is thread-safe.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <utility>

#include "server/admission/budget.h"
#include "server/admission/options.h"
#include "server/methods/lane.h"
#include "server/store/store.h"
#include "tenfold/core/engine/context.h"
#include "tenfold/core/io/data_root.h"

namespace tenfold::server {

struct Backend {
  // Uses the options' threads, data root and limits.
  static absl::StatusOr<std::unique_ptr<Backend>> Create(const Options& options);

  Backend(const Limits& resolved, int threads, std::optional<DataRoot> root)
      : limits(resolved),
        data_root(std::move(root)),
        pool(threads, threads * kBulkStepsPerThread),
        budget(limits),
        store(limits.store_bytes, limits.store_idle_timeout) {}

  const Limits limits;
  const std::optional<DataRoot> data_root;
  ThreadPool pool;
  MemoryBudget budget;
  TensorStore store;
  std::atomic<bool> draining = false;
};

}  // namespace tenfold::server
