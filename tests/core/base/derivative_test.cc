#include "tenfold/core/engine/derivative.h"

#include <bit>
#include <cmath>
#include <limits>

#include "tenfold/core/simd/target.h"
#include "tests/core/base/checks.h"
#include "tests/reference/number.h"

namespace tenfold {
namespace {

using enum DType;
using enum Op;
using List = std::vector<double>;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInf = std::numeric_limits<double>::infinity();

TensorView Make(const List& values, const Dims& shape, DType dtype = kFloat64) {
  const std::vector<reference::Number> numbers(values.begin(), values.end());
  return reference::TensorOf(dtype, shape, numbers).view();
}

struct Options {
  DType dtype = kFloat64;
  Ties ties = Ties::kShare;
  double seed = 1;
};

// The VJP of one group, after checking that a JVP along each element gives the same.
List Gradient(const ReduceSpec& spec, const List& x, const Options& options = {}) {
  const Dims shape = {std::ssize(x)};
  const Plan plan = MakePlan(spec, options.dtype, shape).value();
  const Input input{Make(x, shape, options.dtype)};
  List gradient = Doubles(Vjp(plan, input, Make({options.seed}, {}), options.ties).value().view());
  if (std::ranges::all_of(gradient, [](double value) { return std::isfinite(value); })) {
    for (size_t index = 0; index < x.size(); ++index) {
      List tangent(x.size());
      tangent[index] = options.seed;
      const Result forward = Jvp(plan, input, Make(tangent, shape), options.ties).value();
      EXPECT_EQ(forward.outputs[0].values.DoubleAt(0), gradient[index]) << index;
    }
  }
  return gradient;
}

testing::AssertionResult Near(const List& got, const List& expected, double ulps = 0) {
  const auto near = [ulps](double a, double b) {
    return a == b || (std::isnan(a) && std::isnan(b)) ||
           std::abs(a / b - 1) <= ulps * std::numeric_limits<double>::epsilon();
  };
  if (std::ranges::equal(got, expected, near)) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "got " << testing::PrintToString(got);
}

class Derivative : public testing::TestWithParam<std::string> {
 protected:
  Derivative() { UseSimdTarget(GetParam()); }
  ~Derivative() override { UseSimdTarget(AvailableSimdTargets().front()); }
};
INSTANTIATE_TEST_SUITE_P(Targets, Derivative, testing::ValuesIn(AvailableSimdTargets()));

TEST_P(Derivative, TiesFollowTheirRule) {
  EXPECT_EQ(Gradient({{kMax}}, {1, 3, 3}), List({0, 0.5, 0.5}));
  EXPECT_EQ(Gradient({{kMax}}, {1, 3, 3}, {.ties = Ties::kAll}), List({0, 1, 1}));
  EXPECT_EQ(Gradient({.ops = {kMax}, .last = true}, {1, 3, 3}, {.ties = Ties::kFirst}),
            List({0, 1, 0}));
  EXPECT_EQ(Gradient({{kMin}}, {0.0, 1, -0.0}), List({0.5, 0, 0.5}));
  EXPECT_EQ(Gradient({{kMinWithIndex}}, {1, 3, 1}, {.ties = Ties::kAll}), List({1, 0, 0}));
  EXPECT_EQ(Gradient({.ops = {kMaxWithIndex}, .last = true}, {1, 3, 3}), List({0, 0, 1}));
}

TEST_P(Derivative, InitialTakesNoShareUnlessItWins) {
  for (const Ties ties : {Ties::kShare, Ties::kFirst, Ties::kAll}) {
    EXPECT_EQ(Gradient({.ops = {kMax}, .initial = 3.0}, {1, 3}, {.ties = ties}), List({0, 1}));
    EXPECT_EQ(Gradient({.ops = {kMax}, .initial = 4.0}, {1, 3}, {.ties = ties}), List({0, 0}));
  }
}

TEST_P(Derivative, ANanSpreadsThroughItsGroup) {
  for (const Op op : {kMin, kMaxWithIndex, kLogsumexp, kLogSum, kStd, kVar, kL2}) {
    EXPECT_TRUE(Near(Gradient({{op}}, {1, kNan, 3}), {kNan, kNan, kNan})) << NameOf(op);
  }
  EXPECT_TRUE(Near(Gradient({{kL1}}, {-2, kNan, 0, 5}), {-1, kNan, 0, 1}));
}

TEST_P(Derivative, AZeroWeightIgnoresAnInfiniteSeed) {
  EXPECT_EQ(Gradient({{kMax}}, {1, 3}, {.seed = kInf}), List({0, kInf}));
  for (const Op op : {kArgmin, kArgmax, kAny, kAll, kCount}) {
    EXPECT_EQ(Gradient({{op}}, {1, kNan}, {.seed = kNan}), List({0, 0}));
  }
}

TEST_P(Derivative, ProdIsTheProductOfTheOthers) {
  EXPECT_EQ(Gradient({{kProd}}, {2, 0, 3}), List({0, 6, 0}));
  EXPECT_EQ(Gradient({{kProd}}, {0, 5, 0}), List({0, 0, 0}));
  EXPECT_EQ(Gradient({{kProd}}, {0}), List({1}));
  EXPECT_EQ(Gradient({{kProd}}, {2, -kInf, -3}), List({kInf, -6, -kInf}));
  EXPECT_TRUE(Near(Gradient({{kProd}}, {2, 0, kInf}), {kNan, kInf, 0}));
  EXPECT_TRUE(Near(Gradient({{kProd}}, {2, kNan, 3}), {kNan, 6, kNan}));
}

TEST_P(Derivative, ProdSurvivesHugeAndTinyFactors) {
  EXPECT_EQ(Gradient({{kProd}}, {0x3p1000, 0x1p1000}), List({0x1p1000, 0x3p1000}));
  EXPECT_EQ(Gradient({{kProd}}, {0x3p-1074, 0x1p-1000}), List({0x1p-1000, 0x3p-1074}));
  EXPECT_EQ(Gradient({{kProd}}, {0x1p900, 0x1p900, 0, 0x1p-1000}), List({0, 0, 0x1p800, 0}));
  EXPECT_EQ(Gradient({{kProd}}, List(3, 0x1p900), {.seed = 0x1p-1000}), List(3, 0x1p800));
  EXPECT_EQ(Gradient({{kProd}}, {0x1p100, 0x1p-140}, {.dtype = kFloat32}),
            List({0x1p-140, 0x1p100}));
  EXPECT_EQ(Gradient({{kProd}}, List(9, 0x1p1000)), List(9, kInf));
  EXPECT_EQ(Gradient({{kProd}}, List(9, 0x1p-1000)), List(9, 0));
}

TEST_P(Derivative, LogsumexpIsTheSoftmax) {
  EXPECT_EQ(Gradient({{kLogsumexp}}, {1e8, 1e8}, {.dtype = kFloat32}), List({0.5, 0.5}));
  EXPECT_EQ(Gradient({{kLogsumexp}}, {1e300, -1e300, -kInf, 1e300}), List({0.5, 0, 0, 0.5}));
  EXPECT_EQ(Gradient({{kLogsumexp}}, {-kInf, -kInf}), List({0, 0}));
  EXPECT_EQ(Gradient({{kLogsumexp}}, {kInf, 1, kInf}), List({0.5, 0, 0.5}));
  EXPECT_EQ(Gradient({{kLogsumexp}}, {0, -740, -750}), List({1, std::exp(-740.0), 0}));
}

TEST_P(Derivative, LogSumSurvivesASumThatOverflows) {
  EXPECT_EQ(Gradient({{kLogSum}}, List(4, 0x1p1023)), List(4, 0x1p-1025));
}

TEST_P(Derivative, NormsHoldAtAnyScale) {
  for (const double scale : {1e200, 1e-200, 0x1p-1074, 0x1.fp1021}) {
    EXPECT_TRUE(Near(Gradient({{kL2}}, {3 * scale, -4 * scale}), {0.6, -0.8}, 4)) << scale;
    EXPECT_TRUE(Near(Gradient({{kStd}}, {3 * scale, -4 * scale}), {0.5, -0.5}, 4)) << scale;
  }
  EXPECT_EQ(Gradient({{kL2}}, {0, 0}), List({0, 0}));
  EXPECT_EQ(Gradient({{kStd}}, {1e300, 1e300}), List({0, 0}));
  EXPECT_EQ(Gradient({{kVar}}, {0x1p1023, -0x1p1023, -0x1p1023, -0x1p1023}),
            List({0x3p1021, -0x1p1021, -0x1p1021, -0x1p1021}));
}

TEST_P(Derivative, SpreadsHoldWhereTheStdUnderflows) {
  EXPECT_EQ(Gradient({{kStd}}, {0x1p-1074, 0}), List({0.5, -0.5}));
  const double term = std::ldexp(1e300, -1075);
  EXPECT_EQ(Gradient({{kVar}}, {0x1p-1074, 0}, {.seed = 1e300}), List({term, -term}));
  EXPECT_EQ(Gradient({{kStd}}, {0x1p-1074, 0x1p-1074}), List({0, 0}));
}

TEST_P(Derivative, SpreadsHoldBesideALargeMean) {
  const List x = {9e15, 9e15 + 1, 9e15 + 1};
  const double third = std::sqrt(2.0) / 3;
  EXPECT_TRUE(Near(Gradient({{kVar}}, x), {-4.0 / 9, 2.0 / 9, 2.0 / 9}, 4));
  EXPECT_TRUE(Near(Gradient({{kStd}}, x), {-third, third / 2, third / 2}, 4));
  EXPECT_EQ(Gradient({.ops = {kVar}, .ddof = 1}, {16e6, 16e6 + 1, 16e6 + 1}, {.dtype = kFloat32}),
            List({-2.0F / 3, 1.0F / 3, 1.0F / 3}));
  EXPECT_TRUE(Near(Gradient({.ops = {kVar}, .ddof = 2}, {1, 1}), {kNan, kNan}));
}

Plan PlanOf(Op op, const List& x, const List& weights) {
  const Roles roles{.weights = weights.empty() ? std::nullopt : std::optional(kFloat64)};
  return MakePlan({{op}}, kFloat64, {std::ssize(x)}, roles).value();
}

Input InputOf(const List& x, const List& weights) {
  Input input{Make(x, {std::ssize(x)})};
  if (!weights.empty()) input.weights = Make(weights, {std::ssize(x)});
  return input;
}

double Tangent(Op op, const List& x, const List& tangent, const List& weights = {}) {
  return Jvp(PlanOf(op, x, weights), InputOf(x, weights), Make(tangent, {std::ssize(x)}),
             Ties::kShare)
      .value()
      .outputs[0]
      .values.DoubleAt(0);
}

TEST_P(Derivative, TermsThatOverflowStillAddUp) {
  EXPECT_EQ(Tangent(kSumSquare, {0x1p1000, 0x1p1000, 3}, {0x1p1000, -0x1p1000, 7}), 42);
  EXPECT_EQ(Tangent(kSumSquare, {0x1p1023, 0x1p1023}, {1.5, -1.25}), 0x1p1022);
  EXPECT_EQ(Tangent(kVar, {0x1p600, -0x1p600}, {0x1p450 + 0x1p400, 0x1p450}), 0x1p1000);
  EXPECT_EQ(Tangent(kLogSum, {0x1p-1074, 0, 0}, {0x1p900, -0x1p900, 0x1p-1070}), 16);
  EXPECT_EQ(Tangent(kProd, List(3, 0x1p900), {1, -1, 0x1p-1000}), 0x1p800);
  EXPECT_EQ(Tangent(kSumSquare, {0x1p1000, 1}, {-0x1p1000, 1}), -kInf);
  EXPECT_EQ(Tangent(kSumSquare, {1, 0, 0x1p1000}, {kInf, kNan, -0x1p1000}), kInf);
  EXPECT_TRUE(std::isnan(Tangent(kSumSquare, {1, 1}, {kInf, -kInf})));
}

TEST_P(Derivative, TermsThatUnderflowStillAddUp) {
  EXPECT_EQ(Tangent(kSumSquare, List(64, 0x1p-540), List(64, 0x3p-541)), 0x3p-1074);
  for (const Op op : {kMax, kAbsMax, kLogsumexp}) {
    EXPECT_EQ(Tangent(op, List(8, 1), List(8, 0x3p-1074)), 0x3p-1074) << NameOf(op);
  }
  EXPECT_EQ(Tangent(kL2, List(16, 1), List(16, 0x1p-1074)), 0x4p-1074);
}

TEST_P(Derivative, WeightsBringTermsBackIntoRange) {
  for (const int power : {-900, 900}) {
    const List x = {1, -1};
    const List weights(2, std::ldexp(1, power));
    const double seed = std::ldexp(3, -power);
    EXPECT_EQ(Tangent(kVar, x, {seed, -seed}, weights), 2 * seed);
    const auto gradient =
        Vjp(PlanOf(kMean, x, weights), InputOf(x, weights), Make({seed}, {}), Ties::kShare);
    EXPECT_EQ(Doubles(gradient.value().view()), List(2, seed / 2));
  }
}

TEST_P(Derivative, AGroupThatOverflowsLeavesTheOthersAlone) {
  const Dims shape = {3, 3};
  const ReduceSpec spec{
      .ops = {kSumSquare}, .axes = Dims{1}, .dtype = kFloat32, .missing = MissingSpec{.nan = true}};
  const Input input{Make({1e300, kNan, 1e300, 0.5, 0.25, 3, kNan, kNan, kNan}, shape)};
  const Result result = Jvp(MakePlan(spec, kFloat64, shape).value(), input,
                            Make({1e300, 1, -1e300, 1, 2, 3, 1, 1, 1}, shape), Ties::kShare)
                            .value();
  EXPECT_TRUE(Near(Doubles(result.outputs[0].values.view()), {0, 20, kNan}));
  EXPECT_EQ(Doubles(result.counts->view()), List({2, 3, 0}));
}

TEST_P(Derivative, ResultsAreRoundedOnceToEveryFloatDType) {
  List seeds = {0.0, -0.0, kInf, -kInf, -kNan, 1e300, 1e-300};
  for (const int precision : {8, 11, 24}) {
    for (int exponent = -152; exponent <= 128; ++exponent) {
      for (const double nudge : {-0x1p-52, 0.0, 0x1p-52}) {
        const double half = std::ldexp(1, -precision);
        for (const double tie : {1.0, 1.5, 1 + half, -1 - 3 * half, 2 - half}) {
          seeds.push_back(std::ldexp(tie + nudge, exponent));
        }
      }
    }
  }
  const Dims shape = {std::ssize(seeds)};
  for (const DType dtype : {kFloat16, kBfloat16, kFloat32, kFloat64}) {
    const TensorView rounded = Make(seeds, shape, dtype);
    const Plan plan = MakePlan({{kSum}, Dims()}, dtype, shape).value();
    const Tensor result = Vjp(plan, {rounded}, Make(seeds, shape), Ties::kShare).value();
    EXPECT_TRUE(std::ranges::equal(result.bytes(), Tensor::CopyOf(rounded).value().bytes()))
        << NameOf(dtype);
  }
}

TEST(MissingDerivative, MissingElementsAndMarkedGroupsGetZeros) {
  const Dims shape = {3, 3};
  const ReduceSpec spec{.ops = {kMean},
                        .axes = Dims{1},
                        .missing = MissingSpec{.nan = true, .valid_max = 9.0, .min_count = 2}};
  const Plan plan = MakePlan(spec, kFloat64, shape).value();
  const Input input{Make({1, kNan, 2, 1, 10, kNan, kNan, kNan, kNan}, shape)};
  EXPECT_EQ(Doubles(Vjp(plan, input, Make({1, kNan, 1}, {3}), Ties::kShare).value().view()),
            List({0.5, 0, 0.5, 0, 0, 0, 0, 0, 0}));
  const Result forward =
      Jvp(plan, input, Make({1, kNan, 2, 1, 1, 1, 1, 1, 1}, shape), Ties::kShare).value();
  EXPECT_TRUE(Near(Doubles(forward.outputs[0].values.view()), {1.5, kNan, kNan}));
  EXPECT_EQ(Doubles(forward.counts->view()), List({2, 1, 0}));
  EXPECT_EQ(Doubles(forward.missing->view()), List({0, 1, 1}));
}

TEST(DerivativeShapes, ACotangentFitsWithOrWithoutKeepdims) {
  const Input input{Make({1, 2, 3, 4}, {2, 2})};
  for (const bool keepdims : {false, true}) {
    const Plan plan = MakePlan({{kSum}, Dims{0}, keepdims}, kFloat64, {2, 2}).value();
    const auto vjp = [&](const Dims& shape) {
      return Vjp(plan, input, Make({5, 6}, shape, kFloat16), Ties::kShare);
    };
    EXPECT_EQ(Doubles(vjp({2}).value().view()), List({5, 6, 5, 6}));
    EXPECT_EQ(Doubles(vjp({1, 2}).value().view()), List({5, 6, 5, 6}));
    EXPECT_TRUE(Refused(vjp({2, 1}), "cotangent.shape", "(2,) or (1, 2)"));
  }
}

TEST(DerivativeShapes, EmptyGroupsHaveATangentOfZero) {
  const TensorView empty = Make({}, {0, 2}, kFloat32);
  const Plan plan =
      MakePlan({.ops = {kProd}, .axes = Dims{0}, .dtype = kFloat16}, kFloat32, {0, 2}).value();
  const Output tangent = Jvp(plan, {empty}, empty, Ties::kShare).value().outputs[0];
  EXPECT_EQ(tangent.op, kProd);
  EXPECT_EQ(tangent.values.dtype(), kFloat16);
  EXPECT_EQ(Doubles(tangent.values.view()), List({0, 0}));
  EXPECT_EQ(Vjp(plan, {empty}, Make({1, 1}, {2}), Ties::kShare).value().shape(), Dims({0, 2}));
}

TEST(DerivativeErrors, NameTheField) {
  const TensorView x = Make({1, 2}, {2});
  const TensorView integers = Make({1, 2}, {2}, kInt32);
  const auto jvp = [](const ReduceSpec& spec, const Input& input, const TensorView& tangent) {
    const Layout& layout = input.values.tensor()->layout;
    return Jvp(MakePlan(spec, layout.dtype, layout.shape).value(), input, tangent, Ties::kShare);
  };
  const TensorView outside = {{kFloat64, {2}, {2}}, x.bytes};
  const TensorView huge = {{kFloat64, {int64_t{1} << 60}, {0}}, x.bytes};
  EXPECT_TRUE(Refused(jvp({{kSum, kMax}}, {x}, x), "spec.ops", "takes one"));
  EXPECT_TRUE(Refused(jvp({.ops = {kSum}, .dtype = kInt8}, {x}, x), "spec.dtype", "int8"));
  EXPECT_TRUE(Refused(jvp({{kSum}}, {integers}, x), "tensor.dtype", "int32"));
  EXPECT_TRUE(Refused(jvp({{kSum}}, {outside}, x), "tensor.strides", "outside"));
  EXPECT_TRUE(Refused(jvp({{kSum}}, {huge}, huge), "tensor.shape", "too large"));
  EXPECT_TRUE(Refused(jvp({{kSum}}, {x}, integers), "tangent.dtype", "int32"));
  EXPECT_TRUE(Refused(jvp({{kSum}}, {x}, outside), "tangent.strides", "outside"));
  EXPECT_TRUE(Refused(jvp({{kSum}}, {x}, Make({1}, {1})), "tangent.shape", "shape (2,)"));
  EXPECT_TRUE(
      Refused(jvp({.ops = {kSum}, .missing = MissingSpec{}}, {x, x}, x), "mask.dtype", "bool"));
}

TEST(DerivativeErrors, StoppingEndsTheWork) {
  const TensorView one = Make({1}, {});
  const TensorView x = {{kFloat64, {1 << 20}, {0}}, one.bytes};
  const Plan plan = MakePlan({{kSumSquare}}, kFloat64, x.layout.shape).value();
  int checks = 0;
  const Context context{.check_stop = [&checks] {
    return ++checks % 3 == 0 ? absl::CancelledError("stop") : absl::OkStatus();
  }};
  EXPECT_TRUE(absl::IsCancelled(Jvp(plan, {x}, x, Ties::kShare, context).status()));
  EXPECT_TRUE(absl::IsCancelled(Vjp(plan, {x}, one, Ties::kShare, context).status()));
  EXPECT_EQ(checks, 6);
}

}  // namespace
}  // namespace tenfold
