#include "tenfold/core/plan/op.h"

#include <algorithm>
#include <array>
#include <tuple>

namespace tenfold {
namespace {

struct OpInfo {
  Op op;
  std::string_view name;
  OpFamily family;
};

// In the order of the enum.
constexpr auto kOpTable = std::to_array<OpInfo>({
    {Op::kSum, "sum", OpFamily::kTotal},
    {Op::kMean, "mean", OpFamily::kMean},
    {Op::kProd, "prod", OpFamily::kTotal},
    {Op::kMin, "min", OpFamily::kExtreme},
    {Op::kMax, "max", OpFamily::kExtreme},
    {Op::kArgmin, "argmin", OpFamily::kIndex},
    {Op::kArgmax, "argmax", OpFamily::kIndex},
    {Op::kMinWithIndex, "min_with_index", OpFamily::kExtremeWithIndex},
    {Op::kMaxWithIndex, "max_with_index", OpFamily::kExtremeWithIndex},
    {Op::kVar, "var", OpFamily::kSpread},
    {Op::kStd, "std", OpFamily::kSpread},
    {Op::kL1, "l1", OpFamily::kMagnitudeTotal},
    {Op::kL2, "l2", OpFamily::kSpread},
    {Op::kSumSquare, "sum_square", OpFamily::kMagnitudeTotal},
    {Op::kLogSum, "log_sum", OpFamily::kLogarithm},
    {Op::kLogsumexp, "logsumexp", OpFamily::kLogarithm},
    {Op::kAny, "any", OpFamily::kLogical},
    {Op::kAll, "all", OpFamily::kLogical},
    {Op::kCount, "count", OpFamily::kCount},
});

constexpr auto kOps = std::apply([](auto... info) { return std::array{info.op...}; }, kOpTable);
static_assert(std::ranges::is_sorted(kOps) && static_cast<size_t>(kOps.back()) == kOps.size());

}  // namespace

std::span<const Op> AllOps() { return kOps; }

OpFamily FamilyOf(Op op) { return kOpTable[static_cast<size_t>(op) - 1].family; }

std::string_view NameOf(Op op) { return kOpTable[static_cast<size_t>(op) - 1].name; }

std::optional<Op> OpNamed(std::string_view name) {
  const auto found = std::ranges::find(kOpTable, name, &OpInfo::name);
  return found == kOpTable.end() ? std::nullopt : std::optional(found->op);
}

}  // namespace tenfold
