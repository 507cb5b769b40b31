#include "tenfold/core/engine/tile_reader.h"

#include <array>

#include "tenfold/core/simd/transpose.h"

namespace tenfold::engine {
namespace {

using simd::Buffer;
using simd::Tile;

// Elements at most this far apart are picked out of whole vectors.
constexpr int64_t kNearElements = 4;

// Byte offsets along one side of a tile: evenly spaced, or else listed.
struct Offsets {
  int64_t count = 0;
  int64_t first = 0;
  int64_t step = 0;
  const int64_t* listed = nullptr;

  static Offsets Of(const Walk& walk, Range range, int64_t size, Buffer& buffer) {
    const int64_t step = walk.step() * size;
    if (walk.IsOneRun(range)) return {range.count, walk.At(range.first) * size, step};
    auto* listed = buffer.Reserve<int64_t>(range.count);
    walk.ForEachRun(range, [&](Range run, int64_t start) {
      for (int64_t i = 0; i < run.count; ++i) listed[run.first + i] = start * size + i * step;
    });
    return {.count = range.count, .listed = listed};
  }

  int64_t operator[](int64_t i) const { return listed != nullptr ? listed[i] : first + i * step; }
  [[nodiscard]] bool StepsBy(int64_t bytes) const {
    return listed == nullptr && (step == bytes || count == 1);
  }
  [[nodiscard]] Offsets Part(int64_t skipped, int64_t kept) const {
    return {kept, (*this)[skipped], step, listed != nullptr ? listed + skipped : nullptr};
  }
  [[nodiscard]] std::pair<int64_t, int64_t> Bounds() const {
    if (listed == nullptr) return std::minmax({first, (*this)[count - 1]});
    const auto [lowest, highest] = std::ranges::minmax(std::span(listed, count));
    return {lowest, highest};
  }
};

// A matrix of elements in a source, and the bytes that it spans.
struct Matrix {
  Matrix(const Offsets& lines, const Offsets& columns, int64_t size)
      : lines(lines), columns(columns), size(size) {
    const auto [first_line, last_line] = lines.Bounds();
    const auto [first_column, last_column] = columns.Bounds();
    line_span = last_line - first_line;
    start = first_line + first_column;
    span = line_span + last_column - first_column + size;
  }

  [[nodiscard]] int64_t line_bytes() const { return columns.count * size; }

  Offsets lines;
  Offsets columns;
  int64_t size;
  int64_t start;
  int64_t span;
  int64_t line_span;
};

template <size_t kSize>
void Gather(const std::byte* memory, const Matrix& matrix, std::byte* out, int64_t pitch) {
  const Offsets columns = matrix.columns;
  for (int64_t line = 0; line < matrix.lines.count; ++line, out += pitch) {
    const int64_t base = matrix.lines[line] - matrix.start;
#pragma GCC unroll 4
    for (int64_t column = 0; column < columns.count; ++column) {
      std::memcpy(out + column * kSize, memory + (base + columns[column]), kSize);
    }
  }
}

// `memory` holds the matrix's span.
void CopyFromMemory(const std::byte* memory, const Matrix& matrix, std::byte* out, int64_t pitch) {
  const auto& [lines, columns, size, start, span, line_span] = matrix;
  if (lines.StepsBy(size) && lines.count > 1 && columns.listed == nullptr && columns.step > 0) {
    return simd::Transpose({memory, columns.step, columns.count, lines.count, true}, size, out,
                           pitch);
  }
  if (columns.StepsBy(size) && matrix.line_bytes() >= 16) {
    for (int64_t line = 0; line < lines.count; ++line) {
      std::memcpy(out + line * pitch, memory + (lines[line] + columns.first - start),
                  matrix.line_bytes());
    }
    return;
  }
  if (lines.listed == nullptr && columns.listed == nullptr && columns.step > size &&
      columns.step <= kNearElements * size && matrix.line_bytes() >= simd::kVectorBytes) {
    const std::byte* first = memory + (lines.first + columns.first - start);
    return simd::CloseGaps({first, lines.step, lines.count, columns.count, true}, columns.step,
                           size, out, pitch);
  }
  constexpr std::array kGathers = {Gather<1>, Gather<2>, Gather<4>, Gather<8>, Gather<16>};
  kGathers[std::countr_zero(static_cast<uint64_t>(size))](memory, matrix, out, pitch);
}

// A source that is not one piece of memory is read a span at a time, halving the matrix until its
// span is small, and its gaps are cheaper to read than to skip.
absl::Status Copy(const ByteSource& source, const Matrix& matrix, Buffer& scratch, std::byte* out,
                  int64_t pitch) {
  constexpr int64_t kLongLineBytes = 1 << 10;
  constexpr int64_t kMostToRead = 512 << 10;
  const auto& [lines, columns, size, start, span, line_span] = matrix;
  const int64_t wanted = lines.count * matrix.line_bytes();
  const bool is_adjacent = columns.StepsBy(size);
  if (is_adjacent && lines.StepsBy(pitch) && span == wanted) {
    return source.CopyTo(start, {out, static_cast<size_t>(span)});
  }
  const std::byte* memory = source.InPlace(start, span);
  const bool lines_are_long = is_adjacent && matrix.line_bytes() >= kLongLineBytes;
  if (memory == nullptr && !lines_are_long &&
      span <=
          std::min(wanted + lines.count * columns.count * source.cheap_gap_bytes(), kMostToRead)) {
    std::byte* read = scratch.Reserve(span);
    TENFOLD_RETURN_IF_ERROR(source.CopyTo(start, {read, static_cast<size_t>(span)}));
    memory = read;
  }
  if (memory != nullptr) {
    CopyFromMemory(memory, matrix, out, pitch);
    return absl::OkStatus();
  }
  if (lines.count > 1 && (lines_are_long || 2 * line_span >= span - size)) {
    const int64_t half = lines.count / 2;
    TENFOLD_RETURN_IF_ERROR(
        Copy(source, {lines.Part(0, half), columns, size}, scratch, out, pitch));
    return Copy(source, {lines.Part(half, lines.count - half), columns, size}, scratch,
                out + half * pitch, pitch);
  }
  const int64_t half = columns.count / 2;
  TENFOLD_RETURN_IF_ERROR(Copy(source, {lines, columns.Part(0, half), size}, scratch, out, pitch));
  return Copy(source, {lines, columns.Part(half, columns.count - half), size}, scratch,
              out + half * size, pitch);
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

absl::StatusOr<Tile> TileReader::Read(const TensorView& tensor, const Addressing& addressing,
                                      const TileRequest& request) {
  const ByteSource& source = *tensor.bytes;
  const int64_t size = SizeOf(tensor.layout.dtype);
  const Walk& line_walk = request.by_rows ? addressing.groups : addressing.positions;
  const Walk& column_walk = request.by_rows ? addressing.positions : addressing.groups;
  const Range line_range = request.by_rows ? request.groups : request.positions;
  const Range column_range = request.by_rows ? request.positions : request.groups;
  const Offsets lines = Offsets::Of(line_walk, line_range, size, line_offsets_);
  const int64_t line_bytes = column_range.count * size;

  Tile tile = {.pitch = lines.step * request.fold,
               .lines = lines.count / request.fold,
               .length = column_range.count * request.fold,
               .by_rows = request.by_rows};
  if (column_walk.IsOneRun(column_range) && column_walk.step() == 1 && lines.listed == nullptr &&
      tile.length * size >= simd::kVectorBytes && (request.fold == 1 || lines.step == line_bytes)) {
    const Matrix matrix(lines, Offsets::Of(column_walk, column_range, size, column_offsets_), size);
    if (const std::byte* memory = source.InPlace(matrix.start, matrix.span)) {
      tile.data = memory + (lines.first + matrix.columns.first - matrix.start);
      return tile;
    }
  }

  const simd::StagedTile staged(tile, size, staged_, /*dense=*/request.fold > 1);
  const int64_t pitch = request.fold > 1 ? line_bytes : staged.tile.pitch;
  absl::Status status;
  if (column_walk.run_length() * size < simd::kVectorBytes) {
    const Offsets columns = Offsets::Of(column_walk, column_range, size, column_offsets_);
    status = Copy(source, {lines, columns, size}, span_, staged.data, pitch);
  } else {
    column_walk.ForEachRun(column_range, [&](Range run, int64_t start) {
      const Offsets columns = {run.count, start * size, column_walk.step() * size};
      status.Update(
          Copy(source, {lines, columns, size}, span_, staged.data + run.first * size, pitch));
    });
  }
  if (!status.ok()) return status;
  return staged.tile;
}

}  // namespace tenfold::engine
