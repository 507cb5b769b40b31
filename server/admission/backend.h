// What all calls share, apart from the network. Every member is thread-safe.
#pragma once

#include <memory>

#include "server/admission/budget.h"
#include "server/admission/options.h"
#include "server/methods/resources.h"

namespace tenfold::server {

struct Backend {
  // Uses the options' threads, data root, mounts and limits.
  static absl::StatusOr<std::unique_ptr<Backend>> Create(const Options& options);

  Backend(const Limits& resolved, int threads, Sources sources,
          std::shared_ptr<cache::Cache> shared_cache);

  // A named caller whose quota has no limit on calls gets half of the long steps that may run.
  [[nodiscard]] absl::StatusOr<std::shared_ptr<const Caller>> MakeCaller(const SourceRights& rights,
                                                                         Quota quota) const;

  const Limits limits;
  const std::shared_ptr<cache::Cache> cache;  // Null if it is turned off.
  MemoryBudget budget;
  Resources resources;  // Its stored tensors are charged to the budget.
};

}  // namespace tenfold::server
