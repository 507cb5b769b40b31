// Rolling and cumulative reductions. Each window is also laid out as a row of its own, which the
// oracle and the ordinary reduction then reduce alone.
#include <filesystem>
#include <numeric>

#include "tenfold/core/window/moving.h"
#include "tests/core/engine/chunks.h"

namespace tenfold {
namespace {

using reference::Data;

absl::StatusOr<Array> MovingOf(ReduceSpec spec, const Input& input, MovingWindow window) {
  if (MayMiss(input) && !spec.missing) spec.missing = {.min_count = window.size.value_or(1)};
  TENFOLD_RETURN_IF_ERROR(PrepareMoving(window, input, spec, "rolling"));
  TENFOLD_ASSIGN_OR_RETURN(const BoundReduction bound, Bind(spec, input));
  return MovingResultOf(bound, window);
}

// A row for the window of each of these elements, with what lies outside the tensor masked.
Case WindowsAsRows(const Case& request, const MovingWindow& window,
                   std::span<const int64_t> elements) {
  const Dims& shape = request.tensor.layout.shape;
  const int64_t extent = shape[window.axis];
  const int64_t stride = Layout::RowMajor(DType::kBool, shape).strides[window.axis];
  const int64_t size = window.size.value_or(extent);
  const int64_t before = window.center ? size / 2 : size - 1;
  const auto rows_of = [&](const TensorView& operand, std::byte outside) {
    const Tensor whole =
        *Tensor::CopyOf(*ApplyViews(operand, std::vector<View>{BroadcastView{shape}}));
    const int64_t bytes = SizeOf(whole.dtype());
    Tensor rows(whole.dtype(), {std::ssize(elements), size});
    std::ranges::fill(rows.mutable_bytes(), outside);
    std::byte* out = rows.mutable_bytes().data();
    for (const int64_t element : elements) {
      const int64_t index = element / stride % extent;
      for (int64_t offset = -before; offset < size - before; ++offset, out += bytes) {
        if (index + offset < 0 || index + offset >= extent) continue;
        std::memcpy(out, &whole.bytes()[(element + offset * stride) * bytes], bytes);
      }
    }
    return rows.view();
  };
  Case rows = request;
  rows.spec.axes = Dims{1};
  if (!rows.spec.missing) rows.spec.missing = {.min_count = window.size.value_or(1)};
  rows.tensor = rows_of(request.tensor, {});
  const std::vector<Number> nothing = {0};
  rows.mask = rows_of(request.mask.value_or(reference::TensorOf(DType::kBool, {}, nothing).view()),
                      std::byte{1});
  for (std::optional<TensorView>* operand : {&rows.companions.second, &rows.companions.weights}) {
    if (*operand) *operand = rows_of(**operand, {});
  }
  return rows;
}

// All of them, or so many at random.
std::vector<int64_t> SomeOf(Random& random, int64_t elements, int64_t most) {
  std::vector<int64_t> some(std::min(elements, std::max<int64_t>(most, 1)));
  std::iota(some.begin(), some.end(), 0);
  if (std::ssize(some) == elements) return some;
  for (int64_t& element : some) element = random.Between(0, elements - 1);
  return some;
}

void ExpectSameAsRows(const Result& moved, const Result& rows, std::span<const int64_t> elements) {
  const Output& expected = rows.outputs[0];
  const Tensor& values = moved.outputs[0].values;
  ASSERT_EQ(values.dtype(), expected.values.dtype());
  const int64_t size = SizeOf(values.dtype());
  const int64_t slots = expected.values.size() / std::ssize(elements);
  for (int64_t at = 0; at < expected.values.size(); ++at) {
    const bool slots_lead = expected.op == Op::kQuantile;
    const int64_t row = slots_lead ? at % std::ssize(elements) : at / slots;
    const int64_t own = slots_lead
                            ? at / std::ssize(elements) * (values.size() / slots) + elements[row]
                            : elements[row] * slots + at % slots;
    const bool is_missing =
        (expected.op != Op::kCount && rows.missing->values<bool>()[row]) ||
        (expected.op == Op::kTopk && expected.indices->values<int64_t>()[at] < 0);
    ASSERT_EQ(moved.missing && moved.missing->values<bool>()[own], is_missing) << "at " << own;
    ASSERT_TRUE(is_missing || std::memcmp(&values.bytes()[own * size],
                                          &expected.values.bytes()[at * size], size) == 0)
        << "at " << own << ": " << FormatScalar(values.ScalarAt(own)) << " should be "
        << FormatScalar(expected.values.ScalarAt(at));
  }
}

Context RandomContext(Random& random) {
  static const std::string spill_directory = std::filesystem::temp_directory_path();
  Context context = OnThreads(random.Pick({1, 2, 7}));
  if (random.OneIn(4)) return context;
  context.block_bytes = 256 * random.LogUniform(1 << 10);
  context.memory_bytes = 4096 * random.LogUniform(1 << 8);
  if (!random.OneIn(3)) context.spill_directory = spill_directory;
  return context;
}

void CheckMoving(Random& random, Case request, const MovingWindow& window) {
  request.spec.axes.reset();
  request.spec.keepdims = false;
  SCOPED_TRACE(testing::Message() << request.Describe() << " axis " << window.axis << " size "
                                  << window.size.value_or(0) << " center " << window.center);
  const Dims& shape = request.tensor.layout.shape;
  const int64_t size = window.size.value_or(shape[window.axis]);
  const std::vector<int64_t> many = SomeOf(random, ElementCount(shape), 300'000 / size);
  const absl::StatusOr<Result> alone = Reduce(WindowsAsRows(request, window, many));
  const absl::StatusOr<Array> array = MovingOf(request.spec, InputOf(request), window);
  const absl::StatusOr<Result> moved = array.ok() ? Read(*array) : array.status();
  // The window that fails may not be among those that were drawn.
  if (array.ok() && !moved.ok() && std::ssize(many) < ElementCount(shape)) return;
  ASSERT_EQ(moved.status().code(), alone.status().code()) << moved.status() << alone.status();
  if (!moved.ok()) return;
  ExpectSameAsRows(*moved, *alone, many);

  if (const Op op = request.spec.ops[0]; op <= Op::kCosine) {
    const std::vector<int64_t> few = SomeOf(random, ElementCount(shape), 1500 / size);
    const Case rows = WindowsAsRows(request, window, few);
    const absl::StatusOr<Result> result = Reduce(rows);
    ASSERT_EQ(Mismatch(Expect(rows), result), "");
    ExpectSameAsRows(*moved, *result, few);
  }
  ForEachTarget([&] { ASSERT_EQ(BitDifference(moved, Read(*array)), ""); });

  Input input = InputOf(request);
  input.values = Disguised(random, request.tensor);
  if (input.second) input.second = Disguised(random, *request.companions.second);
  const Array disguised = *MovingOf(request.spec, input, window);
  ASSERT_EQ(BitDifference(moved, Read(disguised, RandomContext(random))), "");

  SliceView slice;
  for (const int64_t extent : array->shape()) {
    slice.ranges.push_back(
        {random.Between(0, extent - 1), extent, random.Pick<int64_t>({1, 1, 2, 37})});
  }
  const std::vector<View> views = {slice};
  Array whole = moved->outputs[0].values.view();
  if (moved->missing) whole = *WithMask(whole, moved->missing->view(), "mask");
  ASSERT_EQ(BitDifference(Read(*ApplyViews(whole, views)),
                          Read(*ApplyViews(disguised, views), RandomContext(random))),
            "");
}

Case CaseFor(Random& random, Op op, DType dtype, const Dims& shape, int64_t axis,
             bool has_weights) {
  Case request =
      reference::RandomCase(random, {op <= Op::kCosine ? op : Op::kSum}, dtype, shape, Dims{axis});
  ReduceSpec& spec = request.spec;
  spec.ops = {HasTrait(op, kPair) ? Op::kDot : op};
  reference::AddCompanions(random, has_weights, false, request);
  spec.ops = {op};
  if (op == Op::kQuantile) {
    spec.quantiles = {
        {random.Uniform()}, random.OneIn(2), static_cast<QuantileMethod>(random.Between(0, 12))};
    if (spec.quantiles->as_list) spec.quantiles->q.insert(spec.quantiles->q.end(), {1, 0.25});
  }
  if (op == Op::kTopk) spec.top = {random.Between(1, 4)};
  if (op == Op::kHistogram) spec.bins = {{-1, 0, 0.5, 100}};
  if (!spec.missing && random.OneIn(3))
    spec.missing = {.nan = random.OneIn(2), .min_count = random.Between(1, 3)};
  return request;
}

struct Geometry {
  Dims shape;
  MovingWindow window;
};

Geometry RandomGeometry(Random& random, int64_t most_elements, bool is_cumulative) {
  Geometry drawn = {{random.LogUniform(most_elements / 4)}};
  for (int64_t more = random.Between(0, 2); more > 0; --more) {
    const int64_t extent = random.LogUniform(most_elements / ElementCount(drawn.shape));
    const bool goes_first = random.OneIn(2);
    drawn.shape.insert(goes_first ? drawn.shape.begin() : drawn.shape.end(), extent);
    drawn.window.axis += goes_first ? 1 : 0;
  }
  if (is_cumulative) return drawn;
  drawn.window.size =
      random.LogUniform(std::min<int64_t>(drawn.shape[drawn.window.axis] + 4, 1500));
  drawn.window.center = random.OneIn(3);
  return drawn;
}

void CheckRandomCase(Random& random, Op op, DType dtype, const Geometry& geometry,
                     bool has_weights) {
  CheckMoving(random, CaseFor(random, op, dtype, geometry.shape, geometry.window.axis, has_weights),
              geometry.window);
}

TEST(Windows, AnyExactOpGivesWhatEachWindowDoesAlone) {
  ForEachSeed(600, [](Random& random) {
    const Op op = random.Pick(AllOps());
    const DType dtype = reference::RandomDType(random);
    const bool is_exact = HasTrait(op, kInexact) ? op == Op::kProd && IsInteger(dtype)
                                                 : op != Op::kL1 || !IsComplex(dtype);
    if (is_exact)
      CheckRandomCase(random, op, dtype, RandomGeometry(random, 1200, false), random.OneIn(4));
  });
}

TEST(Windows, TheCommonOpsOnLargerFloats) {
  ForEachSeed(250, [](Random& random) {
    const Op op = random.Pick({Op::kSum, Op::kMean, Op::kVar, Op::kStd, Op::kMin, Op::kMedian});
    const Geometry geometry = RandomGeometry(random, 12'000, random.OneIn(5));
    Case request = CaseFor(random, op, random.Pick({DType::kFloat32, DType::kFloat64}),
                           geometry.shape, geometry.window.axis, false);
    request.spec.dtype.reset();
    CheckMoving(random, request, geometry.window);
  });
}

TEST(Windows, PrefixesGiveWhatEachDoesAlone) {
  ForEachSeed(250, [](Random& random) {
    const Op op = random.Pick({Op::kSum, Op::kSum, Op::kMin, Op::kMax, Op::kCount, Op::kMean,
                               Op::kStd, Op::kCorr, Op::kAll, Op::kLast});
    const DType dtype = reference::RandomDType(random);
    if (IsComplex(dtype) && op != Op::kSum) return;
    CheckRandomCase(random, op, dtype, RandomGeometry(random, 2000, true), random.OneIn(5));
  });
}

TEST(Windows, BlocksOfALongAxisHandTheirTotalsOn) {
  ForEachSeed(8, [](Random& random) {
    const Geometry geometry = random.OneIn(3) ? Geometry{{17'000, 17}, {0}}
                                              : Geometry{{random.Between(1, 2), 140'000}, {1}};
    Case request = CaseFor(random, random.Pick({Op::kSum, Op::kSum, Op::kMax}),
                           random.Pick({DType::kFloat32, DType::kFloat64, DType::kInt16}),
                           geometry.shape, geometry.window.axis, false);
    request.spec.dtype.reset();
    CheckMoving(random, request, geometry.window);
  });
}

TEST(Windows, AWindowTooLongForVectors) {
  Random random(1);
  for (const Op op : {Op::kVar, Op::kMax, Op::kMedian}) {
    const Dims shape = {150'000};
    const auto numbers = reference::RandomGroup(random, Data::kNormal, DType::kFloat32, shape[0]);
    CheckMoving(random,
                CaseOf({.ops = {op}, .missing = MissingSpec{}}, DType::kFloat32, shape, numbers),
                {0, 135'000, true});
  }
}

// Maps with a chunk for each step.
class WindowsOverMaps : public testing::Test {
 protected:
  static constexpr int64_t kSteps = 1460;
  static constexpr int64_t kPoints = 1024;

  WindowsOverMaps() {
    Random random(2);
    for (float& value : maps_.mutable_values<float>()) value = static_cast<float>(random.Uniform());
    for (int64_t step = 0; step < kSteps; ++step)
      years_.mutable_values<int64_t>()[step] = step / 365;
  }

  // Of the windows' sums.
  void CheckYearlyMaxima(std::optional<int64_t> size, const Context& context) {
    const auto maxima = [&](const Array& maps) {
      const Input input = {.values = *MovingOf({.ops = {Op::kSum}}, {maps}, {0, size}),
                           .labels = years_.view()};
      return *Bind({.ops = {Op::kMax}, .axes = Dims{0}, .groups = 4}, input);
    };
    chunks_->decoded = 0;
    Computation computation({maxima(Array(chunks_))}, context);
    explanation_ = computation.Explain();
    const BoundReduction in_memory = maxima(maps_.view());
    EXPECT_EQ(
        BitDifference(std::move(computation).Run()[0], Reduce(in_memory.plan, in_memory.input)),
        "");
  }

  Tensor maps_{DType::kFloat32, {kSteps, kPoints}};
  Tensor years_{DType::kInt64, {kSteps, 1}};
  std::shared_ptr<CountedChunks> chunks_ =
      std::make_shared<CountedChunks>(maps_.view(), Dims{1, kPoints});
  Explanation explanation_;
};

TEST_F(WindowsOverMaps, ShortWindowsStreamInOneRead) {
  for (const int64_t size : {5, 31}) {
    CheckYearlyMaxima(size, OnThreads(1));
    EXPECT_EQ(chunks_->decoded, kSteps);
    EXPECT_EQ(explanation_.stages, 1);
  }
}

TEST_F(WindowsOverMaps, AResultOfManyBlocksIsOneReadToo) {
  const Input input = {.values = *MovingOf({.ops = {Op::kSum}}, {Array(chunks_)}, {0, 31}),
                       .labels = years_.view()};
  const auto maxima = std::make_shared<BoundReduction>(
      *Bind({.ops = {Op::kMax}, .axes = Dims{0}, .groups = 4}, input));
  ASSERT_OK(Read(ResultOf(maxima), {.block_bytes = 32 << 10, .memory_bytes = 32 << 20}).status());
  EXPECT_EQ(chunks_->decoded, kSteps);
}

TEST_F(WindowsOverMaps, LongWindowsAndPrefixesSpillOnceOrElseReadAgain) {
  const std::string directory = std::filesystem::temp_directory_path();
  for (const std::optional<int64_t> size :
       {std::optional<int64_t>(365), std::optional<int64_t>()}) {
    Context context = OnThreads(2);
    context.memory_bytes = 4 << 20;
    CheckYearlyMaxima(size, context);
    EXPECT_GT(chunks_->decoded, kSteps);
    EXPECT_LE(chunks_->decoded, 32 * kSteps);
    context.spill_directory = directory;
    CheckYearlyMaxima(size, context);
    EXPECT_EQ(chunks_->decoded, kSteps);
    EXPECT_GT(explanation_.spilled_bytes, 0);
  }
}

}  // namespace
}  // namespace tenfold
