#include "tenfold/core/plan/cost.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold {

absl::Status CheckWork(DType dtype, const Dims& shape, int64_t buffer_bytes,
                       const CostLimits& limits, std::string_view field) {
  const int64_t held = buffer_bytes / SizeOf(dtype);
  const int64_t addressed = ElementCount(shape);
  if (addressed <= std::max(held, limits.max_expanded_elements)) return absl::OkStatus();
  return InvalidField(
      field, absl::StrFormat("shape %s addresses %d elements in a buffer of %d; the limit for a "
                             "tensor that repeats its elements is %d",
                             FormatShape(shape), addressed, held, limits.max_expanded_elements));
}

absl::Status CheckResultBytes(int64_t bytes, const CostLimits& limits, std::string_view field) {
  if (bytes < kSaturated && bytes <= limits.max_result_bytes) return absl::OkStatus();
  return InvalidField(
      field, absl::StrFormat("the result would take %s%d bytes; the limit is %d",
                             bytes == kSaturated ? "over " : "", bytes, limits.max_result_bytes));
}

}  // namespace tenfold
