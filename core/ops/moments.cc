// var, std, l2 and sum_square of floats and complex numbers.

#include "tenfold/core/simd/moments.h"

#include <limits>

#include "tenfold/core/ops/recipes.h"
#include "tenfold/core/simd/convert.h"

namespace tenfold::ops {
namespace {

// Elements beyond 2^400, or all below 2^-400, are scaled by 2^640 one way or the other, so that
// their squares neither overflow nor underflow.
constexpr int kScaleBits = 640;
constexpr double kScaleDown = 0x1p-640;

// A group's count, mean and sum of squared deviations, of the elements over 2^(scale * kScaleBits).
struct Moment {
  double count = 0;
  Pair mean;
  Pair squares;  // The high part is NaN or infinite if an element was.
  int scale = 0;

  [[nodiscard]] bool IsZero() const { return mean.high == 0 && mean.low == 0 && squares.high == 0; }

  void ScaleTo(int target) {
    for (; scale < target; ++scale) {
      mean = {mean.high * kScaleDown, mean.low * kScaleDown};
      squares = {squares.high * kScaleDown * kScaleDown, squares.low * kScaleDown * kScaleDown};
    }
    scale = target;
  }
};

void AlignScales(Moment& a, Moment& b) {
  const int target = a.IsZero() ? b.scale : b.IsZero() ? a.scale : std::max(a.scale, b.scale);
  a.ScaleTo(target);
  b.ScaleTo(target);
}

// Chan's update, for equal scales. The mean moves from that of the larger side, so that its error
// stays small beside the spread, and pairs keep errors from adding up over many merges.
inline Moment Join(const Moment& a, const Moment& b) {
  const double count = a.count + b.count;
  const double gap = (b.mean.high - a.mean.high) + (b.mean.low - a.mean.low);
  const bool from_a = a.count >= b.count;
  const double step = gap * ((from_a ? b.count : -a.count) / (count > 0 ? count : 1));
  const Pair mean =
      TwoSum(from_a ? a.mean.high : b.mean.high, (from_a ? a.mean.low : b.mean.low) + step);
  const double between = gap * step * (from_a ? a.count : -b.count);
  const Pair squares = TwoSum(a.squares.high, b.squares.high + between);
  return {count, mean, {squares.high, squares.low + (a.squares.low + b.squares.low)}, a.scale};
}

class Moments final : public GroupwiseState<Moments> {
 public:
  static constexpr unsigned kCentered = 1;  // Otherwise the mean is taken to be 0.
  static constexpr unsigned kNarrow = 2;

  Moments(const StateSpec& spec, int64_t groups) : GroupwiseState(spec, groups) {}

  void Update(Batch& batch, bool restart) override {
    // All ones is a NaN in every float format.
    const Tile values =
        batch.misses_only_nan() ? batch.unfilled() : batch.Values(spec().part, ~uint64_t{0});
    const Tile tile =
        simd::Convert(values, spec().dtype, Has(kNarrow) ? DType::kFloat32 : DType::kFloat64,
                      batch.workspace().converted[0]);
    Take(Has(kNarrow) ? MeasureNarrow(tile, batch) : MeasureWide(tile, batch), tile.groups(),
         restart);
  }

  void MergeGroup(int64_t to, const Moments& other, int64_t from) { Add(to, other.Get(from)); }

  [[nodiscard]] Moment Get(int64_t group) const {
    return {count_[group],
            {mean_[group], mean_low_[group]},
            {squares_[group], squares_low_[group]},
            scale_[group]};
  }
  [[nodiscard]] double Squares(int64_t group) const {
    return squares_[group] + (std::isnan(squares_low_[group]) ? 0 : squares_low_[group]);
  }
  [[nodiscard]] bool AnyScaled(int64_t first, int64_t count) const {
    int8_t scales = 0;
    for (int64_t group = first; group < first + count; ++group) scales |= scale_[group];
    return scales != 0;
  }

 private:
  // What is found out about each group of a tile.
  struct Found {
    double depth;
    const double* counts;  // Null if no element can be missing.
    const double* centers;
    const double* sums;  // Of the deviations from the centres, and of their squares.
    const double* squares;
    const double* scales = nullptr;  // Null if no group had to be scaled.
  };

  // Deviations from one of its own elements lose few bits to cancellation, whatever a group's mean.
  template <typename T>
  TENFOLD_VECTORIZED void ChooseCenters(const Tile tile, bool skip_nan,
                                        double* __restrict centers) const {
    const int64_t groups = tile.groups();
    constexpr int64_t kPadding = simd::kVectorBytes / int64_t{sizeof(double)};
    std::fill(Has(kCentered) ? centers + groups : centers, centers + groups + kPadding, 0);
    if (!Has(kCentered)) return;
    for (int64_t group = 0; group < groups; ++group) centers[group] = tile.At<T>(group, 0);
    // Each block of groups looks further until all of them have a number.
    const int64_t block = tile.by_rows ? 1 : 32;
    for (int64_t first = 0; skip_nan && first < groups; first += block) {
      const int64_t end = std::min(first + block, groups);
      for (int64_t position = 1, nans = 1; nans > 0; ++position) {
        const bool is_past = position >= tile.depth();
        nans = 0;
        for (int64_t group = first; group < end; ++group) {
          const double next = tile.At<T>(group, is_past ? 0 : position);
          centers[group] = !std::isnan(centers[group]) ? centers[group] : is_past ? 0 : next;
          nans += std::isnan(centers[group]) ? 1 : 0;
        }
      }
    }
  }

  // Takes the counts of numbers that a kernel has made, and returns those of the elements that are
  // present. A NaN that is not missing counts too, and makes its group's entry of `flagged` NaN.
  static const double* CountPresent(Batch& batch, double* numbers, double* flagged) {
    if (!batch.may_miss()) return nullptr;
    if (batch.misses_only_nan()) {
      batch.SetCounts(numbers);
      return numbers;
    }
    const int64_t* present = batch.Counts();
    for (int64_t group = 0; group < batch.groups(); ++group) {
      if (numbers[group] != static_cast<double>(present[group])) flagged[group] = kNan;
      numbers[group] = static_cast<double>(present[group]);
    }
    return numbers;
  }

  Found MeasureNarrow(const Tile& tile, Batch& batch) const {
    const Summary<double> sums(tile, simd::kMomentsFields, batch.workspace().summary);
    double* centers = Summary<double>(tile, 1, batch.workspace().parameters)[0];
    ChooseCenters<float>(tile, batch.may_miss(), centers);
    simd::SumDeviations(tile, centers, batch.may_miss(), sums);
    return {static_cast<double>(tile.depth()), CountPresent(batch, sums[2], sums[1]), centers,
            sums[0], sums[1]};
  }

  // Two passes: one for a centre close to the mean, and one for the deviations from it.
  Found MeasureWide(Tile tile, Batch& batch) const {
    const int64_t groups = tile.groups();
    const auto depth = static_cast<double>(tile.depth());
    const Summary<double> sums(tile, simd::kMomentsFields, batch.workspace().summary);
    const Summary<double> kept(tile, 4, batch.workspace().parameters);
    double* centers = kept[0];
    double* largest = kept[1];
    double* scales = kept[2];
    double* counts = kept[3];
    const auto survey = [&] {
      ChooseCenters<double>(tile, batch.may_miss(), centers);
      simd::SurveyDeviations(tile, centers, batch.may_miss(), sums);
    };
    survey();
    const double* present = CountPresent(batch, sums[2], sums[1]);
    bool scaled = false;
    for (int64_t group = 0; group < groups; ++group) {
      const double size = largest[group] = sums[1][group];
      counts[group] = present != nullptr ? present[group] : depth;
      scales[group] = size > 0x1p400 && std::isfinite(size) ? 1
                      : size < 0x1p-400 && size > 0         ? -1
                                                            : 0;
      scaled |= scales[group] != 0;
    }
    if (scaled) {
      tile = simd::MapTile<double, double>(
          tile, batch.workspace().converted[1], [scales](double x, int64_t group) {
            return x * (scales[group] > 0 ? kScaleDown : scales[group] < 0 ? 1 / kScaleDown : 1);
          });
      survey();
    }
    for (int64_t group = 0; Has(kCentered) && group < groups; ++group) {
      centers[group] += sums[0][group] / std::max(counts[group], 1.0);
    }
    simd::SumDeviationsClosely(tile, centers, batch.may_miss(), sums);
    for (int64_t group = 0; group < groups; ++group) {
      sums[0][group] += sums[2][group];
      sums[1][group] =
          std::isfinite(largest[group]) ? sums[1][group] + sums[3][group] : largest[group];
    }
    return {depth, counts, centers, sums[0], sums[1], scaled ? scales : nullptr};
  }

  TENFOLD_VECTORIZED void Take(const Found found, int64_t groups, bool restart) {
    const bool centered = Has(kCentered);
    const auto moment_of = [&](int64_t group, double count) {
      const double sum = found.sums[group];
      const double offset = sum * (1 / std::max(count, 1.0));
      return Moment{count,
                    {found.centers[group], centered ? offset : 0},
                    {found.squares[group] - (centered ? sum * offset : 0), 0}};
    };
    if (found.counts == nullptr) {
      TakeEach([&](int64_t group) { return moment_of(group, found.depth); }, found, groups,
               restart);
    } else {
      TakeEach([&](int64_t group) { return moment_of(group, found.counts[group]); }, found, groups,
               restart);
    }
  }

  template <typename Function>
  void TakeEach(const Function& moment, const Found& found, int64_t groups, bool restart) {
    if (found.scales != nullptr || (!restart && AnyScaled(0, groups))) {
      if (restart) Clear(groups);
      for (int64_t group = 0; group < groups; ++group) {
        Moment added = moment(group);
        added.scale = found.scales != nullptr ? static_cast<int>(found.scales[group]) : 0;
        Add(group, added);
      }
    } else if (restart) {
      std::fill_n(scale_, groups, 0);
#pragma omp simd
      for (int64_t group = 0; group < groups; ++group) SetUnscaled(group, moment(group));
    } else {
#pragma omp simd
      for (int64_t group = 0; group < groups; ++group) {
        SetUnscaled(group, Join(Get(group), moment(group)));
      }
    }
  }

  void Add(int64_t group, Moment added) {
    Moment held = Get(group);
    if (held.scale != added.scale) AlignScales(held, added);
    SetUnscaled(group, Join(held, added));
    scale_[group] = static_cast<int8_t>(held.scale);
  }

  void SetUnscaled(int64_t group, const Moment& moment) {
    count_[group] = moment.count;
    mean_[group] = moment.mean.high;
    mean_low_[group] = moment.mean.low;
    squares_[group] = moment.squares.high;
    squares_low_[group] = moment.squares.low;
  }

  [[nodiscard]] bool IsValid(int64_t group, const LoadLimits& limits) const override {
    // A count past 2^53 has been rounded.
    const double most = static_cast<double>(limits.elements) * (1 + 0x1p-40);
    return count_[group] >= 0 && count_[group] <= most && std::abs(scale_[group]) <= 1;
  }

  double* count_ = AddColumn<double>();
  double* mean_ = AddColumn<double>();
  double* mean_low_ = AddColumn<double>();
  double* squares_ = AddColumn<double>();
  double* squares_low_ = AddColumn<double>();
  int8_t* scale_ = AddColumn<int8_t>();
};

void FinishMoments(const Finished& groups, Writer& out) {
  const auto& real = groups.state<Moments>();
  const bool centered = groups.op == Op::kVar || groups.op == Op::kStd;
  const bool root = groups.op == Op::kStd || groups.op == Op::kL2;
  const auto statistic = [=, ddof = static_cast<double>(groups.plan.ddof)](double squares,
                                                                           double count) {
    const double freedom = count - ddof;
    const double value = !centered ? squares : freedom > 0 ? squares / freedom : kNan;
    return root ? std::sqrt(value) : value;
  };
  if (groups.states.size() == 1 && !real.AnyScaled(groups.first, groups.count)) {
    return out.PutEach([&real, statistic, first = groups.first](int64_t i) {
      return statistic(real.Squares(first + i), real.Get(first + i).count);
    });
  }
  out.PutEach([&](int64_t i) {
    // Only the squares are wanted, so a constant part must not set the scale.
    Moment total;
    for (size_t part = 0; part < groups.states.size(); ++part) {
      const auto& moments = groups.state<Moments>(part);
      Moment added = {.squares = {moments.Squares(groups.first + i), 0},
                      .scale = moments.Get(groups.first + i).scale};
      AlignScales(total, added);
      total.squares.high += added.squares.high;
    }
    return std::ldexp(statistic(total.squares.high, real.Get(groups.first + i).count),
                      total.scale * kScaleBits * (root ? 1 : 2));
  });
}

absl::StatusOr<Expression> MomentsDerivative(Point& at, const Expression& seed) {
  Expression x = at.input();
  if (at.op() == Op::kSumSquare) return Weigh(x, seed) * 2;
  const bool centered = at.op() != Op::kL2;
  const std::vector<Op> ops = centered ? std::vector{Op::kStd, Op::kMean} : std::vector{Op::kL2};
  TENFOLD_ASSIGN_OR_RETURN(auto moments, at.Reduce(ops, x));

  // A group whose spread is near either end of float64's range is scaled toward the middle.
  // A spread of 0 may have underflowed, but only if the elements are tiny too.
  const auto is_extreme = [&](int64_t group) {
    const double spread = moments[0].values.values<double>()[group];
    if (spread != 0) return spread > 0x1p900 || spread < 0x1p-900;
    return centered && at.plan().dtype == DType::kFloat64 &&
           std::abs(moments[1].values.values<double>()[group]) < 0x1p-800;
  };
  bool scaled = false;
  for (int64_t group = 0; group < at.plan().group_count && !scaled; ++group)
    scaled = is_extreme(group);
  Expression down = 1.0;
  Expression up = 1.0;
  if (scaled) {
    const Expression spread = moments[0].value;
    down = Select(Less(0x1p900, spread), 0x1p-100, 1);
    // With so small a spread, either all of a group's elements are tiny or they are all equal.
    up = Select(Less(spread, 0x1p-900) * Less(-0x1p-800, x) * Less(x, 0x1p-800), 0x1p200, 1);
    x = x * down * up;
    TENFOLD_ASSIGN_OR_RETURN(moments, at.Reduce(ops, x));
  }
  const Expression& spread = moments[0].value;
  if (!centered) return Weigh(Select(spread, x / spread, 0), seed);

  // What rounding took from the mean can be as large as float64 elements' deviations.
  Expression deviation = x - moments[1].value;
  if (at.plan().dtype == DType::kFloat64) {
    TENFOLD_ASSIGN_OR_RETURN(const auto residue, at.Reduce({Op::kMean}, deviation));
    deviation = deviation - residue[0].value;
  }
  TENFOLD_ASSIGN_OR_RETURN(const Expression count, at.Counts());
  const auto ddof = static_cast<double>(at.plan().ddof);
  const Expression freedom = Select(Less(ddof, count), count - ddof, NAN);
  if (at.op() == Op::kStd) return Weigh(Select(spread, deviation / (spread * freedom), 0), seed);
  // A tiny weight stays scaled up until the seed is in.
  const Expression weighed = Weigh(deviation / (freedom * down * 0.5), seed);
  return scaled ? weighed / up : weighed;
}

}  // namespace

Recipe MomentsRecipe(const Plan& plan, const OutputPlan& output) {
  if (IsInteger(plan.dtype)) return IntegerSumRecipe(plan, output);
  const bool centered = output.op == Op::kVar || output.op == Op::kStd;
  const bool narrow = IsNarrow(plan, output);
  return {ForEachPart(
              plan, {.make = MakeState<Moments>,
                     .dtype = WorkingDType(plan.dtype),
                     .flags = (centered ? Moments::kCentered : 0) | (narrow ? Moments::kNarrow : 0),
                     .working_size = narrow ? 4 : 8,
                     .rereads = !narrow,
                     .skips_nan = true}),
          FinishMoments,
          {MomentsDerivative, centered ? 4 : 2}};
}

}  // namespace tenfold::ops
