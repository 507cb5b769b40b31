// The tensors that the pickle in a PyTorch file describes. Nothing that it names is imported or
// called. Thread-safe.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "tenfold/core/io/stored.h"
#include "tenfold/core/tensor/skipped_object.h"

namespace tenfold::format {

// Those that are skipped count too.
inline constexpr size_t kMaxTorchObjects = 100'000;

struct TorchTensor {
  std::string storage;  // The name of its bytes in the archive's folder "data".
  StoredTensor stored;  // Within those bytes.
};

// A name is the keys and indices that lead to a thing, joined by dots.
struct TorchContents {
  std::map<std::string, absl::StatusOr<TorchTensor>, std::less<>> tensors;
  std::string attrs_json;              // Numbers, text, and short lists of those.
  std::vector<SkippedObject> skipped;  // In order of name.
};

// The pickle is untrusted. `take` is told of memory as it is taken, and may refuse it.
absl::StatusOr<TorchContents> DescribeTorch(std::string_view pickle,
                                            absl::FunctionRef<absl::Status(int64_t)> take);

}  // namespace tenfold::format
