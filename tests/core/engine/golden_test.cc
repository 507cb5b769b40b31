// States of format version 1, which together hold every kind of group state. They were written
// once and must never be regenerated: a change that fails here needs a new version number.
#include "tests/core/engine/harness.h"

namespace tenfold {
namespace {

using reference::kNan;

// The file, named after the dtype, has every op over columns 0, 1, 3 and 4 of a (2, 6) tensor.
struct Golden {
  DType dtype;
  ReduceSpec spec;
  std::vector<Number> values;
};

// clang-format off
const Golden kGoldens[] = {
    {DType::kInt16,
     {.axes = Dims{1}, .initial = int64_t{-5}, .ddof = 1,
      .missing = {{.fill_values = {int64_t{-9}}, .valid_max = int64_t{900}, .min_count = 2}}},
     {3, -700, 5, -9, 800, 2,   -9, 901, 4, -9, -9, -9}},
    {DType::kUint64, {.axes = Dims{1}, .wrap = true, .last = true},
     {0x1p64L - 1, 0x1p64L - 1, 3, 0x1p63L + 1, 1, 5,   7, 0, 2, 0, 7, 1}},
    {DType::kFloat16, {.axes = Dims{1}, .dtype = DType::kComplex64, .initial = 0.5},
     {-2, 0.25, 1, 60000, -0.0, 3,   1, kNan, 2, 3, 4, 5}},
    {DType::kFloat32, {.axes = Dims{1}, .keepdims = true, .missing = {{.nan = true}}},
     {1e30, 1, -1e30, 1e-30, -1e15, 1e15,   0.1, kNan, 0.3, -0.7, 0.2, 0.4}},
    {DType::kFloat64, {.batch_rank = 1},
     {-1e300, 1e100, 1e300, 1e-200, -1, -1e100,   3e-200, 4e-200, 1e-200, -2e-200, 7e-200, 5e-200}},
    {DType::kComplex128, {.axes = Dims{1}, .initial = std::complex(2.0, 1.0)},
     {{1, 2}, {3, -4}, {0.5, 0}, {3, 1}, {-1, -1}, {0, 2},
      {1e200, 1}, {1e-100, 1e200}, {1e-300, 0}, {0, -3}, {2, 2}, {1, 0}}},
};
// clang-format on

class GoldenState : public testing::TestWithParam<Golden> {};

TEST_P(GoldenState, MergesWithNewStatesToTheRightResult) {
  const Golden& golden = GetParam();
  Case request = CaseOf(golden.spec, golden.dtype, {2, 6}, golden.values);
  for (const Op op : reference::PlainOps()) {
    const bool is_refused = (IsComplex(golden.dtype) && FamilyOf(op) == OpFamily::kLogarithm) ||
                            (golden.spec.dtype && FamilyOf(op) == OpFamily::kIndex);
    if (!is_refused) request.spec.ops.push_back(op);
  }
  const std::string path = "tests/core/engine/golden/" + std::string(NameOf(golden.dtype)) + ".v1";
  absl::StatusOr<Partial> state = Partial::Parse(ReadSourceFile(path), {});
  ASSERT_OK(state.status());
  EXPECT_TRUE(IsRefused(state->Merge(PartialOf(request, {{0, 4}, {2, 1}}).value()), "twice"));
  ASSERT_OK(state->Merge(PartialOf(request, {{0, 2}, {2, 1}}).value()));
  ASSERT_OK(state->Merge(PartialOf(request, {{0, 5}, {2, 1}}).value()));
  ASSERT_OK(state->Finish().status());
  EXPECT_EQ(Mismatch(Expect(request), state->Finish()), "");
}

INSTANTIATE_TEST_SUITE_P(Version1, GoldenState, testing::ValuesIn(kGoldens),
                         [](const auto& test) { return std::string(NameOf(test.param.dtype)); });

}  // namespace
}  // namespace tenfold
