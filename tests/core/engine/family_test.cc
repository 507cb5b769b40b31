// Each kind of accuracy case in every dtype and layout, with its odd values moved across the
// boundaries of vectors, tiles, tasks, stream windows and parts.
#include <algorithm>
#include <cstring>
#include <tuple>

#include "tenfold/core/engine/stream.h"
#include "tests/core/engine/harness.h"

namespace tenfold {
namespace {

using reference::kInf;
using reference::kNan;
using enum Op;

// A dtype's landmarks. An integer dtype has 1 for each small one.
struct Scale {
  explicit Scale(DType dtype)
      : highest(reference::HighestOf(dtype)), lowest(reference::LowestOf(dtype)), large(highest) {
    if (IsInteger(dtype)) return;
    const reference::FloatFormat format = reference::FormatOf(dtype);
    least = format.Ulp(0);
    epsilon = format.Ulp(1);
    tenth = 0.1;
    large = 1 / epsilon;
  }

  Wide highest;
  Wide lowest;
  Wide large;  // Its neighbour below is 1 less, or nearer.
  Wide least = 1;
  Wide epsilon = 1;
  Wide tenth = 1;
};

// A group is the first value, but for one run of the others. An index op picks from that run.
struct Family {
  const char* name;
  bool floats_only;
  std::vector<Op> ops;
  std::vector<Wide> (*values)(const Scale&);
};

using Values = std::vector<Wide>;

// clang-format off
const Family kFamilies[] = {
    {"LongSumsDrift", false, {kSum, kMean, kL2}, [](const Scale& s) { return Values{s.tenth, 0}; }},
    {"NarrowAccumulatorsStall", false, {kSum, kMean}, [](const Scale& s) { return Values{1, s.large}; }},
    {"Cancellation", false, {kSum, kMean}, [](const Scale& s) { return Values{s.least, s.highest, s.lowest}; }},
    {"DoubleRounding", true, {kSum, kMean, kL1}, [](const Scale& s) { return Values{0, 1, s.epsilon / 2, s.least}; }},
    {"SpreadOfAConstant", false, {kVar, kStd}, [](const Scale& s) { return Values{s.highest, s.highest}; }},
    {"SpreadBesideALargeMean", false, {kVar}, [](const Scale& s) { return Values{s.large, s.large - 1}; }},
    {"OverflowInside", true, {kSum, kMean, kStd}, [](const Scale& s) { return Values{0, s.highest, s.highest, s.lowest}; }},
    {"OverflowInsideSquares", true, {kL2}, [](const Scale& s) { return Values{1, s.highest / 4, s.highest / 3}; }},
    {"OverflowInsideAProduct", true, {kProd}, [](const Scale& s) { return Values{1, s.highest, s.highest, s.least, s.least}; }},
    {"UnderflowInside", true, {kL2, kStd}, [](const Scale& s) { return Values{0, 300 * s.least, 400 * s.least}; }},
    {"NanAnywhere", true, {kMax, kMin, kArgmax, kMinWithIndex, kSum, kVar}, [](const Scale&) { return Values{1, kNan}; }},
    {"Infinities", true, {kLogsumexp, kMaxWithIndex, kSum}, [](const Scale&) { return Values{-kInf, -1000}; }},
    {"Subnormals", true, {kMax, kArgmax, kSum, kAny}, [](const Scale& s) { return Values{0, s.least}; }},
    {"WideValues", false, {kMaxWithIndex, kMin, kMean}, [](const Scale& s) { return Values{0, s.highest, s.highest, s.lowest}; }},
};
// clang-format on

class FamilyTest : public testing::TestWithParam<std::tuple<Family, DType>> {
 protected:
  FamilyTest() {
    for (const Wide value : family_.values(Scale(dtype_))) odd_.emplace_back(value, -value);
    usual_ = odd_.front();
    odd_.erase(odd_.begin());
    if (IsComplex(dtype_)) std::erase(spec_.ops, kLogsumexp);
    if (IsComplex(dtype_) && spec_.ops[0] == kProd) usual_ = {0, 1};
  }

  // Group g has its odd values from position g on.
  [[nodiscard]] Tensor Diagonal(int64_t groups) const {
    const int64_t length = groups + std::ssize(odd_) - 1;
    std::vector<Number> numbers(groups * length, usual_);
    for (int64_t group = 0; group < groups; ++group) {
      std::ranges::copy(odd_, numbers.begin() + group * (length + 1));
    }
    return reference::TensorOf(dtype_, {groups, length}, numbers);
  }

  // For one group, which has its odd values first.
  [[nodiscard]] Expectation ExpectOfGroup(int64_t length) const {
    std::vector<Number> numbers(length, usual_);
    std::ranges::copy(odd_, numbers.begin());
    return Expect(CaseOf(spec_, dtype_, {1, length}, numbers));
  }

  // `first` is what ExpectOfGroup gave for the layout's length.
  void CheckAt(const Expectation& first, const Layout& layout,
               const std::vector<int64_t>& positions) const {
    const int64_t size = SizeOf(dtype_);
    const int64_t groups = layout.shape[0];
    std::vector<std::byte> buffer(size);
    reference::Store(dtype_, usual_, buffer.data());
    while (!CheckLayout(layout, std::ssize(buffer), "").ok()) {
      buffer.resize(2 * buffer.size());
      std::memcpy(&buffer[buffer.size() / 2], buffer.data(), buffer.size() / 2);
    }
    const auto write = [&](int64_t position, const std::vector<Number>& run) {
      reference::ForEachAddress(
          {groups, std::ssize(run)}, layout.strides, layout.offset + position * layout.strides[1],
          [&, next = size_t{0}](int64_t address) mutable {
            reference::Store(dtype_, run[next++ % run.size()], &buffer[address * size]);
          });
    };
    const Case request{spec_, {layout, MemorySource(buffer)}};
    for (const int64_t position : positions) {
      Expectation expected = first;
      expected.shape = {groups};
      for (reference::ExpectedTensor& tensor : expected.tensors) {
        if (tensor.name.starts_with("arg") || tensor.name.ends_with("indices")) {
          tensor.values[0].value += position;
        }
        const std::vector<reference::Allowed> one = tensor.values;
        for (int64_t group = 1; group < groups; ++group) {
          tensor.values.insert(tensor.values.end(), one.begin(), one.end());
        }
      }
      write(position, odd_);
      ASSERT_EQ(Mismatch(expected, Reduce(request, OnThreads(2))), "")
          << "at " << position << " in " << request.Describe();
      write(position, std::vector(odd_.size(), usual_));
    }
  }

  const Family& family_ = std::get<Family>(GetParam());
  const DType dtype_ = std::get<DType>(GetParam());
  ReduceSpec spec_{.ops = family_.ops, .axes = Dims{1}, .wrap = true};
  Number usual_;
  std::vector<Number> odd_;
};

TEST_P(FamilyTest, InEveryVectorLane) {
  const Tensor tensor = Diagonal(77);
  const Expectation expected = reference::Expect(spec_, tensor.view());
  ExpectEverywhere({spec_, tensor.view()}, expected);

  TensorView transposed = tensor.view();
  std::swap(transposed.layout.shape[0], transposed.layout.shape[1]);
  std::swap(transposed.layout.strides[0], transposed.layout.strides[1]);
  Case columns{spec_, Tensor::CopyOf(transposed)->view()};
  columns.spec.axes = Dims{0};
  ExpectEverywhere(columns, expected);

  ForEachSeed(
      2, [&](Random& random) { ExpectEverywhere({spec_, Scatter(random, tensor)}, expected); });
}

TEST_P(FamilyTest, AtTheEdgesOfTilesAndTasks) {
  // Tiles and tasks halve a length that is a power of two, and this one makes two tasks or more.
  const auto edges = [&](int64_t length) {
    std::vector<int64_t> positions = {length - std::ssize(odd_)};
    for (const int64_t edge : {length / 16, length / 4, length / 2}) {
      positions.insert(positions.end(), {edge - 1, edge});
    }
    return positions;
  };
  const int64_t length = (512 << 10) / SizeOf(dtype_);
  const Expectation of_long_groups = ExpectOfGroup(length);
  CheckAt(of_long_groups, {dtype_, {1, length}, {length, 1}}, edges(length));
  CheckAt(of_long_groups, {dtype_, {1, length}, {0, -2}, 2 * length}, edges(length));
  CheckAt(of_long_groups, {dtype_, {2, length}, {1, 2}}, edges(length));
  const int64_t columns = 256 / SizeOf(dtype_);
  CheckAt(ExpectOfGroup(2'048), {dtype_, {columns, 2'048}, {1, columns}}, edges(2'048));
}

TEST_P(FamilyTest, AtTheEdgesOfWindowsAndParts) {
  const Tensor tensor = Diagonal(9);
  const Expectation expected = reference::Expect(spec_, tensor.view());
  const int64_t length = tensor.shape()[1];
  static std::vector<std::byte> buffer(2 * BlockStream::kWindowBytes);
  Case request{spec_, {tensor.view().layout, MemorySource(buffer)}};
  for (int64_t cut = 0; cut <= length; ++cut) {
    SCOPED_TRACE(cut);
    int64_t& offset = request.tensor.layout.offset;
    offset = BlockStream::kWindowBytes / SizeOf(dtype_) - 4 * length - cut;
    std::ranges::copy(tensor.bytes(), buffer.begin() + offset * SizeOf(dtype_));
    EXPECT_EQ(Mismatch(expected, ReduceStreamed(request, {request.tensor.bytes})), "");

    Partial right = PartialOf(request, {{0, cut}, {9, length - cut}}).value();
    const std::string left = PartialOf(request, {{0, 0}, {9, cut}})->Serialize();
    ASSERT_OK(right.Merge(Partial::Parse(left, {}).value()));
    EXPECT_EQ(Mismatch(expected, right.Finish()), "");
  }
}

std::vector<FamilyTest::ParamType> FamiliesAndDTypes() {
  std::vector<FamilyTest::ParamType> pairs;
  for (const Family& family : kFamilies) {
    for (const DTypeInfo& info : kDTypes) {
      if (!family.floats_only || !IsInteger(info.dtype)) pairs.emplace_back(family, info.dtype);
    }
  }
  return pairs;
}

INSTANTIATE_TEST_SUITE_P(Accuracy, FamilyTest, testing::ValuesIn(FamiliesAndDTypes()),
                         [](const auto& test) {
                           return std::string(std::get<Family>(test.param).name) + "_" +
                                  std::string(NameOf(std::get<DType>(test.param)));
                         });

void CheckEveryOpAndDType(const Dims& shape, const Dims& axes) {
  Random random(1);
  for (const DTypeInfo& info : kDTypes) {
    const std::vector<Number> numbers =
        RandomGroup(random, reference::Data::kNormal, info.dtype, ElementCount(shape));
    for (const Op op : reference::PlainOps()) {
      ExpectRightEverywhere(CaseOf({.ops = {op}, .axes = axes}, info.dtype, shape, numbers));
    }
  }
}

TEST(AccuracyFamily, EmptyGroups) { CheckEveryOpAndDType({2, 0}, {-1}); }
TEST(AccuracyFamily, NoGroups) { CheckEveryOpAndDType({0, 3}, {1}); }
TEST(AccuracyFamily, NoGroupsOfNoElements) { CheckEveryOpAndDType({0, 0}, {0}); }
TEST(AccuracyFamily, EmptyAxisList) { CheckEveryOpAndDType({2, 3}, {}); }
TEST(AccuracyFamily, RankZero) { CheckEveryOpAndDType({}, {}); }

}  // namespace
}  // namespace tenfold
