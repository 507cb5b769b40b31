// Saved states, which together hold every kind of group state. They were written once and must
// never be regenerated: users hold states like them.
#include <cmath>

#include "tests/core/engine/harness.h"

namespace tenfold {
namespace {

using reference::kNan;

// The file, named after the dtype, has every op of version 1 over columns 0, 1, 3 and 4 of a (2, 6)
// tensor.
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

// The float moments of version 1 were within 1 ulp, or 16 of float64, and stay so.
Expectation ExpectOfVersion1(const Case& request) {
  Expectation expected = Expect(request);
  for (reference::ExpectedTensor& tensor : expected.tensors) {
    const auto op = OpNamed(tensor.name);
    if (op != Op::kVar && op != Op::kStd && op != Op::kL2 && op != Op::kSumSquare) continue;
    tensor.exact = IsInteger(request.tensor.layout.dtype);
    const reference::FloatFormat format = reference::FormatOf(tensor.dtype);
    for (reference::Allowed& allowed : tensor.values) {
      if (allowed.value == 0 || !std::isfinite(allowed.value)) continue;
      const Wide slack = (format.precision == 53 ? 16 : 1) * format.Ulp(allowed.value);
      allowed.low = allowed.value - slack;
      allowed.high = allowed.value + slack;
    }
  }
  return expected;
}

absl::StatusOr<Partial> ReadGolden(const std::string& name) {
  return Partial::Parse(ReadSourceFile("tests/core/engine/golden/" + name), {});
}

class GoldenState : public testing::TestWithParam<Golden> {};

TEST_P(GoldenState, MergesWithNewStatesToTheRightResult) {
  const Golden& golden = GetParam();
  Case request = CaseOf(golden.spec, golden.dtype, {2, 6}, golden.values);
  for (const Op op : AllOps().first(static_cast<size_t>(Op::kCount))) {
    const bool is_refused = (IsComplex(golden.dtype) && FamilyOf(op) == OpFamily::kLogarithm) ||
                            (golden.spec.dtype && FamilyOf(op) == OpFamily::kIndex);
    if (!is_refused) request.spec.ops.push_back(op);
  }
  absl::StatusOr<Partial> state = ReadGolden(std::string(NameOf(golden.dtype)) + ".v1");
  ASSERT_OK(state.status());
  EXPECT_TRUE(IsRefused(state->Merge(PartialOf(request, {{0, 4}, {2, 1}}).value()), "twice"));
  ASSERT_OK(state->Merge(PartialOf(request, {{0, 2}, {2, 1}}).value()));
  ASSERT_OK(state->Merge(PartialOf(request, {{0, 5}, {2, 1}}).value()));
  ASSERT_OK(state->Finish().status());
  EXPECT_EQ(Mismatch(ExpectOfVersion1(request), state->Finish()), "");
}

INSTANTIATE_TEST_SUITE_P(Version1, GoldenState, testing::ValuesIn(kGoldens),
                         [](const auto& test) { return std::string(NameOf(test.param.dtype)); });

// Each row is a base, plus a step times a number up to 100.
Case Ramps(ReduceSpec spec, DType dtype) {
  const double huge = dtype == DType::kFloat64 ? 1e150 : 1e15;
  const double least = dtype == DType::kFloat64 ? 0x1p-1074 : 0x1p-149;
  const std::vector<std::pair<double, double>> rows = {
      {1e9, 0.01},     {0.1, 0},   {-3, 0.07},    {0, 1 / huge}, {huge, huge},
      {1000, 0x1p-12}, {0, least}, {HUGE_VAL, 0}, {NAN, 0}};
  std::vector<Number> numbers;
  for (const auto& [base, step] : rows) {
    for (int i = 0; i < 1'000; ++i) {
      numbers.emplace_back(base + step * (i * 37 % 101), IsComplex(dtype) ? step * (i % 7) : 0);
    }
  }
  spec.axes = Dims{1};
  return CaseOf(spec, dtype, {std::ssize(rows), 1'000}, numbers);
}

// The files have the first 700 columns, merged from two parts.
TEST(Version1Moments, ConvertAndMergeWithNewOnes) {
  for (const Case& request : {
           Ramps({.ops = {Op::kVar, Op::kStd}, .ddof = 1}, DType::kFloat64),
           Ramps({.ops = {Op::kL2, Op::kMean, Op::kVar, Op::kMax}, .missing = {{.nan = true}}},
                 DType::kFloat32),
           Ramps({.ops = {Op::kSumSquare, Op::kL2}}, DType::kComplex64),
       }) {
    const Layout& layout = request.tensor.layout;
    const auto old = ReadGolden("moments_" + std::string(NameOf(layout.dtype)) + ".v1");
    ASSERT_OK(old.status());
    Partial merged = PartialOf(request, {{0, 700}, {layout.shape[0], 300}}).value();
    ASSERT_OK(merged.Merge(Partial::Parse(old->Serialize(), {}).value()));
    EXPECT_EQ(Mismatch(ExpectOfVersion1(request), merged.Finish()), "") << request.Describe();
  }
}

// The files have columns 0 to 11 of these (2, 16) tensors, along an open axis.
std::vector<std::pair<std::string, Case>> Version2Cases() {
  using enum DType;
  using enum Op;
  const auto tensor = [](DType dtype, const auto& value) {
    std::vector<Number> numbers;
    numbers.reserve(32);
    for (int i = 0; i < 32; ++i) numbers.emplace_back(static_cast<Wide>(value(i)));
    return reference::TensorOf(dtype, {2, 16}, numbers).view();
  };
  const auto wide =
      tensor(kFloat64, [](int i) { return std::ldexp(i * 7 % 11 - 4.5, i % 16 * 110 - 900); });
  const auto narrow = tensor(kFloat32, [](int i) { return i == 5 ? NAN : (i * 5 % 13 - 6) / 3.0; });
  const auto integers = tensor(kInt64, [](int i) { return (int64_t{1} << i * 2) - 3; });
  const auto weights = tensor(kFloat16, [](int i) { return i % 5 / 4.0; });
  const auto labels = tensor(kInt8, [](int i) { return i % 4 - 1; });
  const Dims axes = {1};
  const Bins bins = {.count = 3, .range = {{-1, 2}}};
  const MissingSpec missing = {
      .nan = true, .fill_values = {2.0}, .valid_min = -1.9, .min_count = 2};
  const auto request = [](ReduceSpec spec, TensorView values,
                          reference::Companions companions = {}) {
    return Case{
        .spec = std::move(spec), .tensor = std::move(values), .companions = std::move(companions)};
  };
  return {
      {"moments",
       request({.ops = {kSum, kStd, kL2, kLogsumexp, kAbsMax}, .axes = axes, .ddof = 0.5}, wide)},
      {"pairs",
       request({.ops = {kDot, kCosine, kCov, kVar}, .axes = axes}, integers, {.second = narrow})},
      {"weights", request({.ops = {kMean, kCorr, kRms, kArgmax}, .axes = axes, .groups = 3}, wide,
                          {integers, weights, labels})},
      {"order", request({.ops = {kHistogram, kTopk},
                         .axes = axes,
                         .missing = missing,
                         .bins = bins,
                         .top = Top{.k = 3, .smallest = true}},
                        narrow)},
      {"weighted_bins",
       request({.ops = {kHistogram}, .axes = axes, .bins = Bins{.edges = {-2, 0, 0.5, 2}}}, narrow,
               {.weights = wide})},
  };
}

TEST(Version2, MergesWithNewStatesToTheBitsOfOneCall) {
  for (const auto& [name, request] : Version2Cases()) {
    SCOPED_TRACE(name);
    absl::StatusOr<Partial> state = ReadGolden(name + ".v2");
    ASSERT_OK(state.status());
    ASSERT_OK(
        state->Merge(PartialOf(request, {{0, 12}, {2, 4}}, {}, Dims{2, kOpenExtent}).value()));
    ASSERT_OK(state->Finish().status());
    EXPECT_EQ(BitDifference(state->Finish(), Reduce(request)), "");
  }
}

}  // namespace
}  // namespace tenfold
