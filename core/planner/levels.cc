#include "tenfold/core/planner/levels.h"

#include "tenfold/core/graph/evaluation.h"
#include "tenfold/core/graph/window.h"
#include "tenfold/core/planner/demand.h"
#include "tenfold/core/planner/held_result.h"
#include "tenfold/core/planner/memory_order.h"
#include "tenfold/core/planner/streamed_result.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::planner {
namespace {

using graph::NodePtr;
using graph::Nodes;
using graph::Source;
using SourcePtr = std::shared_ptr<const Source>;

// Chunks of about `bytes` that do not cut `whole_axis`, and are long on the innermost axes.
Dims ChunksAlongWhole(const NodePtr& array, std::optional<size_t> whole_axis, int64_t bytes) {
  Dims chunk = array->shape;
  int64_t room = bytes / graph::PaintedBytes(*array) / (whole_axis ? chunk[*whole_axis] : 1);
  for (size_t axis = chunk.size(); axis-- > 0;) {
    if (axis == whole_axis) continue;
    chunk[axis] = std::clamp<int64_t>(room, 1, chunk[axis]);
    room /= chunk[axis];
  }
  return chunk;
}

// Works through a graph from its leaves up, and visits each source and each reduction once.
class Leveller {
 public:
  Leveller(std::span<const Reader> readers, int64_t task_bytes, const Context& context)
      : demands_(readers),
        context_(context),
        task_bytes_(task_bytes),
        room_(context.memory_bytes / 4 * 3) {}

  absl::Status Add(Reader reader) {
    Prerequisites before;
    TENFOLD_ASSIGN_OR_RETURN(reader.arrays, Resolve(reader.arrays, before));
    Place(std::move(reader), before);
    return absl::OkStatus();
  }

  std::vector<std::vector<Reader>> TakeLevels() && { return std::move(levels_); }

 private:
  // What some graphs need, and the first level that has all of it.
  struct Prerequisites {
    void Add(const Prerequisites& other) {
      level = std::max(level, other.level);
      needs.insert(other.needs.begin(), other.needs.end());
    }

    size_t level = 0;
    std::map<size_t, std::shared_ptr<Intermediate>> needs;  // By the order of their making.
  };

  // What takes the place of the elements of a source that lie in `box`. Null leaves them as they
  // are.
  struct Replacement {
    NodePtr array;
    graph::Box box;
    Prerequisites before;
  };

  struct Held {
    std::shared_ptr<HeldResult> result;
    Prerequisites before;
  };

  // Gives the prerequisites of those that use what the reader makes.
  Prerequisites Place(Reader reader, const Prerequisites& before) {
    for (const auto& [number, needed] : before.needs) reader.needs.push_back(needed);
    Prerequisites after = {before.level + 1, {{placed_++, reader.makes}}};
    levels_.resize(std::max(levels_.size(), before.level + 1));
    levels_[before.level].push_back(std::move(reader));
    return after;
  }

  absl::StatusOr<Nodes> Resolve(const Nodes& arrays, Prerequisites& before) {
    if (graph::WindowsOf(arrays).empty()) return arrays;
    absl::Status status = context_.check_stop ? context_.check_stop() : absl::OkStatus();
    const Dims& shape = arrays[0]->shape;
    Nodes resolved =
        graph::ReplaceWindows(arrays, shape, [&](const graph::Window& window) -> NodePtr {
          const Source& source = *window.source;
          if (ElementCount(shape) == 0) return graph::Filled(int64_t{0}, source.dtype(), shape);
          if (status.ok() && !replacements_.contains(&source)) status = ResolveSource(source);
          if (!status.ok()) return nullptr;
          const Replacement& known = replacements_.at(&source);
          if (known.array == nullptr) return nullptr;
          before.Add(known.before);
          return graph::Remap({&known.array, 1}, shape,
                              *graph::CoordinatesIn(window, known.box))[0];
        });
    if (!status.ok()) return status;
    return resolved;
  }

  absl::Status ResolveSource(const Source& source) {
    const Demand& demand = demands_.Of(source);
    Replacement found = {.box = demand.box};
    if (const auto* reduced = dynamic_cast<const graph::Reduced*>(&source)) {
      found.box = reduced->tensor.BoxOf(reduced->reduction->plan, demand.box);
      TENFOLD_RETURN_IF_ERROR(ResolveResult(demand, reduced->tensor, found));
    } else if (IsPlanned(source)) {
      Nodes inputs = demand.source->inputs();
      for (NodePtr& input : inputs) {
        TENFOLD_ASSIGN_OR_RETURN(const Nodes resolved, Resolve({input}, found.before));
        input = resolved[0];
      }
      SourcePtr made = demand.source->WithInputs(inputs);
      if (demand.wraps != demand.checks)
        made = Uncrossed(made, most_serial_bytes_, demand.wraps, found.before);
      if (SourcePtr cut = made->CutToFit(task_bytes_)) made = std::move(cut);
      found.array = graph::Leaf(made);
      if (graph::IsCheckpoint(source)) {
        if (demand.wraps != demand.checks)
          found.array = Copied(found.array, std::nullopt, demand.wraps, found.before);
        TENFOLD_RETURN_IF_ERROR(CheckNesting(Array(found.array), "graph"));
      }
    } else if (source.grain().storage != nullptr && demand.is_read_again() &&
               demand.wraps != demand.checks) {
      const NodePtr part = graph::Slice(graph::Leaf(demand.source), demand.box);
      // Results save more than a read, so they keep a quarter of the memory.
      if (DecodedCopy::BytesOf(part) <= room_ - context_.memory_bytes / 4) {
        found.array = Copied(part, std::nullopt, demand.wraps, found.before);
      }
    }
    replacements_[&source] = std::move(found);
    return absl::OkStatus();
  }

  absl::Status ResolveResult(const Demand& demand, graph::ResultTensor tensor, Replacement& found) {
    if (!held_.contains(&demand)) {
      const auto& [plan, input] = *demand.reduction;
      TENFOLD_ASSIGN_OR_RETURN(const Nodes nodes,
                               Resolve(graph::Reduced::NodesOf(input), found.before));
      const auto reduction = std::make_shared<const BoundReduction>(
          BoundReduction{plan, graph::Reduced::WithNodes(input, nodes)});
      if (const SourcePtr streamed = StreamedIfBetter(reduction, tensor, demand.uses)) {
        found.array = graph::Leaf(Uncrossed(streamed, BlockBytes(), plan.wrap, found.before));
        if (demand.uses > 1) found.array = Copied(found.array, std::nullopt, false, found.before);
        return absl::OkStatus();
      }
      const auto result = std::make_shared<HeldResult>(reduction);
      TENFOLD_ASSIGN_OR_RETURN(const engine::Operands operands,
                               engine::OperandsOf(result->program(), reduction->input));
      Reader reader = Reader::Reducing(result->program(), operands);
      reader.makes = result;
      room_ -= std::min(room_, result->bytes());
      held_[&demand] = {result, Place(std::move(reader), found.before)};
    }
    const Held& held = held_.at(&demand);
    found.array = held.result->ArrayFor(tensor);
    found.before = held.before;
    return absl::OkStatus();
  }

  // Null if the result is better held.
  [[nodiscard]] SourcePtr StreamedIfBetter(const std::shared_ptr<const BoundReduction>& reduction,
                                           graph::ResultTensor tensor, int uses) const {
    const int64_t bytes = ResultBytes(reduction->plan);
    const bool fits = bytes <= room_;
    const bool is_small =
        bytes <= std::min(context_.memory_bytes / (fits ? 8 : 64), context_.block_bytes);
    if (is_small || (fits && uses > 1) || reduction->plan.group_count == 1 ||
        reduction->plan.group_size == 0) {
      return nullptr;
    }
    // Inside a task, moving windows would be planned again with too little memory for their halo.
    const graph::Grain input =
        graph::GrainOf(graph::Reduced::NodesOf(reduction->input), reduction->plan.shape);
    if (fits && input.needs_planning && input.overlaps && input.storage != nullptr) return nullptr;
    SourcePtr streamed = StreamedResult(reduction, tensor, context_);
    return fits && streamed->CrossedAxis(BlockBytes() / 4, task_bytes_) ? nullptr : streamed;
  }

  [[nodiscard]] int64_t BlockBytes() const {
    return std::clamp<int64_t>(context_.memory_bytes / 8, 1, context_.block_bytes);
  }

  // The source on copies of its inputs' windows, if it has a crossed axis and there is room.
  SourcePtr Uncrossed(const SourcePtr& source, int64_t block_bytes, bool wrap,
                      Prerequisites& before) {
    const std::optional<size_t> axis = source->CrossedAxis(block_bytes, task_bytes_);
    if (!axis) return source;
    const Prerequisites of_inputs = before;
    Nodes inputs = source->inputs();
    for (NodePtr& input : inputs) {
      input = graph::ReplaceWindows({&input, 1}, input->shape, [&](const graph::Window& window) {
        auto known = std::ranges::find_if(copies_, [&](const auto& copy) {
          return copy.axis == *axis && graph::ShowSameElements(copy.window, window);
        });
        if (known == copies_.end()) {
          Prerequisites after = of_inputs;
          NodePtr array = Copied(graph::DistinctPart(window, input->shape), axis, wrap, after);
          known = copies_.insert(known, {window, *axis, std::move(array), std::move(after)});
        }
        before.Add(known->before);
        return graph::Broadcast(known->array, input->shape);
      })[0];
    }
    return source->WithInputs(inputs);
  }

  // A copy that is held, or else spilled. If there is room for neither, the array itself.
  NodePtr Copied(const NodePtr& array, std::optional<size_t> whole_axis, bool wrap,
                 Prerequisites& before) {
    const int64_t bytes = DecodedCopy::BytesOf(array);
    std::shared_ptr<DecodedCopy> copy;
    if (bytes <= room_) {
      room_ -= bytes;
      copy = HeldCopy(array, MemoryOrder({&array, 1}, array->shape));
    } else if (HasRoomToSpill(context_.spill_directory, SaturatingAdd(spilled_bytes_, bytes))) {
      spilled_bytes_ += bytes;
      copy = SpilledCopy(array, context_.spill_directory,
                         ChunksAlongWhole(array, whole_axis, BlockBytes() / (whole_axis ? 4 : 64)));
    } else {
      return array;
    }
    Reader writer = Reader::Copying(array, wrap, copy);
    writer.makes = copy;
    before = Place(std::move(writer), before);
    return copy->array();
  }

  struct WindowCopy {
    graph::Window window;
    size_t axis;
    NodePtr array;
    Prerequisites before;
  };

  const Demands demands_;
  const Context& context_;
  const int64_t task_bytes_;
  // The largest chunk of a source that has only a few. In a large graph, other sources keep the
  // other threads busy.
  const int64_t most_serial_bytes_ =
      demands_.planned_count() < 8 ? std::min<int64_t>(8 << 20, BlockBytes()) : BlockBytes();
  int64_t room_;  // The memory that is left for holding.
  int64_t spilled_bytes_ = 0;
  size_t placed_ = 0;
  std::map<const Source*, Replacement> replacements_;
  std::map<const Demand*, Held> held_;
  std::vector<WindowCopy> copies_;
  std::vector<std::vector<Reader>> levels_;
};

}  // namespace

bool NeedLevels(std::span<const Reader> readers) {
  return std::ranges::any_of(readers, [](const Reader& reader) {
    return std::ranges::any_of(graph::WindowsOf(reader.arrays), [](const graph::Window* window) {
      return window->source->grain().needs_planning;
    });
  });
}

absl::StatusOr<std::vector<std::vector<Reader>>> LevelsOf(std::vector<Reader> readers,
                                                          int64_t task_bytes,
                                                          const Context& context) {
  if (!NeedLevels(readers)) {
    return std::vector<std::vector<Reader>>(readers.empty() ? 0 : 1, readers);
  }
  Leveller leveller(readers, task_bytes, context);
  for (const Reader& reader : readers) TENFOLD_RETURN_IF_ERROR(leveller.Add(reader));
  return std::move(leveller).TakeLevels();
}

}  // namespace tenfold::planner
