// A box of windows is fetched with its halo: the indices beyond it that they reach. The source's
// chunks are long enough along the axis for that to be a small share of the work. A cumulative
// chunk has all of the axis, unless that is very long and blocks can hand their totals on. Where
// such a chunk would be too large, as many whole maps are, the planner copies the input so that it
// can be cut across. With no room for a copy, chunks are cut across all the same, and the input is
// read again.
#include "tenfold/core/window/moving_source.h"

#include <cmath>

#include "tenfold/core/graph/signature.h"
#include "tenfold/core/planner/memory_order.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::window {
namespace {

using graph::Box;
using graph::NodePtr;
using graph::Reduced;
using SourcePtr = std::shared_ptr<const graph::Source>;

// Starting a block takes about as long as sliding over 100 KiB.
constexpr int64_t kLeastMovingBytes = 1 << 20;
// Beyond this many elements, a chunk saves memory rather than work.
constexpr int64_t kAmpleElements = 1 << 21;

int64_t CappedBytes(double bytes) {
  return static_cast<int64_t>(std::min(std::ceil(bytes), 0x1p60));
}

// All that a source is made of.
struct Design {
  Design(const Windows& given, Input operands, std::shared_ptr<PrefixTable> table,
         int64_t most_columns)
      : windows(given.Over(operands.values.shape())),
        input(std::move(operands)),
        prefixes(std::move(table)),
        of_input(graph::GrainOf(Reduced::NodesOf(input), shape())),
        order(planner::MemoryOrder(Reduced::NodesOf(input), shape())),
        chunk(of_input.extents) {
    ChooseColumns(most_columns);
    const bool slides = Method::KindOf(windows.plan, windows.plan.outputs[0].op).has_value();
    if (windows.is_cumulative && prefixes == nullptr) ChoosePrefixes();
    halo = !windows.is_cumulative ? windows.reach.width() - 1
           : prefixes != nullptr  ? prefixes->cell_extent()
                                  : extent();
    if (slides) halo = std::min(halo, extent() - 1);
    ChooseLength();
    reader = slides ? SlidingReader(windows, input, order, prefixes)
                    : StridedReader(windows, input, order);
  }

  [[nodiscard]] const Dims& shape() const { return input.values.shape(); }
  [[nodiscard]] size_t axis() const { return windows.reach.axis; }
  [[nodiscard]] int64_t extent() const { return shape()[axis()]; }

  // Where the input may be cut anywhere, a chunk has enough columns for whole vectors and cache
  // lines.
  void ChooseColumns(int64_t most) {
    int64_t wanted = std::cmp_equal(order.back(), axis()) ? 16 : 256;
    for (auto other = order.rbegin(); other != order.rend(); ++other) {
      if (std::cmp_equal(*other, axis())) continue;
      int64_t& count = chunk[*other];
      if (count == 0) count = std::clamp<int64_t>(wanted / columns, 1, shape()[*other]);
      count = simd::CeilDiv(count, simd::CeilDiv(count, most / columns));
      columns *= count;
    }
  }

  void ChoosePrefixes() {
    const int64_t cell = columns < 16 ? 1 << 16 : 1 << 13;
    if (extent() > 2 * cell && Method(windows.plan, input).has_carries()) {
      prefixes = std::make_shared<PrefixTable>(cell);
    }
  }

  void ChooseLength() {
    const int64_t stored = std::max<int64_t>(of_input.extents[axis()], 1);
    int64_t& length = chunk[axis()];
    if (windows.is_cumulative) {
      length = prefixes != nullptr ? simd::RoundUp(stored, prefixes->cell_extent()) : extent();
    } else {
      // A few columns are folded into lanes, and each of those has a halo.
      const int64_t most = (columns < 16 ? 128 : 12) * halo;
      length = simd::RoundUp(std::max<int64_t>(std::clamp(kAmpleElements / columns, halo, most), 1),
                             stored);
      if (stored == 1) length = simd::CeilDiv(extent(), std::max<int64_t>(extent() / length, 1));
    }
    length = std::min(length, extent());
  }

  [[nodiscard]] graph::Grain MakeGrain() const {
    const OutputPlan& output = windows.plan.outputs[0];
    graph::Grain grain = of_input;
    grain.extents = windows.tensor.BoxOf(windows.plan, {chunk, chunk}).shape;
    const int64_t length = chunk[axis()];
    Dims needed = chunk;
    needed[axis()] = length + std::min(halo, extent() - length);
    const double share = static_cast<double>(needed[axis()]) / static_cast<double>(length);
    const double padded_share = 1 + static_cast<double>(halo) / static_cast<double>(length);
    const auto slots = static_cast<double>(output.width);
    const double each = share * static_cast<double>(of_input.held_bytes) +
                        padded_share * static_cast<double>(reader->bytes_per_element()) +
                        slots * static_cast<double>(SizeOf(output.dtype) + 1);
    grain.held_bytes = CappedBytes(each / slots);
    grain.decoded_bytes =
        std::max<double>(of_input.decoded_bytes, SizeOf(windows.plan.dtype)) / slots;
    for (size_t other = 0; other < chunk.size(); ++other) {
      if (other == axis() || of_input.extents[other] <= chunk[other]) continue;
      grain.decoded_bytes *=
          static_cast<double>(simd::CeilDiv(of_input.extents[other], chunk[other]));
    }
    // A box that skips indices, or is shorter than a chunk, still takes about as much as one.
    double overhead = each * static_cast<double>(ElementCount(chunk));
    if (prefixes != nullptr) {
      const int64_t carries = 2 * (ElementCount(shape()) / prefixes->cell_extent());
      overhead += static_cast<double>(carries) * sizeof(Carry);
    }
    // A block grows from a chunk along the innermost axes.
    for (auto inner = order.rbegin(); inner != order.rend(); ++inner) {
      const int64_t growth = simd::CeilDiv(kLeastMovingBytes, ElementCount(needed));
      needed[*inner] = std::min(shape()[*inner], needed[*inner] * growth);
    }
    grain.overhead_bytes =
        SaturatingAdd(grain.overhead_bytes,
                      CappedBytes(overhead + static_cast<double>(reader->WorkingBytes(needed))));
    grain.least_block_bytes = std::max(grain.least_block_bytes, kLeastMovingBytes);
    grain.needs_planning = true;
    grain.overlaps |= length < extent();
    return grain;
  }

  Windows windows;
  Input input;
  std::shared_ptr<PrefixTable> prefixes;
  graph::Grain of_input;
  Dims order;
  Dims chunk;           // Of the windows, without the op's own axis.
  int64_t columns = 1;  // Of a chunk.
  int64_t halo = 0;
  std::unique_ptr<WindowReader> reader;
};

class Moving final : public graph::Source, public graph::Signed {
 public:
  explicit Moving(Design design)
      : Source(design.windows.tensor.dtype(design.windows.plan),
               design.windows.tensor.shape(design.windows.plan),
               design.windows.tensor.may_miss(design.windows.plan), design.MakeGrain()),
        design_(std::move(design)),
        first_axis_(design_.windows.tensor.own_axis(design_.windows.plan) == 0 ? 1 : 0) {}

  static SourcePtr Of(const Windows& windows, Input input,
                      std::shared_ptr<PrefixTable> prefixes = nullptr,
                      int64_t most_columns = kSaturated) {
    return std::make_shared<Moving>(
        Design(windows, std::move(input), std::move(prefixes), most_columns));
  }

  [[nodiscard]] Range ChunkAt(size_t axis, int64_t index) const override {
    const size_t from = axis - first_axis_;
    const bool is_inputs = from < design_.chunk.size() &&
                           design_.chunk[from] == design_.of_input.extents[from] &&
                           (from != design_.axis() || !design_.windows.is_cumulative);
    return is_inputs ? graph::ChunkAt(inputs(), from, index) : Source::ChunkAt(axis, index);
  }
  [[nodiscard]] int64_t stored_elements() const override { return graph::StoredElements(inputs()); }
  [[nodiscard]] graph::Nodes inputs() const override { return Reduced::NodesOf(design_.input); }
  [[nodiscard]] graph::Signature signature() const override {
    const auto& [plan, reach, is_cumulative, tensor] = design_.windows;
    const auto& [axis, before, after] = reach;
    const auto& [output, part] = tensor;
    return {.kind = is_cumulative ? "cumulative" : "rolling",
            .numbers = {static_cast<int64_t>(axis), before, after, static_cast<int64_t>(output),
                        static_cast<int64_t>(part)},
            .plan = &plan};
  }
  [[nodiscard]] SourcePtr WithInputs(const graph::Nodes& inputs) const override {
    return Of(design_.windows, Reduced::WithNodes(design_.input, inputs), design_.prefixes);
  }

  // The windows in its halo are cut short, and nobody reads them.
  [[nodiscard]] std::optional<Part> Narrowed(const Box& box) const override {
    const Windows& windows = design_.windows;
    const Box needed =
        windows.InputOf(windows.tensor.GroupsOf(windows.plan, box), design_.extent());
    if (needed.shape == design_.shape()) return std::nullopt;
    const bool has_all_columns = ElementCount(needed.shape) / needed.shape[design_.axis()] ==
                                 ElementCount(design_.shape()) / design_.extent();
    return Part{Of(windows, Reduced::WithNodes(design_.input, graph::Slice(inputs(), needed)),
                   has_all_columns ? design_.prefixes : nullptr),
                windows.tensor.BoxOf(windows.plan, needed).origin};
  }

  [[nodiscard]] std::optional<size_t> CrossedAxis(int64_t block_bytes,
                                                  int64_t task_bytes) const override {
    const int64_t stored = design_.of_input.extents[design_.axis()];
    const int64_t chunks = ElementCount(shape()) / ElementCount(grain().extents);
    // Few chunks would leave threads idle, and the more so if each waits for a long halo.
    const bool are_few = chunks < (2 * design_.halo > design_.chunk[design_.axis()] ? 8 : 4);
    const bool is_poor = ChunkBytes() > (are_few ? std::min(block_bytes, task_bytes) : task_bytes);
    const bool gains = stored > 0 && design_.columns > 1 &&
                       SaturatingAdd(design_.chunk[design_.axis()], design_.halo) / 2 > stored;
    // A spilled copy is read in chunks that have all of the axis.
    const bool fits = design_.extent() <= task_bytes / std::max<int64_t>(grain().held_bytes, 1);
    return is_poor && gains && fits ? std::optional(design_.axis()) : std::nullopt;
  }

  [[nodiscard]] SourcePtr CutToFit(int64_t task_bytes) const override {
    if (ChunkBytes() <= task_bytes) return nullptr;
    SourcePtr cut;
    for (int64_t columns = design_.columns / 2; columns > 0; columns /= 2) {
      cut = Of(design_.windows, design_.input, design_.prefixes, columns);
      if (static_cast<const Moving&>(*cut).ChunkBytes() <= task_bytes) break;
    }
    return cut;
  }

 private:
  [[nodiscard]] int64_t ChunkBytes() const {
    return SaturatingMultiply(ElementCount(grain().extents), grain().held_bytes);
  }

  [[nodiscard]] Range PieceAt(size_t axis, int64_t /*index*/) const override {
    return {0, shape()[axis]};
  }

  [[nodiscard]] std::vector<graph::Pending<NodePtr>> FetchPieces(
      std::span<const Box> pieces, const graph::FetchOptions& options) const override {
    // The steps inside the input follow the reduction's own `wrap`.
    const auto own = std::make_shared<graph::FetchOptions>(options);
    own->wrap = design_.windows.plan.wrap;
    const Box& box = pieces[0];
    const graph::Destination* offered = options.destination;
    if (offered != nullptr && (offered->source != this || offered->box != box))
      own->destination = nullptr;
    const size_t axis = design_.axis() + first_axis_;
    const int64_t per_part = simd::CeilDiv(grain().extents[axis], box.step(axis));
    if (box.step(axis) == 1 || box.shape[axis] <= per_part) return {FetchDensely(box, own)};
    // The windows that a step skips are computed too, so a chunk of them is taken at a time.
    return {[=, this]() -> absl::StatusOr<NodePtr> {
      own->arrivals = nullptr;
      const graph::Canvas canvas(dtype(), box.shape, graph::RowMajorOrder(box.shape.size()),
                                 may_miss());
      for (int64_t done = 0; done < box.shape[axis]; done += per_part) {
        Box part = box;
        part.origin[axis] += done * box.step(axis);
        part.shape[axis] = std::min(per_part, box.shape[axis] - done);
        TENFOLD_ASSIGN_OR_RETURN(const NodePtr array, FetchDensely(part, own)());
        TENFOLD_RETURN_IF_ERROR(
            canvas.Paint(array, false, done * canvas.strides()[axis], canvas.strides()));
      }
      return canvas.array();
    }};
  }

  [[nodiscard]] graph::Pending<NodePtr> FetchDensely(
      const Box& box, const std::shared_ptr<graph::FetchOptions>& options) const {
    const Windows& windows = design_.windows;
    Box dense = windows.tensor.GroupsOf(windows.plan, box);
    dense.steps.resize(dense.shape.size(), 1);
    dense.shape[design_.axis()] = dense.last(design_.axis()) - dense.origin[design_.axis()] + 1;
    dense.steps[design_.axis()] = 1;
    const Box computed = windows.tensor.BoxOf(windows.plan, dense);
    Box wanted = box;
    wanted.steps.resize(box.shape.size(), 1);
    for (size_t axis = 0; axis < box.shape.size(); ++axis) {
      wanted.origin[axis] -= computed.origin[axis];
      wanted.steps[axis] /= computed.step(axis);
    }
    return [options, wanted,
            pending = design_.reader->Fetch(dense, *options)]() -> absl::StatusOr<NodePtr> {
      TENFOLD_ASSIGN_OR_RETURN(const NodePtr array, pending());
      return graph::Slice(array, wanted);
    };
  }

  Design design_;
  size_t first_axis_;  // Of the result, that is one of the input's.
};

}  // namespace

NodePtr MovingArray(const Windows& windows, const Input& input) {
  if (ElementCount(input.values.shape()) > 0) return graph::Leaf(Moving::Of(windows, input));
  const Plan plan = windows.Over(input.values.shape()).plan;
  const auto none = [&](DType dtype) {
    return graph::Filled(int64_t{0}, dtype, windows.tensor.shape(plan));
  };
  return graph::Masked(none(windows.tensor.dtype(plan)),
                       windows.tensor.may_miss(plan) ? none(DType::kBool) : nullptr);
}

}  // namespace tenfold::window
