// What the methods of all calls share. Every member is thread-safe.
#pragma once

#include <atomic>
#include <limits>
#include <memory>
#include <string>
#include <utility>

#include "server/methods/lane.h"
#include "server/store/store.h"
#include "tenfold/core/exec/context.h"
#include "tenfold/core/plan/cost.h"
#include "tenfold/core/source/source.h"

namespace tenfold::server {

// More than any machine has, and far from overflow.
inline constexpr int64_t kNoLimit = int64_t{1} << 56;

// The limits that methods hold requests to, or report.
struct MethodLimits {
  int64_t memory_bytes = kNoLimit;
  int64_t max_call_bytes = kNoLimit;  // The most of it that one call could be given.
  int64_t max_message_bytes = kNoLimit;
  int64_t max_metadata_bytes = kNoLimit;
  int64_t max_result_bytes = kNoLimit;
  int64_t max_expanded_elements = kNoLimit;
  int64_t max_elements = std::numeric_limits<int64_t>::max();
  int64_t store_bytes = kNoLimit;
  Duration store_idle_timeout = {};
  int64_t working_bytes = Context().memory_bytes;  // What the planner may spend on one call.
  std::string spill_directory;                     // Empty if nothing may be spilled.
  bool in_process = false;  // Replies are never encoded, so they need not be cut to fit messages.

  [[nodiscard]] CostLimits cost() const { return {max_expanded_elements, max_result_bytes}; }
};

// The most that a named caller's calls may hold together.
struct Quota {
  bool operator==(const Quota&) const = default;

  // Calls wait for up to this much of the memory. The rest is for what they need on the way.
  [[nodiscard]] int64_t awaited_memory_bytes() const { return memory_bytes - memory_bytes / 8; }

  int64_t memory_bytes = kNoLimit;
  int64_t store_bytes = kNoLimit;
  int64_t calls = kNoLimit;
};

// Whom a call is for, and so what it may read and hold.
struct Caller {
  std::string name;  // Empty for all who have none. To the store and the caches, they are one.
  Sources sources;
  MethodLimits limits;  // The server's, lowered to fit the quota.
  Quota quota = {};
};

struct Resources {
  // It makes its own store unless it is given one.
  Resources(const MethodLimits& method_limits, int threads, Sources places,
            std::shared_ptr<TensorStore> shared = nullptr)
      : limits(method_limits),
        anyone(std::make_shared<Caller>(Caller{"", std::move(places), limits})),
        pool(threads, {.callers_always_compute = limits.in_process,
                       .niceness = limits.in_process ? 0 : kBulkNiceness}),
        store_owner(shared ? std::move(shared)
                           : std::make_shared<TensorStore>(limits.store_bytes,
                                                           limits.store_idle_timeout)) {}

  const MethodLimits limits;
  // For calls without a token. A method must use its own call's caller instead.
  const std::shared_ptr<const Caller> anyone;
  ThreadPool pool;
  const std::shared_ptr<TensorStore> store_owner;
  TensorStore& store = *store_owner;
  std::atomic<bool> draining = false;
};

}  // namespace tenfold::server
