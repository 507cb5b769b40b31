// The reductions, by name.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace tenfold {

// The numbers are those of the wire and of serialized partial results.
enum class Op : uint8_t {
  kSum = 1,
  kMean,
  kProd,
  kMin,
  kMax,
  kArgmin,
  kArgmax,
  kMinWithIndex,
  kMaxWithIndex,
  kVar,
  kStd,
  kL1,
  kL2,
  kSumSquare,
  kLogSum,
  kLogsumexp,
  kAny,
  kAll,
  kCount,
};

std::span<const Op> AllOps();
std::string_view NameOf(Op op);  // "sum", "max_with_index"
std::optional<Op> OpNamed(std::string_view name);

}  // namespace tenfold
