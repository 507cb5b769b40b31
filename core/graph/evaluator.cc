#include "tenfold/core/graph/evaluator.h"

#include <numeric>

#include "absl/strings/str_format.h"
#include "tenfold/core/graph/key_index.h"
#include "tenfold/core/simd/convert.h"
#include "tenfold/core/simd/repeated.h"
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

// Where a tile's elements lie in one tensor.
struct Matrix {
  Matrix(const Addressing& addressing, const TileRequest& request)
      : lines(request.by_rows ? addressing.groups : addressing.positions),
        columns(request.by_rows ? addressing.positions : addressing.groups),
        line_range(request.by_rows ? request.groups : request.positions),
        column_range(request.by_rows ? request.positions : request.groups) {}

  const Walk& lines;
  const Walk& columns;
  Range line_range;
  Range column_range;
};

Tile ShapeOf(const TileRequest& request) {
  return {.lines = (request.by_rows ? request.groups : request.positions).count / request.fold,
          .length = (request.by_rows ? request.positions : request.groups).count * request.fold,
          .by_rows = request.by_rows};
}

// The first element of each of `count` lines, side by side.
absl::StatusOr<Tile> ReadFirstColumn(const TensorView& tensor, const Matrix& matrix, int64_t count,
                                     Gatherer& gatherer, simd::Buffer& buffer) {
  const int64_t size = SizeOf(tensor.layout.dtype);
  const StagedTile staged({nullptr, 0, 1, count}, size, buffer);
  const int64_t first =
      matrix.lines.At(matrix.line_range.first) + matrix.columns.At(matrix.column_range.first);
  const bool is_one =
      count == 1 || (matrix.lines.step() == 0 && matrix.lines.IsOneRun(matrix.line_range));
  if (const std::byte* element = is_one ? tensor.bytes->InPlace(first * size, size) : nullptr) {
    simd::Repeat(element, size, staged);
  } else {
    TENFOLD_RETURN_IF_ERROR(gatherer.Copy(
        *tensor.bytes, size, matrix.columns, {matrix.column_range.first, 1}, matrix.lines,
        {matrix.line_range.first, count}, staged.data, staged.tile.pitch));
  }
  return staged.tile;
}

// In place where the layout and the source allow. Lines that are all alike are read once.
absl::StatusOr<Tile> ReadTile(const TensorView& tensor, const Matrix& matrix,
                              const TileRequest& request, Gatherer& gatherer,
                              simd::Buffer& buffer) {
  const int64_t size = SizeOf(tensor.layout.dtype);
  const auto& [lines, columns, line_range, column_range] = matrix;
  const int64_t line_bytes = column_range.count * size;
  const int64_t step = lines.step() * size;
  const bool is_even = lines.IsOneRun(line_range);
  Tile tile = ShapeOf(request);
  tile.pitch = step * request.fold;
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
  for (const NodePtr& root : roots) {
    roots_.push_back(root != nullptr ? use(root, -1) : -1);
    if (root != nullptr) slots_[roots_.back()].is_root = true;
  }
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
  scratch.values_.clear();
  const Tile shape = ShapeOf(request);
  const Addressing* next = addressing.data();
  for (const Slot& slot : slots_) {
    const TensorView* tensor = slot.node->tensor();
    if (tensor == nullptr) {
      TENFOLD_ASSIGN_OR_RETURN(const Value value, RunStep(slot, shape, scratch));
      scratch.values_.push_back(value);
      continue;
    }
    const Matrix matrix(*next++, request);
    const bool is_same_by_line =
        matrix.lines.step() == 0 && matrix.lines.IsOneRun(matrix.line_range);
    const bool is_flat = !slot.is_root && matrix.columns.step() == 0 &&
                         matrix.columns.IsOneRun(matrix.column_range) &&
                         (request.fold == 1 || is_same_by_line);
    simd::Buffer& buffer = scratch.buffers_[slot.buffer];
    TENFOLD_ASSIGN_OR_RETURN(
        const Tile tile,
        is_flat ? ReadFirstColumn(*tensor, matrix, shape.lines, scratch.gatherer_, buffer)
                : ReadTile(*tensor, matrix, request, scratch.gatherer_, buffer));
    scratch.values_.push_back({tile, !is_flat          ? Varies::kByElement
                                     : is_same_by_line ? Varies::kNowhere
                                                       : Varies::kByLine});
  }
  return absl::OkStatus();
}

Tile Evaluator::Repeated(const Value& value, int64_t size, Tile shape, simd::Buffer& buffer) {
  if (value.varies == Varies::kByElement) return value.tile;
  const bool is_constant = value.varies == Varies::kNowhere;
  const StagedTile staged({nullptr, 0, is_constant ? 1 : shape.lines, shape.length}, size, buffer);
  simd::Repeat(value.tile.data, size, staged);
  shape.data = staged.data;
  shape.pitch = is_constant ? 0 : staged.tile.pitch;
  return shape;
}

absl::StatusOr<Evaluator::Value> Evaluator::RunStep(const Slot& slot, const Tile& shape,
                                                    Scratch& scratch) const {
  const Node& node = *slot.node;
  const Step& step = *node.step();
  const DType from = step.inputs.back()->dtype;
  // A root, and a step that may have to run again, get each input in full.
  Varies most = Varies::kNowhere;
  for (const int input : slot.inputs) most = std::max(most, scratch.values_[input].varies);
  const bool is_in_full =
      step.may_wrap_where != nullptr || (slot.is_root && most != Varies::kByElement);
  const Varies varies = is_in_full ? Varies::kByElement : most;
  std::array<Tile, 4> tiles;
  bool repeats = true;
  for (size_t i = 0; i < slot.inputs.size(); ++i) {
    const Value& input = scratch.values_[slot.inputs[i]];
    tiles[i] = input.tile;
    if (input.varies != Varies::kByElement && varies == Varies::kByElement) {
      const int64_t size = SizeOf(slots_[slot.inputs[i]].node->dtype);
      Tile part = shape;
      if (!is_in_full) part.length = std::min(shape.length, simd::kRepeatedBytes / size);
      tiles[i] = Repeated(input, size, part, scratch.repeat_buffers_[i]);
    }
    repeats = repeats && tiles[i].pitch == 0;
  }
  const std::span inputs = std::span(tiles).first(step.inputs.size());
  const Tile whole = varies == Varies::kByElement ? shape : inputs[0];
  const int64_t lines = repeats ? 1 : whole.lines;
  for (Tile& input : inputs) input.lines = lines;
  const auto finished = [&](const Tile& tile) {
    return Value{{tile.data, repeats ? 0 : tile.pitch, whole.lines, whole.length, shape.by_rows},
                 varies};
  };
  simd::Buffer& buffer = scratch.buffers_[slot.buffer];
  if (step.kind == Step::Kind::kCast && IsFloat(from) && SizeOf(from) == 2) {
    return finished(simd::Convert(inputs[0], from, node.dtype, buffer));
  }
  const StagedTile out({nullptr, 0, lines, whole.length, shape.by_rows}, SizeOf(node.dtype),
                       buffer);
  const bool is_exponent = step.function == simd::Function::kAsExponent;
  bool fits = RunKernel(node, inputs, out) || (wrap_ && IsInteger(from) && !is_exponent);
  if (!fits && step.may_wrap_where != nullptr) {
    // Zeros fit every step, so it runs again with those in place of the missing elements.
    int64_t* counts = scratch.wrap_buffers_[3].Reserve<int64_t>(inputs[0].groups());
    for (size_t i = 0; i < inputs.size(); ++i) {
      inputs[i] = simd::FillMissing(inputs[i], SizeOf(from), {{}, &tiles[inputs.size()]}, 0,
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

}  // namespace tenfold::graph
