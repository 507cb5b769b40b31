#include "tenfold/core/plan/views.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <random>

#include "tests/core/base/checks.h"

namespace tenfold {
namespace {

using Views = std::vector<View>;

// The model: a tensor whose elements are all written out, and which every view copies.
struct Model {
  Dims shape;
  std::vector<double> values;

  template <typename ToOldIndices>
  [[nodiscard]] Model Gather(const Dims& new_shape, const ToOldIndices& to_old) const {
    const Layout layout = Layout::RowMajor(DType::kFloat64, shape);
    Model result{new_shape, {}};
    for (int64_t flat = 0; flat < ElementCount(new_shape); ++flat) {
      result.values.push_back(values.at(AddressOf(to_old(Unravel(flat, new_shape)), layout)));
    }
    return result;
  }
};

// Makes random valid views, and applies each to a model.
class RandomViews {
 public:
  explicit RandomViews(uint64_t seed) : random_(seed) {}

  View Next(Model& model) {
    const int64_t kind = Pick(0, 9);
    if (kind < 4 || model.shape.empty()) return Reshape(model);
    if (kind < 7) return Transpose(model);
    return kind < 8 ? Broadcast(model) : Slice(model);
  }

 private:
  int64_t Pick(int64_t low, int64_t high) {
    return std::uniform_int_distribution<int64_t>(low, high)(random_);
  }

  View Reshape(Model& model) {
    int64_t rest = ElementCount(model.shape);
    model.shape.clear();
    for (int tries = 0; tries < 4; ++tries) {
      if (const int64_t extent = Pick(1, 6); rest % extent == 0) {
        model.shape.push_back(extent);
        rest /= extent;
      }
    }
    ReshapeView view{model.shape};
    view.shape.push_back(Pick(0, 1) == 0 ? rest : -1);
    model.shape.push_back(rest);
    return view;
  }

  View Transpose(Model& model) {
    Dims order(model.shape.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random_);
    Dims shape;
    for (const int64_t axis : order) shape.push_back(model.shape[axis]);
    model = model.Gather(shape, [&](const Dims& indices) {
      Dims old(order.size());
      for (size_t axis = 0; axis < order.size(); ++axis) old[order[axis]] = indices[axis];
      return old;
    });
    return TransposeView{order};
  }

  View Broadcast(Model& model) {
    Dims shape = {Pick(1, 2)};
    for (const int64_t extent : model.shape) shape.push_back(extent == 1 ? Pick(1, 2) : extent);
    model = model.Gather(shape, [&](Dims indices) {
      indices.erase(indices.begin());
      for (size_t axis = 0; axis < indices.size(); ++axis) indices[axis] %= model.shape[axis];
      return indices;
    });
    return BroadcastView{shape};
  }

  View Slice(Model& model) {
    const int64_t axis = Pick(0, std::ssize(model.shape) - 1);
    const int64_t extent = model.shape[axis];
    const int64_t step = Pick(1, 2) * (Pick(0, 1) == 0 ? 1 : -1);
    const int64_t start = Pick(0, std::max<int64_t>(extent - 1, 0));
    Dims shape = model.shape;
    shape[axis] = 0;
    for (int64_t index = start; index >= 0 && index < extent; index += step) ++shape[axis];
    model = model.Gather(shape, [&](Dims indices) {
      indices[axis] = start + indices[axis] * step;
      return indices;
    });
    if (step == 1) return NarrowView{axis - std::ssize(shape), start, shape[axis]};
    SliceView view;
    view.ranges.resize(axis);
    view.ranges.push_back({start, std::nullopt, step});
    return view;
  }

  std::mt19937_64 random_;
};

TEST(Views, ChainsAgreeWithAModelThatCopies) {
  std::vector<double> values(72);
  std::iota(values.begin(), values.end(), 0);
  const TensorView tensor = TensorView::Of(std::span(values), {3, 4, 6});
  int gathered = 0;
  for (uint64_t seed = 0; seed < 500; ++seed) {
    RandomViews random(seed);
    Model model{tensor.layout.shape, values};
    Views views;
    while (views.size() < 6) {
      views.push_back(random.Next(model));
      const TensorView viewed = ApplyViews(tensor, views).value();
      ASSERT_EQ(viewed.layout.shape, model.shape) << seed;
      ASSERT_TRUE(CheckLayout(viewed.layout, viewed.bytes->size(), "t").ok()) << seed;
      ASSERT_EQ(Doubles(viewed), model.values) << seed;
      const bool strided = viewed.bytes == tensor.bytes;
      ASSERT_EQ(ViewLayout(tensor.layout, views).value(),
                strided ? std::optional(viewed.layout) : std::nullopt);
      gathered += strided ? 0 : 1;
    }
  }
  EXPECT_GT(gathered, 300);
}

TEST(Views, ReshapeKeepsStridesWhereItCan) {
  const Layout sliced{DType::kInt8, {4, 1, 6, 5}, {100, 7, -10, -2}, 58};
  const auto reshape = [&](const Dims& shape) {
    return ViewLayout(sliced, Views{ReshapeView{shape}}).value();
  };
  EXPECT_EQ(reshape({2, 2, 30}).value().strides, Dims({200, 100, -2}));
  EXPECT_EQ(reshape({4, 10, 3}).value().strides, Dims({100, -6, -2}));
  EXPECT_FALSE(reshape({24, 5}));
}

TEST(Views, SlicesFollowPython) {
  constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();
  constexpr int64_t kHighest = std::numeric_limits<int64_t>::max();
  const std::vector<double> values = {0, 1, 2, 3, 4};
  const auto slice = [&](SliceView::Range range) {
    const Views views = {SliceView{{range}}};
    return Doubles(ApplyViews(TensorView::Of(std::span(values), {5}), views).value());
  };
  using List = std::vector<double>;
  EXPECT_EQ(slice({{}, {}, -2}), List({4, 2, 0}));
  EXPECT_EQ(slice({-4, -1, 2}), List({1, 3}));
  EXPECT_EQ(slice({99, -99, -3}), List({4, 1}));
  EXPECT_EQ(slice({3, 0, -1}), List({3, 2, 1}));
  EXPECT_EQ(slice({3, 3, 2}), List());
  EXPECT_EQ(slice({-99, {}, -1}), List());
  EXPECT_EQ(slice({kLowest, kHighest, kHighest}), List({0}));
  EXPECT_EQ(slice({kHighest, kLowest, kLowest}), List({4}));
}

TEST(Views, ErrorsNameTheViewAndItsMember) {
  const auto apply = [](const View& view) {
    return ViewLayout(Layout::RowMajor(DType::kInt8, {3, 2}), Views{TransposeView{}, view});
  };
  EXPECT_TRUE(Refused(apply(ReshapeView{{4, -1}}), "views[1].reshape.shape", "the 6 elements"));
  EXPECT_TRUE(Refused(apply(ReshapeView{{-1, -1}}), "views[1].reshape.shape", "at most one"));
  EXPECT_TRUE(Refused(apply(ReshapeView{{0, -1}}), "views[1].reshape.shape", "anything"));
  EXPECT_TRUE(Refused(apply(ReshapeView{{-2, -3}}), "views[1].reshape.shape[0]", "negative"));
  EXPECT_TRUE(Refused(apply(TransposeView{Dims{0}}), "views[1].transpose.permutation", "rank 2"));
  EXPECT_TRUE(
      Refused(apply(TransposeView{Dims{1, -1}}), "views[1].transpose.permutation[1]", "repeated"));
  EXPECT_TRUE(
      Refused(apply(TransposeView{Dims{2, 0}}), "views[1].transpose.permutation[0]", "axis 2"));
  EXPECT_TRUE(Refused(apply(BroadcastView{{3, 3}}), "views[1].broadcast.shape", "(2, 3)"));
  EXPECT_TRUE(Refused(apply(BroadcastView{{int64_t{1} << 62, 2, 3}}), "views[1].broadcast.shape",
                      "overflows"));
  EXPECT_TRUE(Refused(apply(NarrowView{2, 0, 1}), "views[1].narrow.axis", "axis 2"));
  EXPECT_TRUE(Refused(apply(NarrowView{0, -1, 1}), "views[1].narrow.start", "-1"));
  EXPECT_TRUE(Refused(apply(NarrowView{1, 2, 2}), "views[1].narrow.length", "from 0 to 1"));
  EXPECT_TRUE(Refused(apply(SliceView{{{}, {}, {}}}), "views[1].slice.ranges", "3 ranges"));
  EXPECT_TRUE(Refused(apply(SliceView{{{{}, {}, 0}}}), "views[1].slice.ranges[0].step", "is 0"));
  EXPECT_TRUE(Refused(ViewLayout({}, Views(kMaxViews + 1, TransposeView{})), "views", "33 views"));
}

TEST(Views, AHugeGatheredTensorIsReadOnlyWhereAsked) {
  const std::vector<double> values = {1, 2, 3};
  const TensorView tensor = TensorView::Of(std::span(values), {3});
  const auto flat = [](int64_t rows) { return Views{BroadcastView{{rows, 3}}, ReshapeView{{-1}}}; };
  Views views = flat(int64_t{1} << 50);
  views.emplace_back(SliceView{{{-4, {}, 1}}});
  EXPECT_EQ(Doubles(ApplyViews(tensor, views).value()), std::vector<double>({3, 1, 2, 3}));
  EXPECT_TRUE(
      Refused(ApplyViews(tensor, flat(int64_t{1} << 60)), "views[1].reshape.shape", "overflows"));
}

}  // namespace
}  // namespace tenfold
