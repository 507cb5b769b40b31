// Whole results by sorting and rational arithmetic, and inputs to try the ops on.
#pragma once

#include <atomic>

#include "tests/core/engine/harness.h"

namespace tenfold {

// Every operand is dense. The spec gives its axes, its groups and any edges outright.
struct OrderCase {
  ReduceSpec spec;
  Tensor values;
  std::optional<Tensor> mask;
  std::optional<Tensor> weights;
  std::optional<Tensor> labels;  // Its extents may be 1.

  [[nodiscard]] Input AsInput() const;
  [[nodiscard]] std::string Describe() const;
};

// Knows histograms, top-k, `count`, `first`, `last` and definitions.h's ops, a float `dtype`, NaN
// and fill values as missing.
absl::StatusOr<Result> ExpectedOf(const OrderCase& request);

// A tensor served in chunks, which counts how many it has served.
class CountedChunks final : public ChunkedArray {
 public:
  CountedChunks(const Tensor& tensor, Dims chunk_shape)
      : ChunkedArray(tensor.dtype(), tensor.shape(), std::move(chunk_shape)), tensor_(tensor) {}

  [[nodiscard]] std::vector<PendingChunk> Fetch(std::span<const Dims> positions) const override;
  [[nodiscard]] int64_t decoding_bytes() const override { return 0; }
  [[nodiscard]] double passes() const {
    return static_cast<double>(elements_) / static_cast<double>(tensor_.size());
  }

 private:
  Tensor tensor_;
  mutable std::atomic<int64_t> elements_ = 0;
};

}  // namespace tenfold
