// The bounds hold at any length: errors must not add up over many elements, blocks or merges.
#include <algorithm>
#include <cmath>
#include <utility>

#include "tenfold/core/engine/partial_format.h"
#include "tests/core/engine/harness.h"

namespace tenfold {
namespace {

std::vector<Number> AnyGroup(Random& random, DType dtype, int64_t count) {
  const auto data = static_cast<reference::Data>(random.Between(0, reference::kDataKinds - 1));
  return RandomGroup(random, data, dtype, count);
}

TEST(Length, ElementsMayArriveOneAtATime) {
  ForEachSeed(60, [](Random& random) {
    const DType dtype = reference::RandomDType(random);
    const int64_t count = 3'000;
    Case request = CaseOf({.ops = {Op::kMean, Op::kStd, Op::kL2, Op::kProd, Op::kL1}, .wrap = true},
                          dtype, {count}, AnyGroup(random, dtype, count));
    if (!IsComplex(dtype)) request.spec.ops.push_back(Op::kLogsumexp);
    Accumulator accumulator(MakePlan(request.spec, dtype, {count}).value(), {});
    for (int64_t i = 0; i < count; ++i) {
      ASSERT_OK(accumulator.Update({{{dtype, {1}, {1}, i}, request.tensor.bytes}}, {i}));
    }
    EXPECT_EQ(Mismatch(Expect(request), accumulator.Finish()), "") << request.Describe();
  });
}

// Two accumulators that take each other in by turns hold Fibonacci numbers of copies of a group.
TEST(Length, RepeatingAGroupUpToTwoToThe62ElementsKeepsItsMeanAndSpread) {
  ForEachSeed(300, [](Random& random) {
    const DType dtype = reference::RandomDType(random);
    const int64_t count = random.LogUniform(64);
    const Case request = CaseOf({.ops = {Op::kMean, Op::kVar, Op::kStd}}, dtype, {1, count},
                                AnyGroup(random, dtype, count));
    const int64_t turns = random.Between(1, 80);
    int64_t copies = 1;
    for (int64_t turn = 0, fewer = 1; turn < turns; ++turn) copies += std::exchange(fewer, copies);
    const Plan plan = MakePlan(request.spec, dtype, {copies, count}).value();
    Accumulator larger(plan, {});
    Accumulator smaller(plan, {});
    ASSERT_OK(larger.Update({request.tensor}, {0, 0}));
    ASSERT_OK(smaller.Update({request.tensor}, {0, 0}));
    for (int64_t turn = 0; turn < turns; ++turn) {
      ASSERT_OK(smaller.Merge(larger));
      std::swap(smaller, larger);
    }
    Accumulator loaded(plan, {});
    const std::string bytes = engine::WritePartial({}, {}, larger);
    ASSERT_OK(engine::ReadStates(engine::ReadPartial(bytes).value(), plan.group_size, loaded))
        << copies << " of " << request.Describe();
    for (const Accumulator* accumulator : {&larger, &loaded}) {
      EXPECT_EQ(Mismatch(Expect(request), accumulator->Finish()), "")
          << copies << " of " << request.Describe();
    }
  });
}

// Equal elements far below the peak all round the same way, and together they outweigh it. Their
// distance from it is nearly a midpoint.
TEST(Length, LogsumexpOfOnePeakAndManyEqualElements) {
  ForEachSeed(200, [](Random& random) {
    const DType dtype = random.OneIn(4) ? DType::kFloat64 : DType::kFloat32;
    const reference::FloatFormat format = reference::FormatOf(dtype);
    const Wide distance = format.Round(8 + random.Uniform());
    const Wide rest = format.Round(random.Uniform() * random.Pick({-2, -2, -2, 16}) - distance);
    const Wide peak = format.Round(rest + distance + random.Pick({-0.49, 0.49}) * format.Ulp(8));
    constexpr int64_t kCount = 60'000;
    Tensor tensor(dtype, {1 + kCount});
    const int64_t size = SizeOf(dtype);
    std::byte* bytes = tensor.mutable_bytes().data();
    reference::Store(dtype, peak, bytes);
    for (int64_t i = 1; i <= kCount; ++i) reference::Store(dtype, rest, bytes + i * size);

    const Wide truth = format.Round(peak + std::log1p(kCount * std::exp(rest - peak)));
    const Wide ulp = format.Ulp(std::max(std::abs(truth), std::abs(peak)));
    ForEachTarget([&] {
      const Wide value = Reduce({{{Op::kLogsumexp}}, tensor.view()})->outputs[0].values.DoubleAt(0);
      EXPECT_LE(std::abs(value - truth) / ulp, dtype == DType::kFloat32 ? 4 : 16)
          << rest << " below " << peak;
    });
  });
}

}  // namespace
}  // namespace tenfold
