#include "tenfold/core/graph/evaluator.h"

#include <numeric>

#include "absl/strings/str_format.h"
#include "tenfold/core/graph/key_index.h"
#include "tenfold/core/simd/convert.h"
#include "tenfold/core/simd/lookahead.h"
#include "tenfold/core/simd/transpose.h"
#include "tenfold/core/tensor/saturating.h"
#include "tenfold/core/tensor/storage_meter.h"

namespace tenfold::graph {
namespace {

using simd::StagedTile;
using simd::Tile;

// Elements at most this far apart are picked out of whole vectors.
constexpr int64_t kNearElements = 4;

bool GatherByVectors(const std::byte* memory, const ElementMatrix& matrix, std::byte* out,
                     int64_t pitch) {
  const auto& [lines, columns, size, start, span, line_span] = matrix;
  if (lines.listed != nullptr || columns.listed != nullptr || columns.step <= 0) return false;
  if (lines.step == size && lines.count > 1 && columns.step != size) {
    simd::Transpose({memory, columns.step, columns.count, lines.count, true}, size, out, pitch);
    return true;
  }
  if (columns.step == size || columns.step > kNearElements * size ||
      matrix.line_bytes() < simd::kVectorBytes) {
    return false;
  }
  const std::byte* first = memory + (lines.first + columns.first - start);
  simd::CloseGaps({first, lines.step, lines.count, columns.count, true}, columns.step, size, out,
                  pitch);
  return true;
}

// In place where the layout and the source allow. Lines that are all alike are read once.
absl::StatusOr<Tile> ReadTile(const TensorView& tensor, const Addressing& addressing,
                              const TileRequest& request, Gatherer& gatherer,
                              simd::Buffer& buffer) {
  const int64_t size = SizeOf(tensor.layout.dtype);
  const Walk& lines = request.by_rows ? addressing.groups : addressing.positions;
  const Walk& columns = request.by_rows ? addressing.positions : addressing.groups;
  const Range line_range = request.by_rows ? request.groups : request.positions;
  const Range column_range = request.by_rows ? request.positions : request.groups;
  const int64_t line_bytes = column_range.count * size;
  const int64_t step = lines.step() * size;
  const bool is_even = lines.IsOneRun(line_range);
  Tile tile = {.pitch = step * request.fold,
               .lines = line_range.count / request.fold,
               .length = column_range.count * request.fold,
               .by_rows = request.by_rows};
  if (is_even && columns.IsOneRun(column_range) && columns.step() == 1 &&
      tile.length * size >= simd::kVectorBytes && (request.fold == 1 || step == line_bytes)) {
    const int64_t first = (lines.At(line_range.first) + columns.At(column_range.first)) * size;
    const int64_t reach = (line_range.count - 1) * step;
    const int64_t start = first + std::min<int64_t>(reach, 0);
    if (const std::byte* memory = tensor.bytes->InPlace(start, std::abs(reach) + line_bytes)) {
      if (tensor.bytes->may_block()) StorageMeter::NoteMapped(line_range.count * line_bytes);
      tile.data = memory + (first - start);
      return tile;
    }
  }
  const bool repeats = is_even && step == 0;
  const StagedTile staged({nullptr, 0, repeats ? 1 : tile.lines, tile.length}, size, buffer,
                          /*dense=*/request.fold > 1);
  TENFOLD_RETURN_IF_ERROR(gatherer.Copy(
      *tensor.bytes, size, lines, {line_range.first, staged.tile.lines * request.fold}, columns,
      column_range, staged.data, request.fold > 1 ? line_bytes : staged.tile.pitch));
  tile.data = staged.data;
  tile.pitch = repeats ? 0 : staged.tile.pitch;
  return tile;
}

void LookUp(const Tensor& table, const Tile& places, const StagedTile& out) {
  const std::span<const double> entries = table.values<double>();
  for (int64_t line = 0; line < out.tile.lines; ++line) {
    for (int64_t column = 0; column < places.length; ++column) {
      const auto place = places.Cell<uint64_t>(line, column);
      out.Line<double>(line)[column] = entries[place < entries.size() ? place : 0];
    }
  }
}

// False if an integer could not hold a result.
bool RunKernel(const Node& node, std::span<const Tile> inputs, const StagedTile& out) {
  const Step& step = *node.step();
  const DType input = step.inputs.back()->dtype;
  if (step.kind == Step::Kind::kFunction) return simd::Apply(step.function, input, inputs, out);
  if (step.kind == Step::Kind::kCast) return simd::Cast(inputs[0], input, node.dtype, out);
  if (step.kind == Step::Kind::kMatch) step.rule->Match(inputs[0], out);
  if (step.kind == Step::Kind::kLookUp) LookUp(*step.table, inputs[0], out);
  if (step.kind == Step::Kind::kFind) step.index->Find(inputs[0], out);
  return true;
}

}  // namespace

Tile MemoryOf(const TensorView& tensor, const Addressing& addressing, Range groups,
              Range positions) {
  const auto is_near = [](const Walk& walk) {
    return walk.step() > 0 && walk.step() <= kNearElements;
  };
  const bool by_rows =
      is_near(addressing.positions) &&
      (!is_near(addressing.groups) || addressing.positions.step() < addressing.groups.step());
  const Walk& along = by_rows ? addressing.positions : addressing.groups;
  if (!is_near(along) || !addressing.groups.IsOneRun(groups) ||
      !addressing.positions.IsOneRun(positions)) {
    return {};
  }
  const int64_t size = SizeOf(tensor.layout.dtype);
  const int64_t start =
      addressing.groups.At(groups.first) + addressing.positions.At(positions.first);
  return {.data = tensor.bytes->InPlace(start * size, size),
          .pitch = (by_rows ? addressing.groups : addressing.positions).step() * size,
          .lines = (by_rows ? groups : positions).count,
          .length = (by_rows ? positions : groups).count * along.step()};
}

Evaluator::Scratch::Scratch() : gatherer_(GatherByVectors) {}

// A slot's buffer goes to another once nothing more will read it, which keeps the cache warm.
Evaluator::Evaluator(std::span<const NodePtr> roots, bool wrap) : wrap_(wrap) {
  const auto use = [this](const NodePtr& node, int by) {
    const auto slot = std::ranges::find(slots_, node.get(), &Slot::node);
    slot->last_use = by;
    return static_cast<int>(slot - slots_.begin());
  };
  ForEachNode(roots, [&](const NodePtr& node) {
    Slot slot{node.get()};
    const auto index = static_cast<int>(slots_.size());
    if (const Step* step = node->step()) {
      for (const NodePtr& input : step->inputs) slot.inputs.push_back(use(input, index));
      if (step->may_wrap_where != nullptr) slot.inputs.push_back(use(step->may_wrap_where, index));
    } else {
      tensors_.push_back(node->tensor());
    }
    widest_size_ = std::max(widest_size_, SizeOf(node->dtype));
    slots_.push_back(std::move(slot));
  });
  for (const NodePtr& root : roots) roots_.push_back(root != nullptr ? use(root, -1) : -1);
  absl::InlinedVector<int, 8> spare;
  for (int index = 0; index < std::ssize(slots_); ++index) {
    if (spare.empty()) spare.push_back(buffer_count_++);
    slots_[index].buffer = spare.back();
    spare.pop_back();
    for (const int input : slots_[index].inputs) {
      if (slots_[input].last_use != index) continue;
      slots_[input].last_use = -1;
      spare.push_back(slots_[input].buffer);
    }
  }
}

absl::Status Evaluator::Run(std::span<const Addressing> addressing, const TileRequest& request,
                            Scratch& scratch) const {
  if (std::ssize(scratch.buffers_) < buffer_count_) scratch.buffers_.resize(buffer_count_);
  scratch.tiles_.clear();
  size_t next_tensor = 0;
  for (const Slot& slot : slots_) {
    const TensorView* tensor = slot.node->tensor();
    TENFOLD_ASSIGN_OR_RETURN(const Tile tile,
                             tensor != nullptr
                                 ? ReadTile(*tensor, addressing[next_tensor++], request,
                                            scratch.gatherer_, scratch.buffers_[slot.buffer])
                                 : RunStep(slot, scratch));
    scratch.tiles_.push_back(tile);
  }
  return absl::OkStatus();
}

absl::StatusOr<Tile> Evaluator::RunStep(const Slot& slot, Scratch& scratch) const {
  const Node& node = *slot.node;
  const Step& step = *node.step();
  const DType from = step.inputs.back()->dtype;
  std::array<Tile, 3> tiles;
  const std::span inputs = std::span(tiles).first(step.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = scratch.tiles_[slot.inputs[i]];
  const int64_t lines = inputs[0].lines;
  const bool repeats =
      std::ranges::all_of(slot.inputs, [&](int input) { return scratch.tiles_[input].pitch == 0; });
  for (Tile& input : inputs) input.lines = repeats ? 1 : lines;
  const auto finished = [&](Tile tile) {
    return Tile{tile.data, repeats ? 0 : tile.pitch, lines, tile.length, tile.by_rows};
  };
  simd::Buffer& buffer = scratch.buffers_[slot.buffer];
  if (step.kind == Step::Kind::kCast && IsFloat(from) && SizeOf(from) == 2) {
    return finished(simd::Convert(inputs[0], from, node.dtype, buffer));
  }
  const StagedTile out(inputs[0], SizeOf(node.dtype), buffer);
  const bool is_exponent = step.function == simd::Function::kAsExponent;
  bool fits = RunKernel(node, inputs, out) || (wrap_ && IsInteger(from) && !is_exponent);
  if (!fits && step.may_wrap_where != nullptr) {
    // Zeros fit every step, so it runs again with those in place of the missing elements.
    int64_t* counts = scratch.wrap_buffers_[3].Reserve<int64_t>(inputs[0].groups());
    for (size_t i = 0; i < inputs.size(); ++i) {
      inputs[i] =
          simd::FillMissing(inputs[i], SizeOf(from), {{}, &scratch.tiles_[slot.inputs.back()]}, 0,
                            scratch.wrap_buffers_[i], scratch.wrap_buffers_[2], counts);
    }
    fits = RunKernel(node, inputs, out);
  }
  if (fits) return finished(out.tile);
  return FieldError(
      absl::StatusCode::kOutOfRange, "expression",
      is_exponent ? "an integer has no negative power; make the base a float with astype"
      : IsInteger(from)
          ? "an integer step leaves the range of its dtype; widen its inputs with "
            "astype, or set wrap"
          : absl::StrFormat("astype meets NaN or a value that %s cannot hold", NameOf(node.dtype)));
}

int64_t DistinctBytes(const Layout& layout) {
  int64_t bytes = SizeOf(layout.dtype);
  for (size_t axis = 0; axis < layout.shape.size(); ++axis) {
    if (layout.strides[axis] != 0) bytes = SaturatingMultiply(bytes, layout.shape[axis]);
  }
  return bytes;
}

size_t LeadOf(std::span<const TensorView* const> tensors) {
  const auto bytes = [](const TensorView* tensor) { return DistinctBytes(tensor->layout); };
  return std::ranges::max_element(tensors, {}, bytes) - tensors.begin();
}

Dims AxesByStride(const Layout& layout) {
  Dims order(layout.shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&layout](int64_t axis) {
    const bool moves = layout.shape[axis] > 1 && layout.strides[axis] != 0;
    return moves ? std::abs(layout.strides[axis]) : kSaturated;
  });
  return order;
}

// A tile's lines run along the destination's innermost axes, and follow one another in the lead
// tensor's order. Where the two orders differ, tiles are nearly square and read by transposing.
absl::Status Evaluate(const NodePtr& array, bool wrap, const Dims& strides, std::byte* values,
                      std::byte* missing) {
  constexpr int64_t kLeastLine = 64;
  constexpr int64_t kTileElements = 4096;
  constexpr int64_t kCrossedTileBytes = 128 << 10;
  const Dims& shape = array->shape;
  if (ElementCount(shape) == 0) return absl::OkStatus();
  NodePtr mask = missing != nullptr ? MissingOf(array) : nullptr;
  if (missing != nullptr && mask == nullptr) mask = Filled(int64_t{0}, DType::kBool, shape);
  const std::array roots = {ValuesOf(array), mask};
  const Evaluator evaluator(roots, wrap);
  const Layout destination{array->dtype, shape, strides};
  const size_t lead = LeadOf(evaluator.tensors());

  Dims along = AxesByStride(destination);
  Dims across = AxesByStride(evaluator.tensors()[lead]->layout);
  const bool is_crossed = !along.empty() && along.back() != across.back() &&
                          evaluator.tensors()[lead]->layout.strides[along.back()] != 0;
  int64_t length = 1;
  auto inner = along.end();
  while (inner != along.begin() && length < kLeastLine) length *= shape[*--inner];
  along.erase(along.begin(), inner);
  across.erase(std::ranges::remove_if(
                   across, [&](int64_t axis) { return std::ranges::count(along, axis) != 0; })
                   .begin(),
               across.end());
  const auto addressing_of = [&](const Layout& layout) {
    Addressing addressing{Walk(layout.offset)};
    for (const int64_t axis : across) addressing.groups.AddAxis(shape[axis], layout.strides[axis]);
    for (const int64_t axis : along)
      addressing.positions.AddAxis(shape[axis], layout.strides[axis]);
    return addressing;
  };
  std::vector<Addressing> addressing;
  for (const TensorView* tensor : evaluator.tensors())
    addressing.push_back(addressing_of(tensor->layout));
  const Addressing to = addressing_of(destination);

  thread_local Evaluator::Scratch scratch;
  const int64_t lines = ElementCount(shape) / length;
  const int64_t width =
      simd::CeilDiv(length, simd::CeilDiv(length, is_crossed && lines > 8 ? 128 : kTileElements));
  const int64_t height =
      (is_crossed ? kCrossedTileBytes / evaluator.widest_size() : kTileElements) / width;
  for (int64_t line = 0; line < lines; line += height) {
    for (int64_t column = 0; column < length; column += width) {
      const TileRequest request = {
          {line, std::min(height, lines - line)}, {column, std::min(width, length - column)}, true};
      simd::Lookahead::OfThisThread().StartTile({}, {}, false);
      TENFOLD_RETURN_IF_ERROR(evaluator.Run(addressing, request, scratch));
      for (size_t root = 0; root < roots.size() && roots[root] != nullptr; ++root) {
        const Tile tile = evaluator.TileOf(root, scratch);
        const int64_t size = SizeOf(roots[root]->dtype);
        for (int64_t i = 0; i < tile.lines; ++i) {
          std::byte* out = (root == 0 ? values : missing) + to.groups.At(line + i) * size;
          to.positions.ForEachRun(request.positions, [&](Range run, int64_t start) {
            Scatter(tile.data + i * tile.pitch + run.first * size, run.count, size,
                    out + start * size, to.positions.step());
          });
        }
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace tenfold::graph
