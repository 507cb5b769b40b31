// A reduction's result under the names that the user gave, printed or saved.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "client/cli/reduce/flags.h"

namespace tenfold::cli {

struct NamedOutput {
  std::string name;
  Output output;
  std::optional<Tensor> missing;  // Of the values' shape. A count is never missing.
};

absl::StatusOr<std::vector<NamedOutput>> NameOutputs(const Result& result,
                                                     std::span<const NamedResult> names);

void Print(std::span<const NamedOutput> outputs);

// `path` ends in .npy or .npz, has no extension, or is "-". It writes over none of `inputs`.
absl::Status Save(const Result& result, std::span<const NamedOutput> outputs,
                  const std::string& path, const std::vector<std::string>& inputs);

}  // namespace tenfold::cli
