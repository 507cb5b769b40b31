// Evaluate, of evaluator.h.
#include "tenfold/core/graph/evaluator.h"
#include "tenfold/core/simd/lookahead.h"

namespace tenfold::graph {

// A tile's lines run along the destination's innermost axes, and follow one another in the lead
// tensor's order. Where the two orders differ, tiles are nearly square and read by transposing.
absl::Status Evaluate(const NodePtr& array, bool wrap, const Dims& strides, std::byte* values,
                      std::byte* missing) {
  constexpr int64_t kLeastLine = 64;
  constexpr int64_t kTileElements = 8192;
  // What varies only along lines, as a column's mean does, is computed once for a tile's lines.
  constexpr int64_t kWidthWithSteps = 1024;
  constexpr int64_t kCrossedWidth = 128;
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
  const int64_t widest = lines <= 8              ? kTileElements
                         : is_crossed            ? kCrossedWidth
                         : evaluator.has_steps() ? kWidthWithSteps
                                                 : kTileElements;
  const int64_t width = std::min(
      length, simd::RoundUp(simd::CeilDiv(length, simd::CeilDiv(length, widest)), kLeastLine));
  const int64_t height =
      (is_crossed ? kCrossedTileBytes / evaluator.widest_size() : kTileElements) / width;
  for (int64_t line = 0; line < lines; line += height) {
    for (int64_t column = 0; column < length; column += width) {
      const TileRequest request = {
          {line, std::min(height, lines - line)}, {column, std::min(width, length - column)}, true};
      // The steps fetch the next tile of the lead tensor.
      const int64_t next_column = column + width < length ? column + width : 0;
      const int64_t next_line = next_column == 0 ? line + height : line;
      simd::Lookahead::Next next;
      if (next_line < lines && evaluator.has_steps() && !is_crossed) {
        const TensorView& tensor = *evaluator.tensors()[lead];
        next = {MemoryOf(tensor, addressing[lead], {next_line, std::min(height, lines - next_line)},
                         {next_column, std::min(width, length - next_column)}),
                SizeOf(tensor.layout.dtype)};
      }
      simd::Lookahead::OfThisThread().StartTile(next, {}, false);
      TENFOLD_RETURN_IF_ERROR(evaluator.Run(addressing, request, scratch));
      for (size_t root = 0; root < roots.size() && roots[root] != nullptr; ++root) {
        const simd::Tile tile = evaluator.TileOf(root, scratch);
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
