#include "tenfold/core/aggregate/product_sums.h"

#include "tenfold/core/aggregate/factors.h"
#include "tenfold/core/aggregate/quick_sums.h"

namespace tenfold::ops {
namespace {

enum Variable : uint8_t { kRealPart, kImagPart, kSecondInput, kWeight, kVariableCount };

absl::InlinedVector<Variable, 3> VariablesOf(simd::Sum sum, const StateSpec& spec) {
  constexpr Variable kNone = kVariableCount;
  constexpr std::array<std::array<Variable, 2>, simd::kSumCount> kVariables = {{
      {kNone, kNone},
      {kRealPart, kNone},
      {kImagPart, kNone},
      {kSecondInput, kNone},
      {kRealPart, kRealPart},
      {kImagPart, kImagPart},
      {kSecondInput, kSecondInput},
      {kRealPart, kSecondInput},
  }};
  absl::InlinedVector<Variable, 3> variables;
  for (const Variable variable : kVariables[sum]) {
    if (variable != kNone) variables.push_back(variable);
  }
  if (spec.plan->weights) variables.push_back(kWeight);
  return variables;
}

DType DTypeOfVariable(Variable variable, const StateSpec& spec) {
  if (variable == kSecondInput) return WorkingDType(*spec.plan->second);
  if (variable == kWeight) return WorkingDType(*spec.plan->weights);
  return spec.dtype;
}

Tile TileOfVariable(Variable variable, Batch& batch) {
  if (variable == kSecondInput) return batch.Values(Role::kSecond, Part::kReal, 0);
  if (variable == kWeight) return batch.Values(Role::kWeights, Part::kReal, 0);
  return batch.Values(variable == kImagPart ? Part::kImag : Part::kReal, 0);
}

}  // namespace

ProductSums::ProductSums(const StateSpec& spec, int64_t groups, Growth& growth)
    : State(spec, groups) {
  for (uint8_t index = 0; index < simd::kSumCount; ++index) {
    if (!Has(1U << index)) continue;
    const Sum sum = kept_.emplace_back(static_cast<Sum>(index));
    FixedPointFormat format = {0, 0};
    for (const Variable variable : VariablesOf(sum, spec)) {
      format = format * FormatFor(DTypeOfVariable(variable, spec));
    }
    totals_[sum] = std::make_unique<ExactTotals>(spec, groups, growth, format);
  }
}

void ProductSums::Update(Batch& batch, bool restart) {
  if (const auto sums = QuickSums(spec(), batch)) {
    for (const Sum sum : kept_) totals_[sum]->Assign((*sums)[sum], batch.groups());
    return;
  }
  thread_local std::array<Factor::Room, kVariableCount> rooms;
  std::array<std::optional<Factor>, kVariableCount> staged;
  for (const Sum sum : kept_) {
    absl::InlinedVector<const Factor*, 3> factors;
    for (const Variable variable : VariablesOf(sum, spec())) {
      if (!staged[variable]) {
        staged[variable].emplace(TileOfVariable(variable, batch), DTypeOfVariable(variable, spec()),
                                 variable == kWeight, rooms[variable]);
      }
      factors.push_back(&*staged[variable]);
    }
    if (restart) totals_[sum]->BeginRestart();
    AddProducts({factors.data(), factors.size()}, *totals_[sum], batch.workspace());
    totals_[sum]->EndRestart();
  }
}

void ProductSums::Merge(const State& other, MergeRange range) {
  for (const Sum sum : kept_) {
    totals_[sum]->Merge(*static_cast<const ProductSums&>(other).totals_[sum], range);
  }
}

void ProductSums::Clear(int64_t groups) {
  for (const Sum sum : kept_) totals_[sum]->Clear(groups);
}

void ProductSums::Save(std::string& out) const {
  for (const Sum sum : kept_) totals_[sum]->Save(out);
}

bool ProductSums::Load(std::string_view& bytes, const LoadLimits& limits) {
  return std::ranges::all_of(kept_, [&](Sum sum) { return totals_[sum]->Load(bytes, limits); });
}

int64_t ProductSums::bytes_per_group() const {
  int64_t bytes = 0;
  for (const Sum sum : kept_) bytes += totals_[sum]->bytes_per_group();
  return bytes;
}

int64_t ProductSums::growth_per_group() const {
  int64_t bytes = 0;
  for (const Sum sum : kept_) bytes += totals_[sum]->growth_per_group();
  return bytes;
}

}  // namespace tenfold::ops
