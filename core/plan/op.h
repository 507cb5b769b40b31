// The reductions, by name. op_table.inc lists them.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace tenfold {

// The numbers are those of the wire and of serialized partial results.
enum class Op : uint8_t {
  kNone,  // In an output that is a tensor's own elements.
#define TENFOLD_OP(enumerator, ...) k##enumerator,
#include "tenfold/core/plan/op_table.inc"
#undef TENFOLD_OP
};

// Ops of one family follow the same rules for result dtypes, shapes and empty groups.
enum class OpFamily : uint8_t {
  kTotal,             // sum, prod, dot
  kMean,              // mean
  kMagnitudeTotal,    // l1, sum_square
  kSpread,            // var, std, l2, corr, skew, mad
  kLogarithm,         // log_sum, logsumexp
  kExtreme,           // min, max
  kIndex,             // argmin, argmax
  kExtremeWithIndex,  // min_with_index, max_with_index
  kLogical,           // any, all
  kCount,             // count
  kQuantile,          // median, quantile
  kHistogram,         // histogram
  kTop,               // topk
  kEnd,               // first, last
  kMode,              // mode
  kRun,               // longest_run, count_runs
};

// An op that neither uses nor ignores weights refuses them.
enum OpTrait : uint8_t {
  kWeighted = 1,
  kIgnoresWeights = 2,
  kPair = 4,  // It needs a second input.
  kRealOnly = 8,
  kInexact = 16,         // For float input its bits depend on the order of operations.
  kAtLeastFloat32 = 32,  // What matters is how far it is from 1, which 16 bits cannot tell.
  kOrdered = 64,         // Its value depends on the order of a group's elements.
  kWholeGroups = 128,    // No state of bounded size can stand for a part of a group.
};

std::span<const Op> AllOps();
OpFamily FamilyOf(Op op);
bool HasTrait(Op op, OpTrait trait);
// Whether the op must be told where each element lies in its group.
bool NeedsIndices(Op op);
std::string_view NameOf(Op op);  // "sum", "max_with_index"
std::optional<Op> OpNamed(std::string_view name);

}  // namespace tenfold
