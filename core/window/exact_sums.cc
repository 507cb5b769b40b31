// Any statistic that follows from sums: the windows' exact sums go to the formula and the rounding
// of the ordinary reduction.
#include "tenfold/core/aggregate/statistic.h"
#include "tenfold/core/window/method.h"
#include "tenfold/core/window/sliding_sum.h"

namespace tenfold::window {
namespace {

class ExactSumSlider final : public Slider {
 public:
  ExactSumSlider(const Method& method, const Panel& panel)
      : method_(method), panel_(panel), formula_(*ops::FormulaOf(method.op, method.plan)) {
    const bool is_weighted = method.plan.weights.has_value();
    const unsigned read = ops::SumsReadBy(formula_) | (has_two_parts() ? 1U << simd::kI : 0);
    for (size_t sum = is_weighted ? simd::kOne : simd::kX; sum < sums_.size(); ++sum) {
      if ((read >> sum & 1) == 0) continue;
      SlidingSum::Factors factors;
      for (const ops::Variable variable : ops::VariablesOf(simd::Sum(sum), is_weighted)) {
        factors.push_back(&FactorOf(variable));
      }
      sums_[sum] = std::make_unique<SlidingSum>(panel, std::move(factors), is_weighted);
    }
    const Range lines = panel.WindowOf(-1);
    for (int64_t done = 0; done < lines.count; done += panel.band_rows()) {
      Move({lines.first + done, std::min(panel.band_rows(), lines.count - done)}, {});
    }
  }

  absl::Status Fill(const Band& band) override {
    Move(panel_.Entering(band.rows), panel_.Leaving(band.rows));
    const Plan& plan = method_.plan;
    const int64_t* present = band.counts.AreAll(plan.group_size) ? nullptr : band.counts.Each();
    const ops::Finished windows = {plan, method_.op, {}, 0, band.size, present};
    ops::Sums sums;
    std::ranges::transform(sums_, sums.begin(), [](const auto& sum) { return sum.get(); });
    ops::Writer out = method_.WriterFor(band);
    ops::PutStatistic(formula_, sums, windows, out);
    if (has_two_parts()) {
      out.SetPart(ops::Part::kImag);
      ops::PutStatistic({simd::kI, formula_.divisor}, sums, windows, out);
    }
    return out.status();
  }

  void AddTo(std::span<Carry> carries) const override {
    for (int64_t lane = 0; lane < std::ssize(carries); ++lane) {
      carries[lane].Add(sums_[simd::kX]->CarryOf(lane));
    }
  }

 private:
  [[nodiscard]] bool has_two_parts() const {
    return formula_.sum == simd::kX && IsComplex(method_.plan.dtype);
  }

  const Factor& FactorOf(ops::Variable variable) {
    const size_t role = variable == ops::kWeight        ? engine::Operands::kWeights
                        : variable == ops::kSecondInput ? engine::Operands::kSecond
                                                        : engine::Operands::kValues;
    if (factors_[variable] == nullptr) {
      factors_[variable] =
          std::make_unique<Factor>(panel_, panel_.operands[role], method_.operand_dtype(role),
                                   variable == ops::kImagPart ? 1 : 0);
    }
    return *factors_[variable];
  }

  void Move(Range entering, Range leaving) {
    const auto for_each = [](const auto& items, const auto& visit) {
      for (const auto& item : items) {
        if (item != nullptr) visit(*item);
      }
    };
    for_each(sums_, [&](SlidingSum& sum) { sum.Begin(entering.count); });
    for (const auto& change : {std::pair(entering, 1.0), std::pair(leaving, -1.0)}) {
      const Range lines = panel_.Inside(change.first);
      if (lines.count == 0) continue;
      const Range rows = {lines.first - change.first.first, lines.count};
      for_each(factors_, [&](Factor& factor) { factor.Load(lines); });
      for_each(sums_, [&](SlidingSum& sum) { sum.Change(rows, change.second); });
    }
    for_each(sums_, [](SlidingSum& sum) { sum.SumUp(); });
  }

  const Method& method_;
  const Panel& panel_;
  simd::Formula formula_;
  std::array<std::unique_ptr<Factor>, ops::kVariableCount> factors_;
  std::array<std::unique_ptr<SlidingSum>, simd::kSumCount> sums_;
};

}  // namespace

std::unique_ptr<Slider> StartExactSums(const Method& method, const Panel& panel) {
  return std::make_unique<ExactSumSlider>(method, panel);
}

}  // namespace tenfold::window
