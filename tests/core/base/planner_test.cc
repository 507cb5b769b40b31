// What the planner makes of roles, and of a thread whose floating-point modes are not the default.
#include <gtest/gtest.h>

#include <cfenv>
#include <cmath>

#include "tenfold/core/plan/inference.h"
#include "tenfold/core/plan/plan.h"

namespace tenfold {
namespace {

TEST(Planner, RoundsToNearestWhateverTheCallersMode) {
  const ReduceSpec spec = {.ops = {Op::kMax},
                           .initial = 0.7,
                           .missing = MissingSpec{.fill_values = {0.1}, .valid_max = 1e-3}};
  const Plan expected = MakePlan(spec, DType::kFloat32, {3}).value();
  for (const int mode : {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}) {
    std::fesetround(mode);
    const absl::StatusOr<Plan> plan = MakePlan(spec, DType::kFloat32, {3});
    EXPECT_EQ(std::fegetround(), mode);
    std::fesetround(FE_TONEAREST);
    EXPECT_TRUE(plan.value() == expected);
  }
}

TEST(Planner, ComparesIntegersWithFloatsExactly) {
  constexpr int64_t kOdd = (int64_t{1} << 53) + 1;
  EXPECT_TRUE(std::is_gt(CompareReal(kOdd, 0x1p53)));
  EXPECT_TRUE(std::is_lt(CompareReal(~uint64_t{0}, 0x1p64)));
  EXPECT_TRUE(std::is_lt(CompareReal(int64_t{-1}, ~uint64_t{0})));
  EXPECT_TRUE(std::is_eq(CompareReal(0.5, 0.5)));
  EXPECT_EQ(CompareReal(NAN, 0.5), std::partial_ordering::unordered);
}

TEST(Planner, InfersShapesWithPairsWeightsAndLabels) {
  const std::vector<DeclaredInput> inputs = {{"x", DType::kFloat32, {5, 365, 1}},
                                             {"y", DType::kInt16, {7}},
                                             {"w", DType::kFloat64, {365, 1}},
                                             {"month", DType::kUint8, {365, 1}}};
  std::vector<Node> nodes = {
      {"corr",
       {"x", "y"},
       ReduceSpec{.ops = {Op::kCorr}, .axes = Dims{1}, .groups = 12},
       "w",
       "month"},
      {"q",
       {"x"},
       ReduceSpec{.ops = {Op::kQuantile}, .axes = Dims{1}, .quantiles = Quantiles{{0.1, 0.9}}}},
      {"top", {"y"}, ReduceSpec{.ops = {Op::kTopk}, .top = Top{3}}}};
  const std::vector<InferredNode> inferred = InferShapes(inputs, nodes).value();
  EXPECT_EQ(inferred[0].shape, Dims({5, 12, 7}));
  EXPECT_EQ(inferred[0].dtypes, std::vector{DType::kFloat64});
  EXPECT_EQ(inferred[1].shape, Dims({2, 5, 1}));
  EXPECT_EQ(inferred[2].shape, Dims{3});
  nodes[0].labels = "w";
  EXPECT_EQ(FieldOf(InferShapes(inputs, nodes).status()), "nodes[0].labels");
  nodes[0].inputs.pop_back();
  EXPECT_EQ(FieldOf(InferShapes(inputs, nodes).status()), "nodes[0].inputs");
}

}  // namespace
}  // namespace tenfold
