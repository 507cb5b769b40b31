// The client's accumulator and sparse labels, on a server and in this process.
#include "tenfold/client/batch_accumulator.h"

#include <gmock/gmock.h>

#include <vector>

#include "tests/client/fixture.h"

namespace tenfold::testing {
namespace {

TensorView LineOf(const std::vector<int64_t>& values) {
  return Tensor::CopyOf(TensorView::Of(std::span(values), {std::ssize(values)})).value().view();
}

std::vector<int64_t> IntegersOf(const Tensor& tensor) {
  return {tensor.values<int64_t>().begin(), tensor.values<int64_t>().end()};
}

TEST(BatchAccumulator, ReducesBatchesEndToEnd) {
  const Served served;
  const ReduceSpec spec = {.ops = {Op::kSum, Op::kArgmax}};
  for (const Client& client : {served.client, Client::Connect(std::string(kEmbedded)).value()}) {
    BatchAccumulator head(client, spec);
    BatchAccumulator tail = head;
    EXPECT_TRUE(absl::IsFailedPrecondition(head.Finish().status()));
    ASSERT_TRUE(head.Update(LineOf({1, 2})).ok());
    EXPECT_TRUE(absl::IsInvalidArgument(head.Update(Ramp({3}).view())));
    const Source batch = LineOf({4, 100, 8});
    const Source mask = Elementwise("greater", {batch, Constant(int64_t{50})});
    ASSERT_TRUE(tail.Update(Reduction{.source = batch, .mask = mask}).ok());
    ASSERT_TRUE(head.Merge(BatchAccumulator(client, spec, tail.state())).ok());
    const Result result = head.Finish().value();
    EXPECT_EQ(result.outputs[0].values.DoubleAt(0), 15);
    EXPECT_EQ(result.outputs[1].values.DoubleAt(0), 4);
  }
}

TEST(SparseLabels, ComeBackWithTheResult) {
  constexpr int64_t kLarge = int64_t{1} << 62;
  const Served served;
  const Source ids = LineOf({kLarge, -7, kLarge});
  const Reduction reduction = {
      .source = LineOf({1, 2, 4}), .spec = kSum, .labels = ids, .sparse_labels = true};
  for (const Client& client : {served.client, Client::Connect(std::string(kEmbedded)).value()}) {
    const Result result = client.Reduce(reduction).value();
    ASSERT_EQ(result.outputs.size(), 2);
    EXPECT_THAT(IntegersOf(result.outputs[0].values), ::testing::ElementsAre(2, 5));
    EXPECT_THAT(IntegersOf(result.outputs[1].values), ::testing::ElementsAre(-7, kLarge));
    EXPECT_THAT(IntegersOf(client.Distinct(ids).value()), ::testing::ElementsAre(-7, kLarge));
  }
}

}  // namespace
}  // namespace tenfold::testing
