#include "server/admission/backend.h"

#include <algorithm>

namespace tenfold::server {
namespace {

// A large call needs a few megabytes of scratch for each thread, and that must fit in the headroom.
int DefaultThreads(const Limits& limits) {
  const int64_t affordable = limits.growth_headroom_bytes() / (5 * kMiB);
  return static_cast<int>(std::min<int64_t>(ThreadPool().threads(), affordable));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Backend>> Backend::Create(const Options& options) {
  TENFOLD_ASSIGN_OR_RETURN(const Limits limits, Resolve(options.limits));
  std::optional<DataRoot> data_root;
  if (!options.data_root.empty()) {
    absl::StatusOr<DataRoot> opened = DataRoot::Open(options.data_root);
    if (!opened.ok()) return InvalidField("--data-root", std::string(opened.status().message()));
    data_root.emplace(*std::move(opened));
  }
  const int threads = options.threads > 0 ? options.threads : DefaultThreads(limits);
  return std::make_unique<Backend>(limits, threads, std::move(data_root));
}

}  // namespace tenfold::server
