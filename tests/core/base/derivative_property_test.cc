#include <algorithm>
#include <cmath>

#include "tenfold/core/engine/derivative.h"
#include "tests/core/base/checks.h"
#include "tests/reference/oracle.h"
#include "tests/reference/random.h"

namespace tenfold {
namespace {

using reference::Number;
using reference::Random;
using reference::Wide;

constexpr double kFill = -999;

template <typename Generate>
Tensor Generated(DType dtype, const Dims& shape, const Generate& generate) {
  std::vector<Number> numbers(ElementCount(shape));
  for (size_t index = 0; index < numbers.size(); ++index) numbers[index] = generate(index);
  return reference::TensorOf(dtype, shape, numbers);
}

// A request with batch axes, and perhaps missing data, over tensors of any layout and source.
struct Problem {
  Problem(Random& random, Op op, DType dtype, const Dims& shape, bool with_ties) {
    spec = {.ops = {op}, .keepdims = random.OneIn(2), .last = random.OneIn(2)};
    spec.batch_rank = random.Between(0, std::min<int64_t>(2, std::ssize(shape)));
    spec.axes.emplace();
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      if (random.OneIn(2)) continue;
      const bool is_batch = axis < spec.batch_rank;
      (is_batch ? spec.batch_axes : *spec.axes).push_back(is_batch ? axis : axis - spec.batch_rank);
    }
    if (random.OneIn(2)) {
      spec.missing = {.nan = true, .fill_values = {kFill}, .min_count = random.Between(1, 2)};
      Dims mask_shape = shape;
      for (int64_t& extent : mask_shape) extent = random.OneIn(3) ? 1 : extent;
      const auto flip = [&](size_t) { return random.OneIn(5); };
      if (random.OneIn(2)) input.mask = Scatter(random, Generated(DType::kBool, mask_shape, flip));
    }
    plan = MakePlan(spec, dtype, shape).value();
    // Products stay finite and sums positive.
    values = Generated(dtype, shape, [&](size_t) -> double {
      if (spec.missing && random.OneIn(6)) return random.Pick<double>({NAN, kFill});
      const double size =
          with_ties ? random.Pick({0.96875, 1.0, 1.03125}) : std::exp(random.Normal() / 8);
      return op != Op::kLogSum && random.OneIn(2) ? -size : size;
    });
    const auto normal = [&](size_t) { return random.Normal(); };
    input.values = Scatter(random, values);
    tangent = Scatter(random, Generated(dtype, shape, normal));
    cotangent = Scatter(random, Generated(dtype, plan.result_shape, normal));
  }

  ReduceSpec spec;
  Plan plan;
  Tensor values;
  Input input;
  TensorView tangent;
  TensorView cotangent;
};

TEST(DerivativeProperty, JvpAgreesWithFiniteDifferencesOfTheExactOracle) {
  constexpr double kStep = 0x1p-24;
  int compared = 0;
  for (const Op op : reference::PlainOps()) {
    for (uint64_t seed = 0; seed < 60; ++seed) {
      SCOPED_TRACE(testing::Message() << NameOf(op) << ", seed " << seed);
      Random random(seed);
      const Dims shape = {random.Between(1, 3), random.Between(1, 4), random.Between(1, 5)};
      const Problem p(random, op, DType::kFloat64, shape, /*with_ties=*/false);
      const std::vector<double> tangent = Doubles(p.tangent);
      const auto exact_at = [&](double step) {
        const Tensor moved = Generated(DType::kFloat64, shape, [&](size_t index) {
          const double x = p.values.values<double>()[index];
          return x == kFill ? x : x + step * tangent[index];
        });
        const auto mask = p.input.mask ? std::optional(*p.input.mask->tensor()) : std::nullopt;
        return reference::Expect(p.spec, moved.view(), mask).tensors.at(0).values;
      };
      const auto above = exact_at(kStep);
      const auto below = exact_at(-kStep);
      const Result forward = Jvp(p.plan, p.input, p.tangent, Ties::kShare).value();
      ASSERT_EQ(forward.outputs[0].values.shape(), p.plan.result_shape);
      ASSERT_EQ(forward.batch_rank, p.plan.result_batch_rank);
      for (int64_t group = 0; group < p.plan.group_count; ++group) {
        if (forward.missing && forward.missing->DoubleAt(group) != 0) continue;
        const auto slope =
            static_cast<double>((above[group].value - below[group].value) / (2 * kStep));
        // Rounding the arguments costs each term about 2^-53 / kStep.
        ASSERT_NEAR(forward.outputs[0].values.DoubleAt(group), slope, 1e-7 * (1 + std::abs(slope)));
        ++compared;
      }
    }
  }
  EXPECT_GT(compared, 2000);
}

// The sum of the products, and of their magnitudes. A missing group's placeholder is left out.
std::pair<Wide, Wide> Dot(const TensorView& a, const Tensor& b, const std::optional<Tensor>& skip) {
  const std::vector<double> left = Doubles(a);
  std::pair<Wide, Wide> sums;
  for (int64_t index = 0; index < b.size(); ++index) {
    if (skip && skip->DoubleAt(index) != 0) continue;
    const Wide product = Wide{left.at(index)} * b.DoubleAt(index);
    sums = {sums.first + product, sums.second + std::abs(product)};
  }
  return sums;
}

void ExpectAdjoint(const Problem& p, const Result& forward, const Tensor& backward) {
  const auto [left, left_size] = Dot(p.tangent, backward, std::nullopt);
  const auto [right, right_size] = Dot(p.cotangent, forward.outputs[0].values, forward.missing);
  const Wide ulp = reference::FormatOf(p.plan.dtype).Ulp(1);
  EXPECT_LE(std::abs(left - right), 2 * ulp * (left_size + right_size));
}

TEST(DerivativeProperty, VjpIsTheAdjointOfJvp) {
  uint64_t seed = 0;
  for (const Op op : reference::PlainOps()) {
    for (const Ties ties : {Ties::kShare, Ties::kFirst, Ties::kAll}) {
      for (int round = 0; round < 12; ++round) {
        SCOPED_TRACE(testing::Message() << NameOf(op) << ", seed " << ++seed);
        Random random(seed);
        const DType dtype = random.Pick({DType::kFloat64, DType::kFloat32, DType::kBfloat16});
        const Dims shape = {random.Between(1, 3), random.LogUniform(20), random.LogUniform(70)};
        const Problem p(random, op, dtype, shape, /*with_ties=*/true);
        ExpectAdjoint(p, Jvp(p.plan, p.input, p.tangent, ties).value(),
                      Vjp(p.plan, p.input, p.cotangent, ties).value());
      }
    }
  }
}

TEST(DerivativeProperty, LargeInputsGiveTheSameBitsOnAnyThreads) {
  ThreadPool pool(7);
  uint64_t seed = 0;
  for (const Op op : {Op::kMax, Op::kStd, Op::kProd, Op::kLogsumexp}) {
    SCOPED_TRACE(NameOf(op));
    Random random(++seed);
    const Problem p(random, op, DType::kFloat64, {3, 43, 1201}, /*with_ties=*/true);
    const Result forward = Jvp(p.plan, p.input, p.tangent, Ties::kFirst, {&pool}).value();
    const Tensor backward = Vjp(p.plan, p.input, p.cotangent, Ties::kFirst, {&pool}).value();
    ExpectAdjoint(p, forward, backward);
    EXPECT_EQ(reference::BitDifference(forward, Jvp(p.plan, p.input, p.tangent, Ties::kFirst)), "");
    EXPECT_TRUE(std::ranges::equal(
        backward.bytes(), Vjp(p.plan, p.input, p.cotangent, Ties::kFirst).value().bytes()));
  }
}

}  // namespace
}  // namespace tenfold
