// Stopping a reduction, bounding its memory, and sharing its threads.
#include <atomic>
#include <cfenv>
#include <thread>

#include "tests/core/engine/harness.h"

namespace tenfold {
namespace {

// A gigabyte of elements, in a few kilobytes.
Case Broadcast(Dims axes) {
  Case request = CaseOf({.ops = {Op::kSum}, .axes = std::move(axes)}, DType::kFloat32, {1'024},
                        std::vector<Number>(1'024, 1));
  request.tensor.layout = {DType::kFloat32, {1 << 18, 1'024}, {0, 1}};
  return request;
}

// Groups whose sums span the whole exponent range.
Case WideSums(int64_t groups) {
  Random random(1);
  return CaseOf({.ops = {Op::kSum}, .axes = Dims{1}}, DType::kFloat64, {groups, 200},
                RandomGroup(random, reference::Data::kWholeRange, DType::kFloat64, groups * 200));
}

// The state of the whole tensor.
absl::StatusOr<Partial> WholeState(const Case& request, const Context& context = {}) {
  return PartialOf(request, {{0, 0}, request.tensor.layout.shape}, context);
}

TEST(Context, StopsSoonAfterTheCallerSaysSo) {
  for (const Dims& axes : {Dims{0}, Dims{1}, Dims{0, 1}}) {
    for (const int threads : {1, 2, 7}) {
      std::atomic<int> polls = 0;
      Context context = OnThreads(threads);
      context.check_stop = [&] {
        return ++polls > 3 ? absl::DeadlineExceededError("late") : absl::OkStatus();
      };
      EXPECT_EQ(Reduce(Broadcast(axes), context).status(), absl::DeadlineExceededError("late"));
      EXPECT_LE(polls, 4 + 2 * threads);
    }
  }
}

TEST(Context, IsPolledAboutOnceAMegabyte) {
  for (const Dims& axes : {Dims{0}, Dims{1}, Dims{0, 1}}) {
    Case request = Broadcast(axes);
    request.tensor.layout.shape[0] = 1 << 14;
    int polls = 0;
    const auto count_poll = [&] { return ++polls, absl::OkStatus(); };
    ASSERT_OK(Reduce(request, {.check_stop = count_poll}).status());
    EXPECT_GE(polls, 32) << "for 64 MiB";
  }
}

TEST(Context, StopsEvenTheSmallestUpdate) {
  const Case request = CaseOf({.ops = {Op::kSum}}, DType::kInt8, {1}, {1});
  const Context context{.check_stop = [] { return absl::CancelledError("gone"); }};
  EXPECT_EQ(ReduceStreamed(request, {request.tensor.bytes}, context).status(),
            absl::CancelledError("gone"));
}

TEST(Context, OrdinarySumsAskForNoMemory) {
  Random random(1);
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    const Case request = CaseOf({.ops = {Op::kSum}, .axes = Dims{0}}, dtype, {500, 100},
                                RandomGroup(random, reference::Data::kNearOne, dtype, 50'000));
    ASSERT_OK(WholeState(request, {.reserve_memory = [](int64_t) { return false; }}).status());
  }
}

TEST(Context, WideSumsFailWhenMemoryIsRefused) {
  const Case request = WideSums(1'000);
  for (const int threads : {1, 7}) {
    Context context = OnThreads(threads);
    context.reserve_memory = [](int64_t) { return false; };
    EXPECT_TRUE(absl::IsResourceExhausted(WholeState(request, context).status()));
  }
}

TEST(Context, WideSumsAreRightOrRefusedAtAnyAllowance) {
  const Case request = WideSums(1'000);
  const Expectation expected = Expect(request);
  const std::string state = WholeState(request)->Serialize();
  int refusals = 0;
  for (int64_t allowance = 1; allowance < (64 << 20); allowance *= 4) {
    std::atomic<int64_t> left = allowance;
    Context context = OnThreads(2);
    context.reserve_memory = [&](int64_t bytes) { return (left -= bytes) >= 0; };
    const absl::StatusOr<Result> direct = Reduce(request, context);
    left = allowance;
    const absl::StatusOr<Partial> parsed = Partial::Parse(state, context);
    for (const auto& result : {direct, parsed.ok() ? parsed->Finish() : parsed.status()}) {
      if (absl::IsResourceExhausted(result.status()) && allowance < (16 << 20)) {
        ++refusals;
      } else {
        EXPECT_EQ(Mismatch(expected, result), "") << allowance;
      }
    }
  }
  EXPECT_GT(refusals, 0);
}

TEST(Context, ReductionsShareAPool) {
  const Case request = WideSums(2'000);
  const absl::StatusOr<Result> alone = Reduce(request);
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller =
        std::jthread([&] { EXPECT_EQ(BitDifference(alone, Reduce(request, OnThreads(2))), ""); });
  }
}

TEST(Context, TheCallersRoundingModeChangesNothing) {
  ForEachSeed(100, [](Random& random) {
    Case request = reference::RandomCase(random, random.LogUniform(2'000));
    const Layout& layout = request.tensor.layout;
    const absl::StatusOr<Plan> plan = MakePlan(request.spec, layout.dtype, layout.shape);
    if (!plan.ok()) return;
    std::fesetround(FE_UPWARD);
    const absl::StatusOr<Result> upward = Reduce(*plan, {request.tensor, request.mask});
    EXPECT_EQ(std::fegetround(), FE_UPWARD);
    std::fesetround(FE_TONEAREST);
    EXPECT_EQ(BitDifference(upward, Reduce(request)), "") << request.Describe();
  });
}

}  // namespace
}  // namespace tenfold
