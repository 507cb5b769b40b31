// A block starts as one chunk of the largest window, with all of the axes along which that is
// repeated. It then grows until its matrix product outweighs what each block costs besides: packing
// the other side again, and merging states.
#include "tenfold/core/planner/contraction_scan.h"

#include "tenfold/core/graph/window.h"
#include "tenfold/core/planner/memory_order.h"

namespace tenfold::planner {
namespace {

using engine::AxisSet;
using graph::Window;

constexpr double kLeastProductBlockBytes = 512 << 10;
constexpr double kFewProductLanes = 32;
constexpr double kAmpleProductLanes = 256;
constexpr double kAmpleProductDepth = 8192;
constexpr double kFewProductBlocks = 8;  // Fewer would leave threads idle.

graph::Nodes ArraysOfAll(std::span<const Reader> readers) {
  graph::Nodes arrays;
  for (const Reader& reader : readers) {
    arrays.insert(arrays.end(), reader.arrays.begin(), reader.arrays.end());
  }
  return arrays;
}

double BytesOfWindows(std::span<const Window* const> windows, const Dims& extents) {
  double total = 0;
  for (const Window* window : windows) {
    const graph::Grain& grain = window->source->grain();
    double bytes = std::max(static_cast<double>(grain.held_bytes), grain.decoded_bytes);
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      if (graph::SourceAxis(*window, axis)) bytes *= static_cast<double>(extents[axis]);
    }
    total += bytes;
  }
  return total;
}

class ContractionSizer {
 public:
  ContractionSizer(std::span<const Reader> readers, const GridLimits& limits)
      : limits_(limits),
        shape_(readers[0].shape()),
        reduced_(LeaderOf(readers).program->plan.reduced),
        arrays_(ArraysOfAll(readers)),
        windows_(graph::WindowsOf(arrays_)),
        main_(*LargestWindow(arrays_)),
        main_array_(graph::ArrayOf(main_, shape_)),
        order_(MemoryOrder({&main_array_, 1}, shape_)) {
    for (const Reader& reader : readers) {
      group_bytes_ += static_cast<double>(reader.program->bytes_per_group);
    }
  }

  absl::StatusOr<Grid> Choose(const engine::Contraction& contraction) {
    StartWithOneChunk();
    const auto limit = static_cast<double>(limits_.block_bytes);
    const double least = std::max(kLeastProductBlockBytes,
                                  static_cast<double>(main_.source->grain().least_block_bytes));
    Grow(AxisSet().set(), limit, [&] { return HeldBytes() < least; });
    const auto grow_to = [&](AxisSet axes, double points, double most_bytes) {
      Grow(axes, most_bytes,
           [&] { return Points(axes) < points && Blocks() >= kFewProductBlocks; });
    };
    for (const AxisSet side : {contraction.rows.axes, contraction.columns.axes}) {
      grow_to(side, kFewProductLanes, limit);
    }
    grow_to(reduced_, kAmpleProductDepth, limit / 2);
    for (const AxisSet side : {contraction.rows.axes, contraction.columns.axes}) {
      grow_to(side, kAmpleProductLanes, limit / 4);
    }
    Shrink();
    Dims order = order_;
    std::ranges::stable_partition(order, [&](int64_t axis) { return !reduced_[axis]; });
    return CutAtChunks({&main_array_, 1}, shape_, extents_, order);
  }

 private:
  // Windows on one source share what a block decodes, if they are whole where they differ.
  void StartWithOneChunk() {
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      const std::optional<size_t> along = graph::SourceAxis(main_, axis);
      const bool is_whole = !along || std::ranges::any_of(windows_, [&](const Window* other) {
        return graph::Rearrangement(main_, *other) && graph::SourceAxis(*other, axis) != along;
      });
      extents_.push_back(is_whole ? shape_[axis]
                                  : std::max<int64_t>(graph::ChunkExtent(main_, axis), 1));
    }
  }

  // Innermost axes first, by doubling.
  void Grow(AxisSet axes, double most_bytes, absl::FunctionRef<bool()> wants_more) {
    for (auto axis = order_.rbegin(); axis != order_.rend(); ++axis) {
      int64_t& extent = extents_[*axis];
      while (axes[*axis] && extent < shape_[*axis] && 2 * HeldBytes() <= most_bytes &&
             wants_more()) {
        extent += std::min(extent, shape_[*axis] - extent);
      }
    }
  }

  // Halves the longest kept axis that helps, and one that repeats the largest window only if no
  // other does. The strategy then holds a copy of what would be decoded again.
  void Shrink() {
    const double most_held =
        std::max(static_cast<double>(limits_.block_bytes),
                 2 * static_cast<double>(main_.source->grain().overhead_bytes));
    const auto excess = [&] {
      const bool has_whole_groups = std::ranges::all_of(
          order_, [&](int64_t axis) { return !reduced_[axis] || extents_[axis] == shape_[axis]; });
      const double lasting = has_whole_groups ? 0 : Points(~reduced_) * group_bytes_;
      return std::max(HeldBytes() - most_held, 0.0) +
             std::max(lasting - 2 * static_cast<double>(limits_.state_bytes), 0.0);
    };
    const auto halve = [&](int64_t axis) {
      const double before = excess();
      const int64_t chunk = limits_.may_split_chunks ? 1 : graph::ChunkExtent(main_, axis);
      const int64_t step = std::max<int64_t>(chunk, 1);
      const int64_t extent = extents_[axis];
      extents_[axis] = std::min(simd::RoundUp(simd::CeilDiv(extent, 2), step), extent);
      if (excess() < before) return true;
      extents_[axis] = extent;
      return false;
    };
    for (Dims axes = order_; excess() > 0;) {
      std::ranges::stable_sort(axes, std::greater(), [&](int64_t axis) {
        return std::tuple(!reduced_[axis], graph::SourceAxis(main_, axis).has_value(),
                          extents_[axis]);
      });
      if (std::ranges::none_of(axes, halve)) return;
    }
  }

  [[nodiscard]] double HeldBytes() const { return BytesOfWindows(windows_, extents_); }
  [[nodiscard]] double Points(AxisSet axes) const {
    double points = 1;
    for (const int64_t axis : order_)
      points *= axes[axis] ? static_cast<double>(extents_[axis]) : 1;
    return points;
  }
  [[nodiscard]] double Blocks() const {
    return static_cast<double>(ElementCount(shape_)) / Points(AxisSet().set());
  }

  const GridLimits& limits_;
  const Dims& shape_;
  const AxisSet reduced_;
  const graph::Nodes arrays_;
  const std::vector<const Window*> windows_;
  const Window& main_;
  const graph::NodePtr main_array_;
  const Dims order_;
  double group_bytes_ = 0;
  Dims extents_;
};

}  // namespace

std::optional<engine::Contraction> ContractionOf(const Reader& reader) {
  if (reader.program == nullptr) return std::nullopt;
  const Plan& plan = reader.program->plan;
  if (plan.labels || (!plan.second && !plan.weights)) return std::nullopt;
  return engine::ContractionOf(*reader.program, reader.operands());
}

const Window* LargestWindow(std::span<const graph::NodePtr> arrays) {
  const std::vector<const Window*> windows = graph::WindowsOf(arrays);
  const auto elements = [](const Window* window) { return graph::ElementsShown(*window); };
  return windows.empty() ? nullptr : *std::ranges::max_element(windows, {}, elements);
}

absl::StatusOr<Scan> CutContraction(std::span<const Reader> readers,
                                    const engine::Contraction& contraction,
                                    const GridLimits& limits) {
  const graph::Nodes arrays = ArraysOfAll(readers);
  const bool is_in_memory = LargestWindow(arrays) == nullptr;
  if (is_in_memory && readers.size() == 1) return Scan::Whole(readers[0]);
  Grid grid = Grid::Whole(readers[0].shape());
  if (!is_in_memory) {
    TENFOLD_ASSIGN_OR_RETURN(grid, ContractionSizer(readers, limits).Choose(contraction));
  }
  Scan scan = {.grid = std::make_shared<const Grid>(std::move(grid)),
               .grain = graph::GrainOf(arrays, readers[0].shape()),
               .is_contraction = true};
  for (const Reader& reader : readers) scan.members.push_back({reader, scan.grid});
  return scan;
}

int64_t ContractedBlockBytes(const Scan& scan) {
  graph::Nodes arrays;
  for (const Member& member : scan.members) {
    arrays.insert(arrays.end(), member.reader.arrays.begin(), member.reader.arrays.end());
  }
  const double bytes = BytesOfWindows(graph::WindowsOf(arrays), scan.grid->extents);
  return static_cast<int64_t>(std::min(bytes, 0x1p62));
}

}  // namespace tenfold::planner
