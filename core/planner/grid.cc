// A block starts as one chunk. It grows by whole chunks until it is worth a task, and shrinks again
// along the kept axes while its states are too large.
#include "tenfold/core/planner/grid.h"

#include <numeric>

#include "tenfold/core/graph/evaluator.h"
#include "tenfold/core/graph/source.h"
#include "tenfold/core/planner/memory_order.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::planner {
namespace {

using graph::NodePtr;

// Smaller or shallower blocks cost more to start and to merge than to copy together.
constexpr double kLeastBlockBytes = 512 << 10;
constexpr double kLeastDepth = 16;
constexpr double kLargeStateBytes = 64 << 10;
// Of a block along a tensor's innermost axis, so that whole cache lines and pages are used.
constexpr int64_t kLeastRun = 256;
// More cuts take long to plan, so blocks grow instead if they can.
constexpr int64_t kAmpleBlocksPerAxis = int64_t{1} << 14;
constexpr int64_t kMostBlocksPerAxis = int64_t{1} << 22;

class BlockSizer {
 public:
  BlockSizer(std::span<const NodePtr> arrays, const Dims& shape, const GridNeeds& needs,
             const GridLimits& limits)
      : arrays_(arrays),
        shape_(shape),
        needs_(needs),
        limits_(limits),
        grain_(graph::GrainOf(arrays, shape)),
        memory_order_(needs.order.empty() ? MemoryOrder(arrays, shape) : needs.order) {}

  absl::StatusOr<Grid> Choose() {
    StartWithOneChunk();
    Grow();
    Shrink();
    Dims order = memory_order_;
    std::ranges::stable_partition(order, [&](int64_t axis) { return !needs_.reduced[axis]; });
    if (needs_.split_labels == nullptr) {
      return CutAtChunks(arrays_, shape_, extents_, order, needs_.alignment);
    }

    const size_t axis = needs_.split_labels->axis();
    const int64_t reach = std::exchange(extents_[axis], shape_[axis]);
    TENFOLD_ASSIGN_OR_RETURN(Grid grid, CutAtChunks(arrays_, shape_, extents_, order));
    std::vector<int64_t>& cuts = grid.cuts[axis] = {0};
    while (cuts.back() < shape_[axis]) {
      cuts.push_back(std::ranges::upper_bound(label_cuts_, cuts.back() + reach)[-1]);
    }
    grid.Measure();
    return grid;
  }

 private:
  void StartWithOneChunk() {
    for (const int64_t extent : grain_.extents) extents_.push_back(std::max<int64_t>(extent, 1));
    const auto lengthen = [&](int64_t axis) {
      if (grain_.extents[axis] == 0) extents_[axis] = std::min(shape_[axis], kLeastRun);
    };
    bytes_per_element_ = grain_.decoded_bytes;
    for (const TensorView* tensor : LargeTensorsOf(arrays_)) {
      bytes_per_element_ += static_cast<double>(SizeOf(tensor->layout.dtype));
      lengthen(graph::AxesByStride(tensor->layout).back());
    }
    bytes_per_element_ = std::max<double>(bytes_per_element_, SizeOf(arrays_[0]->dtype));
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      const bool is_whole = needs_.whole_groups || needs_.split_labels != nullptr;
      if (is_whole && needs_.reduced[axis]) extents_[axis] = shape_[axis];
    }
    if (needs_.split_labels != nullptr) SpanWholeLabels(*needs_.split_labels);
    if (!needs_.alignment.empty()) Align();
  }

  // A block becomes whole chunks of the destination. While it stays small, it is also whole chunks
  // of the source.
  void Align() {
    for (size_t axis = 0; axis < shape_.size(); ++axis)
      extents_[axis] = Aligned(axis, extents_[axis]);
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      const int64_t chunk = std::max<int64_t>(grain_.extents[axis], 1);
      const int64_t both =
          SaturatingMultiply(extents_[axis], chunk / std::gcd(extents_[axis], chunk));
      const int64_t before = std::exchange(extents_[axis], std::min(both, shape_[axis]));
      if (4 * Elements() * bytes_per_element_ > static_cast<double>(limits_.block_bytes)) {
        extents_[axis] = before;
      }
    }
  }

  // The least extent from this one up that the alignment allows.
  [[nodiscard]] int64_t Aligned(size_t axis, int64_t extent) const {
    const int64_t step = needs_.alignment.empty() ? 1 : needs_.alignment[axis];
    return std::min(SaturatingMultiply(simd::CeilDiv(extent, step), step), shape_[axis]);
  }

  // The labels' axis may be cut where both a label and a chunk end.
  void SpanWholeLabels(const AxisLabels& labels) {
    const size_t axis = labels.axis();
    extents_[axis] = 1;
    for (const int64_t cut : labels.clean_cuts().subspan(1)) {
      if (cut < shape_[axis] && !needs_.is_reordered && grain_.extents[axis] > 1 &&
          graph::ChunkAt(arrays_, axis, cut).first != cut) {
        continue;
      }
      extents_[axis] = std::max(extents_[axis], cut - label_cuts_.back());
      label_cuts_.push_back(cut);
    }
  }

  void Grow() {
    const auto limit = static_cast<double>(limits_.block_bytes);
    const auto may_double = [&] { return 2 * HeldBytes() <= limit; };
    if (const AxisLabels* labels = needs_.split_labels) {
      const double depth = Points(true) / static_cast<double>(extents_[labels->axis()]) *
                           static_cast<double>(labels->largest_group());
      const auto least = static_cast<double>(4 * LeastElementsPerLabel(limits_.block_bytes));
      GrowWhile([&](size_t axis) {
        return !needs_.reduced[axis] && depth * Points(false) < least && may_double();
      });
    }
    const double least =
        std::max<double>({kLeastBlockBytes, static_cast<double>(needs_.least_block_bytes),
                          static_cast<double>(grain_.least_block_bytes)});
    GrowWhile([&](size_t) {
      return Elements() * bytes_per_element_ < std::min(least, limit / 2) && may_double();
    });
    GrowWhile([&](size_t axis) {
      return needs_.reduced[axis] && Points(true) < kLeastDepth && may_double();
    });
    // Each block clears and merges its groups' states, which many labels or bins make large.
    const auto merged = static_cast<double>(needs_.merged_bytes);
    const auto is_small = [&] {
      return may_double() && 2 * Elements() * bytes_per_element_ <= limit;
    };
    GrowWhile([&](size_t axis) {
      return needs_.reduced[axis] &&
             merged > std::max(kLargeStateBytes, Points(true) * bytes_per_element_) && is_small();
    });
    GrowWhile([&](size_t axis) {
      return shape_[axis] / extents_[axis] > kAmpleBlocksPerAxis && is_small();
    });
  }

  // Innermost axes first, by doubling.
  void GrowWhile(absl::FunctionRef<bool(size_t axis)> wants_more) {
    for (auto axis = memory_order_.rbegin(); axis != memory_order_.rend(); ++axis) {
      while (extents_[*axis] < shape_[*axis] && wants_more(*axis)) {
        extents_[*axis] += std::min(extents_[*axis], shape_[*axis] - extents_[*axis]);
      }
    }
  }

  // Outermost axes first, by halving. A block may always be one chunk.
  void Shrink() {
    const auto limit = static_cast<double>(limits_.block_bytes);
    const auto chunk = static_cast<double>(grain_.overhead_bytes);
    const auto halve_while = [&](int64_t axis, absl::FunctionRef<bool()> is_too_large) {
      const int64_t least =
          Aligned(axis, limits_.may_split_chunks ? 1 : std::max<int64_t>(grain_.extents[axis], 1));
      while (extents_[axis] > least && is_too_large()) {
        extents_[axis] = std::max(Aligned(axis, simd::CeilDiv(extents_[axis], 2)), least);
      }
    };
    for (const int64_t axis : memory_order_) {
      if (needs_.reduced[axis]) continue;
      halve_while(axis, [&] {
        return LastingBytes() > static_cast<double>(limits_.state_bytes) ||
               HeldBytes() > std::max(limit, chunk);
      });
    }
    if (needs_.whole_groups || needs_.split_labels != nullptr) return;
    for (const int64_t axis : memory_order_) {
      halve_while(axis, [&] { return HeldBytes() > std::max(limit, 2 * chunk); });
    }
  }

  // Of a block, on the reduced axes or on the kept ones.
  [[nodiscard]] double Points(bool reduced) const {
    double count = 1;
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      if (needs_.reduced[axis] == reduced) count *= static_cast<double>(extents_[axis]);
    }
    return count;
  }
  [[nodiscard]] double Elements() const { return static_cast<double>(ElementCount(extents_)); }
  [[nodiscard]] double HeldBytes() const {
    const bool is_sorted_later = needs_.split_labels != nullptr && !needs_.split_labels->are_runs();
    const double copied = needs_.is_reordered || is_sorted_later ? bytes_per_element_ : 0;
    return Elements() * std::max(static_cast<double>(grain_.held_bytes), copied);
  }
  [[nodiscard]] double LastingBytes() const {
    const bool has_whole_groups = std::ranges::all_of(memory_order_, [&](int64_t axis) {
      return !needs_.reduced[axis] || extents_[axis] == shape_[axis];
    });
    if (has_whole_groups || needs_.split_labels != nullptr) return 0;
    return Points(false) * static_cast<double>(needs_.lasting_bytes);
  }

  std::span<const NodePtr> arrays_;
  const Dims& shape_;
  const GridNeeds& needs_;
  const GridLimits& limits_;
  const graph::Grain grain_;
  const Dims memory_order_;
  double bytes_per_element_ = 0;  // That are decoded, or read in place.
  std::vector<int64_t> label_cuts_ = {0};
  Dims extents_;
};

}  // namespace

Grid Grid::Whole(const Dims& shape) {
  Grid grid{.order = graph::RowMajorOrder(shape.size())};
  for (const int64_t extent : shape) grid.cuts.push_back({0, extent});
  grid.Measure();
  return grid;
}

void Grid::Measure() {
  extents.assign(cuts.size(), 0);
  counts.clear();
  for (size_t axis = 0; axis < cuts.size(); ++axis) {
    counts.push_back(std::ssize(cuts[axis]) - 1);
    for (int64_t at = 0; at < counts[axis]; ++at) {
      extents[axis] = std::max(extents[axis], cuts[axis][at + 1] - cuts[axis][at]);
    }
  }
}

Dims Grid::PositionOf(int64_t number) const {
  Dims position(counts.size());
  for (auto axis = order.rbegin(); axis != order.rend(); number /= counts[*axis++]) {
    position[*axis] = number % counts[*axis];
  }
  return position;
}

graph::Box Grid::BoxAt(const Dims& position) const {
  graph::Box box;
  for (size_t axis = 0; axis < cuts.size(); ++axis) {
    box.origin.push_back(cuts[axis][position[axis]]);
    box.shape.push_back(cuts[axis][position[axis] + 1] - box.origin.back());
  }
  return box;
}

absl::StatusOr<Grid> CutAtChunks(std::span<const NodePtr> arrays, const Dims& shape,
                                 const Dims& extents, Dims order, const Dims& alignment) {
  Grid grid{.cuts = {shape.size(), {0}}, .order = std::move(order)};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] / extents[axis] > kMostBlocksPerAxis) {
      return InvalidField("tensor.shape", FormatShape(shape) + " is too large to be read");
    }
    for (int64_t start = 0; start < shape[axis]; grid.cuts[axis].push_back(start)) {
      const int64_t end = start + std::min(extents[axis], shape[axis] - start);
      const int64_t chunk = end < shape[axis] ? graph::ChunkAt(arrays, axis, end).first : end;
      start = chunk > start && (alignment.empty() || chunk % alignment[axis] == 0) ? chunk : end;
    }
  }
  grid.Measure();
  return grid;
}

absl::StatusOr<Grid> ChooseGrid(std::span<const NodePtr> arrays, const Dims& shape,
                                const GridNeeds& needs, const GridLimits& limits) {
  return BlockSizer(arrays, shape, needs, limits).Choose();
}

// A block first takes one chunk on each kept axis, or an even share of one, and then more chunks.
absl::StatusOr<Grid> GridOfGroups(std::span<const NodePtr> arrays, const Dims& shape,
                                  std::bitset<kMaxRank> reduced, int64_t most) {
  if (ElementCount(shape) == 0) return Grid::Whole(shape);
  const Dims order = MemoryOrder(arrays, shape);
  const Dims chunk = graph::GrainOf(arrays, shape).extents;
  Dims extents = shape;
  int64_t points = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    if (reduced[*axis]) continue;
    const int64_t whole = std::clamp<int64_t>(chunk[*axis], 1, shape[*axis]);
    extents[*axis] = simd::CeilDiv(whole, simd::CeilDiv(whole, most / points));
    points *= extents[*axis];
  }
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    if (reduced[*axis]) continue;
    points /= extents[*axis];
    const int64_t room = most / points;
    extents[*axis] = room >= shape[*axis] ? shape[*axis] : room - room % extents[*axis];
    points *= extents[*axis];
  }
  return CutAtChunks(arrays, shape, extents, order);
}

// Starting a sweep takes about as long as reducing 4,096 elements. Tiny blocks allow fewer.
int64_t LeastElementsPerLabel(int64_t block_bytes) {
  return std::clamp<int64_t>(block_bytes / 256, 1, 4096);
}

}  // namespace tenfold::planner
