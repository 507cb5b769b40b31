// What the planner chooses: how often chunks are decoded, and that no choice changes a result.
#include <unistd.h>

#include <filesystem>

#include "tests/core/engine/chunks.h"

namespace tenfold {
namespace {

const std::string kTemporary = std::filesystem::temp_directory_path();

Tensor Noise(const Dims& shape, uint64_t seed = 1) {
  Tensor tensor(DType::kFloat32, shape);
  for (float& value : tensor.mutable_values<float>()) {
    seed = seed * 6364136223846793005 + 1442695040888963407;
    value = static_cast<float>(seed >> 40) / 1024 - 8000;
  }
  return tensor;
}

// Labels along one axis of an input of that rank.
Array LabelsAlong(size_t axis, size_t rank, int64_t extent,
                  const std::function<int64_t(int64_t)>& label) {
  Dims shape(rank, 1);
  shape[axis] = extent;
  Tensor codes(DType::kInt64, shape);
  for (int64_t i = 0; i < extent; ++i) codes.mutable_values<int64_t>()[i] = label(i);
  return codes.view();
}

Array Viewed(const Array& array, View view) { return ApplyViews(array, {&view, 1}).value(); }

struct Arrays {
  Array a;
  Array b;
  Array weights;
};

// A request, as a function of the arrays that it reads.
using Request = std::function<BoundReduction(const Arrays& in)>;

Request Of(const ReduceSpec& spec, const std::optional<Array>& labels = std::nullopt) {
  return [=](const Arrays& in) { return Bind(spec, {.values = in.a, .labels = labels}).value(); };
}

class Files {
 public:
  Files(const Dims& shape, const Dims& chunk, const Dims& other_chunk, bool is_remote = false)
      : a_(Noise(shape)),
        b_(Noise(shape, 2)),
        a_chunks_(std::make_shared<CountedChunks>(a_.view(), chunk, is_remote)),
        b_chunks_(std::make_shared<CountedChunks>(b_.view(), other_chunk)) {}

  // Checks the results against those from memory, and the count of chunks against the prediction.
  Explanation Run(const std::vector<Request>& requests, const Context& context) {
    std::vector<BoundReduction> reductions;
    reductions.reserve(requests.size());
    const Arrays chunked = {Array(a_chunks_), Array(b_chunks_), Array(b_chunks_)};
    for (const Request& request : requests) reductions.push_back(request(chunked));
    a_chunks_->decoded = b_chunks_->decoded = 0;
    Computation computation(reductions, context);
    const Explanation plan = computation.Explain();
    SCOPED_TRACE(plan.text);
    results = std::move(computation).Run();
    if (plan.text.find("in passes") == std::string::npos || plan.held_bytes == plan.decoded_bytes) {
      EXPECT_EQ(plan.chunks, decoded());
    }
    for (size_t i = 0; i < requests.size(); ++i) {
      const auto [in_memory, input] = requests[i]({a_.view(), b_.view(), b_.view()});
      if (HasTrait(in_memory.outputs[0].op, kInexact)) continue;
      EXPECT_EQ(BitDifference(results[i], Reduce(in_memory, input)), "") << "output " << i;
    }
    return plan;
  }

  [[nodiscard]] int64_t decoded() const { return a_chunks_->decoded + b_chunks_->decoded; }

  std::vector<absl::StatusOr<Result>> results;

 private:
  Tensor a_;
  Tensor b_;
  std::shared_ptr<CountedChunks> a_chunks_;
  std::shared_ptr<CountedChunks> b_chunks_;
};

Request RandomRequest(Random& random, const Dims& shape) {
  ReduceSpec spec = {.axes = Dims{}};
  spec.ops = random.Pick<std::vector<Op>>({{Op::kMean},
                                           {Op::kMean},
                                           {Op::kStd, Op::kMax},
                                           {Op::kMedian},
                                           {Op::kQuantile, Op::kSum},
                                           {Op::kArgmin},
                                           {Op::kLogsumexp},
                                           {Op::kCorr},
                                           {Op::kTopk},
                                           {Op::kHistogram}});
  if (spec.ops[0] == Op::kQuantile) spec.quantiles = Quantiles{{0.1, 0.95}, true};
  if (spec.ops[0] == Op::kTopk) spec.top = Top{1};
  if (spec.ops[0] == Op::kHistogram) spec.bins = Bins{{-9000, 0, 3000, 9000}};
  for (int64_t axis = 0; axis < 3; ++axis) {
    if (axis == 0 ? !random.OneIn(4) : random.OneIn(3)) spec.axes->push_back(axis);
  }
  SliceView slice = {{{}, {}, {}}};
  for (size_t axis = 0; axis < 3; ++axis) {
    if (!random.OneIn(6)) continue;
    const int64_t start = random.Between(0, shape[axis] - 1);
    slice.ranges[axis] = {start, random.Between(start + 1, shape[axis]),
                          random.Pick<int64_t>({1, 1, 2, 5})};
  }
  if (random.OneIn(12)) slice.ranges[random.Between(0, 2)] = {.step = -1};
  const Dims viewed = ViewShape(shape, slice, "").value();
  std::optional<Array> labels;
  if (random.OneIn(2)) {
    const size_t axis = random.OneIn(5) ? random.Between(0, 2) : 0;
    const int64_t run = random.Pick<int64_t>({1, 3, 30});
    const int64_t period = random.Pick<int64_t>({2, 12, 40, 1000});
    const int64_t gap = random.Pick<int64_t>({1, 1, 3});
    const int64_t first = random.Pick<int64_t>({0, 0, -1, 2});
    labels = LabelsAlong(axis, 3, viewed[axis],
                         [=](int64_t i) { return i / run % period * gap + first; });
    spec.groups = std::min(period, viewed[axis]) * gap + 2;
  }
  const bool is_masked = random.OneIn(4);
  const bool is_weighted = spec.ops[0] == Op::kMean && random.OneIn(3);
  return [=](const Arrays& in) {
    Input input = {.values = Viewed(in.a, slice), .labels = labels};
    if (spec.ops[0] == Op::kCorr) input.second = Viewed(in.b, slice);
    if (is_weighted) input.weights = Viewed(Viewed(in.weights, slice), NarrowView{0, 0, 1});
    if (is_masked) input.values = WithMissing(input.values, {.valid_min = -3000.0}).value();
    return Bind(spec, input).value();
  };
}

TEST(Planner, NoPlanChangesAResultAndExplainPredictsItsReads) {
  ForEachSeed(250, [](Random& random) {
    const Dims shape = {random.LogUniform(120) + 1, random.Between(1, 24), random.Between(1, 30)};
    const auto chunk = [&] {
      Dims extents = shape;
      for (int64_t& extent : extents)
        extent = random.OneIn(2) ? extent : random.Between(extent / 4 + 1, extent);
      if (random.OneIn(2)) extents[0] = 1;
      return extents;
    };
    Files sources(shape, chunk(), chunk(), random.OneIn(4));
    std::vector<Request> requests(random.Pick<int64_t>({1, 1, 2, 5}));
    for (Request& request : requests) request = RandomRequest(random, shape);
    Context context = OnThreads(7);
    context.block_bytes = random.LogUniform(1 << 16) + 512;
    context.memory_bytes = random.OneIn(2) ? 1 << 30 : context.block_bytes * random.Between(2, 16);
    if (random.OneIn(2)) context.spill_directory = kTemporary;
    sources.Run(requests, context);
    const auto on_seven = std::move(sources.results);
    context.pool = nullptr;
    sources.Run(requests, context);
    for (size_t i = 0; i < requests.size(); ++i)
      EXPECT_EQ(BitDifference(on_seven[i], sources.results[i]), "");
  });
}

// A file with a chunk for each of so many time steps, and memory for a tenth of the smaller one.
class ChunkAStep : public testing::TestWithParam<int64_t> {
 protected:
  ChunkAStep() {
    tight_.block_bytes = ample_.block_bytes = 32 << 10;
    tight_.memory_bytes = 256 << 10;
  }

  [[nodiscard]] Array By(const std::function<int64_t(int64_t)>& label) const {
    return LabelsAlong(0, 3, steps_, label);
  }
  static ReduceSpec OverTime(Op op) { return {.ops = {op}, .axes = Dims{0}}; }

  const int64_t steps_ = GetParam();
  Files sources_{{steps_, 16, 32}, {1, 16, 32}, {steps_, 2, 4}};
  Context ample_ = OnThreads(2);
  Context tight_ = OnThreads(2);
};

INSTANTIATE_TEST_SUITE_P(Steps, ChunkAStep, testing::Values(730, 2920));

TEST_P(ChunkAStep, SortedAndPeriodicLabelsTakeOneReadAndNoCopy) {
  for (const Array& labels :
       {By([](int64_t i) { return i / 30; }), By([](int64_t i) { return i % 365; })}) {
    for (const Op op : {Op::kMean, Op::kStd, Op::kMedian, Op::kLogsumexp}) {
      const Explanation plan = sources_.Run({Of(OverTime(op), labels)}, tight_);
      EXPECT_EQ(sources_.decoded(), steps_) << plan.text;
      EXPECT_EQ(plan.reads, 1);
      EXPECT_EQ(plan.held_bytes, 0);
    }
  }
}

TEST_P(ChunkAStep, AQuantileOverTimeHoldsOrSpillsOrElseReadsAgain) {
  const int64_t bytes = steps_ * 16 * 32 * 4;
  EXPECT_EQ(sources_.Run({Of(OverTime(Op::kMedian))}, ample_).held_bytes, bytes);
  EXPECT_EQ(sources_.decoded(), steps_);
  EXPECT_GT(sources_.Run({Of(OverTime(Op::kMedian))}, tight_).reads, 2);
  tight_.spill_directory = kTemporary;
  EXPECT_EQ(sources_.Run({Of(OverTime(Op::kMedian))}, tight_).spilled_bytes, bytes);
  EXPECT_EQ(sources_.decoded(), steps_);
}

TEST_P(ChunkAStep, MeansAndAMedianByMonthShareOneRead) {
  const Array month = By([](int64_t i) { return i % 365 / 31; });
  tight_.spill_directory = kTemporary;
  for (const Context& context : {ample_, tight_}) {
    sources_.Run({Of(OverTime(Op::kMean), month), Of({.ops = {Op::kMean}, .axes = Dims{1, 2}}),
                  Of(OverTime(Op::kMedian), month)},
                 context);
    EXPECT_EQ(sources_.decoded(), steps_);
  }
}

TEST_P(ChunkAStep, StoresThatAreChunkedDifferentlyAreEachReadOnce) {
  const Request corr = [](const Arrays& in) {
    return Bind(OverTime(Op::kCorr), {.values = in.a, .second = in.b}).value();
  };
  tight_.spill_directory = kTemporary;
  for (const Context& context : {ample_, tight_}) {
    EXPECT_EQ(sources_.Run({corr}, context).reads, 1);
    EXPECT_EQ(sources_.decoded(), steps_ + 64);
  }
}

TEST_P(ChunkAStep, SlicesThatShareChunksShareOneRead) {
  std::vector<Request> days;
  std::vector<Request> regions;
  for (int64_t i = 0; i < 256; ++i) {
    days.emplace_back([i](const Arrays& in) {
      return Bind({{Op::kMean}}, {Viewed(in.b, NarrowView{0, i, 1})}).value();
    });
    if (i >= 12) continue;
    regions.emplace_back([i](const Arrays& in) {
      return Bind(OverTime(Op::kMean), {Viewed(in.a, NarrowView{1, i, 4})}).value();
    });
  }
  sources_.Run(days, ample_);
  EXPECT_EQ(sources_.decoded(), 64);
  sources_.Run(regions, ample_);
  EXPECT_EQ(sources_.decoded(), steps_);
}

TEST_P(ChunkAStep, AnItemThatFailsCostsTheOthersNoRead) {
  std::vector<Request> requests(8, Of(OverTime(Op::kMax)));
  requests.push_back(Of({.ops = {Op::kSum}, .axes = Dims{1, 2}, .dtype = DType::kInt8}));
  sources_.Run(requests, ample_);
  EXPECT_TRUE(absl::IsOutOfRange(sources_.results[8].status()));
  EXPECT_EQ(sources_.decoded(), steps_);
}

Array Lazy(const ReduceSpec& spec, const Input& input) {
  return ResultOf(std::make_shared<const BoundReduction>(Bind(spec, input).value()));
}

Array Eager(const ReduceSpec& spec, const Input& input) {
  const Result result = Reduce(spec, input).value();
  const Array values = result.outputs[0].values.view();
  return result.missing ? WithMask(values, result.missing->view(), "").value() : values;
}

TEST(Planner, AReductionInAGraphIsComputedOnceAtTheEarliestStage) {
  const Tensor values = Noise({60, 8, 16});
  const auto chunks = std::make_shared<CountedChunks>(values.view(), Dims{1, 8, 16});
  const auto job = [](const Array& stored, auto reduce) {
    const Array x = WithMissing(stored, {.valid_min = 7000.0}).value();
    const Array mean =
        reduce(ReduceSpec{.ops = {Op::kMean}, .axes = Dims{0}, .keepdims = true}, Input{x});
    const std::vector<Array> repeated(60, mean);
    const Array anomaly =
        ApplyStep("subtract", std::array{x, Concatenate(repeated, 0, "").value()}, {}, "").value();
    const ReduceSpec quantiles = {
        .ops = {Op::kQuantile}, .axes = Dims{1}, .quantiles = Quantiles{{0.2, 0.9}, true}};
    return std::vector{mean, reduce(ReduceSpec{.ops = {Op::kStd}, .axes = Dims{0}}, Input{anomaly}),
                       reduce(quantiles, Input{x})};
  };
  Computation computation(job(Array(chunks), Lazy), OnThreads(2));
  EXPECT_EQ(computation.Explain().chunks, 60);
  const auto results = std::move(computation).Run();
  EXPECT_EQ(chunks->decoded, 60);
  const std::vector<Array> expected = job(values.view(), Eager);
  for (size_t i = 0; i < expected.size(); ++i)
    EXPECT_EQ(BitDifference(results[i], Read(expected[i])), "");

  chunks->damaged = Dims{3, 0, 0};
  EXPECT_TRUE(absl::IsDataLoss(Read(job(Array(chunks), Lazy)[1]).status()));
}

TEST(Planner, ManyReadersWhoseStatesFitOnlyApartShareOneSpill) {
  Files files({200, 32, 64}, {1, 32, 64}, {200, 32, 64});
  const std::vector requests(30, Of({.ops = {Op::kMean}, .axes = Dims{0}}));
  Context context = OnThreads(2);
  context.memory_bytes = 512 << 10;
  EXPECT_GT(files.Run(requests, context).reads, 2);
  context.spill_directory = kTemporary;
  EXPECT_EQ(files.Run(requests, context).reads, 1);
}

TEST(Planner, AStepThatFailsBetweenTwoSlicesFailsNeither) {
  Tensor values(DType::kInt8, {8, 100});
  std::ranges::fill(values.mutable_values<int8_t>(), 1);
  values.mutable_values<int8_t>()[400] = 100;
  const Array ones(std::make_shared<CountedChunks>(values.view(), Dims{8, 100}));
  const Array twos = ApplyStep("add", std::array{ones, ones}, {}, "").value();
  const Array joined = Concatenate(std::array{twos, ones}, 0, "").value();
  const std::vector reductions = {
      Bind({{Op::kSum}}, {Viewed(joined, NarrowView{0, 1, 3})}).value(),
      Bind({{Op::kSum}}, {Viewed(joined, NarrowView{0, 5, 7})}).value()};
  const auto results = Computation(reductions, {}).Run();
  EXPECT_EQ(results[0].value().outputs[0].values.DoubleAt(0), 600);
  EXPECT_EQ(results[1].value().outputs[0].values.DoubleAt(0), 1000);
}

TEST(Planner, ThePlanOfAVastArrayIsChargedForAndCanBeStopped) {
  const Array one = Viewed(Noise({1}).view(), BroadcastView{{int64_t{1} << 36}});
  const Input input = {Array(std::make_shared<CountedChunks>(*one.tensor(), Dims{1 << 24}))};
  EXPECT_TRUE(
      Fails(Reduce({{Op::kSum}}, input, {.reserve_memory = [](int64_t) { return false; }}).status(),
            absl::StatusCode::kResourceExhausted, "plan"));
  const std::vector sum = {Bind({{Op::kSum}}, input).value()};
  EXPECT_EQ(
      Computation(sum, {.check_stop = [] { return absl::CancelledError(); }}).Explain().stages, 0);
}

TEST(Planner, ADamagedChunkFailsOnlyTheSlicesThatNeedIt) {
  const Tensor values = Noise({8, 64});
  const auto chunks = std::make_shared<CountedChunks>(values.view(), Dims{2, 64});
  chunks->damaged = Dims{3, 0};
  const Array array(chunks);
  std::vector<BoundReduction> reductions;
  for (const int64_t length : {6, 8}) {
    reductions.push_back(Bind({{Op::kSum}}, {Viewed(array, NarrowView{0, 0, length})}).value());
  }
  const auto results = Computation(reductions, {}).Run();
  EXPECT_EQ(
      BitDifference(results[0], Reduce({{Op::kSum}}, {Viewed(values.view(), NarrowView{0, 0, 6})})),
      "");
  EXPECT_TRUE(absl::IsDataLoss(results[1].status()));
}

TEST(Planner, ASpillThatCannotBeWrittenIsAnErrorAndOneThatCannotBeMadeIsAvoided) {
  const Tensor values = Noise({600, 512});
  const Input input = {Array(std::make_shared<CountedChunks>(values.view(), Dims{1, 512}))};
  const std::vector median = {Bind({.ops = {Op::kMedian}, .axes = Dims{0}}, input).value()};
  const std::string directory = kTemporary + "/tenfold-planner-" + std::to_string(getpid());
  const Context context = {.memory_bytes = 256 << 10, .spill_directory = directory};
  EXPECT_EQ(Computation(median, context).Explain().spilled_bytes, 0);
  std::filesystem::create_directory(directory);
  ASSERT_OK(Computation(median, context).Run()[0].status());
  Computation planned(median, context);
  EXPECT_GT(planned.Explain().spilled_bytes, 0);
  ASSERT_TRUE(std::filesystem::remove(directory));  // The first left nothing in it.
  EXPECT_TRUE(Fails(std::move(planned).Run()[0].status(), absl::StatusCode::kResourceExhausted,
                    "spill directory"));
}

}  // namespace
}  // namespace tenfold
