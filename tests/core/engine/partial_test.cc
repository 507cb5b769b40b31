// Merging partial results.
#include <algorithm>
#include <utility>

#include "tests/core/engine/harness.h"

namespace tenfold {
namespace {

Partial StateOfZeros(const ReduceSpec& spec, const Dims& full_shape, const Region& part,
                     DType dtype = DType::kFloat32) {
  const Tensor zero = reference::TensorOf(dtype, {}, std::vector<Number>(1));
  const Layout layout{dtype, full_shape, Dims(full_shape.size(), 0)};
  return PartialOf({spec, {layout, zero.view().bytes}}, part).value();
}

Partial SumOfRange(int64_t origin, int64_t extent, int64_t full_extent) {
  return StateOfZeros({.ops = {Op::kSum}}, {full_extent}, {{origin}, {extent}});
}

TEST(Partial, MergesInAnyOrderToTheRightResult) {
  ForEachSeed(1'000, [](Random& random) {
    const Case request = reference::RandomCase(random, random.LogUniform(5'000));
    EXPECT_EQ(Mismatch(Expect(request), MergeAtRandom(random, request)), "") << request.Describe();
  });
}

TEST(Partial, OnePartHasTheBitsOfOneCall) {
  ForEachSeed(200, [](Random& random) {
    const Case request = reference::RandomCase(random, random.LogUniform(20'000));
    const Dims& shape = request.tensor.layout.shape;
    const auto partial = PartialOf(request, {Dims(shape.size(), 0), shape});
    if (!partial.ok()) {
      EXPECT_EQ(partial.status(), Reduce(request).status());
      return;
    }
    const auto parsed = Partial::Parse(partial->Serialize(), {});
    ASSERT_OK(parsed.status()) << request.Describe();
    EXPECT_EQ(BitDifference(parsed->Finish(), Reduce(request)), "") << request.Describe();
  });
}

TEST(Partial, HoldsThePartsGroupsAndGlobalIndices) {
  const Case request = CaseOf({.ops = {Op::kArgmax}, .axes = Dims{1}}, DType::kInt8, {3, 4},
                              {9, 0, 0, 0, 1, 2, 3, 7, 0, 0, 5, 5});
  Partial merged = PartialOf(request, {{1, 2}, {2, 2}}).value();
  ASSERT_OK(merged.Merge(PartialOf(request, {{1, 0}, {2, 2}}).value()));
  EXPECT_EQ(reference::NumbersOf(merged.Finish()->outputs[0].values.view()),
            (std::vector<Number>{3, 2}));
}

TEST(Partial, IndicesPassTwoToThe32) {
  constexpr int64_t kFirst = int64_t{1} << 40;
  const Case part = CaseOf({.ops = {Op::kArgmax}}, DType::kFloat32, {3}, {1, 5, 2});
  Partial last =
      Partial::Create(part.spec, DType::kFloat32, {3}, {{kFirst + 3}, {kFirst}}, {}).value();
  ASSERT_OK(last.Update({part.tensor}, {0}));
  // Only the first element of the rest is given, which cannot change an argmax past it.
  Partial rest =
      Partial::Create(part.spec, DType::kFloat32, {kFirst}, {{kFirst + 3}, {0}}, {}).value();
  ASSERT_OK(rest.Update({CaseOf({}, DType::kFloat32, {1}, {0}).tensor}, {0}));
  ASSERT_OK(rest.Merge(Partial::Parse(last.Serialize(), {}).value()));
  EXPECT_EQ(rest.Finish()->outputs[0].values.values<int64_t>()[0], kFirst + 1);
}

TEST(Partial, AnEmptyPartChangesNothingHoweverOftenItComes) {
  const Case request = CaseOf({.ops = {Op::kMax, Op::kVar}}, DType::kFloat64, {2}, {-3, -1});
  Partial merged = PartialOf(request, {{2}, {0}}).value();
  ASSERT_OK(merged.Merge(PartialOf(request, {{0}, {2}}).value()));
  ASSERT_OK(merged.Merge(PartialOf(request, {{2}, {0}}).value()));
  EXPECT_EQ(Mismatch(Expect(request), merged.Finish()), "");
}

TEST(Partial, DoesNotFinishWithAPartAbsent) {
  EXPECT_TRUE(Fails(SumOfRange(0, 6, 10).Finish().status(), absl::StatusCode::kFailedPrecondition,
                    "6 of each group's 10 elements"));
}

TEST(Partial, RefusesAPartCountedTwiceAndStaysUsable) {
  Partial merged = SumOfRange(0, 6, 10);
  EXPECT_TRUE(IsRefused(merged.Merge(SumOfRange(5, 5, 10)), "index (5,)"));
  EXPECT_TRUE(IsRefused(merged.Merge(merged), "counted twice"));
  ASSERT_OK(merged.Merge(SumOfRange(6, 4, 10)));
  ASSERT_OK(merged.Finish().status());
}

TEST(Partial, RefusesTheSameGroupsTwiceWhenNoAxisIsReduced) {
  Partial state = StateOfZeros({.ops = {Op::kSum}, .axes = Dims{}}, {4}, {{0}, {4}});
  EXPECT_TRUE(IsRefused(state.Merge(state), "counted twice"));
}

TEST(Partial, NamesWhatDiffersBetweenParts) {
  const ReduceSpec spec{.ops = {Op::kMax}, .axes = Dims{1}};
  const Region right{{0, 2}, {2, 2}};
  Partial left = StateOfZeros(spec, {4, 4}, {{0, 0}, {2, 2}});
  EXPECT_TRUE(IsRefused(left.Merge(StateOfZeros(spec, {4, 4}, right, DType::kInt8)), "dtype int8"));
  EXPECT_TRUE(IsRefused(left.Merge(StateOfZeros(spec, {5, 4}, right)), "full shape (5, 4)"));
  EXPECT_TRUE(
      IsRefused(left.Merge(StateOfZeros(spec, {4, 4}, {{2, 2}, {2, 2}})), "groups [2:4, :]"));
  const auto merge_with = [&](const auto& change) {
    ReduceSpec other = spec;
    change(other);
    return left.Merge(StateOfZeros(other, {4, 4}, right));
  };
  EXPECT_TRUE(IsRefused(merge_with([](ReduceSpec& s) { s.ops = {Op::kMin}; }), "ops min"));
  EXPECT_TRUE(IsRefused(merge_with([](ReduceSpec& s) { s.axes.reset(); }), "axes (0, 1)"));
  EXPECT_TRUE(IsRefused(merge_with([](ReduceSpec& s) { s.keepdims = true; }), "`keepdims`"));
  EXPECT_TRUE(IsRefused(merge_with([](ReduceSpec& s) { s.dtype = DType::kFloat64; }), "`dtype`"));
  EXPECT_TRUE(IsRefused(merge_with([](ReduceSpec& s) { s.initial = 1.0; }), "`initial`"));
  EXPECT_TRUE(IsRefused(merge_with([](ReduceSpec& s) { s.missing.emplace(); }), "`missing`"));
  ASSERT_OK(merge_with([](ReduceSpec& s) { s.axes = Dims{-1}; }));
}

TEST(Partial, RefusesAPlacementOutsideTheTensor) {
  const auto place = [](const Placement& placement) {
    return Partial::PlanFor({.ops = {Op::kSum}}, DType::kInt8, {3}, placement).status();
  };
  EXPECT_TRUE(IsRefused(place({{4}, {2}}), "partial.origin[0]"));
  EXPECT_TRUE(IsRefused(place({{4}, {-1}}), "partial.origin[0]"));
  EXPECT_TRUE(IsRefused(place({{4}, {INT64_MAX}}), "partial.origin[0]"));
  EXPECT_TRUE(IsRefused(place({{4}, {}}), "partial.origin"));
  EXPECT_TRUE(IsRefused(place({{4, 1}, {0}}), "partial.full_shape"));
  EXPECT_TRUE(IsRefused(place({{-4}, {0}}), "partial.full_shape"));
}

TEST(Partial, TwentyThousandStatesMergeInShuffledOrder) {
  Random random(1);
  for (const Dims& shape : {Dims{20'000}, Dims{100, 200}, Dims{10, 10, 20, 10}}) {
    std::vector<Number> numbers(20'000);
    for (Number& number : numbers) number = static_cast<float>(random.Normal());
    const Case request = CaseOf({.ops = {Op::kVar, Op::kArgmax}}, DType::kFloat32, shape, numbers);
    std::vector<Region> cells;
    for (int64_t cell = 0; cell < 20'000; ++cell) {
      Region& region = cells.emplace_back(Region{shape, Dims(shape.size(), 1)});
      for (int64_t rest = cell; int64_t& origin : region.origin)
        origin = std::exchange(rest, rest / origin) % origin;
    }
    random.Shuffle(cells);
    Partial merged = PartialOf(request, cells[0]).value();
    for (const Region& cell : std::span(cells).subspan(1)) {
      ASSERT_OK(merged.Merge(PartialOf(request, cell).value()));
    }
    EXPECT_TRUE(IsRefused(merged.Merge(PartialOf(request, cells[7]).value()), "counted twice"));
    EXPECT_EQ(Mismatch(Expect(request), Partial::Parse(merged.Serialize(), {})->Finish()), "");
  }
}

TEST(RegionSet, LimitsSeparateRegions) {
  const auto single = [](int64_t origin) {
    RegionSet set;
    EXPECT_TRUE(set.Add({{origin}, {1}}).ok());
    return set;
  };
  RegionSet set;
  for (int64_t i = 0; i < RegionSet::kMaxRegions; ++i) ASSERT_OK(set.Add(single(2 * i)));
  EXPECT_TRUE(IsRefused(set.Add(single(4 * RegionSet::kMaxRegions)), "merge neighbours"));
  EXPECT_EQ(set.element_count(), RegionSet::kMaxRegions);
  ASSERT_OK(set.Add(single(1)));
  ASSERT_OK(set.Add(single(4 * RegionSet::kMaxRegions)));
}

TEST(RegionSet, RefusesJustTheBoxesThatOverlap) {
  ForEachSeed(30, [](Random& random) {
    RegionSet set;
    std::vector<bool> is_held(size_t{40} * 40);
    for (int attempt = 0; attempt < 1'000; ++attempt) {
      const Region box = {{random.Between(0, 36), random.Between(0, 36)},
                          {random.LogUniform(4), random.LogUniform(4)}};
      std::vector<int64_t> cells;
      reference::ForEachAddress(box.shape, {40, 1}, box.origin[0] * 40 + box.origin[1],
                                [&](int64_t cell) { cells.push_back(cell); });
      const bool is_free =
          std::ranges::none_of(cells, [&](int64_t cell) -> bool { return is_held[cell]; });
      ASSERT_EQ(set.Add(box).ok(), is_free);
      for (const int64_t cell : cells) is_held[cell] = is_held[cell] || is_free;
    }
    EXPECT_EQ(set.element_count(), std::count(is_held.begin(), is_held.end(), true));
  });
}

TEST(RegionSet, JoinsAGridGivenInOrder) {
  RegionSet set;
  for (int64_t cell = 0; cell < 1'000; ++cell) {
    ASSERT_OK(set.Add({{cell / 100, cell / 10 % 10, cell % 10}, {1, 1, 1}}));
    ASSERT_LE(set.regions().size(), 3U);
  }
  EXPECT_EQ(set.regions().size(), 1U);
  EXPECT_EQ(set.element_count(), 1'000);
}

}  // namespace
}  // namespace tenfold
