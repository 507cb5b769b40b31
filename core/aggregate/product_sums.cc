#include "tenfold/core/aggregate/product_sums.h"

#include "tenfold/core/aggregate/factors.h"
#include "tenfold/core/aggregate/quick_sums.h"
#include "tenfold/core/aggregate/statistic.h"
#include "tenfold/core/simd/moment_sums.h"

namespace tenfold::ops {
namespace {

constexpr int PowerOf(simd::Sum sum) { return sum == simd::kXXX ? 3 : 4; }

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

// The batch's variables as factors, each staged when it is first needed.
class Factors {
 public:
  Factors(const StateSpec& spec, Batch& batch) : spec_(spec), batch_(batch) {}

  const Factor& operator[](Variable variable) {
    thread_local std::array<Factor::Room, kVariableCount> rooms;
    std::optional<Factor>& staged = staged_[variable];
    if (staged) return *staged;
    return staged.emplace(TileOfVariable(variable, batch_), DTypeOfVariable(variable, spec_),
                          variable == kWeight, rooms[variable]);
  }

  // `targets` is as in AddProducts.
  void AddProductsTo(ExactTotals& totals, simd::Sum sum, simd::Targets targets) {
    if (sum >= simd::kXXX) {
      return AddPowers((*this)[kRealPart], PowerOf(sum), targets, totals, batch_.workspace());
    }
    absl::InlinedVector<const Factor*, 3> chosen;
    for (const Variable variable : VariablesOf(sum, spec_.plan->weights.has_value()))
      chosen.push_back(&(*this)[variable]);
    AddProducts({chosen.data(), chosen.size()}, targets, totals, batch_.workspace());
  }

 private:
  const StateSpec& spec_;
  Batch& batch_;
  std::array<std::optional<Factor>, kVariableCount> staged_;
};

// All the sums in one pass, where the operands are narrow, finite and of a modest range.
std::optional<simd::MomentFields> SumTogether(const StateSpec& spec, Batch& batch, Factors& factors,
                                              const Summary<double>& sums) {
  const Plan& plan = *spec.plan;
  const DType second = plan.second.value_or(plan.dtype);
  if (plan.weights || !FitsFloat32(plan.dtype) || !FitsFloat32(second) ||
      spec.flags == 1U << simd::kXY) {
    return std::nullopt;
  }
  const bool in_place = plan.dtype == DType::kBfloat16 && second == DType::kBfloat16;
  const auto ranged = [&](Variable variable) -> std::optional<simd::RangedTile> {
    if (in_place) {
      const Tile tile = TileOfVariable(variable, batch);
      const simd::BitRange range = simd::RangeOf(DType::kBfloat16, tile);
      if (!range.finite || range.low > range.high) return std::nullopt;
      return simd::RangedTile{tile, range};
    }
    const Factor& factor = factors[variable];
    if (!factor.is_finite || factor.pieces.empty()) return std::nullopt;
    return simd::RangedTile{factor.pieces[0].floats.tile, factor.pieces[0].range};
  };
  const auto x = ranged(kRealPart);
  const auto y = plan.second ? ranged(kSecondInput) : std::nullopt;
  if (!x || (plan.second && !y)) return std::nullopt;
  return simd::SumMoments(in_place ? DType::kBfloat16 : DType::kFloat32, *x, y ? &*y : nullptr,
                          (spec.flags & 1U << simd::kX) != 0, sums);
}

}  // namespace

ProductSums::ProductSums(const StateSpec& spec, int64_t groups, Growth& growth)
    : State(spec, groups) {
  for (uint8_t index = 0; index < simd::kSumCount; ++index) {
    if (!Has(1U << index)) continue;
    const Sum sum = kept_.emplace_back(static_cast<Sum>(index));
    FixedPointFormat format = {0, 0};
    for (const Variable variable : VariablesOf(sum, spec.plan->weights.has_value())) {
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
  Factors factors(spec(), batch);
  const Summary<double> sums(batch.unfilled(), simd::kMaxMomentFields, batch.workspace().summary);
  const std::optional<simd::MomentFields> together = SumTogether(spec(), batch, factors, sums);
  for (const Sum sum : kept_) {
    if (restart) totals_[sum]->BeginRestart();
    if (together && sum < simd::kXXX) {
      totals_[sum]->AddTerms({sums.From(together->first[sum]), together->count[sum]},
                             batch.groups());
    } else {
      factors.AddProductsTo(*totals_[sum], sum, {});
    }
    totals_[sum]->EndRestart();
  }
}

void ProductSums::Scatter(Batch& row, simd::Targets targets) {
  Factors factors(spec(), row);
  for (const Sum sum : kept_) factors.AddProductsTo(*totals_[sum], sum, targets);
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

MostGrowth ProductSums::most_growth() const {
  MostGrowth growth;
  for (const Sum sum : kept_) growth += totals_[sum]->most_growth();
  return growth;
}

}  // namespace tenfold::ops
