#include "server/admission/backend.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "tenfold/core/cache/cache.h"
#include "tenfold/core/cache/disk.h"
#include "tenfold/core/simd/target.h"

namespace tenfold::server {
namespace {

// A large call needs a few megabytes of scratch for each thread, and that must fit in the headroom.
int DefaultThreads(const Limits& limits) {
  const int64_t affordable = limits.growth_headroom_bytes() / (5 * kMiB);
  return static_cast<int>(std::min<int64_t>(ThreadPool().threads(), affordable));
}

MethodLimits ForMethods(const Limits& limits) {
  return {.memory_bytes = limits.memory_bytes,
          .max_call_bytes = limits.main_pool_bytes(),
          .max_message_bytes = limits.max_message_bytes,
          .max_metadata_bytes = limits.max_metadata_bytes,
          .max_result_bytes = limits.max_result_bytes,
          .max_expanded_elements = limits.max_expanded_elements,
          .max_elements = std::max(limits.max_elements, limits.max_expanded_elements),
          .store_bytes = limits.store_bytes,
          .store_idle_timeout = limits.store_idle_timeout,
          .working_bytes = limits.memory_bytes / 4,  // So that a few large calls fit at once.
          .spill_directory = limits.spill_directory};
}

absl::StatusOr<std::shared_ptr<cache::Cache>> MakeCache(const Limits& limits) {
  if (limits.cache_bytes == 0) return nullptr;
  if (limits.cache_directory.empty()) return std::make_shared<cache::Cache>(limits.cache_bytes);
  // Another release or instruction set may give inexact ops other last bits.
  auto disk = cache::DiskTier::Open(limits.cache_directory, limits.cache_directory_bytes,
                                    TENFOLD_VERSION " " + std::string(SimdTarget()));
  if (!disk.ok()) return InvalidField("--cache-dir", CauseOf(disk.status()));
  return std::make_shared<cache::Cache>(limits.cache_bytes, *std::move(disk));
}

}  // namespace

Backend::Backend(const Limits& resolved, int threads, Sources sources,
                 std::shared_ptr<cache::Cache> shared_cache)
    : limits(resolved),
      cache(std::move(shared_cache)),
      budget(limits, cache),
      resources(ForMethods(limits), threads, std::move(sources)) {}

absl::StatusOr<std::shared_ptr<const Caller>> Backend::MakeCaller(const SourceRights& rights,
                                                                  Quota quota) const {
  TENFOLD_ASSIGN_OR_RETURN(Sources sources, resources.anyone->sources.For(rights));
  if (!rights.caller.empty() && quota.calls == kNoLimit) {
    quota.calls = limits.max_bulk_steps(resources.pool.threads()) / 2;
  }
  // Its calls are planned as on a server that has only its memory.
  MethodLimits own = resources.limits;
  own.memory_bytes = std::min(own.memory_bytes, quota.memory_bytes);
  own.max_call_bytes = std::min(own.max_call_bytes, quota.awaited_memory_bytes());
  own.max_message_bytes = std::min(own.max_message_bytes, own.memory_bytes / 4);
  own.working_bytes = std::min(own.working_bytes, own.memory_bytes / 4);
  own.store_bytes = std::min(own.store_bytes, quota.store_bytes);
  return std::make_shared<const Caller>(Caller{rights.caller, std::move(sources), own, quota});
}

absl::StatusOr<std::unique_ptr<Backend>> Backend::Create(const Options& options) {
  TENFOLD_ASSIGN_OR_RETURN(const Limits limits, Resolve(options.limits));
  const absl::Status root = Sources::Create({.data_root = options.data_root}).status();
  if (!root.ok()) return InvalidField("--data-root", CauseOf(root));
  TENFOLD_ASSIGN_OR_RETURN(std::shared_ptr<cache::Cache> cache, MakeCache(limits));
  absl::StatusOr<Sources> sources = Sources::Create(
      {.data_root = options.data_root,
       .mounts = options.mounts,
       .cache_bytes = std::min(limits.memory_bytes / 32, SourceOptions().cache_bytes),
       .cache = cache});
  if (!sources.ok()) return InvalidField("--mount", CauseOf(sources.status()));
  std::error_code error;
  const std::string& spill = limits.spill_directory;
  if (!spill.empty() &&
      (!std::filesystem::is_directory(spill, error) || access(spill.c_str(), W_OK | X_OK) != 0)) {
    return InvalidField("--spill-dir", Quoted(spill) + " is not a directory that can be written");
  }
  const int threads = options.threads > 0 ? options.threads : DefaultThreads(limits);
  return std::make_unique<Backend>(limits, threads, *std::move(sources), std::move(cache));
}

}  // namespace tenfold::server
