// Graphs of reductions and rearrangements, drawn at random, have the bits of storing each node.
#include <filesystem>

#include "tenfold/core/engine/reduce.h"
#include "tenfold/core/graph/rearrange.h"
#include "tests/core/engine/chunks.h"

namespace tenfold {
namespace {

// One node, made once of lazy inputs and once of stored ones.
struct BothWays {
  Array lazy;
  Array stored;
};

Array StoredCopy(const Array& array) {
  const Result read = Read(array).value();
  const Array values = read.outputs[0].values.view();
  return read.missing ? WithMask(values, read.missing->view(), "").value() : values;
}

using NodeMaker = std::function<Array(const Array&)>;

Array ResultNode(const ReduceSpec& spec, const Input& input) {
  return ResultOf(std::make_shared<const BoundReduction>(Bind(spec, input).value()));
}

// Sorted or periodic codes along `axis`, of which some may not occur.
std::vector<int64_t> DrawCodes(Random& random, int64_t extent) {
  const int64_t length = random.Between(1, 6);
  const bool is_periodic = random.OneIn(2);
  std::vector<int64_t> codes(extent);
  for (int64_t i = 0; i < extent; ++i) codes[i] = is_periodic ? i % length : i / length * 2;
  return codes;
}

Array LabelArray(const std::vector<int64_t>& codes, int64_t axis, size_t rank) {
  Dims shape(rank, 1);
  shape[axis] = std::ssize(codes);
  Tensor labels(DType::kInt64, shape);
  std::ranges::copy(codes, labels.mutable_values<int64_t>().begin());
  return labels.view();
}

NodeMaker DrawNode(Random& random, const Dims& shape) {
  const int64_t axis = random.Between(0, std::ssize(shape) - 1);
  const int64_t extent = shape[axis];
  const int64_t some = random.Between(1, extent);
  const std::vector<int64_t> codes = DrawCodes(random, extent);
  const Op op = std::array{Op::kMean, Op::kStd, Op::kMax, Op::kMedian}[random.Between(0, 3)];
  const ReduceSpec spec = {.ops = {op}, .axes = Dims{axis}, .keepdims = true};
  const auto by_label = [=](const Array& x) {
    return ResultNode(spec, {.values = x, .labels = LabelArray(codes, axis, shape.size())});
  };
  std::vector<int64_t> indices(random.Between(1, 2 * extent));
  for (int64_t& index : indices) index = random.Between(-extent, extent - 1);
  const auto mode = static_cast<Padding::Mode>(random.Between(0, 4));
  const std::vector<NodeMaker> makers = {
      by_label,
      [=](const Array& x) { return ResultNode(spec, {x}); },
      [=](const Array& x) {
        const std::array pair = {x, Take(by_label(x), {axis}, {codes}, "").value()};
        return ApplyStep("subtract", pair, {}, "").value();
      },
      [=](const Array& x) {
        Input input = {x};
        ReduceSpec of_windows = {{op}};
        EXPECT_TRUE(
            Coarsen({{{axis, some}}, Coarsening::Boundary::kPad}, input, of_windows, "").ok());
        return ResultNode(of_windows, input);
      },
      [=](const Array& x) {
        return ApplyViews(x, std::vector<View>{NarrowView{axis, extent - some, some}}).value();
      },
      [=](const Array& x) { return ApplyViews(x, std::vector<View>{TransposeView{}}).value(); },
      [=](const Array& x) { return Take(x, {axis}, {indices}, "").value(); },
      [=](const Array& x) { return Pad(x, {{{axis, 3, 1}}, mode}, "").value(); },
      [=](const Array& x) { return Shift(x, axis, -2, std::nullopt, "").value(); },
      [=](const Array& x) { return Diff(x, axis, std::min<int64_t>(extent - 1, 2), "").value(); }};
  return makers[random.Between(0, std::ssize(makers) - 1)];
}

TEST(Graphs, HaveTheBitsOfTheirNodesInAnyChunksThreadsAndMemory) {
  const std::string directory = std::filesystem::temp_directory_path();
  int spills = 0;
  for (int seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    Tensor values(DType::kFloat32,
                  {random.Between(1, 40), random.Between(1, 9), random.Between(1, 20)});
    for (float& value : values.mutable_values<float>())
      value = static_cast<float>(random.Between(-9999, 9999)) / 7;
    std::vector<BothWays> nodes = {{Disguised(random, values.view()), values.view()}};
    for (int64_t left = random.Between(1, 5); left > 0; --left) {
      const NodeMaker make = DrawNode(random, nodes.back().stored.shape());
      nodes.push_back({make(nodes.back().lazy), StoredCopy(make(nodes.back().stored))});
    }
    const std::array wanted = {nodes.back(), nodes[random.Between(0, std::ssize(nodes) - 1)]};
    for (const int64_t memory : {1 << 30, 12 << 10}) {
      Context context = OnThreads(static_cast<int>(random.Between(1, 3)));
      context.memory_bytes = memory;
      if (!random.OneIn(3)) context.spill_directory = directory;
      Computation computation(std::vector{wanted[0].lazy, wanted[1].lazy}, context);
      spills += computation.Explain().spilled_bytes > 0 ? 1 : 0;
      const auto results = std::move(computation).Run();
      for (size_t i = 0; i < wanted.size(); ++i)
        EXPECT_EQ(BitDifference(results[i], Read(wanted[i].stored)), "");
    }
  }
  EXPECT_GE(spills, 3);
}

}  // namespace
}  // namespace tenfold
