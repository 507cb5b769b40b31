#include "tenfold/core/plan/plan.h"

#include <cmath>

#include "tenfold/core/plan/cost.h"
#include "tenfold/core/tensor/saturating.h"
#include "tests/core/base/checks.h"

namespace tenfold {
namespace {

using enum DType;
using enum Op;

constexpr int64_t kHuge = int64_t{1} << 40;

// Every plan that a test makes must also come back from its own spec.
absl::StatusOr<Plan> Make(const ReduceSpec& spec, DType dtype = kFloat32,
                          const Dims& shape = {2, 3, 4}) {
  absl::StatusOr<Plan> plan = MakePlan(spec, dtype, shape);
  if (plan.ok()) {
    EXPECT_TRUE(MakePlan(SpecOf(*plan), dtype, shape) == plan);
  }
  return plan;
}

Dims ResultShape(ReduceSpec spec) {
  spec.ops = {kSum};
  return Make(spec).value().result_shape;
}

TEST(Axes, AbsentMeansAllAndEmptyMeansNone) {
  EXPECT_EQ(ResultShape({}), Dims());
  EXPECT_EQ(ResultShape({.axes = Dims()}), Dims({2, 3, 4}));
  EXPECT_EQ(ResultShape({.axes = Dims{-1, 0}}), Dims({3}));
  EXPECT_EQ(ResultShape({.axes = Dims{1}, .keepdims = true}), Dims({2, 1, 4}));
}

TEST(Axes, BadOnesAreNamedWithTheRank) {
  EXPECT_TRUE(Refused(Make({{kSum}, Dims{0, 3}}), "spec.axes[1]",
                      "spec.axes[1]: axis 3 is out of range for rank 3; axes run from -3 to 2"));
  EXPECT_TRUE(Refused(Make({{kSum}, Dims{-4}}), "spec.axes[0]", "axis -4"));
  EXPECT_TRUE(Refused(Make({{kSum}, Dims{2, -1}}), "spec.axes[1]", "-1 is repeated for rank 3"));
  EXPECT_TRUE(Refused(Make({{kSum}, Dims{0}}, kInt8, {}), "spec.axes[0]", "no axes"));
}

TEST(Axes, BatchAxesAreNumberedApart) {
  EXPECT_EQ(ResultShape({.batch_rank = 1}), Dims({2}));
  EXPECT_EQ(ResultShape({.axes = Dims{0}, .batch_rank = 1}), Dims({2, 4}));
  EXPECT_EQ(ResultShape({.axes = Dims(), .batch_rank = 2, .all_batch_axes = true}), Dims({4}));
  ReduceSpec spec{.ops = {kSum}, .batch_rank = 2, .batch_axes = {-1}};
  const Plan plan = Make(spec).value();
  EXPECT_EQ(plan.result_shape, Dims({2}));
  EXPECT_EQ(plan.result_batch_rank, 1);
  EXPECT_EQ(plan.group_count, 2);
  EXPECT_EQ(plan.group_size, 12);
  spec.keepdims = true;
  EXPECT_EQ(Make(spec).value().result_batch_rank, 2);
}

TEST(Axes, BadBatchFieldsAreRefused) {
  EXPECT_TRUE(Refused(Make({.ops = {kSum}, .batch_rank = 4}), "spec.batch_rank", "0 to 3"));
  EXPECT_TRUE(Refused(Make({.ops = {kSum}, .batch_rank = -1}), "spec.batch_rank", "-1"));
  EXPECT_TRUE(
      Refused(Make({.ops = {kSum}, .axes = Dims{2}, .batch_rank = 1}), "spec.axes[0]", "rank 2"));
  ReduceSpec spec{.ops = {kSum}, .batch_rank = 1, .batch_axes = {1}};
  EXPECT_TRUE(Refused(Make(spec), "spec.batch_axes[0]", "rank 1"));
  spec.all_batch_axes = true;
  EXPECT_TRUE(Refused(Make(spec), "spec.batch_axes", "one or the other"));
}

TEST(Ops, HaveNames) {
  for (const Op op : AllOps()) EXPECT_EQ(OpNamed(NameOf(op)), op);
  EXPECT_EQ(NameOf(kMaxWithIndex), "max_with_index");
  EXPECT_FALSE(OpNamed("average"));
}

TEST(Ops, ResultDTypesFollowTheTable) {
  const std::vector inputs = {kBool, kInt8, kUint16, kBfloat16, kComplex64};
  const std::vector<std::pair<std::vector<Op>, std::vector<DType>>> table = {
      {{kSum, kProd}, {kInt64, kInt64, kUint64, kBfloat16, kComplex64}},
      {{kL1, kSumSquare}, {kInt64, kInt64, kUint64, kBfloat16, kFloat32}},
      {{kMean}, {kFloat64, kFloat64, kFloat64, kBfloat16, kComplex64}},
      {{kVar, kStd, kL2}, {kFloat64, kFloat64, kFloat64, kBfloat16, kFloat32}},
      {{kLogSum, kLogsumexp}, {kFloat64, kFloat64, kFloat64, kBfloat16}},
      {{kMin, kMax, kMinWithIndex, kMaxWithIndex}, inputs},
      {{kArgmin, kArgmax, kCount}, std::vector(5, kInt64)},
      {{kAny, kAll}, std::vector(5, kBool)},
  };
  for (const auto& [ops, results] : table) {
    for (size_t column = 0; column < results.size(); ++column) {
      const Plan plan = Make({ops}, inputs[column]).value();
      for (const OutputPlan& output : plan.outputs) {
        EXPECT_EQ(output.dtype, results[column]) << NameOf(output.op) << column;
        EXPECT_EQ(output.has_index, NameOf(output.op).ends_with("_with_index"));
      }
    }
  }
}

TEST(Ops, BadOnesAreRefused) {
  EXPECT_TRUE(Refused(Make({}), "spec.ops", "at least one"));
  EXPECT_TRUE(Refused(Make({{kSum, kMin, kSum}}), "spec.ops[2]", "sum is repeated"));
  EXPECT_TRUE(Refused(Make({{Op{99}}}), "spec.ops[0]", "op 99"));
  EXPECT_TRUE(Refused(Make({{kLogsumexp}}, kComplex64), "spec.ops[0]", "real input"));
  EXPECT_TRUE(Refused(Make({.ops = {kVar}, .ddof = -1}), "spec.ddof", "negative"));
  EXPECT_TRUE(Refused(Make({{kSum}}, DType{0}), "tensor.dtype", "dtype 0"));
  EXPECT_TRUE(Refused(Make({{kSum}}, kInt8, {-1}), "tensor.shape[0]", "negative"));
}

TEST(Ops, ADTypeAppliesToEveryOutputThatItCanHold) {
  const Plan plan = Make({.ops = {kMean, kArgmax}, .dtype = kInt64}).value();
  EXPECT_EQ(plan.outputs[0].dtype, kInt64);
  EXPECT_TRUE(Make({.ops = {kVar}, .dtype = kFloat16}, kComplex64).ok());
  EXPECT_TRUE(Refused(Make({.ops = {kArgmin}, .dtype = kFloat64}), "spec.dtype", "integer"));
  EXPECT_TRUE(
      Refused(Make({.ops = {kSum}, .dtype = kFloat64}, kComplex64), "spec.dtype", "complex"));
  EXPECT_TRUE(Refused(Make({.ops = {kSum}, .dtype = DType{16}}), "spec.dtype", "dtype 16"));
}

TEST(Ops, AnIntegerDTypeNeedsAnExactValue) {
  const auto refused = [](Op op, DType input, DType result) {
    return Refused(Make({.ops = {op}, .dtype = result}, input), "spec.dtype", "a float dtype");
  };
  for (const Op op : {kVar, kStd, kL2, kSumSquare}) {
    EXPECT_TRUE(Make({.ops = {op}, .dtype = kInt64}, kFloat64).ok()) << NameOf(op);
  }
  EXPECT_TRUE(refused(kProd, kFloat64, kInt64));
  EXPECT_TRUE(Make({.ops = {kProd}, .dtype = kInt64}, kInt8).ok());
  EXPECT_TRUE(refused(kLogSum, kInt8, kInt64));
  EXPECT_TRUE(refused(kLogsumexp, kFloat32, kBool));
  EXPECT_TRUE(refused(kL1, kComplex64, kUint8));
  EXPECT_TRUE(Make({.ops = {kL1}, .dtype = kUint8}).ok());
}

TEST(EmptyGroups, AreRefusedForOpsThatHaveNoValueForThem) {
  for (const Op op : {kMin, kMax, kArgmin, kArgmax, kMinWithIndex, kMaxWithIndex}) {
    EXPECT_TRUE(Refused(Make({{kSum, op}, Dims{0}}, kInt8, {0, 3}), "spec.ops[1]", "empty group"));
    EXPECT_EQ(Make({{op}, Dims{1}}, kInt8, {0, 3}).value().result_shape, Dims({0}));
    EXPECT_TRUE(Make({{op}, Dims{1}}, kInt8, {0, 0}).ok());
    EXPECT_TRUE(Make({.ops = {op}, .missing = MissingSpec{}}, kInt8, {0}).ok());
    EXPECT_TRUE(Refused(Make({.ops = {op}, .missing = MissingSpec{.min_count = 0}}),
                        "spec.missing.min_count", NameOf(op)));
  }
}

TEST(Initial, IsForMinAndMaxInTheInputsDType) {
  EXPECT_EQ(Make({.ops = {kMax}, .initial = 0.1}, kFloat32, {0}).value().initial,
            ToElement(double{0.1F}, kFloat32));
  EXPECT_TRUE(Make({.ops = {kMin}, .initial = 1.0, .missing = MissingSpec{.min_count = 0}}).ok());
  EXPECT_TRUE(Refused(Make({.ops = {kMaxWithIndex}, .initial = 1.0}), "spec.initial", "only min"));
  EXPECT_TRUE(Refused(Make({.ops = {kMin}, .initial = 0.5}, kInt8), "spec.initial", "-128 to 127"));
}

absl::StatusOr<Plan> WithMissing(const MissingSpec& missing, DType dtype) {
  return Make({.ops = {kSum}, .missing = missing}, dtype);
}

TEST(Missing, FillValuesAreASetOfTheInputsDType) {
  const Plan plan = WithMissing({.fill_values = {2049.0, std::nan(""), 1.0}}, kFloat16).value();
  EXPECT_TRUE(plan ==
              WithMissing({.nan = true, .fill_values = {1.0, 2048.0, 1.0}}, kFloat16).value());
  EXPECT_EQ(plan.missing->fill_values.size(), 2U);
  EXPECT_TRUE(Refused(WithMissing({.fill_values = {0.0, -1.0}}, kUint64),
                      "spec.missing.fill_values[1]", "0 to 18446744073709551615"));
  EXPECT_TRUE(Refused(WithMissing({.fill_values = std::vector<Scalar>(kMaxFillValues + 1)}, kInt8),
                      "spec.missing.fill_values", "limit is 16"));
}

TEST(Missing, IntegerRangesRoundInwardAndClamp) {
  const auto expect = [](DType dtype, Scalar low, Scalar high, Scalar first, Scalar last) {
    const Plan plan = WithMissing({.valid_min = low, .valid_max = high}, dtype).value();
    EXPECT_EQ(plan.missing->valid_min, ToElement(first, dtype));
    EXPECT_EQ(plan.missing->valid_max, ToElement(last, dtype));
  };
  expect(kInt8, -2.5, 2.5, -2.0, 2.0);
  expect(kUint8, -HUGE_VAL, 1e300, 0.0, 255.0);
  expect(kInt64, kSaturated - 1, 0x1p63, kSaturated - 1, kSaturated);
  expect(kInt8, 3.25, 3.75, 1.0, 0.0);
  expect(kUint8, 256.0, 300.0, 1.0, 0.0);
  expect(kBool, -9.0, -1.0, 1.0, 0.0);
}

TEST(Missing, FloatBoundsBeyondTheDTypeRoundInward) {
  const auto expect = [](double low, double high, double first, double last) {
    const Plan plan = WithMissing({.valid_min = low, .valid_max = high}, kFloat16).value();
    EXPECT_EQ(plan.missing->valid_min, ToElement(first, kFloat16));
    EXPECT_EQ(plan.missing->valid_max, ToElement(last, kFloat16));
  };
  expect(-1e5, 1e5, -65504, 65504);
  expect(1e-30, HUGE_VAL, 0x1p-24, HUGE_VAL);
  expect(-1, -1e-30, -1, -0x1p-24);
  expect(1e5, 1e6, 0x1p-24, 0);
  expect(-2e-30, -1e-30, 0x1p-24, 0);
}

TEST(Missing, BadRangesAndCountsAreRefused) {
  EXPECT_TRUE(Refused(WithMissing({.valid_min = 2.0, .valid_max = int64_t{1}}, kFloat32),
                      "spec.missing.valid_min", "above valid_max"));
  EXPECT_TRUE(Refused(WithMissing({.valid_max = std::nan("")}, kFloat32), "spec.missing.valid_max",
                      "real number"));
  EXPECT_TRUE(
      Refused(WithMissing({.valid_min = 0.0}, kComplex64), "spec.missing.valid_min", "no valid"));
  EXPECT_TRUE(Refused(WithMissing({.min_count = -1}, kInt8), "spec.missing.min_count", "negative"));
}

TEST(Cost, ResultBytesCountEveryTensorAndSaturate) {
  const ReduceSpec spec{.ops = {kMaxWithIndex, kAny}, .axes = Dims{0}, .missing = MissingSpec{}};
  EXPECT_EQ(ResultBytes(Make(spec).value()), 12 * (4 + 8 + 1 + 8 + 1));
  EXPECT_EQ(ResultBytes(Make(spec, kInt8, {0, kSaturated}).value()), kSaturated);
}

TEST(Cost, WorkMayReachTheBufferOrTheLimit) {
  const CostLimits limits{.max_expanded_elements = 100};
  EXPECT_TRUE(CheckWork(kFloat32, {100}, 4, limits, "t").ok());
  EXPECT_TRUE(CheckWork(kFloat32, {kHuge}, 4 * kHuge, limits, "t").ok());
  EXPECT_TRUE(Refused(CheckWork(kFloat32, {101}, 400, limits, "t"), "t", "101 elements"));
}

TEST(Cost, AZeroExtentBesideAHugeOneIsJudgedByTheResult) {
  EXPECT_TRUE(CheckWork(kFloat32, {0, kHuge}, 0, {}, "t").ok());
  const auto check = [](int64_t axis) {
    const Plan plan = Make({{kSum}, Dims{axis}}, kFloat32, {0, kHuge}).value();
    return CheckResultBytes(ResultBytes(plan), {}, "spec.axes");
  };
  EXPECT_TRUE(Refused(check(0), "spec.axes", "4398046511104 bytes"));
  EXPECT_TRUE(check(1).ok());
  EXPECT_TRUE(
      Refused(CheckResultBytes(kSaturated, {.max_result_bytes = kSaturated}, "r"), "r", "over"));
}

}  // namespace
}  // namespace tenfold
