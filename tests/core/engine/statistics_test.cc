// Pairs, weights and labels against the oracle, in one call and as merged states.
#include <algorithm>
#include <cmath>

#include "tests/core/engine/harness.h"
#include "tests/reference/request.h"

namespace tenfold {
namespace {

using enum DType;
using enum Op;
using reference::kInf;
using reference::kNan;

TensorView List(DType dtype, const std::vector<Number>& numbers) {
  return reference::TensorOf(dtype, {std::ssize(numbers)}, numbers).view();
}

Case Weighted(Op op, const TensorView& values, const TensorView& weights) {
  return {.spec = {.ops = {op}}, .tensor = values, .companions = {.weights = weights}};
}

Case Paired(Op op, const TensorView& x, const TensorView& y) {
  return {.spec = {.ops = {op}}, .tensor = x, .companions = {.second = y}};
}

// The oracle has to agree with the stated value too.
void ExpectValue(const Case& request, DType dtype, Wide value) {
  const Result stated = {
      {{request.spec.ops[0], reference::TensorOf(dtype, {}, std::vector<Number>{value})}}};
  EXPECT_EQ(Mismatch(Expect(request), stated), "") << request.Describe();
  ExpectRightEverywhere(request);
}

// One to three ops that go together, with what they need.
Case RandomStatistics(Random& random, bool weights, bool labels, const Dims& shape,
                      const std::optional<Dims>& axes = std::nullopt) {
  std::vector<Op> ops = {kSum, kMean, kVar, kStd, kRms, kCov, kCorr, kArgmax, kCount};
  if (!weights) ops.insert(ops.end(), {kDot, kCosine, kDot, kCosine, kL2});
  random.Shuffle(ops);
  ops.resize(random.Between(1, 3));
  std::ranges::sort(ops);
  ops.erase(std::ranges::unique(ops).begin(), ops.end());
  Case request = RandomCase(random, ops, reference::RandomDType(random), shape, axes);
  AddCompanions(random, weights, labels, request);
  return request;
}

Dims AnyShape(Random& random, int64_t most) {
  return reference::RandomShape(random, random.LogUniform(most));
}

TEST(Statistics, AreRightWhereOtherLibrariesAreNot) {
  ExpectValue(Weighted(kMean, List(kInt8, {100, 120}), List(kInt8, {3, 1})), kFloat64, 105);
  ExpectValue(Weighted(kMean, List(kFloat16, {300, 400}), List(kFloat16, {300, 100})), kFloat16,
              325);
  ExpectValue(Weighted(kMean, List(kFloat64, {kNan, 2, 8}), List(kInt64, {0, 1, 3})), kFloat64,
              6.5);
  ExpectValue(Paired(kCorr, List(kFloat64, {0.1, 0.1, 0.1}), List(kFloat64, {0.7, 0.7, 0.7})),
              kFloat64, kNan);
  const TensorView large = List(kInt32, {60'000, 70'000});
  ExpectValue(Paired(kDot, large, large), kInt64, 8'500'000'000);

  const Case labelled = {.spec = {.ops = {kSum}, .groups = 1},
                         .tensor = List(kFloat64, {1e308, 1e308, -1e308}),
                         .companions = {.labels = List(kInt8, {0, 0, 0})}};
  EXPECT_EQ(Reduce(labelled)->outputs[0].values.DoubleAt(0), 1e308);
}

TEST(Statistics, RoundNoOperandFirst) {
  const TensorView integers = List(kInt64, {0x1p62L + 1, -0x1p62L});
  const TensorView halves = List(kFloat32, {0.5, 0.5});
  ExpectValue(Paired(kDot, integers, halves), kFloat64, 0.5);
  ExpectValue(Weighted(kSum, halves, integers), kFloat64, 0.5);
  ExpectValue(Weighted(kVar, List(kUint64, {0x1p64L - 1, 0x1p64L - 2}), halves), kFloat64, 0.25);
}

TEST(Statistics, NeitherOverflowNorUnderflowInside) {
  for (const Wide scale : {0x1p1020L, 0x1p-1074L}) {
    const TensorView x = List(kFloat64, {3 * scale, 4 * scale});
    const TensorView weights = List(kFloat64, {scale, scale});
    ExpectValue(Paired(kCosine, x, List(kFloat64, {scale, 0})), kFloat64, 0.6);
    ExpectValue(Paired(kCorr, x, List(kFloat64, {scale, -scale})), kFloat64, -1);
    ExpectValue(Weighted(kStd, List(kFloat64, {2 * scale, 6 * scale}), weights), kFloat64,
                2 * scale);
  }
}

TEST(Statistics, AWeightOfZeroHidesWhatIsNotFinite) {
  const TensorView x = List(kFloat32, {kInf, 1, kNan, 3});
  const TensorView weights = List(kFloat32, {0, 2, -0.0, 2});
  ExpectValue(Weighted(kSum, x, weights), kFloat32, 8);
  ExpectValue(Weighted(kVar, x, weights), kFloat32, 1);
  ExpectValue(Weighted(kMean, x, List(kFloat32, {-1, 2, 0, 2})), kFloat32, -kInf);
  ExpectValue(Weighted(kMean, x, List(kFloat32, {0, 2, 0, -2})), kFloat32, kNan);
  Case pair = Paired(kCov, x, List(kFloat32, {0, 5, -kInf, 1}));
  pair.companions.weights = weights;
  ExpectValue(pair, kFloat32, -2);
}

// The large products all but fill their levels and then cancel, which leaves the small one's last
// bit.
TEST(Statistics, LoseNoBitAtAnySpreadOfMagnitudes) {
  for (const DType dtype : {kFloat32, kBfloat16}) {
    const Wide large = dtype == kFloat32 ? 2 - 0x1p-23L : 2 - 0x1p-7L;
    for (int spread = 0; spread < 60; ++spread) {
      const int64_t size = spread % 2 == 0 ? 255 : 1023;
      std::vector<Number> x(size, large);
      std::vector<Number> y(size, large);
      std::fill_n(y.begin(), size / 2, Number(-large));
      x.back() = y.back() = std::ldexp(large, -spread);
      Case request = Paired(kDot, reference::TensorOf(dtype, {size}, x).view(),
                            reference::TensorOf(dtype, {size}, y).view());
      request.spec = {.ops = {kDot, spread % 3 == 0 ? kCosine : kCov, kRms}, .dtype = kFloat64};
      ExpectRightEverywhere(request);
    }
  }
}

// The sums of squares cancel by up to twice the bits of a float64, at any scale.
TEST(Statistics, OfShortGroupsAreExactBesideALargeMean) {
  ForEachSeed(150, [](Random& random) {
    const Dims shape = {24, random.Between(2, 12)};
    const int scale = random.Pick({0, 0, 0, -460, -500, -560, 450, 480});
    const auto draw = [&](Wide mean, int exponent) {
      std::vector<Number> numbers(ElementCount(shape));
      for (Number& number : numbers) number = std::ldexp(mean + random.Normal(), exponent);
      return reference::TensorOf(kFloat64, shape, numbers).view();
    };
    const auto large = [&] { return std::ldexp(1.3L, static_cast<int>(random.Between(16, 52))); };
    Case request = {.spec = {.ops = {kVar, kStd, kCov, kCorr}, .axes = Dims{1}},
                    .tensor = draw(large(), scale),
                    .companions = {.second = draw(-large(), random.Pick({0, scale}))}};
    if (random.OneIn(2)) request.companions.weights = draw(random.Pick({0, 9}), 0);
    ExpectRightEverywhere(request);
  });
}

TEST(Statistics, OfPairsAreExact) {
  ForEachSeed(500, [](Random& random) {
    ExpectRightEverywhere(RandomStatistics(random, false, false, AnyShape(random, 10'000)));
  });
}

TEST(Statistics, WithWeightsAreExact) {
  ForEachSeed(600, [](Random& random) {
    ExpectRightEverywhere(RandomStatistics(random, true, false, AnyShape(random, 10'000)));
  });
}

TEST(Statistics, ByLabelAreExact) {
  ForEachSeed(400, [](Random& random) {
    ExpectRightEverywhere(
        RandomStatistics(random, random.OneIn(2), true, AnyShape(random, 10'000)));
  });
}

TEST(Statistics, EveryPlainOpTakesLabels) {
  ForEachSeed(400, [](Random& random) {
    Case request = reference::RandomCase(random, random.LogUniform(10'000));
    AddCompanions(random, false, true, request);
    ExpectRightEverywhere(request);
  });
}

TEST(Statistics, OverSeveralTasksAreExact) {
  ForEachSeed(8, [](Random& random) {
    const Dims shape = random.Pick<Dims>({{2, 100'000}, {70'000, 3}, {500, 400}});
    ExpectRightEverywhere(RandomStatistics(random, random.OneIn(2), random.OneIn(3), shape,
                                           Dims{random.Between(0, 1)}));
  });
}

// Whole groups are first summed roughly. Two values by turns put the result on a midpoint, and a
// nudge may move it off by far less than rough sums can tell.
TEST(Statistics, RoughSumsDoNotDecideWhatTheyCannot) {
  ForEachSeed(300, [](Random& random) {
    const DType dtype = random.Pick({kFloat32, kFloat64});
    const int64_t least = int64_t{1} << (reference::FormatOf(dtype).precision - 1);
    const bool is_weighted = random.OneIn(2);
    const Wide odd = random.Between(least, 2 * least - 1) | 1;
    std::vector<Number> numbers(2 * random.Between(16, 300), odd);
    for (size_t i = 1; i < numbers.size(); i += 2) numbers[i] = is_weighted ? odd - 1 : -least;
    if (!is_weighted) {
      numbers[1].real += random.Between(-1, 1);
      numbers[3] = -2 * least - numbers[1].real;
      return ExpectRightEverywhere({{.ops = {kStd}}, List(dtype, numbers)});
    }
    std::vector<Number> weights(numbers.size(), random.Uniform());
    numbers.emplace_back(random.Pick<Wide>({0, 2 * odd}));
    weights.emplace_back(random.Pick({0.0, 0x1p-50, 0x1p-120}));
    ExpectRightEverywhere(Weighted(kMean, List(dtype, numbers), List(dtype, weights)));
  });
}

TEST(Statistics, MergeInAnyOrderToTheBitsOfOneCall) {
  ForEachSeed(600, [](Random& random) {
    const Case request =
        RandomStatistics(random, random.OneIn(2), random.OneIn(3), AnyShape(random, 3'000));
    EXPECT_EQ(Mismatch(Expect(request), MergeAtRandom(random, request)), "") << request.Describe();
  });
}

TEST(Statistics, PartsWithOtherOperandsDoNotMerge) {
  const TensorView x = List(kFloat32, {1, 2});
  Partial weighted = PartialOf(Weighted(kMean, x, x), {{0}, {1}}).value();
  const auto merge = [&](const Case& other) {
    return weighted.Merge(PartialOf(other, {{1}, {1}}).value());
  };
  EXPECT_TRUE(IsRefused(merge({{.ops = {kMean}}, x}), "weights none"));
  EXPECT_TRUE(IsRefused(merge(Weighted(kMean, x, List(kInt8, {1, 2}))), "weights int8"));
}

// The state of the rows from `first` on, where more may always follow.
absl::StatusOr<Partial> OpenPartOf(const Case& request, int64_t first, int64_t rows) {
  Dims shape = request.tensor.layout.shape;
  Placement placement = {shape, Dims(shape.size(), 0)};
  placement.full_shape[0] = kOpenExtent;
  placement.origin[0] = first;
  shape[0] = rows;
  return PartialOf(request, {placement.origin, shape}, {}, placement.full_shape);
}

TEST(OpenStates, GiveAtAnyTimeTheBitsOfComputingAnew) {
  ForEachSeed(200, [](Random& random) {
    const Dims shape = {random.Between(2, 60), random.LogUniform(8), random.LogUniform(20)};
    const Case request = RandomStatistics(random, random.OneIn(2), random.OneIn(3), shape,
                                          random.OneIn(2) ? Dims{0} : Dims{0, 2});
    if (absl::IsInvalidArgument(Expect(request).status)) return;
    std::string stored = OpenPartOf(request, 0, 0)->Serialize();
    for (int64_t rows = 0; rows < shape[0];) {
      const int64_t added = random.LogUniform(shape[0] - rows);
      Partial grown = Partial::Parse(stored, {}).value();
      ASSERT_OK(grown.Merge(OpenPartOf(request, rows, added).value()));
      stored = grown.Serialize();
      rows += added;
      const Case so_far = PartOf(request, {{0, 0, 0}, {rows, shape[1], shape[2]}});
      ASSERT_EQ(Mismatch(Expect(so_far), grown.Finish()), "") << so_far.Describe();
    }
  });
}

TEST(OpenStates, MayHaveGapsButNoOverlap) {
  const Case request = {{.ops = {kMean, kArgmax, kCount}}, List(kFloat32, {1, 50, 60, 2, 6})};
  Partial state = OpenPartOf(request, 0, 0).value();
  EXPECT_TRUE(Fails(state.Finish().status(), absl::StatusCode::kFailedPrecondition, "so far"));
  ASSERT_OK(state.Merge(OpenPartOf(request, 3, 2).value()));
  ASSERT_OK(state.Merge(OpenPartOf(request, 0, 1).value()));
  EXPECT_TRUE(IsRefused(state.Merge(OpenPartOf(request, 2, 2).value()), "counted twice"));
  const Result result = state.Finish().value();
  EXPECT_EQ(result.outputs[0].values.DoubleAt(0), 3);
  EXPECT_EQ(result.outputs[1].values.DoubleAt(0), 4);
  EXPECT_EQ(result.outputs[2].values.DoubleAt(0), 3);
}

TEST(Partial, SaysWhyARequestHasNoState) {
  const auto plan = [](const ReduceSpec& spec, const Dims& full_shape, const Roles& roles = {}) {
    return Partial::PlanFor(spec, kFloat32, {2, 2}, {full_shape, {0, 0}}, roles).status();
  };
  EXPECT_TRUE(IsRefused(plan({.ops = {kSum, kMedian}}, {4, 2}), "median has no partial state"));
  EXPECT_TRUE(
      IsRefused(plan({.ops = {kHistogram}, .bins = Bins{.count = 4}}, {4, 2}), "give a range"));
  EXPECT_TRUE(IsRefused(plan({.ops = {kSum}}, {4, 2}, {.labels = kInt8}), "spec.groups"));
  EXPECT_TRUE(
      IsRefused(plan({.ops = {kSum}, .axes = Dims{0}}, {4, kOpenExtent}), "only a reduced axis"));
  EXPECT_TRUE(IsRefused(plan({.ops = {kArgmax}}, {4, kOpenExtent}), "indices of argmax"));
  ASSERT_OK(plan({.ops = {kSum}}, {kOpenExtent, kOpenExtent}));
}

}  // namespace
}  // namespace tenfold
