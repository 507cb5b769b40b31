// A box of points is fetched by sorting them by chunk, fetching the box around each chunk's points,
// and gathering from that. A list that comes back to its chunks would decode them again in each
// block. So it becomes two selections: one of its distinct points, in the order of their chunks, of
// which the planner makes a copy, and one from that copy.
#include "tenfold/core/graph/selection.h"

#include <cmath>

#include "tenfold/core/graph/counting_order.h"
#include "tenfold/core/graph/signature.h"
#include "tenfold/core/graph/window.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::graph {
namespace {

// Where any cut is as good as another, points are fetched together within about this many elements.
constexpr int64_t kElementsPerCell = 1 << 16;

template <typename Numbers>
Points Subset(const Points& points, const Numbers& numbers) {
  Points subset = {points.axes};
  for (const std::vector<int64_t>& indices : points.indices) {
    std::vector<int64_t>& kept = subset.indices.emplace_back();
    kept.reserve(std::size(numbers));
    for (const int64_t number : numbers) kept.push_back(indices[number]);
  }
  return subset;
}

std::vector<int64_t> Counting(int64_t first, int64_t count, int64_t step = 1) {
  std::vector<int64_t> numbers(count);
  for (int64_t i = 0; i < count; ++i) numbers[i] = first + i * step;
  return numbers;
}

// Narrows `box` to the points on their axes, and has them count from its origin.
Box BoxAround(Points& points, Box box) {
  for (size_t i = 0; i < points.axes.size(); ++i) {
    const auto [low, high] = std::ranges::minmax(points.indices[i]);
    box.origin[points.axes[i]] = low;
    box.shape[points.axes[i]] = high - low + 1;
    if (!box.steps.empty()) box.steps[points.axes[i]] = 1;
    for (int64_t& index : points.indices[i]) index -= low;
  }
  return box;
}

// For each point, the row-major position of its chunk's first index on the points' axes. Where the
// array has no chunks, `plain_extent` indices count as one.
std::vector<int64_t> ChunkKeys(const NodePtr& array, const Points& points, int64_t plain_extent) {
  const Dims extents = GrainOf({&array, 1}, array->shape).extents;
  std::vector<int64_t> keys(points.size());
  for (size_t i = 0; i < points.axes.size(); ++i) {
    const int64_t axis = points.axes[i];
    const int64_t regular = extents[axis] == 0 ? plain_extent : extents[axis] == 1 ? 1 : 0;
    Range chunk;
    for (size_t at = 0; at < keys.size(); ++at) {
      const int64_t index = points.indices[i][at];
      if (index < chunk.first || index >= chunk.first + chunk.count) {
        chunk = regular > 0 ? Range{index - index % regular, regular}
                            : ChunkAt({&array, 1}, axis, index);
      }
      keys[at] = keys[at] * array->shape[axis] + chunk.first;
    }
  }
  return keys;
}

bool IsSamePoint(const Points& points, int64_t a, int64_t b) {
  return std::ranges::all_of(points.indices, [&](const auto& each) { return each[a] == each[b]; });
}

// The points' numbers by key, and then by position.
std::vector<int64_t> OrderOf(const Points& points, std::span<const int64_t> keys) {
  std::vector<int64_t> order = Counting(0, points.size());
  const auto comes_first = [&](int64_t a, int64_t b) {
    if (keys[a] != keys[b]) return keys[a] < keys[b];
    for (const std::vector<int64_t>& indices : points.indices) {
      if (indices[a] != indices[b]) return indices[a] < indices[b];
    }
    return a < b;
  };
  if (std::ranges::is_sorted(order, comes_first)) return order;
  if (points.axes.size() == 1) {  // Then keys rise with indices.
    const auto index = [&](int64_t number) { return points.indices[0][number]; };
    if (auto counted = OrderByCounting(points.size(), index)) return *std::move(counted);
  }
  std::ranges::sort(order, comes_first);
  return order;
}

class Selection final : public Transform, public Signed {
 public:
  // `visits` is where each run of points in one chunk begins, and then their number. It is empty if
  // the input has no windows, or if it `repeats`.
  Selection(const NodePtr& input, Points points, std::vector<int64_t> visits, bool repeats)
      : Transform(input, points.ShapeFrom(input->shape), GrainFor(input, points, visits, repeats)),
        points_(std::move(points)),
        visits_(std::move(visits)),
        repeats_(repeats) {}

  static std::shared_ptr<const Source> Of(const NodePtr& array, Points points);

  [[nodiscard]] Signature signature() const override {
    return {"selection", {points_.axes.begin(), points_.axes.end()}, points_.indices};
  }
  [[nodiscard]] Range ChunkAt(size_t axis, int64_t index) const override {
    if (std::ranges::count(points_.axes, axis) == 0)
      return graph::ChunkAt({&input(), 1}, axis, index);
    if (std::cmp_not_equal(axis, points_.axes[0]) || visits_.empty()) return {index, 1};
    const auto end = std::ranges::upper_bound(visits_, index);
    return {end[-1], end[0] - end[-1]};
  }
  [[nodiscard]] std::shared_ptr<const Source> WithInputs(const Nodes& inputs) const override {
    return Of(inputs[0], points_);
  }
  [[nodiscard]] std::optional<Part> Narrowed(const Box& box) const override {
    Points points = PointsIn(box);
    const Box around = BoxAround(points, box);
    if (around.shape == input()->shape && box.shape == shape()) return std::nullopt;
    return Part{Of(Slice(input(), around), std::move(points)), box.origin};
  }
  [[nodiscard]] bool skips_chunks() const override { return true; }
  [[nodiscard]] std::optional<size_t> CrossedAxis(int64_t /*block_bytes*/,
                                                  int64_t /*task_bytes*/) const override {
    return repeats_ ? std::optional<size_t>(points_.axes[0]) : std::nullopt;
  }

 private:
  static Grain GrainFor(const NodePtr& input, const Points& points, std::span<const int64_t> visits,
                        bool repeats) {
    Grain grain = GrainOf({&input, 1}, input->shape);
    double fetched = 1;  // Indices for each point.
    for (const int64_t axis : points.axes) {
      fetched *= static_cast<double>(std::max<int64_t>(std::exchange(grain.extents[axis], 1), 1));
    }
    int64_t& extent = grain.extents[points.axes[0]];
    for (size_t i = 1; i < visits.size(); ++i) extent = std::max(extent, visits[i] - visits[i - 1]);
    fetched = std::max(fetched / static_cast<double>(extent), 1.0);
    grain.decoded_bytes *= fetched;
    grain.overhead_bytes =
        SaturatingAdd(grain.overhead_bytes, SaturatingMultiply(grain.held_bytes, kElementsPerCell));
    // Each point also has its place in a few lists while it is fetched.
    const int64_t per_point = ElementCount(points.ShapeFrom(input->shape)) / points.size();
    const int64_t listed = simd::CeilDiv(64 * std::ssize(points.axes), per_point);
    int64_t copied = 2 * PaintedBytes(*input) + listed;
    ForEachNode({&input, 1}, [&](const NodePtr& node) {
      if (node->step() == nullptr) copied += SizeOf(node->dtype);
    });
    grain.held_bytes = static_cast<int64_t>(std::min(
        static_cast<double>(grain.held_bytes) * fetched + static_cast<double>(copied), 0x1p60));
    grain.needs_planning |= repeats;
    return grain;
  }

  [[nodiscard]] Points PointsIn(const Box& box) const {
    const int64_t axis = points_.axes[0];
    return Subset(points_, Counting(box.origin[axis], box.shape[axis], box.step(axis)));
  }

  [[nodiscard]] Pending<NodePtr> FetchAround(Points points, const Box& box,
                                             const FetchOptions& options) const {
    const Box around = BoxAround(points, box);
    return [points = std::move(points),
            pending = FetchBox(input(), around, options)]() -> absl::StatusOr<NodePtr> {
      TENFOLD_ASSIGN_OR_RETURN(const NodePtr fetched, pending());
      return Gather(fetched, points);
    };
  }

  [[nodiscard]] Pending<NodePtr> FetchWhole(const Box& box,
                                            const FetchOptions& options) const override {
    Points points = PointsIn(box);
    if (visits_.empty() && !repeats_) return FetchAround(std::move(points), box, options);

    const int64_t axis = points.axes[0];
    const auto indices_per_cell = static_cast<double>(kElementsPerCell * points.size()) /
                                  static_cast<double>(ElementCount(box.shape));
    const auto plain_extent = static_cast<int64_t>(
        std::pow(indices_per_cell, 1.0 / static_cast<double>(points.axes.size())));
    const std::vector<int64_t> keys =
        ChunkKeys(input(), points, std::max<int64_t>(plain_extent, 1));
    const std::vector<int64_t> order = OrderOf(points, keys);
    const auto goes_with = [&](int64_t a, int64_t b) {
      const bool is_next =
          points.axes.size() == 1 && points.indices[0][b] == points.indices[0][a] + 1;
      return keys[a] == keys[b] || is_next;
    };
    std::vector<Pending<NodePtr>> parts;
    for (size_t first = 0, end = 0; first < order.size(); first = end) {
      for (++end; end < order.size() && goes_with(order[end - 1], order[end]);) ++end;
      if (end - first == order.size()) return FetchAround(std::move(points), box, options);
      parts.push_back(
          FetchAround(Subset(points, std::span(order).subspan(first, end - first)), box, options));
    }
    Points unsorted = {{axis}, {std::vector<int64_t>(order.size())}};
    for (int64_t rank = 0; rank < std::ssize(order); ++rank)
      unsorted.indices[0][order[rank]] = rank;
    return [=, this, &options]() mutable -> absl::StatusOr<NodePtr> {
      const Canvas canvas(dtype(), box.shape, RowMajorOrder(box.shape.size()), may_miss());
      int64_t offset = 0;
      for (Pending<NodePtr>& pending : parts) {
        if (options.check_stop) TENFOLD_RETURN_IF_ERROR(options.check_stop());
        TENFOLD_ASSIGN_OR_RETURN(const NodePtr part, std::exchange(pending, nullptr)());
        TENFOLD_RETURN_IF_ERROR(canvas.Paint(part, options.wrap, offset, canvas.strides()));
        offset += part->shape[axis] * canvas.strides()[axis];
      }
      return Gather(canvas.array(), unsorted);
    };
  }

  Points points_;
  std::vector<int64_t> visits_;
  bool repeats_;
};

std::shared_ptr<const Source> Selection::Of(const NodePtr& array, Points points) {
  const auto make = [](const NodePtr& input, Points& list, std::vector<int64_t> visits,
                       bool repeats) {
    return std::make_shared<Selection>(input, std::move(list), std::move(visits), repeats);
  };
  if (WindowsOf({&array, 1}).empty()) return make(array, points, {}, false);
  const int64_t axis = points.axes[0];
  // So long a list must repeat, and is taken to name most of the axis without being sorted to see.
  constexpr int64_t kMostSorted = 1 << 20;
  if (points.axes.size() == 1 && points.size() > std::max(2 * array->shape[axis], kMostSorted)) {
    return make(array, points, {}, true);
  }
  const std::vector<int64_t> keys = ChunkKeys(array, points, 1);
  std::vector<int64_t> visits;
  for (int64_t at = 0; at < points.size(); ++at) {
    if (at == 0 || keys[at] != keys[at - 1]) visits.push_back(at);
  }
  std::vector<int64_t> distinct;
  Points ranks = {{axis}, {std::vector<int64_t>(points.size())}};
  int64_t chunks = 0;
  for (const int64_t number : OrderOf(points, keys)) {
    chunks += distinct.empty() || keys[distinct.back()] != keys[number] ? 1 : 0;
    if (distinct.empty() || !IsSamePoint(points, distinct.back(), number))
      distinct.push_back(number);
    ranks.indices[0][number] = std::ssize(distinct) - 1;
  }
  // A few visits more, as when an array is padded with its other end, are not worth a copy.
  if (std::ssize(visits) <= chunks + chunks / 4 + 2 && points.size() <= 2 * std::ssize(distinct)) {
    visits.push_back(points.size());
    return make(array, points, std::move(visits), false);
  }
  if (points.axes.size() == 1 && std::ssize(distinct) == array->shape[axis]) {
    return make(array, points, {}, true);
  }
  return make(Leaf(Of(array, Subset(points, distinct))), ranks, {}, true);
}

}  // namespace

NodePtr Selected(const NodePtr& array, Points points) {
  const Dims shape = points.ShapeFrom(array->shape);
  bool varies = false;
  const auto repeated = [&](Layout layout) {
    for (const int64_t axis : points.axes) {
      varies |= layout.shape[axis] > 1 && layout.strides[axis] != 0;
      layout.strides[axis] = 0;
    }
    layout.shape = shape;
    return std::optional(layout);
  };
  NodePtr constant = MapLayouts(array, shape, repeated);
  if (!varies || ElementCount(shape) == 0) return constant;
  return Leaf(Selection::Of(array, std::move(points)));
}

}  // namespace tenfold::graph
