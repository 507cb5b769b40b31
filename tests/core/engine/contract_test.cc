// Edge cases of the contract, with answers worked out apart from the oracle. Both the engine and
// the oracle must give them.
#include <cfloat>

#include "tests/core/engine/harness.h"

namespace tenfold {
namespace {

using reference::kInf;
using reference::kNan;
using enum DType;
using enum Op;

struct Edge {
  const char* name;
  ReduceSpec spec;
  DType dtype;
  std::vector<Number> input;
  std::optional<DType> result_dtype;  // Absent for OUT_OF_RANGE.
  Number result;
};

constexpr Wide kTwo53 = 0x1p53L;
constexpr Wide kTwo63 = 0x1p63L;

// clang-format off
const Edge kEdges[] = {
    {"ZeroSumIsPositive", {{kSum}}, kFloat32, {-0.0, -0.0}, kFloat32, 0.0},
    {"MeanThatUnderflowsKeepsItsSign", {{kMean}}, kFloat64, {-0x1p-1074, 0, 0}, kFloat64, -0.0},
    {"MeanRoundsOnce", {{kMean}}, kFloat32, {3, 0x3p-24, 0x1p-100}, kFloat32, 1 + 0x1p-23},
    {"SumAtTheOverflowMidpoint", {{kSum}}, kFloat64, {DBL_MAX, 0x1p970}, kFloat64, kInf},
    {"SumJustBelowIt", {{kSum}}, kFloat64, {DBL_MAX, 0x1p970, -0x1p-1074}, kFloat64, DBL_MAX},
    {"OppositeInfinities", {{kSum}}, kFloat16, {kInf, -kInf}, kFloat16, kNan},
    {"InfinityBeatsOverflow", {{kSum}}, kFloat64, {DBL_MAX, DBL_MAX, -kInf}, kFloat64, -kInf},
    {"MinOrdersZeros", {{kMin}}, kFloat64, {0.0, -0.0, 0.0}, kFloat64, -0.0},
    {"MaxOrdersZeros", {{kMax}}, kBfloat16, {-0.0, 0.0, -0.0}, kBfloat16, 0.0},
    {"ArgmaxTiesZeros", {{kArgmax}}, kFloat32, {-0.0, 0.0}, kInt64, 0},
    {"LastPicksTheLastNan", {.ops = {kArgmin}, .last = true}, kFloat32, {kNan, kNan, -kInf}, kInt64, 1},
    {"ComplexOrder", {{kMax}}, kComplex64, {{1, 9}, {2, -1}, {2, -3}}, kComplex64, {2, -1}},
    {"ComplexProduct", {{kProd}}, kComplex128, {{1, 2}, {3, 4}}, kComplex128, {-5, 10}},
    {"ComplexL1", {{kL1}}, kComplex64, {{3, 4}, {0, -1}}, kFloat32, 6},
    {"ComplexVariance", {{kVar}}, kComplex128, {{1, 1}, {-1, -1}}, kFloat64, 2},
    {"ProductKeepsTheSignOfZero", {{kProd}}, kFloat32, {0, -3}, kFloat32, -0.0},
    {"ZeroTimesInfinity", {{kProd}}, kFloat64, {0, kInf}, kFloat64, kNan},
    {"IntegerProductEndsAtZero", {{kProd}}, kInt64, {0x1p62, 0x1p62, 0x1p62, 0}, kInt64, 0},
    {"LeastIntegerProduct", {{kProd}}, kInt64, {0x1p62, 2, -1}, kInt64, -kTwo63},
    {"IntegerProductOverflows", {{kProd}}, kInt64, {0x1p62, 2}},
    {"IntegerSumOverflows", {{kSum}}, kInt64, {kTwo63 - 1, 1}},
    {"IntegerSumWraps", {.ops = {kSum}, .wrap = true}, kInt64, {kTwo63 - 1, 1}, kInt64, -kTwo63},
    {"L1OfTheLeastInteger", {{kL1}}, kInt64, {-kTwo63}},
    {"IntegerVarianceBesideALargeMean", {{kVar}}, kInt64, {kTwo63 - 1, kTwo63 - 3}, kFloat64, 1},
    {"IntegerMeanRoundsToEven", {.ops = {kMean}, .dtype = kInt8}, kInt32, {2, 3}, kInt8, 2},
    {"NanIsNoInteger", {.ops = {kSum}, .dtype = kInt32, .wrap = true}, kFloat32, {kNan}},
    {"HugeFloatSumWraps", {.ops = {kSum}, .dtype = kInt8, .wrap = true}, kFloat64, {1e300, 130}, kInt8, -126},
    {"WiderResult", {.ops = {kSum}, .dtype = kFloat64}, kFloat32, {1, 0x1p-40}, kFloat64, 1 + 0x1p-40},
    {"Ddof", {.ops = {kVar}, .ddof = 1}, kInt8, {1, 3}, kFloat64, 2},
    {"DdofReachesTheCount", {.ops = {kStd}, .ddof = 2}, kFloat32, {1, 3}, kFloat32, kNan},
    {"StdFitsWhereVarDoesNot", {{kStd}}, kFloat64, {0x1p1023, -0x1p1023}, kFloat64, 0x1p1023},
    {"LogOfANegativeSum", {{kLogSum}}, kFloat32, {1, -2}, kFloat32, kNan},
    {"LogsumexpOfInfinity", {{kLogsumexp}}, kFloat32, {kInf, -kInf, kInf}, kFloat32, kInf},
    {"NanIsTrue", {{kAll}}, kFloat16, {kNan, 1}, kBool, 1},
    {"NegativeZeroIsFalse", {{kAny}}, kFloat64, {-0.0}, kBool, 0},
    {"Initial", {.ops = {kMax}, .initial = int64_t{7}}, kUint8, {}, kUint8, 7},
    {"ArgmaxSkipsMissing", {.ops = {kArgmax}, .missing = {{.nan = true}}}, kFloat32, {kNan, -kInf}, kInt64, 1},
    {"AllMissing", {.ops = {kArgmax}, .missing = {{.nan = true}}}, kFloat32, {kNan}, kInt64, -1},
    {"FillValue", {.ops = {kMean}, .missing = {{.fill_values = {int64_t{-9}}}}}, kInt16, {1, -9, 2}, kFloat64, 1.5},
    {"IntegerL2JustAboveAMidpoint", {.ops = {kL2}, .dtype = kInt64}, kInt64, {8194 * 8194, 8194, 1}, kInt64, 67141637},
    {"IntegerL2JustBelowIt", {.ops = {kL2}, .dtype = kInt64}, kInt64, {8194 * 8194, 8194}, kInt64, 67141636},
    {"IntegerL2BeyondFloat64", {.ops = {kL2}, .dtype = kInt64}, kInt64, {kTwo53 + 1}, kInt64, kTwo53 + 1},
    {"GreatestIntegerL2", {.ops = {kL2}, .dtype = kInt64}, kInt64, {kTwo63 - 1}, kInt64, kTwo63 - 1},
    {"IntegerStdBeyondFloat64", {.ops = {kStd}, .dtype = kInt64}, kInt64, {-kTwo53 - 1, kTwo53 + 1}, kInt64, kTwo53 + 1},
    {"IntegerStdTiesDown", {.ops = {kStd}, .dtype = kInt8}, kInt8, {0, 5}, kInt8, 2},
    {"IntegerStdTiesUp", {.ops = {kStd}, .dtype = kInt64}, kInt64, {0, 2 * kTwo53 + 3}, kInt64, kTwo53 + 2},
    {"HugeBoundExcludesInfinity", {.ops = {kSum}, .missing = {{.valid_max = 1e5}}}, kFloat16, {kInf, 1}, kFloat16, 1},
    {"TinyBoundExcludesZero", {.ops = {kCount}, .missing = {{.valid_min = 1e-300}}}, kFloat32, {0, 0, 1}, kInt64, 1},
    {"TinyNegativeBoundExcludesZero", {.ops = {kCount}, .missing = {{.valid_max = -1e-300}}}, kBfloat16, {0, -0.0, -1}, kInt64, 1},
    {"RangeBeyondTheDType", {.ops = {kCount}, .missing = {{.valid_min = 1e5, .valid_max = 1e6, .min_count = 0}}}, kFloat16, {kInf, 65504, 0}, kInt64, 0},
    {"FillValuesBeyondTheDType", {.ops = {kCount}, .missing = {{.fill_values = {1e20, 1e-20}}}}, kFloat16, {kInf, 0}, kInt64, 2},
};
// clang-format on

class Contract : public testing::TestWithParam<Edge> {};

TEST_P(Contract, Holds) {
  const Edge& edge = GetParam();
  const Case request = CaseOf(edge.spec, edge.dtype, {std::ssize(edge.input)}, edge.input);
  absl::StatusOr<Result> answer = absl::OutOfRangeError("");
  const absl::StatusOr<Result> result = Reduce(request);
  if (edge.result_dtype) {
    ASSERT_OK(result.status());
    answer = result;
    answer->outputs[0].values = reference::TensorOf(*edge.result_dtype, {}, {&edge.result, 1});
  }
  EXPECT_EQ(BitDifference(result, answer), "");
  EXPECT_EQ(Mismatch(Expect(request), answer), "");
}

INSTANTIATE_TEST_SUITE_P(Edge, Contract, testing::ValuesIn(kEdges),
                         [](const auto& test) { return test.param.name; });

TEST(IntegerProduct, KeepsEveryBitOfItsFactors) {
  std::vector<Number> factors(19, kTwo53 + 1);
  factors.emplace_back(65535);
  for (const DType dtype : {kInt64, kUint64}) {
    const Case request = CaseOf({.ops = {kProd}, .dtype = kFloat64}, dtype, {20}, factors);
    // 65535 * 2^1007 * (1 + 19 * 2^-53), whose ulp is 2^970.
    EXPECT_EQ(Reduce(request).value().outputs[0].values.DoubleAt(0), 0xffffp1007 + 19 * 0x1p970);
    ExpectRightEverywhere(request);
  }
}

TEST(IntegerProduct, BeyondFloat64SuggestsWrap) {
  const Case request = CaseOf({{kProd}}, kInt64, {20}, std::vector<Number>(20, 0x1p62L));
  EXPECT_TRUE(Fails(Reduce(request).status(), absl::StatusCode::kOutOfRange,
                    "beyond 1e308 in magnitude, which does not fit int64; set wrap"));
}

// Whether the oracle accepts `value` as the op's result for [3, 4] in `dtype`.
bool Accepts(Op op, DType dtype, Wide value) {
  const Result result{{{op, reference::TensorOf(dtype, {}, std::vector<Number>{value})}}};
  return Mismatch(Expect(CaseOf({{op}}, dtype, {2}, {3, 4})), result).empty();
}

TEST(Oracle, AllowsEachTierItsErrorAndNoMore) {
  EXPECT_TRUE(Accepts(kSum, kFloat64, 7));
  EXPECT_FALSE(Accepts(kSum, kFloat64, 7 + 0x1p-50));
  EXPECT_TRUE(Accepts(kL2, kFloat32, 5));
  EXPECT_FALSE(Accepts(kL2, kFloat32, 5 - 0x1p-21));
  EXPECT_TRUE(Accepts(kProd, kFloat32, 12 - 0x1p-20));
  EXPECT_FALSE(Accepts(kProd, kFloat32, 12 - 0x2p-20));
  EXPECT_TRUE(Accepts(kProd, kFloat64, 12 + 0x10p-49));
  EXPECT_FALSE(Accepts(kProd, kFloat64, 12 + 0x11p-49));
  EXPECT_FALSE(Accepts(kProd, kFloat64, kNan));
  const Wide log_of_seven = 1993 * 0x1p-10;
  EXPECT_TRUE(Accepts(kLogSum, kFloat16, log_of_seven + 0x4p-10));
  EXPECT_FALSE(Accepts(kLogSum, kFloat16, log_of_seven + 0x5p-10));
}

}  // namespace
}  // namespace tenfold
