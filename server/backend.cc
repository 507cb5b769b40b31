#include "server/backend.h"

namespace tenfold::server {

absl::StatusOr<std::unique_ptr<Backend>> Backend::Create(const Options& options) {
  TENFOLD_ASSIGN_OR_RETURN(const Limits limits, Resolve(options.limits));
  std::optional<DataRoot> data_root;
  if (!options.data_root.empty()) {
    absl::StatusOr<DataRoot> opened = DataRoot::Open(options.data_root);
    if (!opened.ok()) return InvalidField("--data-root", std::string(opened.status().message()));
    data_root.emplace(*std::move(opened));
  }
  return std::make_unique<Backend>(limits, options.threads, std::move(data_root));
}

}  // namespace tenfold::server
