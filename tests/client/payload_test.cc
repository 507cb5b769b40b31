#include "client/cpp/internal/payload.h"

#include <gtest/gtest.h>

#include <numeric>

#include "client/cpp/internal/loan.h"
#include "tests/reference/random.h"

namespace tenfold::client_internal {
namespace {

// The tensor that a server would make of the payload.
TensorView Received(const Payload& payload) {
  Tensor buffer(payload.layout().dtype, {payload.element_count()});
  EXPECT_TRUE(payload.CopyTo(0, buffer.mutable_bytes()).ok());
  EXPECT_TRUE(CheckLayout(payload.layout(), payload.byte_count(), "payload").ok());
  return {payload.layout(), buffer.view().bytes};
}

bool SameElements(const TensorView& a, const TensorView& b) {
  return a.layout.shape == b.layout.shape &&
         std::ranges::equal(Tensor::CopyOf(a)->bytes(), Tensor::CopyOf(b)->bytes());
}

class PayloadTest : public ::testing::Test {
 protected:
  PayloadTest() { std::iota(values_.begin(), values_.end(), 0); }

  [[nodiscard]] TensorView View(Dims shape, Dims strides, int64_t offset = 0) const {
    return {{DType::kInt32, std::move(shape), std::move(strides), offset},
            MemorySource(std::as_bytes(std::span(values_)))};
  }

  std::vector<int32_t> values_ = std::vector<int32_t>(1000);
};

TEST_F(PayloadTest, KeepsEveryViewsElements) {
  reference::Random random(1);
  for (int i = 0; i < 500; ++i) {
    const reference::Case example = reference::RandomCase(random, 200);
    SCOPED_TRACE(example.Describe());
    const TensorView& tensor = example.tensor;
    const Payload payload = Payload::Of(tensor);
    EXPECT_TRUE(SameElements(Received(payload), tensor));
    EXPECT_LE(payload.element_count(), ElementCount(tensor.layout.shape));
    EXPECT_LE(payload.byte_count(), tensor.bytes->size());

    const TensorView other = reference::Scatter(random, *Tensor::CopyOf(tensor), true);
    const auto [first, second] = Payload::Paired(tensor, other);
    EXPECT_EQ(first.layout(), second.layout());
    EXPECT_TRUE(SameElements(Received(first), tensor));
    EXPECT_TRUE(SameElements(Received(second), other));
  }
}

TEST_F(PayloadTest, SendsATransposedAndReversedViewInPlace) {
  const Payload payload = Payload::Of(View({10, 20}, {-1, 10}, 109));
  EXPECT_EQ(static_cast<const void*>(payload.InPlace(0, 200)), &values_[100]);
}

TEST_F(PayloadTest, SendsNothingThatIsSkippedOrRepeated) {
  EXPECT_EQ(Payload::Of(View({5}, {200})).element_count(), 5);
  EXPECT_EQ(Payload::Of(View({1000, 7}, {0, 1})).element_count(), 7);
  EXPECT_EQ(Payload::Of(View({91, 10}, {1, 1}, 3)).element_count(), 100);
}

TEST_F(PayloadTest, ALoanEndsOnlyWhenItsMemoryIsBack) {
  auto loan = std::make_unique<Loan>();
  SharedBytes lent = *loan->Lend(Payload::Of(View({10}, {1})));
  const std::future<void> ended = std::async(std::launch::async, [&] { loan.reset(); });
  EXPECT_EQ(ended.wait_for(std::chrono::milliseconds(20)), std::future_status::timeout);
  lent.reset();
  ended.wait();
}

}  // namespace
}  // namespace tenfold::client_internal
