// Order statistics on cases that are worked out by hand, and the requests that they refuse.

#include <gmock/gmock.h>

#include "tenfold/core/aggregate/state.h"
#include "tenfold/core/plan/order.h"
#include "tests/core/order/order_oracle.h"

namespace tenfold {
namespace {

using reference::kInf;
using reference::kNan;
using testing::ElementsAre;
using testing::IsNan;

Tensor Vector(DType dtype, const std::vector<Number>& numbers) {
  return reference::TensorOf(dtype, {std::ssize(numbers)}, numbers);
}
Input Doubles(const std::vector<Number>& numbers) {
  return {Vector(DType::kFloat64, numbers).view()};
}

std::vector<double> DoublesOf(const Tensor& tensor) {
  std::vector<double> doubles;
  doubles.reserve(tensor.size());
  for (int64_t i = 0; i < tensor.size(); ++i) doubles.push_back(tensor.DoubleAt(i));
  return doubles;
}
Output OutputOf(const ReduceSpec& spec, const Input& input) {
  return Reduce(spec, input).value().outputs.front();
}
double MedianOf(const Input& input) {
  return OutputOf({.ops = {Op::kMedian}}, input).values.DoubleAt(0);
}
ReduceSpec HistogramOn(Bins bins) { return {.ops = {Op::kHistogram}, .bins = std::move(bins)}; }
ReduceSpec TopOf(int64_t k, bool smallest = false) {
  return {.ops = {Op::kTopk}, .top = Top{k, smallest}};
}

TEST(Median, IsRightWhereOthersAreWrong) {
  EXPECT_EQ(MedianOf(Doubles({1, 7, kInf})), 7);
  EXPECT_EQ(MedianOf({Vector(DType::kInt8, {-100, 100}).view()}), 0);
  const Tensor uneven = Vector(DType::kInt64, {1, 2, 3, 4, 50, 60, 70, 800, 900});
  EXPECT_EQ(MedianOf({Array(std::make_shared<const CountedChunks>(uneven, Dims{4}))}), 50);
  EXPECT_EQ(MedianOf(Doubles({1.5e308, 1.5e308, 0x1p1023, 0x1.8p1023})), 1.5e308 / 2 + 0x1.8p1022);
  EXPECT_EQ(MedianOf({Vector(DType::kInt64, {-0x1p63L, 0x1p63L - 1}).view()}), -0.5);
}

TEST(Median, OfSpecialValues) {
  EXPECT_EQ(MedianOf(Doubles({1, kInf})), kInf);
  EXPECT_EQ(MedianOf(Doubles({-kInf, -kInf})), -kInf);
  EXPECT_THAT(MedianOf(Doubles({-kInf, kInf})), IsNan());
  EXPECT_THAT(MedianOf(Doubles({1, 2, kNan})), IsNan());
  EXPECT_TRUE(std::signbit(MedianOf(Doubles({-0.0L, 0, -0.0L}))));
  EXPECT_FALSE(std::signbit(MedianOf(Doubles({-0.0L, 0}))));
  EXPECT_EQ(MedianOf(Doubles({0x1p-1074L, 0x1p-1073L})), 0x1p-1073);
}

TEST(Quantile, MethodsAreThoseOfNumPy) {
  const auto quantiles = [](QuantileMethod method) {
    const ReduceSpec spec = {.ops = {Op::kQuantile},
                             .quantiles = Quantiles{{0, 0.125, 0.375, 0.4375, 1}, true, method}};
    return DoublesOf(OutputOf(spec, Doubles({80, 10, 40, 20, 160})).values);
  };
  EXPECT_THAT(quantiles(QuantileMethod::kLinear), ElementsAre(10, 15, 30, 35, 160));
  EXPECT_THAT(quantiles(QuantileMethod::kLower), ElementsAre(10, 10, 20, 20, 160));
  EXPECT_THAT(quantiles(QuantileMethod::kHigher), ElementsAre(10, 20, 40, 40, 160));
  EXPECT_THAT(quantiles(QuantileMethod::kNearest), ElementsAre(10, 10, 40, 40, 160));
  EXPECT_THAT(quantiles(QuantileMethod::kMidpoint), ElementsAre(10, 15, 30, 30, 160));
  EXPECT_THAT(quantiles(QuantileMethod::kInvertedCdf), ElementsAre(10, 10, 20, 40, 160));
}

TEST(Quantile, RoundsOnce) {
  // In float64 the value would fall on the midpoint of two float32, and then round down.
  const ReduceSpec spec = {.ops = {Op::kQuantile}, .quantiles = Quantiles{{0.5 + 0x1p-53}}};
  const Output output = OutputOf(spec, {Vector(DType::kFloat32, {1, 1 + 0x1p-23L}).view()});
  EXPECT_EQ(output.values.shape(), Dims{});
  EXPECT_EQ(output.values.DoubleAt(0), 1 + 0x1p-23);

  const Input odd = {Vector(DType::kInt64, {0x1p62L + 1, 0x1p62L + 2}).view()};
  EXPECT_EQ(OutputOf({.ops = {Op::kMedian}, .dtype = DType::kInt64}, odd).values.ScalarAt(0),
            Scalar((int64_t{1} << 62) + 2));
}

TEST(Histogram, SumsWeightsInEachBinApart) {
  Input input = Doubles({0.5, 1.5});
  input.weights = Doubles({1e20, 3}).values;
  EXPECT_THAT(DoublesOf(OutputOf(HistogramOn({{0, 1, 2}}), input).values), ElementsAre(1e20, 3));
}

TEST(Histogram, OnlyTheLastBinIsClosed) {
  const Input input = Doubles({-1, 0, -0.0L, 1, 2, 2.5, kNan, kInf});
  EXPECT_THAT(DoublesOf(OutputOf(HistogramOn({{0, 1, 1, 2}}), input).values), ElementsAre(2, 0, 2));
  EXPECT_THAT(DoublesOf(OutputOf(HistogramOn({{-INFINITY, 0, INFINITY}}), input).values),
              ElementsAre(1, 6));
}

TEST(Histogram, ComparesExactly) {
  const Input tenth = {Vector(DType::kFloat32, {0.1F, 0.7F}).view()};
  EXPECT_THAT(DoublesOf(OutputOf(HistogramOn({{0, 0.1, 0.7, 1}}), tenth).values),
              ElementsAre(0, 2, 0));
  const Input words = {Vector(DType::kInt64, {0x1p60L - 1, 0x1p60L, 0x1p61L + 1}).view()};
  EXPECT_THAT(DoublesOf(OutputOf(HistogramOn({{0, 0x1p60, 0x1p61}}), words).values),
              ElementsAre(1, 1));
  const Output all = OutputOf(HistogramOn({.count = 1}), words);
  EXPECT_THAT(DoublesOf(all.values), ElementsAre(3));
}

TEST(Histogram, EdgesFromACountAreThoseOfNumPy) {
  const auto edges = [](const Bins& bins, const Input& input) {
    return *OutputOf(HistogramOn(bins), input).edges;
  };
  const Input floats = {Vector(DType::kFloat32, {0.1F, kInf, 0.9F, kNan}).view()};
  EXPECT_EQ(edges({.count = 3}, floats).dtype(), DType::kFloat32);
  EXPECT_THAT(DoublesOf(edges({.count = 4}, floats)),
              ElementsAre(0.1F, 0.29999998F, 0.49999997F, 0.7F, 0.9F));
  EXPECT_THAT(DoublesOf(edges({.count = 4, .range = {{0.1F, 0.9F}}}, floats)),
              ElementsAre(0.1F, 0.29999998F, 0.5F, 0.7F, 0.9F));
  EXPECT_EQ(edges({{0, 1}}, floats).dtype(), DType::kFloat64);
  EXPECT_THAT(DoublesOf(edges({.count = 2}, Doubles({3, 3}))), ElementsAre(2.5, 3, 3.5));
  EXPECT_THAT(DoublesOf(edges({.count = 2}, Doubles({kNan}))), ElementsAre(0, 0.5, 1));
  EXPECT_THAT(DoublesOf(edges({.count = 2}, Doubles({-1e308, 1e308}))),
              ElementsAre(-1e308, 0, 1e308));
}

TEST(Topk, BreaksTiesByIndexAndPutsNanFirst) {
  EXPECT_THAT(DoublesOf(*OutputOf(TopOf(3), Doubles(std::vector<Number>(20, 1))).indices),
              ElementsAre(0, 1, 2));
  const Input input = Doubles({0, kInf, kNan, -0.0L, -kInf, -kNan});
  EXPECT_THAT(DoublesOf(*OutputOf(TopOf(6), input).indices), ElementsAre(2, 5, 1, 0, 3, 4));
  EXPECT_THAT(DoublesOf(*OutputOf(TopOf(6, true), input).indices), ElementsAre(2, 5, 4, 0, 3, 1));
}

TEST(Topk, PadsAShortGroup) {
  ReduceSpec spec = TopOf(3);
  spec.missing = {.nan = true};
  const Output output = OutputOf(spec, Doubles({kNan, -kInf, 4}));
  EXPECT_THAT(DoublesOf(output.values), ElementsAre(4, -INFINITY, IsNan()));
  EXPECT_THAT(DoublesOf(*output.indices), ElementsAre(2, 1, -1));
}

TEST(OrderStatistics, RefuseBadRequests) {
  const auto status = [](const ReduceSpec& spec, DType dtype = DType::kFloat32) {
    return MakePlan(spec, dtype, {5}).status();
  };
  EXPECT_TRUE(IsRefused(status(TopOf(6)), "spec.top.k: 6 are asked for, and a group has 5"));
  EXPECT_TRUE(IsRefused(status(TopOf(0)), "spec.top.k"));
  EXPECT_TRUE(IsRefused(status(TopOf(kMaxTop + 1)), "give 1 to"));
  EXPECT_TRUE(IsRefused(status(TopOf(1), DType::kComplex64), "needs real input"));
  EXPECT_TRUE(IsRefused(status(HistogramOn({.count = kMaxBins + 1})), "spec.bins.count"));
  EXPECT_TRUE(IsRefused(status(HistogramOn({{1}})), "spec.bins.edges: 1 are given"));
  EXPECT_TRUE(IsRefused(status(HistogramOn({{0, 2, 1}})), "spec.bins.edges[2]"));
  EXPECT_TRUE(IsRefused(status(HistogramOn({{0, NAN}})), "spec.bins.edges[1]"));
  EXPECT_TRUE(IsRefused(status(HistogramOn({.count = 2, .range = {{1, 0}}})), "spec.bins.range"));
  EXPECT_TRUE(IsRefused(status(HistogramOn({.count = 2, .range = {{0, 1e39}}})), "too wide"));
  EXPECT_TRUE(
      IsRefused(status(HistogramOn({.count = 100, .range = {{1, 1.000001}}})), "too narrow"));
  EXPECT_TRUE(IsRefused(status({.ops = {Op::kQuantile}, .quantiles = Quantiles{{0.5, NAN}}}),
                        "spec.quantiles.q[1]"));
  EXPECT_TRUE(IsRefused(MakePlan({.ops = {Op::kMedian}}, DType::kFloat32, {0}).status(), "empty"));
}

TEST(OrderStatistics, RefuseStatesThatNoInputGives) {
  // Writes `word` over the state's 8-byte word number `at`.
  const auto load = [](const ReduceSpec& spec, size_t at, int64_t word) {
    const Plan plan = *MakePlan(spec, DType::kInt8, {3});
    Accumulator accumulator(plan, {});
    EXPECT_TRUE(accumulator.Update({Vector(DType::kInt8, {5, 9, 7}).view()}, {0}).ok());
    std::string bytes;
    ops::State& state = *accumulator.states().front();
    state.Save(bytes);
    std::memcpy(&bytes.at(8 * at), &word, sizeof(word));
    std::string_view rest = bytes;
    return state.Load(rest, {3, 3});
  };
  EXPECT_TRUE(load(TopOf(2), 1, 100));
  EXPECT_FALSE(load(TopOf(2), 0, 3));    // More entries than k.
  EXPECT_FALSE(load(TopOf(2), 1, 6));    // Out of order.
  EXPECT_FALSE(load(TopOf(2), 1, 128));  // No int8.
  EXPECT_FALSE(load(TopOf(2), 2, 6));    // Index 3.
  EXPECT_TRUE(load(HistogramOn({{0, 6, 10}}), 0, 0));
  EXPECT_FALSE(load(HistogramOn({{0, 6, 10}}), 0, 2));
  EXPECT_FALSE(load(HistogramOn({{0, 6, 10}}), 0, -1));
}

}  // namespace
}  // namespace tenfold
