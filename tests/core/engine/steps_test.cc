// Elementwise steps on every SIMD target, against arithmetic on single numbers. The Python tests
// hold their dtypes and bits against NumPy itself.
#include <cmath>

#include "tenfold/core/engine/derivative.h"
#include "tests/core/engine/chunks.h"

namespace tenfold {
namespace {

__extension__ using Exact = __int128;

Array StepOf(std::string_view name, const std::vector<Array>& inputs,
             std::optional<DType> dtype = {}) {
  return ApplyStep(name, inputs, dtype, "step").value();
}

Array ArrayOf(DType dtype, const std::vector<Number>& numbers) {
  return reference::TensorOf(dtype, {std::ssize(numbers)}, numbers).view();
}

std::vector<double> DoublesOf(const Tensor& tensor) {
  std::vector<double> values;
  values.reserve(tensor.size());
  for (int64_t i = 0; i < tensor.size(); ++i) values.push_back(tensor.DoubleAt(i));
  return values;
}

std::vector<double> DoublesOf(const Array& array) {
  return DoublesOf(Read(array).value().outputs[0].values);
}

Exact IntegerAt(const Tensor& tensor, int64_t i) {
  const Scalar value = tensor.ScalarAt(i);
  return value.index() == 0 ? Exact{std::get<int64_t>(value)} : Exact{std::get<uint64_t>(value)};
}

Tensor RandomLine(Random& random, DType dtype, int64_t count) {
  using enum reference::Data;
  const auto data =
      random.Pick({kNormal, kWholeRange, kSpecial, kExtremes, kFewValues, kSubnormal});
  return reference::TensorOf(dtype, {count}, RandomGroup(random, data, dtype, count));
}

TEST(Steps, FloatsAreRoundedOnceInTheirDType) {
  using Rule = std::pair<const char*, double (*)(double, double)>;
  const std::vector<Rule> rules = {
      {"add", [](double a, double b) { return a + b; }},
      {"subtract", [](double a, double b) { return a - b; }},
      {"multiply", [](double a, double b) { return a * b; }},
      {"divide", [](double a, double b) { return a / b; }},
      {"maximum", [](double a, double b) { return std::isunordered(a, b) ? NAN : std::max(a, b); }},
      {"less_equal", [](double a, double b) -> double { return a <= b; }},
      {"not_equal", [](double a, double b) -> double { return a != b; }}};
  ForEachSeed(300, [&](Random& random) {
    const DType dtype =
        random.Pick({DType::kFloat16, DType::kBfloat16, DType::kFloat32, DType::kFloat64});
    const int64_t count = random.LogUniform(300);
    const Tensor a = RandomLine(random, dtype, count);
    const Tensor b = RandomLine(random, dtype, count);
    const Rule rule = random.Pick(rules);
    const Array step =
        StepOf(rule.first, {reference::Scatter(random, a), Disguised(random, b.view())});
    ForEachTarget([&] {
      const std::vector<double> found = DoublesOf(step);
      for (int64_t i = 0; i < count; ++i) {
        // Float64 has over twice the bits of the others, so rounding by way of it changes nothing.
        const double expected = ToDouble(
            LoadScalar(dtype, ToElement(rule.second(a.DoubleAt(i), b.DoubleAt(i)), dtype)->data()));
        ASSERT_TRUE(found[i] == expected || (std::isnan(found[i]) && std::isnan(expected)))
            << rule.first << " " << NameOf(dtype) << " " << a.DoubleAt(i) << " " << b.DoubleAt(i);
      }
    });
  });
}

TEST(Steps, IntegersAreExactOrOutOfRangeOrWrapped) {
  __extension__ using Bits = unsigned __int128;
  using Rule = std::pair<const char*, Exact (*)(Exact, Exact)>;
  const std::vector<Rule> rules = {
      {"add", [](Exact a, Exact b) { return a + b; }},
      {"subtract", [](Exact a, Exact b) { return a - b; }},
      {"multiply", [](Exact a, Exact b) { return static_cast<Exact>(Bits(a) * Bits(b)); }},
      {"minimum", [](Exact a, Exact b) { return std::min(a, b); }},
      {"and", [](Exact a, Exact b) { return a & b; }},
      {"greater", [](Exact a, Exact b) -> Exact { return a > b; }},
      {"less_equal", [](Exact a, Exact b) -> Exact { return a <= b; }},
      {"equal", [](Exact a, Exact b) -> Exact { return a == b; }}};
  ForEachSeed(1'000, [&](Random& random) {
    const int64_t count = random.LogUniform(100);
    const Tensor a = RandomLine(random, kDTypes[random.Between(1, 8)].dtype, count);
    const Tensor b = RandomLine(random, kDTypes[random.Between(1, 8)].dtype, count);
    const Rule rule = random.Pick(rules);
    const absl::StatusOr<Array> step =
        ApplyStep(rule.first, std::vector<Array>{a.view(), b.view()}, {}, "step");
    if (!step.ok() || IsFloat(step->dtype())) {
      ASSERT_EQ(Promote(a.dtype(), b.dtype()), DType::kFloat64);
      return;
    }
    ForEachTarget([&] {
      const Tensor wrapped = Read(*step, {}, /*wrap=*/true).value().outputs[0].values;
      bool fits = true;
      for (int64_t i = 0; i < count; ++i) {
        const Exact difference =
            rule.second(IntegerAt(a, i), IntegerAt(b, i)) - IntegerAt(wrapped, i);
        ASSERT_TRUE(difference % (Exact{1} << 8 * SizeOf(step->dtype())) == 0) << rule.first;
        fits &= difference == 0;
      }
      EXPECT_EQ(Read(*step).status().code(),
                fits ? absl::StatusCode::kOk : absl::StatusCode::kOutOfRange)
          << rule.first << " " << NameOf(a.dtype()) << " " << NameOf(b.dtype());
    });
  });
}

TEST(Steps, MissingElementsSpreadAndCannotOverflow) {
  const Array x =
      WithMissing(ArrayOf(DType::kInt8, {3, -128, 5}), {.fill_values = {int64_t{-128}}}).value();
  const Result doubled = Read(StepOf("multiply", {x, Array::Number(int64_t{2})})).value();
  EXPECT_EQ(DoublesOf(doubled.outputs[0].values), std::vector<double>({6, 0, 10}));
  EXPECT_EQ(DoublesOf(*doubled.missing), std::vector<double>({0, 1, 0}));
  const Array chosen =
      StepOf("where", {ArrayOf(DType::kBool, {1, 0, 1}), x, Array::Number(int64_t{9})});
  EXPECT_EQ(DoublesOf(*Read(chosen)->missing), std::vector<double>({0, 0, 0}));
  const Array floats = WithMissing(ArrayOf(DType::kFloat32, {2.75, NAN}), {.nan = true}).value();
  EXPECT_EQ(DoublesOf(StepOf("astype", {floats}, DType::kUint8)), std::vector<double>({2, 0}));
}

TEST(Steps, NumbersTakeTheTensorsDType) {
  const Array bytes = ArrayOf(DType::kUint8, {0, 200});
  const Array large = Array::Number(int64_t{300});
  EXPECT_EQ(StepOf("add", {ArrayOf(DType::kFloat16, {1}), Array::Number(0.1)}).dtype(),
            DType::kFloat16);
  EXPECT_EQ(StepOf("add", {bytes, Array::Number(0.5)}).dtype(), DType::kFloat64);
  EXPECT_EQ(DoublesOf(StepOf("less", {bytes, large})), std::vector<double>({1, 1}));
  EXPECT_EQ(DoublesOf(StepOf("not", {bytes})), std::vector<double>({255, 55}));
  EXPECT_TRUE(IsRefused(ApplyStep("add", std::vector{bytes, large}, {}, "step").status(), "300"));
  for (const double value : {double{NAN}, 256.0, -1.0}) {
    const Array cast = StepOf("astype", {ArrayOf(DType::kFloat64, {value})}, DType::kUint8);
    EXPECT_TRUE(absl::IsOutOfRange(Read(cast, {}, /*wrap=*/true).status()));
  }
}

TEST(Steps, AnExpressionHasALimit) {
  absl::StatusOr<Array> sum = ArrayOf(DType::kFloat64, {1});
  int steps = 0;
  for (; sum.ok(); ++steps)
    sum = ApplyStep("add", std::vector{*sum, Array::Number(1.0)}, {}, "step");
  EXPECT_GT(steps, 10'000);
  EXPECT_TRUE(IsRefused(sum.status(), "one inside another"));
}

// A JVP along each element in turn is a finite difference of the reduction, and an entry of the
// VJP.
TEST(Derivatives, CoverWeightsAndLabels) {
  constexpr int64_t kCount = 12;
  ForEachSeed(60, [](Random& random) {
    const Op op = random.Pick(
        {Op::kSum, Op::kMean, Op::kVar, Op::kStd, Op::kRms, Op::kMax, Op::kAbsMax, Op::kLogsumexp});
    const auto tensor = [&](DType dtype, const Dims& shape, auto draw) {
      std::vector<Number> numbers(ElementCount(shape));
      std::ranges::generate(numbers, draw);
      return reference::TensorOf(dtype, shape, numbers);
    };
    Tensor x = tensor(DType::kFloat64, {2, 6}, [&] { return random.Normal(); });
    Input input = {x.view()};
    ReduceSpec spec = {.ops = {op}, .axes = Dims{1}};
    if (op != Op::kLogsumexp && !random.OneIn(3)) {
      input.weights = tensor(DType::kInt32, {6}, [&] { return random.Between(1, 5); }).view();
    }
    if (random.OneIn(2)) {
      input.labels = ArrayOf(DType::kInt8, {0, 1, -1, 1, 0, 0});
      spec.groups = 2;
    }
    const Plan plan = Bind(spec, input).value().plan;
    const Tensor cotangent =
        tensor(DType::kFloat64, plan.result_shape, [&] { return random.Normal(); });
    const auto dotted = [&](const absl::StatusOr<Result>& result) {
      const std::vector<double> values = DoublesOf(result.value().outputs[0].values);
      return std::inner_product(values.begin(), values.end(), cotangent.values<double>().begin(),
                                0.0);
    };
    const Tensor gradient = Vjp(plan, input, cotangent.view(), Ties::kShare).value();
    for (int64_t i = 0; i < kCount; ++i) {
      const Tensor unit =
          tensor(DType::kFloat64, {2, 6}, [i, at = 0]() mutable { return at++ == i; });
      EXPECT_NEAR(dotted(Jvp(plan, input, unit.view(), Ties::kShare)), gradient.DoubleAt(i), 1e-12);
      const double before = dotted(Reduce(plan, input));
      const double held = std::exchange(x.mutable_values<double>()[i], x.DoubleAt(i) + 0x1p-26);
      EXPECT_NEAR((dotted(Reduce(plan, input)) - before) * 0x1p26, gradient.DoubleAt(i), 1e-5)
          << NameOf(op);
      x.mutable_values<double>()[i] = held;
    }
  });
}

}  // namespace
}  // namespace tenfold
