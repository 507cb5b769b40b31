// Sources of every kind, and batches, through each way that a client has to an engine.
#include <cstring>
#include <filesystem>

#include "tests/client/fixture.h"
#include "tests/reference/oracle.h"
#include "tests/reference/random.h"

namespace tenfold::testing {
namespace {

enum class Way : uint8_t { kEmbedded, kServer, kSmallMessages };

template <typename T>
TensorView Vector(const std::vector<T>& values) {
  Tensor tensor(DTypeOf<T>(), {std::ssize(values)});
  std::ranges::copy(values, tensor.mutable_values<T>().begin());
  return tensor.view();
}

std::vector<double> Doubles(const Tensor& tensor) {
  std::vector<double> values(tensor.size());
  for (int64_t i = 0; i < tensor.size(); ++i) values[i] = tensor.DoubleAt(i);
  return values;
}

class ClientSources : public ::testing::TestWithParam<Way> {
 protected:
  [[nodiscard]] server::Options Options() const {
    server::Options options =
        GetParam() == Way::kSmallMessages ? Served::WithLowMessageLimit() : TestOptions();
    options.data_root = root_.path();
    options.mounts = {"out=" + std::string(root_.path()) + "#writable"};
    options.limits.max_elements = options.limits.max_expanded_elements = int64_t{1} << 46;
    return options;
  }

  [[nodiscard]] ServerFile Bytes(const std::string& name, const std::string& content) {
    const std::string path = root_.Write(name, content);
    return {.path = GetParam() == Way::kEmbedded ? path : name,
            .raw = RawFormat{DType::kUint8, {std::ssize(content)}}};
  }

  // Nothing that a call stored for itself outlives it.
  void TearDown() override { EXPECT_EQ(server_.Metric("tenfold_stored_tensors"), 0); }

  TempDirectory root_;
  TestServer server_{Options()};
  const Client client_ =
      Client::Connect(GetParam() == Way::kEmbedded ? kEmbedded : server_.address()).value();
};

INSTANTIATE_TEST_SUITE_P(Ways, ClientSources,
                         ::testing::Values(Way::kEmbedded, Way::kServer, Way::kSmallMessages));

TEST_P(ClientSources, AWholeJobIsOneCall) {
  const Source x = Ramp({400, 6}).view();  // x[i, j] is 6i + j.
  std::vector<int32_t> parity(400);
  for (size_t i = 0; i < parity.size(); ++i) parity[i] = static_cast<int32_t>(i % 2);
  const Source labels = Viewed(Vector(parity), {ReshapeView{{400, 1}}});
  const Source means =
      Reduced({.source = x, .spec = {.ops = {Op::kMean}, .axes = Dims{0}}, .labels = labels});
  const Source anomalies = Elementwise("subtract", {x, Taken(means, Vector(parity), 0)});
  const Source first_row = Viewed(x, {NarrowView{0, 0, 1}});
  const Reduction largest = {anomalies, {.ops = {Op::kMaxWithIndex}, .axes = Dims{0}}};
  const std::vector<Source> outputs = {
      Reduced(largest),
      Reduced(largest, TensorOfResult::kIndices),
      Shifted(first_row, 1, 2),
      Padded(first_row, {{{1, 2, 0}}, Padding::Mode::kReflect}),
      Differenced(Stacked({first_row, Viewed(x, {NarrowView{0, 3, 1}})}, 0), 0),
      Coarsened({first_row, {{Op::kSum}}}, {{{1, 4}}, Coarsening::Boundary::kPad}),
      TakenAt(x, {Vector<int64_t>({-1, 2}), Vector<int64_t>({0, 5})}, {0, 1})};
  const std::vector<std::vector<double>> expected = {std::vector(6, 1194.0),
                                                     std::vector(6, 398.0),
                                                     {0, 1, 2, 3},
                                                     {2, 1, 0, 1, 2, 3, 4, 5},
                                                     std::vector(6, 18.0),
                                                     {6, 9},
                                                     {2394, 17}};
  const std::vector<Elements> found = client_.Compute(outputs).value();
  ASSERT_EQ(found.size(), expected.size());
  for (size_t i = 0; i < found.size(); ++i) {
    std::vector<double> present;
    for (int64_t at = 0; at < found[i].values.size(); ++at) {
      if (!found[i].missing || found[i].missing->DoubleAt(at) == 0)
        present.push_back(found[i].values.DoubleAt(at));
    }
    EXPECT_EQ(present, expected[i]) << "output " << i;
  }
  EXPECT_EQ(client_.Explain(std::span(outputs).first(1)).value().stages, 3);
  EXPECT_EQ(FieldOf(client_.Compute(std::vector{Differenced(x, 2)}).status()),
            "graph.nodes[1].diff.axis");
}

TEST_P(ClientSources, ASaveReadsBack) {
  const Tensor ramp = Ramp({400, 6});
  const Source x = ramp.view();
  const std::string folder =
      GetParam() == Way::kEmbedded ? std::string(root_.path()) + "/" : "out:";
  SaveSpec spec = {
      .variables = {{.name = "x",
                     .source = x,
                     .dims = {"row", "site"},
                     .attrs_json = R"({"units":"K"})",
                     .chunks = {300, -1}},
                    {.name = "top", .source = Reduced({.source = x, .spec = {.ops = {Op::kMax}}})}},
      .coordinates = {{.name = "row", .source = Ramp({400}).view()},
                      {.name = "site", .texts = std::vector<std::string>(6, "here")}}};
  for (const char* name : {"a.zarr", "a.nc"}) {
    spec.path = folder + name;
    EXPECT_EQ(client_.Save(spec).value().variables[0].chunks, Dims({300, 6}));
    const ServerFile file = {.path = spec.path, .name = "x"};
    EXPECT_EQ(client_.Stat(file).value().dims, spec.variables[0].dims);
    EXPECT_EQ(client_.Stat(file).value().attrs_json, spec.variables[0].attrs_json);
    EXPECT_EQ(Doubles(client_.Read(file).value().values), Doubles(ramp));
    EXPECT_EQ(client_.Read(ServerFile{spec.path, "top"}).value().values.DoubleAt(0), 2399);
    EXPECT_TRUE(absl::IsAlreadyExists(client_.Save(spec).status()));
  }

  spec.path = folder + "staged.zarr";
  spec.variables.resize(1);
  spec.stage = SaveSpec::Stage::kBegin;
  SaveSpec later = {.path = spec.path,
                    .stage = SaveSpec::Stage::kWrite,
                    .draft = client_.Save(spec).value().draft};
  later.variables = {{.name = "x", .source = x, .origin = {0, 0}}};
  ASSERT_TRUE(client_.Save(later).ok());
  later.variables.clear();
  later.stage = SaveSpec::Stage::kCommit;
  ASSERT_TRUE(client_.Save(later).ok());
  EXPECT_EQ(Doubles(client_.Read(ServerFile{spec.path, "x"}).value().values), Doubles(ramp));
}

TEST_P(ClientSources, ABatchOfRandomCasesMatchesTheOracle) {
  reference::Random random(7);
  std::vector<reference::Case> cases;
  std::vector<Reduction> reductions;
  for (int i = 0; i < 100; ++i) {
    const reference::Case& example = cases.emplace_back(reference::RandomCase(random, 600));
    reductions.push_back({.source = example.tensor, .spec = example.spec, .mask = example.mask});
  }
  const auto results = client_.ReduceMany(reductions).value();
  ASSERT_EQ(results.size(), cases.size());
  for (size_t i = 0; i < cases.size(); ++i) {
    const auto expected = reference::Expect(cases[i].spec, cases[i].tensor, cases[i].mask);
    ASSERT_EQ(reference::Mismatch(expected, results[i]), "") << cases[i].Describe();
    ASSERT_EQ(reference::Mismatch(expected, client_.Reduce(reductions[i])), "");
  }
}

TEST_P(ClientSources, EachItemOfABatchSucceedsOrFailsAlone) {
  const TensorView x = Ramp({4}).view();
  const std::vector<BatchItem> items = {
      Reduction{TensorView{}, kSum},
      Reduction{x, kSum},
      Reduction{x, {.ops = {Op::kSum}, .axes = Dims{3}}},
      JvpCall{{x, kSum}, {x}},
      VjpCall{{x, {.ops = {Op::kMean}}}, {Viewed(x, {NarrowView{0, 2, 1}, ReshapeView{}})}},
      StatCall{Bytes("x.bin", "abc")},
      InferShapesCall{{{"x", DType::kInt8, {4, 5}}}, {{"y", {"x"}, View(TransposeView{})}}}};
  const auto replies = client_.RunBatch(items).value();
  ASSERT_EQ(replies.size(), items.size());
  EXPECT_EQ(FieldOf(replies[0].status()), "tensor");
  EXPECT_EQ(First(std::get<Result>(replies[1].value())), 6);
  EXPECT_EQ(FieldOf(replies[2].status()), "spec.axes[0]");
  EXPECT_EQ(First(std::get<Result>(replies[3].value())), 6);
  EXPECT_EQ(Doubles(std::get<Tensor>(replies[4].value())), std::vector(4, 0.5));
  EXPECT_EQ(std::get<TensorInfo>(replies[5].value()).shape, Dims{3});
  EXPECT_EQ(std::get<std::vector<InferredNode>>(replies[6].value())[0].shape, (Dims{5, 4}));
  EXPECT_TRUE(client_.RunBatch({}).value().empty());
}

TEST(ClientBatch, AnItemPastTheLimitOnMetadataFailsAlone) {
  const Served served;
  const TensorView x = Ramp({4}).view();
  ReduceSpec binned{.ops = {Op::kHistogram}};
  binned.bins.emplace().edges.assign(200'000, 1.0);
  const std::vector<Reduction> reductions = {{x, kSum}, {x, binned}, {x, kSum}};
  const auto results = served.client.ReduceMany(reductions).value();
  ASSERT_EQ(results.size(), 3);
  EXPECT_EQ(First(results[0]), 6);
  EXPECT_TRUE(absl::IsResourceExhausted(results[1].status())) << results[1].status();
  EXPECT_EQ(First(results[2]), 6);
}

TEST_P(ClientSources, AnExpressionMixesLocalTensorsFilesAndHandles) {
  const Handle stored = client_.Put(Vector<double>({10, 20})).value();
  const Source joined = Concatenated({Bytes("x.bin", "\x01\x02"), stored, Ramp({2000}).view()}, 0);
  const Source less_one = Elementwise("subtract", {joined, Constant(int64_t{1})});
  EXPECT_EQ(First(client_.Reduce(less_one, kSum)), 33 + SumOfRamp(2000) - 2004);
  const Source head = Viewed(less_one, {NarrowView{0, 1, 4}});
  EXPECT_EQ(Doubles(client_.Read(head).value().values), (std::vector<double>{1, 9, 19, -1}));
  EXPECT_EQ(client_.Stat(head).value().shape, Dims{4});
  EXPECT_TRUE(client_.Delete(stored).ok());
}

TEST_P(ClientSources, ASharedStepIsSentOnceAndDepthIsBounded) {
  Source doubled = Ramp({3}).view();
  for (int i = 0; i < 40; ++i) doubled = Elementwise("add", {doubled, doubled});
  EXPECT_EQ(First(client_.Reduce(doubled, kSum)), 3 * 0x1p40);
  for (int i = 0; i < 1000; ++i) doubled = Elementwise("negative", {doubled});
  EXPECT_EQ(FieldOf(client_.Reduce(doubled, kSum).status()), "tensor");
  EXPECT_EQ(FieldOf(client_.Reduce(Derived(), kSum).status()), "tensor");
}

TEST_P(ClientSources, WeightsLabelsAndASecondInputMayBeOfAnySize) {
  constexpr int64_t kCount = 3000;
  const TensorView x = Ramp({kCount}).view();
  std::vector<int32_t> labels(kCount);
  std::array<double, 3> squares{};
  for (int32_t i = 0; i < kCount; ++i) squares[labels[i] = i % 3] += i * i;
  const Result weighted =
      client_.Reduce({.source = x, .spec = kSum, .weights = x, .labels = Vector(labels)}).value();
  EXPECT_EQ(Doubles(weighted.outputs[0].values), std::vector(squares.begin(), squares.end()));
  EXPECT_EQ(First(client_.Reduce({.source = x, .spec = {.ops = {Op::kDot}}, .second = x})),
            squares[0] + squares[1] + squares[2]);
}

TEST_P(ClientSources, OrderStatisticsComeWithTheirAxesAndEdges) {
  const ReduceSpec spec{.ops = {Op::kQuantile, Op::kHistogram, Op::kTopk},
                        .quantiles = Quantiles{.q = {0.25, 0.5}},
                        .bins = Bins{.count = 2},
                        .top = Top{.k = 2}};
  const std::vector<Output> outputs = client_.Reduce(Ramp({1001}).view(), spec).value().outputs;
  EXPECT_EQ(Doubles(outputs[0].values), (std::vector<double>{250, 500}));
  EXPECT_EQ(Doubles(outputs[1].values), (std::vector<double>{500, 501}));
  EXPECT_EQ(Doubles(outputs[1].edges.value()), (std::vector<double>{0, 500, 1000}));
  EXPECT_EQ(Doubles(outputs[2].indices.value()), (std::vector<double>{1000, 999}));
}

TEST_P(ClientSources, AStoredTensorKeepsItsMask) {
  std::vector<bool> marks(5000, true);
  marks[1] = marks[2] = false;
  const Handle handle = client_.PutMasked(Ramp({5000}).view(), Vector(marks)).value();
  EXPECT_TRUE(client_.Stat(handle).value().may_miss);
  EXPECT_EQ(First(client_.Reduce(handle, {.ops = {Op::kMean}})), 1.5);
  const Elements head = client_.Read(Viewed(handle, {NarrowView{0, 0, 4}})).value();
  EXPECT_EQ(Doubles(head.missing.value()), (std::vector<double>{1, 0, 0, 1}));
  EXPECT_TRUE(client_.Delete(handle).ok());
}

TEST_P(ClientSources, AStoredTensorIsACopy) {
  Tensor local = Ramp({4});
  const Handle of_memory = client_.Put(local.view()).value();
  const Handle of_file = client_.Put(Bytes("x.bin", "\x01\x02")).value();
  std::ranges::fill(local.mutable_values<double>(), 9);
  std::filesystem::remove(root_.path() / "x.bin");
  EXPECT_EQ(First(client_.Reduce(of_memory, kSum)), 6);
  EXPECT_EQ(First(client_.Reduce(of_file, kSum)), 3);
  EXPECT_TRUE(client_.Delete(of_memory).ok() && client_.Delete(of_file).ok());
}

TEST_P(ClientSources, AFileThatWasReplacedSinceStatIsRefused) {
  ServerFile file = Bytes("x.bin", "\x01\x02");
  file.version = client_.Stat(file).value().version;
  EXPECT_EQ(First(client_.Reduce(file, kSum)), 3);
  root_.Write("x.bin", "\x05\x06");
  EXPECT_TRUE(absl::IsFailedPrecondition(client_.Reduce(file, kSum).status()));
}

TEST_P(ClientSources, ALocalSourceThatChangedWhileItWasReadGivesNoResult) {
  struct Changing final : ByteSource {
    [[nodiscard]] int64_t size() const override { return 8000; }
    [[nodiscard]] const std::byte* InPlace(int64_t, int64_t) const override { return nullptr; }
    absl::Status CopyTo(int64_t, std::span<std::byte> out) const override {
      std::memset(out.data(), 0, out.size());
      return absl::OkStatus();
    }
    [[nodiscard]] absl::Status CheckUnchanged() const override {
      return absl::AbortedError("changed");
    }
  };
  const TensorView input{Layout::RowMajor(DType::kUint8, {8000}), std::make_shared<Changing>()};
  EXPECT_TRUE(absl::IsAborted(client_.Reduce(input, kSum).status()));
  EXPECT_TRUE(absl::IsAborted(client_.Put(input).status()));
  EXPECT_TRUE(absl::IsAborted(client_.Read(input).status()));
}

TEST_P(ClientSources, StatesOverAnOpenAxisGiveAResultAtAnyTime) {
  const ReduceSpec mean{.ops = {Op::kMean}};
  const auto state = [&](const std::vector<double>& part, int64_t origin) {
    return client_.ReducePartial({Vector(part), mean}, {{kOpenExtent}, {origin}}).value();
  };
  std::vector<std::string> states = {state({1, 2}, 0)};
  EXPECT_EQ(First(client_.Merge(states)), 1.5);
  states.push_back(state({9}, 2));
  EXPECT_EQ(First(client_.Merge(states)), 4);
}

TEST_P(ClientSources, LongWorkReportsProgressAndStopsMidway) {
  const Handle row = client_.Put(Ramp({1 << 10}).view()).value();
  const Reduction endless{row, kSum, {BroadcastView{{int64_t{1} << 36, 1 << 10}}}};
  for (const bool in_batch : {false, true}) {
    std::stop_source stop;
    const auto watch = [&](int64_t done, int64_t elements) {
      EXPECT_EQ(elements, int64_t{1} << 46);
      if (done > 0) stop.request_stop();
    };
    const CallOptions options{.stop = stop.get_token(), .work_progress = watch};
    const absl::Status status = in_batch ? client_.ReduceMany({&endless, 1}, options).status()
                                         : client_.Reduce(endless, options).status();
    EXPECT_TRUE(absl::IsCancelled(status)) << status;
  }
  EXPECT_TRUE(absl::IsDeadlineExceeded(
      client_.Reduce(endless, {.timeout = std::chrono::milliseconds(20)}).status()));
  EXPECT_TRUE(client_.Delete(row).ok());
}

TEST(ClientEmbedded, HasTheThreadsThatItIsGiven) {
  const Client client = Client::Connect(kEmbedded, {.engine_threads = 3}).value();
  EXPECT_EQ(client.Describe().value().threads, 3);
  EXPECT_TRUE(client.CheckHealth().ok());
}

}  // namespace
}  // namespace tenfold::testing
