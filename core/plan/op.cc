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
  unsigned traits;
};

constexpr auto kOpTable = std::to_array<OpInfo>({
#define TENFOLD_OP(enumerator, name, family, traits, recipe) \
  {Op::k##enumerator, name, OpFamily::family, traits},
#include "tenfold/core/plan/op_table.inc"
#undef TENFOLD_OP
});
constexpr auto kOps = std::apply([](auto... info) { return std::array{info.op...}; }, kOpTable);

const OpInfo& RowOf(Op op) { return kOpTable[static_cast<size_t>(op) - 1]; }

}  // namespace

std::span<const Op> AllOps() { return kOps; }

OpFamily FamilyOf(Op op) { return RowOf(op).family; }

bool HasTrait(Op op, OpTrait trait) { return (RowOf(op).traits & trait) != 0; }

bool NeedsIndices(Op op) {
  const OpFamily family = FamilyOf(op);
  return family == OpFamily::kIndex || family == OpFamily::kExtremeWithIndex ||
         family == OpFamily::kTop || HasTrait(op, kOrdered);
}

std::string_view NameOf(Op op) { return op == Op::kNone ? "none" : RowOf(op).name; }

std::optional<Op> OpNamed(std::string_view name) {
  const auto found = std::ranges::find(kOpTable, name, &OpInfo::name);
  return found == kOpTable.end() ? std::nullopt : std::optional(found->op);
}

}  // namespace tenfold
