// min, max and the index ops on complex numbers, ordered by real part and then imaginary part.

#include <compare>
#include <limits>

#include "tenfold/core/aggregate/complex.h"
#include "tenfold/core/aggregate/holds_indices.h"
#include "tenfold/core/ops/recipes.h"

namespace tenfold::ops {
namespace {

constexpr unsigned kSignedZeros = 4;  // -0 comes before +0.

struct Candidate {
  double real = 0;
  double imag = 0;
  int64_t index = -1;  // Negative for no element.

  [[nodiscard]] bool IsNan() const { return std::isunordered(real, imag); }
};

class ComplexExtremes final : public GroupwiseState<ComplexExtremes>, public HoldsIndices {
 public:
  ComplexExtremes(const StateSpec& spec, int64_t groups) : GroupwiseState(spec, groups) {}

  void Update(Batch& batch, bool restart) override {
    if (restart) Clear(batch.groups());
    ForEachComplex(batch, spec().dtype, [&](int64_t group, int64_t at, double real, double imag) {
      if (best_[group].index >= 0 && std::is_lt(Compare({real, imag}, best_[group]))) return;
      Offer(best_[group], {real, imag, Has(kSignedZeros) ? 0 : batch.indices().At(group, at)});
    });
  }
  void MergeGroup(int64_t to, const ComplexExtremes& other, int64_t from) {
    if (other.best_[from].index >= 0) Offer(best_[to], other.best_[from]);
  }
  void MoveIndices(int64_t distance) override {
    if (Has(kSignedZeros)) return;  // min and max have no index.
    for (Candidate& best : std::span(best_, groups())) best.index = Moved(best.index, distance);
  }

  static void Finish(const Finished& groups, Writer& out) {
    const auto& state = groups.state<ComplexExtremes>();
    for (int64_t i = 0; i < groups.count; ++i) {
      Candidate best = state.best_[groups.first + i];
      if (FamilyOf(groups.op) == OpFamily::kIndex) {
        out.PutInteger(i, best.index);
        continue;
      }
      if (out.indices() != nullptr) {
        out.indices()[i] = best.index;
      } else if (groups.plan.initial) {
        const auto initial = std::get<std::complex<double>>(
            LoadScalar(groups.plan.dtype, groups.plan.initial->data()));
        state.Offer(best, {initial.real(), initial.imag(), 0});
      }
      out.SetPart(Part::kReal);
      out.Put(i, best.IsNan() ? kNan : best.real);
      out.SetPart(Part::kImag);
      out.Put(i, best.IsNan() ? kNan : best.imag);
    }
  }

 private:
  // Greater is better, and NaN is best.
  [[nodiscard]] std::partial_ordering Compare(const Candidate& a, const Candidate& b) const {
    if (a.IsNan() || b.IsNan()) return a.IsNan() <=> b.IsNan();
    const auto compare = [&](double x, double y) -> std::partial_ordering {
      if (x == y && Has(kSignedZeros)) return std::signbit(y) <=> std::signbit(x);
      return x <=> y;
    };
    auto order = compare(a.real, b.real);
    if (std::is_eq(order)) order = compare(a.imag, b.imag);
    return Has(kLeast) ? 0 <=> order : order;  // NOLINT(modernize-use-nullptr): reverses it.
  }

  void Offer(Candidate& best, const Candidate& candidate) const {
    const auto order = Compare(candidate, best);
    const bool wins_tie = Has(kLast) ? candidate.index > best.index : candidate.index < best.index;
    if (best.index < 0 || std::is_gt(order) || (std::is_eq(order) && wins_tie)) best = candidate;
  }

  [[nodiscard]] bool IsValid(int64_t group, const LoadLimits& limits) const override {
    return best_[group].index >= -1 && best_[group].index < limits.group_size;
  }

  Candidate* best_ = AddColumn<Candidate>();
};

}  // namespace

Recipe ComplexExtremesRecipe(const Plan& plan, const OutputPlan& output) {
  const unsigned ties = FamilyOf(output.op) == OpFamily::kExtreme ? kSignedZeros
                        : plan.last                               ? kLast
                                                                  : 0;
  return {{{.make = MakeState<ComplexExtremes>,
            .dtype = WorkingDType(plan.dtype),
            .flags = (SeeksLeast(output.op) ? kLeast : 0) | ties}},
          ComplexExtremes::Finish};
}

}  // namespace tenfold::ops
