// Second moments on and beside rounding boundaries, logarithms near 0, and what rounds them.
#include <cmath>

#include "tenfold/core/aggregate/exact_totals.h"
#include "tests/core/engine/harness.h"

namespace tenfold {
namespace {

using enum reference::Data;
using reference::kNan;

const std::vector<Op> kMoments = {Op::kVar, Op::kStd, Op::kL2, Op::kSumSquare, Op::kRms};

double ValueOf(const ReduceSpec& spec, DType dtype, const std::vector<Number>& numbers) {
  return Reduce(CaseOf(spec, dtype, {std::ssize(numbers)}, numbers))->outputs[0].values.DoubleAt(0);
}

// Many groups, as rows or as columns.
Case Groups(Random& random, ReduceSpec spec, DType dtype, int64_t length,
            const std::function<std::vector<Number>()>& next_group) {
  const int64_t groups = random.Between(1, 300);
  std::vector<Number> numbers;
  for (int64_t group = 0; group < groups; ++group) {
    for (const Number& number : next_group()) numbers.push_back(number);
  }
  spec.axes = Dims{1};
  Case request = CaseOf(spec, dtype, {groups, length}, numbers);
  request.tensor = Scatter(random, reference::TensorOf(dtype, {groups, length}, numbers));
  return request;
}

TEST(Moments, AreExactForEveryKindOfData) {
  ForEachSeed(300, [](Random& random) {
    const Dims shape = reference::RandomShape(random, random.LogUniform(20'000));
    ExpectRightEverywhere(RandomCase(random, kMoments, reference::RandomDType(random), shape));
  });
}

// With few bits to an element, many results are exact, or lie on a midpoint of the result's dtype.
// The deviation of a pair is half its gap, which has one bit too many for half of all pairs.
TEST(Moments, RoundOnceOnAndBesideMidpoints) {
  ForEachSeed(200, [](Random& random) {
    const DType dtype = random.Pick({DType::kFloat32, DType::kFloat64, DType::kInt64});
    const DType result = random.Pick(
        {DType::kFloat16, DType::kBfloat16, DType::kFloat32, DType::kFloat64, DType::kInt64});
    const int digits = IsFloat(result) ? reference::FormatOf(result).precision : 4;
    const int64_t most = int64_t{1} << random.Pick({digits / 2 + 1, digits});
    const Wide unit = IsFloat(dtype) ? std::ldexp(Wide{1}, -random.Pick({0, 1, digits})) : 1;
    const int64_t length = random.Pick({1, 2, 2, 2, 4});
    const ReduceSpec spec = {.ops = kMoments, .dtype = result, .wrap = true};
    ExpectRightEverywhere(Groups(random, spec, dtype, length, [&] {
      std::vector<Number> group(length);
      group[0] = random.Between(-most, most) * unit;
      for (Number& number : std::span(group).subspan(1)) {
        const Wide nudge = IsFloat(dtype) ? std::ldexp(unit, -random.LogUniform(90)) : 1;
        number = random.Pick<Wide>({0, nudge, -nudge, random.Between(-most, most) * unit});
      }
      return group;
    }));
  });
}

TEST(Moments, OfShortGroupsOfAnyRangeAreExact) {
  ForEachSeed(100, [](Random& random) {
    const DType dtype = random.Pick({DType::kBfloat16, DType::kFloat32, DType::kFloat64});
    const int64_t length = random.Pick({2, 3, 3, 7, 9, 40});
    ReduceSpec spec = {.ops = kMoments, .ddof = random.Pick({0.0, 1.0, 0.1})};
    const bool wraps = random.OneIn(5);
    if (wraps) spec = {.ops = kMoments, .dtype = DType::kInt64, .wrap = true};
    const auto usual = static_cast<reference::Data>(random.Between(0, reference::kDataKinds - 1));
    ExpectRightEverywhere(Groups(random, spec, dtype, length, [&] {
      const auto data = random.OneIn(8) ? random.Pick({kLargeMean, kFewValues, kExtremes}) : usual;
      return reference::RandomGroup(random, wraps && data == kSpecial ? kNormal : data, dtype,
                                    length);
    }));
  });
}

TEST(Moments, TakeADdofThatIsNoInteger) {
  for (const DType dtype : {DType::kInt16, DType::kFloat64}) {
    EXPECT_EQ(ValueOf({.ops = {Op::kVar}, .ddof = 1.5}, dtype, {1, 2, 3, 4}), 2);
    EXPECT_EQ(ValueOf({.ops = {Op::kStd}, .ddof = 3.6875}, dtype, {1, 2, 3, 4}), 4);
    EXPECT_TRUE(std::isnan(ValueOf({.ops = {Op::kVar}, .ddof = 4.5}, dtype, {1, 2, 3, 4})));
    const Case request = CaseOf({.ops = {Op::kVar}, .ddof = 1.5}, dtype, {4}, {1, 2, 3, 4});
    const auto saved = Partial::Parse(PartialOf(request, {{0}, {4}})->Serialize(), {});
    EXPECT_EQ(saved->Finish()->outputs[0].values.DoubleAt(0), 2);
  }
}

TEST(Logarithms, NearZeroKeepTheirDigits) {
  EXPECT_DOUBLE_EQ(ValueOf({.ops = {Op::kLogsumexp}}, DType::kFloat64, {0, -50}),
                   1.9287498479639178e-22);
  EXPECT_FLOAT_EQ(ValueOf({.ops = {Op::kLogsumexp}}, DType::kFloat32, {0, -50}), 1.9287499e-22F);
  EXPECT_EQ(ValueOf({.ops = {Op::kLogsumexp}}, DType::kFloat32, {0, -200, -reference::kInf}), 0);
  EXPECT_EQ(ValueOf({.ops = {Op::kLogSum}}, DType::kFloat64, {1, 1e-20}), 1e-20);
  EXPECT_EQ(ValueOf({.ops = {Op::kLogSum}}, DType::kFloat64, {1e200, 0.75, -1e-300, -1e200, 0.25}),
            -1e-300);
}

TEST(Logarithms, OfAPeakNearZeroAboveTheRestAreAccurateInAnyParts) {
  ForEachSeed(300, [](Random& random) {
    const DType dtype = random.Pick({DType::kBfloat16, DType::kFloat32, DType::kFloat64});
    const bool is_sum = random.OneIn(3);
    const int64_t count = 1 + random.LogUniform(2'000);
    const Wide depth = 5 + random.LogUniform(dtype == DType::kFloat64 ? 760 : 120);
    std::vector<Number> numbers(count);
    for (Number& number : numbers) {
      const Wide exponent = -depth - 10 * random.Uniform();
      number = is_sum ? random.Pick({-1, 1}) * std::exp(exponent) : exponent;
    }
    const Wide peak = random.Pick({0, -1, 1}) * std::exp(-depth * 2 * random.Uniform());
    numbers[random.Between(0, count - 1)] = is_sum ? 1 : peak;
    const Case request =
        CaseOf({.ops = {is_sum ? Op::kLogSum : Op::kLogsumexp}}, dtype, {count}, numbers);
    ExpectRightEverywhere(request);
    const int64_t cut = random.Between(0, count);
    Partial merged = PartialOf(request, {{0}, {cut}}).value();
    ASSERT_OK(merged.Merge(PartialOf(request, {{cut}, {count - cut}}).value()));
    EXPECT_EQ(Mismatch(Expect(request), merged.Finish()), "") << request.Describe();
  });
}

TEST(Count, IsNeverAPlaceholder) {
  const ReduceSpec spec = {
      .ops = {Op::kCount}, .axes = Dims{1}, .missing = {{.nan = true, .min_count = 2}}};
  for (const DType dtype : {DType::kInt64, DType::kFloat32}) {
    Case request = CaseOf(spec, DType::kFloat32, {3, 2}, {kNan, kNan, 1, kNan, 1, 2});
    request.spec.dtype = dtype;
    EXPECT_EQ(reference::NumbersOf(Reduce(request)->outputs[0].values.view()),
              (std::vector<Number>{0, 1, 2}));
  }
}

TEST(ExactTotals, MergeWideTotalsIntoGroupsThatLieApart) {
  constexpr int64_t kGroups = 20;
  ops::Growth growth;
  const auto format = ops::FormatFor(DType::kFloat64);
  // NOLINTBEGIN(bugprone-invalid-enum-default-initialization): the format is given apart.
  ops::ExactTotals from({}, kGroups, growth, format);
  ops::ExactTotals to({}, 3 * kGroups, growth, format);
  // NOLINTEND(bugprone-invalid-enum-default-initialization)
  for (int64_t group = 0; group < kGroups; ++group) {
    // More terms than there are columns, too far apart to share one.
    for (int k = 0; k <= 12; ++k) from.Add(group, std::ldexp(group + 1.0, 100 * k - 600));
  }
  to.Merge(from, {0, 3 * kGroups - 1, -3, kGroups});
  for (int64_t group = 0; group < kGroups; ++group) {
    const int64_t place = 3 * (kGroups - group) - 1;
    for (int k = 1; k <= 12; ++k) to.Add(place, -std::ldexp(group + 1.0, 100 * k - 600));
    EXPECT_EQ(to.Total(place).ToDouble(), std::ldexp(group + 1.0, -600));
    EXPECT_EQ(to.Total(place - 1).sign(), 0);
  }
}

// A superaccumulator for each group would take 568 bytes.
TEST(ExactTotals, OfAFewElementsOfAnyRangeStaySmall) {
  constexpr int64_t kGroups = 20'000;
  Random random(2);
  const Case request =
      CaseOf({.ops = {Op::kSum, Op::kMean}, .axes = Dims{0}}, DType::kFloat64, {4, kGroups},
             RandomGroup(random, kWholeRange, DType::kFloat64, 4 * kGroups));
  int64_t grown = 0;
  const Context context = {
      .reserve_memory = [&](int64_t bytes) { return (grown += bytes) <= 16 * kGroups; }};
  Accumulator accumulator(MakePlan(request.spec, DType::kFloat64, {4, kGroups}).value(), context);
  for (int64_t row = 0; row < 4; ++row) {
    const TensorView block = {{DType::kFloat64, {1, kGroups}, {0, 1}, row * kGroups},
                              request.tensor.bytes};
    ASSERT_OK(accumulator.Update({block}, {row, 0}));
  }
  EXPECT_EQ(Mismatch(Expect(request), accumulator.Finish()), "");
}

}  // namespace
}  // namespace tenfold
