// What tells a Source from another of the same shape, made of the same inputs. The cache hashes it.
#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "tenfold/core/tensor/chunked.h"

namespace tenfold {
struct Plan;
}

namespace tenfold::graph {

class Source;

// It may point into its source.
struct Signature {
  std::string_view kind;
  std::vector<int64_t> numbers = {};
  std::span<const std::vector<int64_t>> lists = {};
  const Plan* plan = nullptr;
};

// What a Source that is made of other arrays may also be. Nothing that is computed from one which
// is not is cached.
class Signed {
 public:
  virtual ~Signed() = default;

  [[nodiscard]] virtual Signature signature() const = 0;
};

// What ChunksOf made the source of, or null if it is of another kind.
std::shared_ptr<const ChunkedArray> ChunksIn(const Source& source);

}  // namespace tenfold::graph
