// Random requests for order statistics, runs and the shape of a distribution, against the oracle.

#include <algorithm>

#include "tests/core/order/order_oracle.h"

namespace tenfold {
namespace {

using reference::Data;

DType RandomRealDType(Random& random) {
  const DType dtype = reference::RandomDType(random);
  return IsComplex(dtype) ? RandomRealDType(random) : dtype;
}

Tensor RandomValues(Random& random, DType dtype, const Dims& shape) {
  const auto data = random.OneIn(3)
                        ? random.Pick({Data::kSpecial, Data::kExtremes, Data::kFewValues})
                        : static_cast<Data>(random.Between(0, reference::kDataKinds - 1));
  std::vector<Number> numbers = reference::RandomGroup(random, data, dtype, ElementCount(shape));
  if (random.OneIn(4)) {
    std::ranges::replace_if(numbers, &Number::is_nan, Number(-0.0L));
    if (random.OneIn(2)) std::ranges::sort(numbers, {}, &Number::real);
  }
  return reference::TensorOf(dtype, shape, numbers);
}

Tensor RandomIntegers(Random& random, DType dtype, const Dims& shape, int64_t low, int64_t high) {
  std::vector<Number> numbers(ElementCount(shape));
  for (Number& number : numbers) number = static_cast<Wide>(random.Between(low, high));
  return reference::TensorOf(dtype, shape, numbers);
}

Quantiles RandomQuantiles(Random& random) {
  Quantiles quantiles = {.as_list = true,
                         .method = random.OneIn(2)
                                       ? QuantileMethod::kLinear
                                       : static_cast<QuantileMethod>(random.Between(0, 12))};
  for (int64_t i = random.OneIn(5) ? random.Between(5, 40) : random.Between(1, 3); i > 0; --i) {
    quantiles.q.push_back(random.OneIn(2) ? random.Uniform()
                                          : random.Pick({0.0, 1.0, 0.5, 0.25, 0.95, 1e-3, 5e-324}));
  }
  return quantiles;
}

// Edges lie on elements and right beside them, evenly spaced or not.
Bins RandomBins(Random& random, const Tensor& values) {
  const auto near_an_element = [&] {
    const double element =
        values.size() > 0 ? values.DoubleAt(random.Between(0, values.size() - 1)) : 0;
    if (std::isnan(element)) return random.Pick({-1.0, 1.0}) * INFINITY;
    return std::nextafter(element, random.Pick<double>({element, element, -INFINITY, INFINITY}));
  };
  const int64_t count = random.LogUniform(values.size() < 3000 ? 300 : 20);
  const double low = near_an_element();
  const double step = (near_an_element() - low) / static_cast<double>(random.Between(1, count));
  const bool is_even = !random.OneIn(3) && std::isfinite(step);
  Bins bins;
  for (int64_t i = 0; i <= count; ++i) {
    bins.edges.push_back(is_even ? low + static_cast<double>(i) * step : near_an_element());
  }
  std::ranges::sort(bins.edges);
  return bins;
}

OrderCase RandomOrderCase(Random& random, std::vector<Op> ops, const Dims& shape,
                          const std::optional<Dims>& axes = std::nullopt) {
  OrderCase request = {.spec = {.ops = std::move(ops), .axes = axes.value_or(Dims())},
                       .values = RandomValues(random, RandomRealDType(random), shape)};
  ReduceSpec& spec = request.spec;
  for (int64_t axis = 0; !axes && axis < std::ssize(shape); ++axis) {
    if (!random.OneIn(3)) spec.axes->push_back(axis);
  }
  int64_t size = 1;
  for (const int64_t axis : *spec.axes) size *= shape[axis];
  if (random.OneIn(4)) request.mask = RandomIntegers(random, DType::kBool, shape, 0, 1);
  if (random.OneIn(4) || size == 0) {
    spec.missing = {.nan = IsFloat(request.values.dtype()) && !random.OneIn(4),
                    .min_count = random.Pick({1, 1, 3})};
    if (random.OneIn(2)) spec.missing->fill_values = {int64_t{1}};
  }
  if (random.OneIn(4)) {
    Dims varied = shape;
    for (int64_t& extent : varied) extent = random.OneIn(2) ? extent : 1;
    spec.groups = random.LogUniform(12);
    request.labels = RandomIntegers(random, DType::kInt16, varied, -1, *spec.groups - 1);
  }
  if (random.OneIn(6))
    spec.dtype = random.Pick({DType::kFloat16, DType::kFloat32, DType::kFloat64});
  const auto has = [&](Op op) { return std::ranges::count(spec.ops, op) != 0; };
  if (has(Op::kQuantile)) spec.quantiles = RandomQuantiles(random);
  if (has(Op::kHistogram)) spec.bins = RandomBins(random, request.values);
  if (has(Op::kTopk)) {
    const bool may_be_short = spec.missing || request.mask || request.labels;
    spec.top = {random.LogUniform(std::min<int64_t>(size + (may_be_short ? 3 : 0), 400)),
                random.OneIn(2)};
  }
  if (has(Op::kHistogram) && !has(Op::kMedian) && !has(Op::kQuantile) && random.OneIn(2)) {
    request.weights = RandomValues(random, RandomRealDType(random), shape);
  }
  return request;
}

// In any layout, or in chunks.
Input RandomInput(Random& random, const OrderCase& request) {
  const auto array = [&](const Tensor& tensor) -> Array {
    if (!random.OneIn(4) || tensor.size() == 0) return reference::Scatter(random, tensor);
    Dims chunk = tensor.shape();
    for (int64_t& extent : chunk) extent = random.Between((extent + 3) / 4, extent);
    return Array(std::make_shared<const CountedChunks>(tensor, chunk));
  };
  Input input = {array(request.values)};
  if (request.mask) input.mask = array(*request.mask);
  if (request.weights) input.weights = array(*request.weights);
  if (request.labels) input.labels = array(*request.labels);
  return input;
}

void ExpectRight(Random& random, const OrderCase& request) {
  const absl::StatusOr<Result> expected = ExpectedOf(request);
  ForEachTarget([&] {
    Context context = OnThreads(random.Pick({1, 2, 7}));
    if (random.OneIn(2)) context.block_bytes = random.Between(8 << 10, 256 << 10);
    if (random.OneIn(2)) context.memory_bytes = 2 * context.block_bytes;
    const auto result = Reduce(request.spec, RandomInput(random, request), context);
    ASSERT_EQ(BitDifference(expected, result), "") << request.Describe() << result.status();
  });
}

void ExpectRightOnRandomShapes(int seeds, const std::vector<Op>& ops) {
  ForEachSeed(seeds, [&](Random& random) {
    ExpectRight(random, RandomOrderCase(random, ops, reference::RandomShape(random, 3000)));
  });
}

TEST(OrderProperty, Median) { ExpectRightOnRandomShapes(200, {Op::kMedian}); }
TEST(OrderProperty, Quantile) { ExpectRightOnRandomShapes(200, {Op::kQuantile}); }
TEST(OrderProperty, Histogram) { ExpectRightOnRandomShapes(200, {Op::kHistogram}); }
TEST(OrderProperty, Topk) { ExpectRightOnRandomShapes(200, {Op::kTopk}); }
TEST(OrderProperty, SeveralOps) {
  ExpectRightOnRandomShapes(60,
                            {Op::kTopk, Op::kQuantile, Op::kCount, Op::kHistogram, Op::kMedian});
}

TEST(OrderProperty, LongGroups) {
  ForEachSeed(40, [](Random& random) {
    const auto ops = random.Pick<std::vector<Op>>({{Op::kMedian},
                                                   {Op::kQuantile},
                                                   {Op::kQuantile, Op::kMedian, Op::kTopk},
                                                   {Op::kHistogram}});
    const int64_t groups = random.LogUniform(5);
    const int64_t size = random.Between(9000, 150000 / groups);
    ExpectRight(random, random.OneIn(2) ? RandomOrderCase(random, ops, {groups, size}, Dims{1})
                                        : RandomOrderCase(random, ops, {size, groups}, Dims{0}));
  });
}

TEST(OrderProperty, ManyColumnsAndRows) {
  ForEachSeed(40, [](Random& random) {
    const Op op = random.Pick({Op::kMedian, Op::kQuantile, Op::kTopk, Op::kHistogram});
    const Dims shape = {random.LogUniform(1200), random.Between(8, 70)};
    ExpectRight(random, RandomOrderCase(random, {op}, shape, Dims{random.OneIn(4) ? 1 : 0}));
  });
}

// Parts along the first of two axes are saved, loaded and merged in any order.
void ExpectPartsToMerge(Random& random, OrderCase request) {
  const Dims shape = request.values.shape();
  if (request.mask && !request.spec.missing) request.spec.missing.emplace();
  const auto whole = Bind(request.spec, request.AsInput(), {});
  ASSERT_OK(whole.status());
  std::vector<std::string> saved;
  for (int64_t start = 0; start < shape[0];) {
    const int64_t length = std::min(random.LogUniform(shape[0]), shape[0] - start);
    const std::vector<View> views = {NarrowView{0, start, length}};
    Input input = whole->input;
    input.values = *ApplyViews(input.values, views);
    for (auto* operand : {&input.mask, &input.weights, &input.labels}) {
      if (*operand) *operand = *ApplyViews(**operand, views);
    }
    auto part = Partial::Create(request.spec, request.values.dtype(), {length, shape[1]},
                                {shape, {start, 0}}, {}, RolesOf(whole->plan));
    ASSERT_OK(part.status());
    ASSERT_OK(part->Update(input, {0, 0}));
    saved.push_back(part->Serialize());
    start += length;
  }
  random.Shuffle(saved);
  std::optional<Partial> total;
  for (const std::string& bytes : saved) {
    auto part = Partial::Parse(bytes, {});
    ASSERT_OK(part.status()) << request.Describe();
    if (total) {
      ASSERT_OK(part->Merge(*total));
      part = Partial::Parse(part->Serialize(), {});
      ASSERT_OK(part.status()) << request.Describe();
    }
    total.emplace(*std::move(part));
  }
  EXPECT_EQ(BitDifference(ExpectedOf(request), total->Finish()), "") << request.Describe();
}

TEST(OrderProperty, SavedStatesMerge) {
  ForEachSeed(120, [](Random& random) {
    const auto ops =
        random.Pick<std::vector<Op>>({{Op::kTopk}, {Op::kHistogram}, {Op::kHistogram, Op::kTopk}});
    const Dims shape = {random.LogUniform(200), random.LogUniform(20)};
    OrderCase request = RandomOrderCase(random, ops, shape, random.Pick<Dims>({{0}, {0, 1}}));
    ExpectPartsToMerge(random, request);
  });
}

TEST(OrderProperty, ModeAndMad) { ExpectRightOnRandomShapes(200, {Op::kMode, Op::kMad}); }
TEST(OrderProperty, QuantilesOfSortedGroups) {
  ExpectRightOnRandomShapes(60, {Op::kQuantile, Op::kMad, Op::kLast, Op::kMedian});
}
TEST(OrderProperty, FirstAndLast) { ExpectRightOnRandomShapes(200, {Op::kFirst, Op::kLast}); }
TEST(OrderProperty, Skew) { ExpectRightOnRandomShapes(100, {Op::kSkew}); }
TEST(OrderProperty, Kurtosis) { ExpectRightOnRandomShapes(100, {Op::kKurtosis, Op::kSkew}); }

// The weights are hostile, or else small whole numbers, whose shares often equal a q.
OrderCase RandomWeightedCase(Random& random, const Dims& shape,
                             const std::optional<Dims>& axes = {}) {
  OrderCase request = RandomOrderCase(random, {Op::kQuantile, Op::kMedian}, shape, axes);
  request.spec.quantiles->method =
      random.Pick({QuantileMethod::kLinear, QuantileMethod::kInvertedCdf});
  const DType dtype = RandomRealDType(random);
  const bool is_long = ElementCount(shape) > 5000;
  const Data data =
      is_long ? Data::kLogNormal : static_cast<Data>(random.Between(0, reference::kDataKinds - 1));
  std::vector<Number> weights = reference::RandomGroup(random, data, dtype, ElementCount(shape));
  for (Number& weight : weights)
    weight = std::min(std::abs(weight.real),
                      IsFloat(dtype) ? Wide{INFINITY} : reference::HighestOf(dtype));
  request.weights = random.OneIn(3)
                        ? RandomIntegers(random, dtype, shape, 0, dtype == DType::kBool ? 1 : 3)
                        : reference::TensorOf(dtype, shape, weights);
  return request;
}

TEST(OrderProperty, WeightedQuantiles) {
  ForEachSeed(200, [](Random& random) {
    ExpectRight(random, RandomWeightedCase(random, reference::RandomShape(random, 2000)));
  });
}

// With the least memory, such groups are paged.
TEST(OrderProperty, LongSortedGroups) {
  ForEachSeed(30, [](Random& random) {
    const Dims shape = {random.Between(16000, 24000), random.LogUniform(2)};
    const OrderCase request =
        random.OneIn(2)
            ? RandomWeightedCase(random, shape, Dims{0})
            : RandomOrderCase(random, {Op::kMad, Op::kMode, Op::kQuantile}, shape, Dims{0});
    const absl::StatusOr<Result> expected = ExpectedOf(request);
    for (const int64_t memory : {1 << 30, 1 << 14}) {
      Context context = OnThreads(random.Pick({1, 2, 7}));
      context.memory_bytes = memory;
      const auto result = Reduce(request.spec, RandomInput(random, request), context);
      ASSERT_EQ(BitDifference(expected, result), "") << request.Describe() << result.status();
    }
  });
}

// Stretches of equal numbers from `low` to `high` along an axis. Their mean length drifts.
Tensor RandomStretches(Random& random, DType dtype, const Dims& shape, int64_t axis, int64_t low,
                       int64_t high) {
  const int64_t step = axis == 0 ? shape[1] : 1;
  std::vector<Number> numbers(ElementCount(shape));
  int64_t length = random.LogUniform(300);
  for (int64_t i = 0; i < std::ssize(numbers); ++i) {
    if (random.OneIn(std::ssize(numbers) / 3 + 1)) length = random.LogUniform(300);
    const bool continues = i >= step && !random.OneIn(length);
    numbers[i] =
        continues ? numbers[i - step] : Number(static_cast<Wide>(random.Between(low, high)));
  }
  return reference::TensorOf(dtype, shape, numbers);
}

OrderCase RandomRunsCase(Random& random, const Dims& shape, int64_t axis) {
  std::vector<Op> ops = {Op::kLongestRun, Op::kCountRuns};
  if (random.OneIn(2)) ops.push_back(random.Pick({Op::kFirst, Op::kLast, Op::kTopk}));
  OrderCase request = RandomOrderCase(random, ops, shape, Dims{axis});
  request.spec.dtype.reset();
  request.spec.min_length = random.LogUniform(100);
  if (!random.OneIn(5))
    request.values = RandomStretches(random, request.values.dtype(), shape, axis, 0, 1);
  if (request.mask) request.mask = RandomStretches(random, DType::kBool, shape, axis, 0, 1);
  if (random.OneIn(2)) {
    Dims varied = shape;
    if (!random.OneIn(4)) varied[1 - axis] = 1;
    request.spec.groups = random.LogUniform(40);
    request.labels =
        RandomStretches(random, DType::kInt16, varied, axis, -1, *request.spec.groups - 1);
  }
  return request;
}

TEST(OrderProperty, Runs) {
  ForEachSeed(200, [](Random& random) {
    const int64_t axis = random.Between(0, 1);
    const int64_t elements = random.OneIn(20) ? 300000 : 10000;
    Dims shape(2, random.LogUniform(200));
    shape[axis] =
        random.OneIn(2) ? elements / shape[axis] : random.LogUniform(elements / shape[axis]);
    ExpectRight(random, RandomRunsCase(random, shape, axis));
  });
}

TEST(OrderProperty, SavedRunsMerge) {
  ForEachSeed(120, [](Random& random) {
    ExpectPartsToMerge(random,
                       RandomRunsCase(random, {random.LogUniform(600), random.LogUniform(20)}, 0));
  });
}

TEST(OrderProperty, SavedPowersAndEndsMerge) {
  ForEachSeed(100, [](Random& random) {
    const Dims shape = {random.LogUniform(100), random.LogUniform(10)};
    ExpectPartsToMerge(
        random, RandomOrderCase(random, {Op::kSkew, Op::kKurtosis, Op::kFirst, Op::kLast}, shape,
                                random.Pick<Dims>({{0}, {0, 1}})));
  });
}

}  // namespace
}  // namespace tenfold
