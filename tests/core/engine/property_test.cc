// Random requests against the oracle.
#include <algorithm>
#include <numeric>

#include "tests/core/engine/harness.h"

namespace tenfold {
namespace {

using reference::RandomCase;
using reference::RandomShape;

class EveryDType : public testing::TestWithParam<Op> {
 protected:
  static void Check(Random& random, int64_t max_elements) {
    for (const DTypeInfo& info : kDTypes) {
      const Dims shape = RandomShape(random, random.LogUniform(max_elements));
      ExpectRightEverywhere(RandomCase(random, {GetParam()}, info.dtype, shape));
    }
  }
};

TEST_P(EveryDType, Tiny) {
  ForEachSeed(12, [](Random& random) { Check(random, 100); });
}

TEST_P(EveryDType, Small) {
  ForEachSeed(4, [](Random& random) { Check(random, 20'000); });
}

INSTANTIATE_TEST_SUITE_P(Op, EveryDType,
                         testing::ValuesIn(reference::PlainOps().begin(),
                                           reference::PlainOps().end()),
                         [](const auto& test) { return std::string(NameOf(test.param)); });

TEST(Property, FloatSumsAndMeansAreExact) {
  ForEachSeed(400, [](Random& random) {
    const DType dtype = random.Pick({DType::kFloat16, DType::kBfloat16, DType::kFloat32,
                                     DType::kFloat32, DType::kFloat64, DType::kFloat64});
    ExpectRightEverywhere(RandomCase(random, {Op::kSum, Op::kMean, Op::kL1}, dtype,
                                     RandomShape(random, random.LogUniform(30'000))));
  });
}

// The groups are the rows of a matrix, or its columns.
Case Matrix(Random& random, ReduceSpec spec, DType dtype, int64_t groups, int64_t length,
            const std::function<std::vector<Number>()>& next_group) {
  const bool by_rows = random.OneIn(2);
  std::vector<Number> numbers(groups * length);
  for (int64_t group = 0; group < groups; ++group) {
    int64_t position = 0;
    for (const Number& number : next_group()) {
      numbers[by_rows ? group * length + position : position * groups + group] = number;
      ++position;
    }
  }
  spec.axes = Dims{by_rows ? 1 : 0};
  return CaseOf(spec, dtype, by_rows ? Dims{groups, length} : Dims{length, groups}, numbers);
}

// Such groups are rounded without their exact sums ever being written out.
TEST(Property, ManyShortGroupsOfAnyRangeRoundOnce) {
  using enum reference::Data;
  ForEachSeed(300, [](Random& random) {
    const DType dtype = random.Pick({DType::kBfloat16, DType::kFloat32, DType::kFloat64});
    const int64_t length = random.Pick({2, 3, 3, 4, 5, 8, 9, 31, 32, 100, 256, 257});
    ReduceSpec spec = {.ops = {Op::kSum, Op::kMean}};
    if (random.OneIn(3)) spec.dtype = random.Pick({DType::kFloat32, DType::kFloat64});
    const bool may_be_special = !random.OneIn(5);
    if (!may_be_special) spec = {.ops = spec.ops, .dtype = DType::kInt64, .wrap = true};
    ExpectRightEverywhere(Matrix(random, spec, dtype, random.Between(16, 70), length, [&] {
      const auto data = random.Pick({kTies, kTies, kTies, kCancelling, kWholeRange, kExtremes,
                                     kSubnormal, may_be_special ? kSpecial : kTies});
      return reference::RandomGroup(random, data, dtype, length);
    }));
  });
}

// Wide totals wait in spare pairs while tiles are added, tasks merge and folded columns join.
TEST(Property, LongGroupsOfWideRangeAreExact) {
  using enum reference::Data;
  ForEachSeed(20, [](Random& random) {
    const DType dtype = random.Pick({DType::kFloat32, DType::kFloat64});
    const int64_t groups = random.Pick({3, 7, 70});
    const int64_t length = 200'000 / groups + random.Between(0, 100);
    const auto data = random.Pick({kLogNormal, kLogNormal, kCancelling, kTies});
    const ReduceSpec spec = {.ops = {Op::kSum, Op::kMean}};
    ExpectRightEverywhere(Matrix(random, spec, dtype, groups, length, [&] {
      return reference::RandomGroup(random, random.OneIn(20) ? kSpecial : data, dtype, length);
    }));
  });
}

// Whether a total spills also depends on what the thread has summed before.
TEST(Property, ALogSumIsTheSameWhetherOrNotItsTotalSpills) {
  ForEachSeed(100, [](Random& random) {
    const Wide total = std::ldexp(static_cast<double>(1 + random.Uniform()),
                                  static_cast<int>(random.Between(990, 1020)));
    std::vector<Number> numbers(1000, Wide{0});
    numbers[0] = total;
    const ReduceSpec spec = {.ops = {Op::kLogSum}};
    const auto plain = Reduce(CaseOf(spec, DType::kFloat64, {1000}, numbers));
    numbers[1] = 0x1p-1000L;
    numbers[2] = -0x1p-1000L;
    EXPECT_EQ(BitDifference(plain, Reduce(CaseOf(spec, DType::kFloat64, {1000}, numbers))), "");
  });
}

// A lone op skips NaNs in place, in the largest tiles.
TEST(Property, NansAreSkippedHoweverManyComeFirst) {
  using enum reference::Data;
  ForEachSeed(80, [](Random& random) {
    const DType dtype = random.Pick({DType::kFloat16, DType::kFloat32, DType::kFloat64});
    const int64_t length = random.LogUniform(600);
    const auto data = random.Pick({kNormal, kLargeMean, kLogNormal, kSpecial});
    const ReduceSpec spec = {.ops = {random.Pick({Op::kMean, Op::kMin, Op::kMax, Op::kStd})},
                             .missing = MissingSpec{.nan = true}};
    ExpectRightEverywhere(Matrix(random, spec, dtype, random.Between(1, 150), length, [&] {
      std::vector<Number> group = reference::RandomGroup(random, data, dtype, length);
      const int64_t leading = random.OneIn(8) ? length : random.LogUniform(length) - 1;
      for (int64_t i = 0; i < length; ++i) {
        if (i < leading || random.OneIn(10)) group[i] = reference::kNan;
      }
      return group;
    }));
  });
}

TEST(Property, SeveralOpsAreRight) {
  ForEachSeed(400, [](Random& random) {
    ExpectRightEverywhere(RandomCase(random, random.LogUniform(10'000)));
  });
}

// A bounded op's last bits may depend on its company, which can change the order of the tiles.
TEST(Property, ExactOpsGiveTheSameBitsTogetherAsAlone) {
  ForEachSeed(150, [](Random& random) {
    const Case request = RandomCase(random, random.LogUniform(100'000));
    const absl::StatusOr<Result> together = Reduce(request);
    if (!together.ok()) return;
    for (const Output& output : together->outputs) {
      if (!reference::IsExact(output.op, request.tensor.layout.dtype, output.values.dtype()))
        continue;
      Case alone = request;
      alone.spec.ops = {output.op};
      alone.spec.dtype = output.values.dtype();
      if (output.op != Op::kMin && output.op != Op::kMax) alone.spec.initial.reset();
      Result expected = *together;
      expected.outputs = {output};
      EXPECT_EQ(BitDifference(expected, Reduce(alone)), "")
          << NameOf(output.op) << " in " << request.Describe();
    }
  });
}

struct LargeShape {
  const char* name;
  Dims shape;
  Dims axes;
};

class SeveralTasks : public testing::TestWithParam<LargeShape> {};

TEST_P(SeveralTasks, AreRight) {
  ForEachSeed(3, [](Random& random) {
    Dims shape = GetParam().shape;
    for (int64_t& extent : shape) extent += random.Between(0, extent / 2);
    ExpectRightEverywhere(RandomCase(random, reference::RandomOps(random),
                                     reference::RandomDType(random), shape, GetParam().axes));
  });
}

INSTANTIATE_TEST_SUITE_P(
    Shape, SeveralTasks,
    testing::Values(LargeShape{"OneRow", {600'000}, {0}}, LargeShape{"LongRows", {2, 250'000}, {1}},
                    LargeShape{"ManyShortRows", {30'000, 10}, {1}},
                    LargeShape{"FewColumns", {150'000, 3}, {0}},
                    LargeShape{"ManyColumns", {20, 20'000}, {0}},
                    LargeShape{"Square", {600, 600}, {0}},
                    LargeShape{"MiddleAxis", {6, 1'000, 50}, {1}},
                    LargeShape{"OuterAndInnerAxes", {40, 10, 20, 30}, {0, 2, 3}}),
    [](const auto& test) { return test.param.name; });

class EveryBitPattern : public testing::TestWithParam<DType> {
 protected:
  static Case Patterns(std::vector<Op> ops, Dims shape, Dims strides, int64_t axis) {
    Tensor patterns(GetParam(), {65'536});
    auto* bits = reinterpret_cast<uint16_t*>(patterns.mutable_bytes().data());
    std::iota(bits, bits + 65'536, 0);
    return {{.ops = std::move(ops), .axes = Dims{axis}},
            {{GetParam(), std::move(shape), std::move(strides)}, patterns.view().bytes}};
  }
};

TEST_P(EveryBitPattern, SurvivesAsAColumn) {
  ExpectRightEverywhere(Patterns({Op::kMean, Op::kMax, Op::kAny}, {2, 65'536}, {0, 1}, 0));
}

TEST_P(EveryBitPattern, WidensExactly) {
  Case request = Patterns({Op::kSum, Op::kMin}, {65'536, 1}, {1, 1}, 1);
  request.spec.dtype = DType::kFloat64;
  ExpectRightEverywhere(request);
}

TEST_P(EveryBitPattern, CountsInARow) {
  Case request = Patterns({Op::kSum, Op::kMin, Op::kArgmax}, {1'024, 64}, {64, 1}, 1);
  ExpectRightEverywhere(request);
  request.spec.missing = MissingSpec{.nan = true};
  ExpectRightEverywhere(request);
}

TEST_P(EveryBitPattern, RoundsTheMidpointWithItsNeighbourToEven) {
  ExpectRightEverywhere(Patterns({Op::kMean, Op::kSum}, {65'535, 2}, {1, 1}, 1));
}

INSTANTIATE_TEST_SUITE_P(Half, EveryBitPattern, testing::Values(DType::kFloat16, DType::kBfloat16),
                         [](const auto& test) { return std::string(NameOf(test.param)); });

}  // namespace
}  // namespace tenfold
