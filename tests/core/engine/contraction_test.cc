// Reductions that run as matrix products have the bits of the oracle, and of an ordinary sweep.
#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "tests/core/engine/chunks.h"

namespace tenfold {
namespace {

using reference::Data;
using testing::HasSubstr;

TensorView Repeated(const TensorView& tensor, const Dims& shape) {
  return {BroadcastLayout(tensor.layout, shape, "").value(), tensor.bytes};
}

// An input that varies along every axis is no side of a matrix product.
Case WithCopiedInput(Case request) {
  request.tensor = Tensor::CopyOf(request.tensor)->view();
  return request;
}

Explanation ExplanationOf(const ReduceSpec& spec, const Input& input, const Context& context = {}) {
  return Computation({Bind(spec, input).value()}, context).Explain();
}

bool IsMatrixProduct(const Case& request) {
  return ExplanationOf(request.spec, InputOf(request)).text.find("matrix product") !=
         std::string::npos;
}

// Draws a contraction with two axes each of rows, columns and positions, and a batch axis.
class ContractionDraw {
 public:
  ContractionDraw(Random& random, int64_t products) : random_(random) {
    std::iota(place_.begin(), place_.end(), 0);
    if (random.OneIn(2)) random.Shuffle(place_);
    const int64_t most = products > 100'000 ? 160 : 36;
    const int64_t rows = random.OneIn(2) ? random.Between(33, most) : random.Between(6, 33);
    const int64_t columns = is_symmetric_ ? rows : random.Between(4, random.OneIn(3) ? most : 14);
    shape_[place_[kBatch]] = random.OneIn(6) ? 2 : 1;
    const int64_t outer = random.OneIn(4) ? 2 : 1;
    Share(kRows, rows, outer);
    Share(kColumns, columns, is_symmetric_ ? outer : random.Between(1, 2));
    Share(kDepth, std::max<int64_t>(products / (rows * columns), 8) + 1, random.Pick({1, 1, 2, 5}));
  }

  Case Draw() {
    Case request;
    ReduceSpec& spec = request.spec;
    spec.axes = Dims{place_[kDepth], place_[kDepth + 1]};
    if (random_.OneIn(2)) {
      spec.missing = MissingSpec{.nan = !random_.OneIn(4), .min_count = random_.Pick({0, 1, 1, 7})};
    }
    const TensorView x = Operand({kRows}, DTypeToDraw());
    request.tensor = Repeated(x, shape_);
    auto& [second, weights, labels] = request.companions;
    std::vector<Op> ops;
    if (is_symmetric_ || random_.OneIn(2)) {
      second = is_symmetric_ ? Transposed(x) : Operand({kColumns}, DTypeToDraw());
      ops = {Op::kCov, Op::kCorr, Op::kDot, Op::kCosine};
      if (random_.OneIn(3)) {
        weights = Weights(random_.Pick<std::vector<Kind>>({{}, {kRows}, {kColumns}}));
        ops = {Op::kCov, Op::kCorr, random_.OneIn(2) ? Op::kVar : Op::kCorr};
      }
    } else {
      weights = Weights({kColumns});
      ops = {Op::kSum, Op::kMean, Op::kRms, Op::kVar, Op::kStd};
      if (random_.OneIn(6)) second = Operand({kRows}, DTypeToDraw());
    }
    spec.ops = {second && ops[0] == Op::kSum ? Op::kCorr : ops[random_.Between(0, 1)]};
    if (!weights || !second) spec.ops = {random_.Pick(ops)};
    ops.push_back(Op::kCount);
    for (const Op op : ops) {
      if (random_.OneIn(5) && std::ranges::count(spec.ops, op) == 0) spec.ops.push_back(op);
    }
    spec.ddof = random_.Pick({0.0, 1.0});
    if (random_.OneIn(6)) spec.dtype = random_.Pick({DType::kFloat16, DType::kFloat64});
    if (random_.OneIn(4)) {
      const auto side = random_.Pick<std::vector<Kind>>({{}, {kRows}, {kColumns}});
      request.mask = Repeated(Operand(side, DType::kBool, Data::kSparse), shape_);
      if (!spec.missing) spec.missing.emplace();
    }
    return request;
  }

 private:
  enum Kind : uint8_t { kBatch = 0, kRows = 1, kColumns = 3, kDepth = 5 };

  void Share(Kind kind, int64_t points, int64_t outer) {
    shape_[place_[kind]] = outer;
    shape_[place_[kind + 1]] = (points + outer - 1) / outer;
  }

  DType DTypeToDraw() {
    if (!random_.OneIn(4)) return random_.Pick({DType::kFloat32, DType::kFloat32, DType::kFloat64});
    return random_.Pick({DType::kBool, DType::kInt8, DType::kInt16, DType::kUint32, DType::kInt64,
                         DType::kFloat16, DType::kBfloat16});
  }

  TensorView Weights(const std::vector<Kind>& sides) {
    return Operand(sides, DTypeToDraw(), random_.Pick({Data::kSparse, Data::kUniform, AnyData()}));
  }

  // Half of the kinds would leave the whole matrix to an ordinary sweep, so those are rarer.
  Data AnyData() {
    if (random_.OneIn(4)) return static_cast<Data>(random_.Between(0, reference::kDataKinds - 1));
    return random_.Pick({Data::kNormal, Data::kUniform, Data::kLogNormal, Data::kLargeMean,
                         Data::kFewValues, Data::kSparse});
  }

  // It may have NaN at the same positions of every lane, and at a few others.
  TensorView Operand(const std::vector<Kind>& sides, DType dtype, std::optional<Data> data = {}) {
    Dims shape = shape_;
    for (const Kind side : {kRows, kColumns}) {
      if (std::ranges::count(sides, side) == 0) shape[place_[side]] = shape[place_[side + 1]] = 1;
    }
    const int64_t count = ElementCount(shape);
    std::vector<Number> numbers = RandomGroup(random_, data.value_or(AnyData()), dtype, count);
    const bool has_land = IsFloat(dtype) && random_.OneIn(5);
    const bool has_gaps = IsFloat(dtype) && random_.OneIn(5);
    const int64_t stride = Layout::RowMajor(dtype, shape).strides[place_[kDepth + 1]];
    for (int64_t i = 0; i < count; ++i) {
      const bool is_land = has_land && i / stride % shape[place_[kDepth + 1]] % 7 == 1;
      if (is_land || (has_gaps && random_.OneIn(300))) numbers[i] = NAN;
    }
    const Tensor tensor = reference::TensorOf(dtype, shape, numbers);
    return random_.OneIn(2) ? tensor.view() : reference::Scatter(random_, tensor);
  }

  // With its rows as columns.
  TensorView Transposed(TensorView x) {
    for (const int i : {0, 1}) {
      std::swap(x.layout.shape[place_[kRows + i]], x.layout.shape[place_[kColumns + i]]);
      std::swap(x.layout.strides[place_[kRows + i]], x.layout.strides[place_[kColumns + i]]);
    }
    return random_.OneIn(3) ? Tensor::CopyOf(x)->view() : x;
  }

  Random& random_;
  const bool is_symmetric_ = random_.OneIn(4);
  std::array<int64_t, 7> place_;  // The axis of each kind.
  Dims shape_ = Dims(7, 1);
};

TEST(Contraction, AgreesWithTheOracle) {
  ForEachSeed(60, [](Random& random) {
    const Case request = ContractionDraw(random, 17'000).Draw();
    ASSERT_TRUE(IsMatrixProduct(request)) << request.Describe();
    ExpectRightEverywhere(request);
  });
}

TEST(Contraction, AgreesWithAnOrdinarySweepHoweverItArrives) {
  ForEachSeed(40, [](Random& random) {
    const Case request = ContractionDraw(random, random.Pick({200'000, 1'500'000})).Draw();
    SCOPED_TRACE(request.Describe());
    const Case ordinary = WithCopiedInput(request);
    ASSERT_TRUE(IsMatrixProduct(request));
    ASSERT_FALSE(IsMatrixProduct(ordinary));
    const absl::StatusOr<Result> expected = Reduce(ordinary);
    ForEachTarget([&] { EXPECT_EQ(BitDifference(expected, Reduce(request, OnThreads(7))), ""); });
    EXPECT_EQ(BitDifference(expected, MergeAtRandom(random, request)), "");

    Input input = InputOf(request);
    TensorView distinct = request.tensor;
    for (size_t axis = 0; axis < distinct.layout.shape.size(); ++axis) {
      if (distinct.layout.strides[axis] == 0) distinct.layout.shape[axis] = 1;
    }
    input.values = BroadcastTo(Disguised(random, distinct), input.values.shape(), "").value();
    if (input.second) input.second = Disguised(random, *request.companions.second);
    if (input.weights) input.weights = Disguised(random, *request.companions.weights);
    Context context = OnThreads(2);
    context.memory_bytes = random.Pick({256 << 10, 4 << 20, 1 << 30});
    EXPECT_EQ(BitDifference(expected, Reduce(request.spec, input, context)), "");
  });
}

template <typename Function>
TensorView Tabulated(DType dtype, const Dims& shape, const Function& element_at) {
  std::vector<Number> numbers;
  numbers.reserve(ElementCount(shape));
  for (int64_t i = 0; i < ElementCount(shape); ++i) numbers.emplace_back(element_at(i));
  return reference::TensorOf(dtype, shape, numbers).view();
}

// Each row is large terms that cancel, then 1, half an ulp of that, and a trifle of either sign or
// none. The trifle decides the rounding, and lies far inside a first pass's error bound.
TEST(Contraction, SettlesTiesAndCancellationExactly) {
  constexpr int64_t kRowCount = 35;
  constexpr int64_t kColumnCount = 12;
  constexpr int64_t kPositions = 259;
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    const double half_ulp = dtype == DType::kFloat32 ? 0x1p-24 : 0x1p-53;
    Random random(1);
    double last = 0;
    const TensorView x = Tabulated(dtype, {kRowCount, 1, kPositions}, [&](int64_t i) -> double {
      const int64_t position = i % kPositions;
      const auto trifle = static_cast<double>(i / kPositions % 3 - 1) * half_ulp * 0x1p-40;
      if (position < 3) return std::array{1.0, half_ulp, trifle}[position];
      return last = position % 2 == 1 ? static_cast<float>(random.Normal() * 1e6) : -last;
    });
    const TensorView scales = Tabulated(dtype, {kColumnCount, kPositions}, [](int64_t i) {
      return std::ldexp(i / kPositions % 2 == 0 ? 1.0 : -1.0, static_cast<int>(i / kPositions));
    });
    Case request = {{.ops = {Op::kDot}, .axes = Dims{2}},
                    Repeated(x, {kRowCount, kColumnCount, kPositions})};
    request.companions.second = scales;
    ASSERT_TRUE(IsMatrixProduct(request));
    const Tensor dots = Reduce(request)->outputs[0].values;
    EXPECT_EQ(dots.DoubleAt(0), 1);
    EXPECT_EQ(dots.DoubleAt(kColumnCount), 1);
    EXPECT_EQ(dots.DoubleAt(2 * kColumnCount), 1 + 2 * half_ulp);
    ExpectRightEverywhere(request);
    request.spec.ops = {Op::kSum, Op::kMean, Op::kStd};
    request.companions = {.weights = scales};
    ExpectRightEverywhere(request);
  }
}

// Every element has all of its bits set, so the sums carry as far as they can.
TEST(Contraction, IsExactAtTheWidestThatEachKernelTakes) {
  for (const int bits : {44, 45, 46, 47, 86, 87, 88, 89, 90}) {
    const auto full = [](int width, int64_t i) {
      return std::ldexp(1.0, width) - 1 - static_cast<double>(i * 7 % 5 * 2);
    };
    Case request = {{.ops = {Op::kDot}, .axes = Dims{2}, .dtype = DType::kInt64, .wrap = true}};
    const auto x =
        Tabulated(DType::kInt64, {9, 1, 512}, [&](int64_t i) { return full(bits / 2, i); });
    request.tensor = Repeated(x, {9, 4, 512});
    request.companions.second =
        Tabulated(DType::kInt64, {4, 512}, [&](int64_t i) { return full(bits - bits / 2, i); });
    ASSERT_TRUE(IsMatrixProduct(request));
    ExpectRightEverywhere(request);
  }
}

TEST(Contraction, LeavesOnlySomeTilesToAnOrdinarySweep) {
  Random random(2);
  const TensorView x = Tabulated(DType::kFloat32, {40, 300, 1}, [&](int64_t i) {
    return i == 7 * 300 + 290 ? HUGE_VAL : random.Normal();
  });
  Case request = {{.ops = {Op::kDot, Op::kCov}, .axes = Dims{0}}, Repeated(x, {40, 300, 300})};
  request.companions.second = {Layout::RowMajor(DType::kFloat32, {40, 1, 300}), x.bytes};
  std::atomic<int64_t> progress = 0;
  Context context = OnThreads(2);
  context.on_progress = [&](int64_t elements) { progress += elements; };
  EXPECT_EQ(BitDifference(Reduce(WithCopiedInput(request)), Reduce(request, context)), "");
  EXPECT_EQ(progress, 40 * 300 * 300);
}

class ChunkedContraction : public testing::TestWithParam<std::tuple<Dims, int64_t>> {
 protected:
  static constexpr int64_t kSteps = 600;

  // The result has the bits of that from memory, and each chunk is decoded once, as explained.
  void ExpectOneRead(const ReduceSpec& spec, const std::function<Input(const Array&)>& input_of) {
    const auto& [chunk, memory] = GetParam();
    const auto chunks = std::make_shared<CountedChunks>(cube_, chunk);
    Context context = OnThreads(2);
    context.memory_bytes = memory;
    const Input input = input_of(Array(chunks));
    const Explanation explanation = ExplanationOf(spec, input, context);
    EXPECT_THAT(explanation.text, HasSubstr("as a matrix product"));
    EXPECT_EQ(explanation.reads, 1) << explanation.text;
    EXPECT_EQ(BitDifference(Reduce(spec, input_of(cube_)), Reduce(spec, input, context)), "");
    EXPECT_EQ(chunks->decoded, ElementCount(cube_.layout.shape) / ElementCount(chunk));
  }

  // With an axis of extent 1 at each of the `added` places.
  static Array Expanded(const Array& array, const Dims& added) {
    Dims shape = array.shape();
    for (const int64_t axis : added) shape.insert(shape.begin() + axis, 1);
    return ApplyViews(array, std::vector<View>{ReshapeView{shape}}).value();
  }

  Random random_{3};
  const TensorView cube_ = Tabulated(DType::kFloat32, {kSteps, 16, 32}, [&](int64_t i) {
    return i % 512 % 11 == 0 ? NAN : 280 + 10 * random_.Normal();
  });
};

TEST_P(ChunkedContraction, DecodesEachChunkOnceForRegions) {
  const TensorView regions = Tabulated(DType::kFloat64, {9, 16, 32}, [&](int64_t i) {
    return std::abs(i % 512 - i / 512 * 50) < 60 ? random_.Uniform() : 0;
  });
  const ReduceSpec spec = {
      .ops = {Op::kMean, Op::kStd}, .axes = Dims{2, 3}, .missing = MissingSpec{.nan = true}};
  const auto stored = std::make_shared<CountedChunks>(regions, Dims{9, 16, 32});
  for (const Array& weights : {Array(regions), Array(stored)}) {
    ExpectOneRead(spec, [&](const Array& cube) {
      return Input{.values = Expanded(cube, {1}), .weights = weights};
    });
  }
}

TEST_P(ChunkedContraction, DecodesEachChunkOnceForACovarianceMatrix) {
  ExpectOneRead({.ops = {Op::kCov}, .axes = Dims{0}}, [](const Array& cube) {
    return Input{.values = Expanded(cube, {3, 4}), .second = Expanded(cube, {1, 2})};
  });
}

INSTANTIATE_TEST_SUITE_P(StepsTilesAndSeries, ChunkedContraction,
                         testing::Combine(testing::Values(Dims{1, 16, 32}, Dims{50, 8, 8},
                                                          Dims{600, 2, 2}),
                                          testing::Values(3 << 20, 1 << 30)));

TEST(Contraction, SharesOneReadAndFeedsLaterReductions) {
  Random random(4);
  const auto normal = [&](int64_t) { return random.Normal(); };
  const TensorView x = Tabulated(DType::kFloat32, {400, 1, 900}, normal);
  const TensorView weights = Tabulated(DType::kFloat32, {7, 900}, normal);
  const auto chunks = std::make_shared<CountedChunks>(x, Dims{1, 1, 900});
  const auto extremes_of = [&](const Array& values) {
    std::vector<BoundReduction> outer;
    for (const Op op : {Op::kMean, Op::kRms}) {
      const auto inner = std::make_shared<const BoundReduction>(
          Bind({.ops = {op}, .axes = Dims{2}}, {.values = values, .weights = weights}).value());
      outer.push_back(Bind({.ops = {Op::kMax}, .axes = Dims{1}}, {ResultOf(inner)}).value());
    }
    return Computation(outer, OnThreads(2)).Run();
  };
  const auto expected = extremes_of(Tensor::CopyOf(Repeated(x, {400, 7, 900}))->view());
  const auto actual = extremes_of(Array(chunks));
  for (const size_t i : {0, 1}) EXPECT_EQ(BitDifference(expected[i], actual[i]), "");
  ASSERT_OK(actual[0].status());
  EXPECT_EQ(chunks->decoded, 400);
}

}  // namespace
}  // namespace tenfold
