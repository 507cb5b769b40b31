// What each call computes, whichever way its data travels.
#include <cstring>

#include "tests/client/fixture.h"
#include "tests/reference/oracle.h"
#include "tests/reference/random.h"

namespace tenfold::testing {
namespace {

void ExpectRandomCasesMatch(const Client& client, Transport transport, int count,
                            int64_t max_elements) {
  reference::Random random(static_cast<uint64_t>(transport) + max_elements);
  for (int i = 0; i < count; ++i) {
    const reference::Case example = reference::RandomCase(random, max_elements);
    const auto result =
        client.Reduce({.source = example.tensor, .spec = example.spec, .mask = example.mask},
                      {.transport = transport});
    ASSERT_EQ(
        reference::Mismatch(reference::Expect(example.spec, example.tensor, example.mask), result),
        "")
        << example.Describe();
  }
}

TEST(ClientReduce, HearsWhatEachRequestTook) {
  const Served served;
  const Tensor ramp = Ramp({1000});
  std::vector<CallUsage> heard;
  CallOptions options{.traceparent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01",
                      .on_usage = [&](const CallUsage& usage) { heard.push_back(usage); }};
  for (const Transport transport : {Transport::kUnary, Transport::kStream}) {
    options.transport = transport;
    EXPECT_EQ(First(served.client.Reduce(ramp.view(), kSum, options)), SumOfRamp(1000));
  }
  ASSERT_EQ(heard.size(), 2);
  for (const CallUsage& usage : heard) {
    EXPECT_EQ(usage.caller, "unnamed");
    EXPECT_FALSE(usage.request_id.empty());
    EXPECT_GT(usage.received_bytes, 8000);
    EXPECT_GT(usage.compute_ms, 0);
    EXPECT_GE(usage.total_ms, usage.compute_ms);
  }
  EXPECT_FALSE(served.client.Stat(ServerFile{.path = "x"}, options).ok());
  EXPECT_EQ(heard.size(), 3);
  options.traceparent = "two\nlines";
  EXPECT_EQ(FieldOf(served.client.Describe(options).status()), "traceparent");
}

TEST(ClientReduce, UnaryMatchesTheOracle) {
  ExpectRandomCasesMatch(Served().client, Transport::kUnary, 200, 300);
}

TEST(ClientReduce, StreamedMatchesTheOracle) {
  ExpectRandomCasesMatch(Served().client, Transport::kStream, 200, 300);
}

TEST(ClientReduce, MatchesTheOracleUnderALowMessageLimit) {
  ExpectRandomCasesMatch(Served(Served::WithLowMessageLimit()).client, Transport::kAuto, 80,
                         12'000);
}

TEST(ClientReduce, LearnsALowMessageLimitFromARefusalOfAnySize) {
  Served served(Served::WithLowMessageLimit());
  for (const int64_t count : {1'000, 100'000, 500'000}) {
    const Client fresh = Client::Connect(served.server.address()).value();
    EXPECT_EQ(First(fresh.Reduce(Ramp({count}).view(), kSum)), SumOfRamp(count));
  }
  const absl::Status forced =
      served.client.Reduce(Ramp({1'000}).view(), kSum, {.transport = Transport::kUnary}).status();
  EXPECT_TRUE(absl::IsResourceExhausted(forced)) << forced;
}

TEST(ClientReduce, StreamsALargeInputWithProgress) {
  const Served served;
  const Tensor input = Ramp({400'000});
  std::vector<int64_t> reports;
  const auto record = [&](int64_t sent, int64_t total) {
    EXPECT_EQ(total, 3'200'000);
    reports.push_back(sent);
  };
  EXPECT_EQ(First(served.client.Reduce(input.view(), kSum, {.progress = record})),
            SumOfRamp(400'000));
  EXPECT_EQ(reports, (std::vector<int64_t>{1 << 20, 2 << 20, 3 << 20, 3'200'000}));
}

TEST(ClientReduce, StreamsALargeResultOfASmallInput) {
  Served served;
  const Result result = served.client
                            .Reduce({.source = Ramp({3}).view(),
                                     .spec = {.ops = {Op::kSum}, .axes = Dims{1}},
                                     .views = {BroadcastView{{700'000, 3}}}})
                            .value();
  EXPECT_EQ(std::ranges::count(result.outputs[0].values.values<double>(), 3), 700'000);
  ASSERT_TRUE(served.Ends("ReduceStream"));
  EXPECT_GT(served.server.Metric(R"(tenfold_sent_bytes_total{method="ReduceStream"})"), 5'600'000);
}

TEST(ClientReduce, SendsOnlyTheElementsOfASparseView) {
  Served served;
  const SliceView every_thousandth{{{.step = 1000}}};
  EXPECT_EQ(First(served.client.Reduce({Ramp({500'000}).view(), kSum, {every_thousandth}})),
            1000 * SumOfRamp(500));
  ASSERT_TRUE(served.Ends("Reduce"));
  EXPECT_NEAR(served.server.Metric(R"(tenfold_received_bytes_total{method="Reduce"})"), 4000, 64);
}

TEST(ClientReduce, StreamsALargeMaskThatIsLaidOutUnlikeItsData) {
  constexpr int64_t kSide = 1600;
  Tensor data(DType::kUint8, {kSide, kSide});
  Tensor upper(DType::kBool, {kSide, kSide});
  for (int64_t row = 0; row < kSide; ++row) {
    std::memset(&data.mutable_bytes()[row * kSide], 1, kSide);
    std::memset(&upper.mutable_bytes()[row * kSide], 1, kSide);
    std::memset(&upper.mutable_bytes()[row * kSide], 0, row + 1);
  }
  const Result result =
      Served()
          .client
          .Reduce(
              {data.view(), {.ops = {Op::kSum}, .axes = Dims{1}}, {TransposeView{}}, upper.view()})
          .value();
  for (int64_t row = 0; row < kSide; ++row)
    ASSERT_EQ(result.outputs[0].values.DoubleAt(row), row + 1);
}

TEST(ClientReduce, NamesTheFieldAtFault) {
  const Served served;
  const TensorView input = Ramp({2, 3}).view();
  const auto field = [&](const Reduction& reduction) {
    return FieldOf(served.client.Reduce(reduction).status()).value_or("");
  };
  const ReduceSpec bad_axis{.ops = {Op::kSum}, .axes = Dims{5}};
  EXPECT_EQ(field({input, bad_axis}), "spec.axes[0]");
  EXPECT_EQ(field({served.client.Put(input).value(), bad_axis}), "spec.axes[0]");
  EXPECT_EQ(field({TensorView{}, kSum}), "tensor");
  EXPECT_EQ(field({.source = input, .spec = kSum, .mask = input}), "mask.dtype");
  EXPECT_TRUE(field({TensorView{Layout::RowMajor(DType::kFloat64, {7}), input.bytes}, kSum})
                  .starts_with("tensor"));
}

TEST(ClientReduce, ASourceThatFailsEndsTheStreamWithItsError) {
  struct Failing final : ByteSource {
    [[nodiscard]] int64_t size() const override { return 8 << 20; }
    [[nodiscard]] const std::byte* InPlace(int64_t, int64_t) const override { return nullptr; }
    absl::Status CopyTo(int64_t offset, std::span<std::byte> out) const override {
      std::memset(out.data(), 0, out.size());
      return offset < size() / 2 ? absl::OkStatus() : absl::DataLossError("torn");
    }
  };
  Served served;
  const TensorView input{Layout::RowMajor(DType::kUint8, {8 << 20}), std::make_shared<Failing>()};
  EXPECT_EQ(served.client.Reduce(input, kSum).status(), absl::DataLossError("torn"));
  EXPECT_TRUE(served.Ends("ReduceStream"));
}

TEST(ClientStore, PutsStatsReducesAndDeletes) {
  const Served served(Served::WithLowMessageLimit());
  const Client& client = served.client;
  const Handle handle =
      client.Put(ApplyViews(Ramp({3, 5000}).view(), std::array<View, 1>{TransposeView{}}).value())
          .value();
  EXPECT_EQ(client.Stat(handle).value().shape, (Dims{5000, 3}));
  EXPECT_EQ(First(client.Reduce({handle, kSum, {NarrowView{1, 0, 1}}})), SumOfRamp(5000));

  Tensor mask(DType::kBool, {5000, 3});
  std::ranges::fill(mask.mutable_values<bool>(), false);
  mask.mutable_values<bool>()[3] = true;
  EXPECT_EQ(First(client.Reduce({.source = handle, .spec = kSum, .mask = mask.view()})),
            SumOfRamp(15'000) - 1);

  EXPECT_TRUE(client.Delete(handle).ok());
  EXPECT_TRUE(absl::IsNotFound(client.Reduce(handle, kSum).status()));
}

TEST(ClientFiles, ReducesAFileBesideTheServer) {
  TempDirectory root;
  root.Write("x.bin", "-\x01\x02\x03\x04");
  server::Options options = TestOptions();
  options.data_root = root.path();
  const Served served(options);
  const ServerFile file{.path = "x.bin", .raw = RawFormat{DType::kInt16, {2}, 1, true}};
  EXPECT_EQ(served.client.Stat(file).value().dtype, DType::kInt16);
  EXPECT_EQ(First(served.client.Reduce(file, kSum)), 0x0102 + 0x0304);
  EXPECT_TRUE(absl::IsNotFound(served.client.Stat(ServerFile{.path = "y.bin"}).status()));
}

TEST(ClientPartials, MergeInATreeToTheWholeResult) {
  const Served served(Served::WithLowMessageLimit());
  const Client& client = served.client;
  const TensorView whole = Ramp({3, 2000}).view();
  const ReduceSpec spec{.ops = {Op::kMean, Op::kArgmax}, .axes = Dims{0}};
  std::vector<std::string> states;
  for (const int64_t row : {2, 0, 1}) {
    states.push_back(
        client.ReducePartial({whole, spec, {NarrowView{0, row, 1}}}, {{3, 2000}, {row, 0}})
            .value());
  }
  ASSERT_GT(std::ssize(states[0]), kLowMessageLimit);
  const std::array rest = {client.MergePartial(std::span(states).first(2)).value(), states[2]};
  EXPECT_EQ(reference::Mismatch(reference::Expect(spec, whole), client.Merge(rest)), "");
  EXPECT_FALSE(client.Merge(std::array{states[0], states[0]}).ok());
  EXPECT_TRUE(absl::IsInvalidArgument(client.Merge({}).status()));
}

TEST(ClientDerivatives, FollowTheTieRule) {
  const Served served;
  const std::array<double, 3> values = {1, 3, 3};
  const Reduction max{TensorView::Of(std::span<const double>(values), {3}), {.ops = {Op::kMax}}};
  EXPECT_EQ(First(served.client.Jvp(max, {Ramp({3}).view()})), 1.5);
  EXPECT_EQ(First(served.client.Jvp(max, {Ramp({3}).view()}, Ties::kAll)), 3);
  const Operand one{Ramp({2}).view(), {NarrowView{0, 1, 1}, ReshapeView{}}};
  const Tensor gradient = served.client.Vjp(max, one, Ties::kFirst).value();
  EXPECT_TRUE(std::ranges::equal(gradient.values<double>(), std::array{0, 1, 0}));
}

TEST(ClientDerivatives, StoreOperandsPastTheMessageLimitAndDeleteThem) {
  Served served(Served::WithLowMessageLimit());
  const TensorView input = Ramp({2000}).view();
  const Reduction squares{input, {.ops = {Op::kSumSquare}, .axes = Dims{}}};
  EXPECT_EQ(served.client.Jvp(squares, {input}).value().outputs[0].values.DoubleAt(1999),
            2 * 1999 * 1999);
  EXPECT_EQ(served.client.Vjp(squares, {input}).value().DoubleAt(7), 2 * 7 * 7);
  EXPECT_FALSE(served.client.Vjp(squares, {Ramp({1999}).view()}).ok());
  EXPECT_EQ(served.server.Metric("tenfold_stored_tensors"), 0);
}

TEST(ClientInfo, InfersShapesAndDescribesTheServer) {
  const Served served;
  const std::array inputs = {DeclaredInput{"x", DType::kInt8, {4, 5}}};
  const std::array nodes = {Node{"y", {"x"}, ReduceSpec{.ops = {Op::kMean}, .axes = Dims{0}}}};
  const InferredNode inferred = served.client.InferShapes(inputs, nodes).value().at(0);
  EXPECT_EQ(inferred.shape, Dims{5});
  EXPECT_EQ(inferred.dtypes, std::vector{DType::kFloat64});
  EXPECT_EQ(served.client.Describe().value().threads, TestOptions().threads);
  EXPECT_TRUE(served.client.CheckHealth().ok());
}

}  // namespace
}  // namespace tenfold::testing
