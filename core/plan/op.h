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

// Ops of one family follow the same rules for result dtypes and empty groups.
enum class OpFamily : uint8_t {
  kTotal,             // sum, prod
  kMean,              // mean
  kMagnitudeTotal,    // l1, sum_square
  kSpread,            // var, std, l2
  kLogarithm,         // log_sum, logsumexp
  kExtreme,           // min, max
  kIndex,             // argmin, argmax
  kExtremeWithIndex,  // min_with_index, max_with_index
  kLogical,           // any, all
  kCount,             // count
};

std::span<const Op> AllOps();
OpFamily FamilyOf(Op op);
std::string_view NameOf(Op op);  // "sum", "max_with_index"
std::optional<Op> OpNamed(std::string_view name);

}  // namespace tenfold
