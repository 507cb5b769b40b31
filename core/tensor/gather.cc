#include "tenfold/core/tensor/gather.h"

#include <algorithm>
#include <cstring>

#include "tenfold/core/tensor/status.h"
#include "tenfold/core/tensor/storage_meter.h"

namespace tenfold {
namespace {

constexpr int64_t kCacheLine = 64;

Offsets OffsetsOf(const Walk& walk, Range range, int64_t size, std::vector<int64_t>& listed) {
  const int64_t step = walk.step() * size;
  if (walk.IsOneRun(range)) return {range.count, walk.At(range.first) * size, step};
  listed.resize(std::max<size_t>(listed.size(), range.count));
  walk.ForEachRun(range, [&](Range run, int64_t start) {
    for (int64_t i = 0; i < run.count; ++i) listed[run.first + i] = start * size + i * step;
  });
  return {.count = range.count, .listed = listed.data()};
}

template <size_t kSize>
void Repeat(const std::byte* element, std::byte* out, int64_t bytes) {
  std::array<std::byte, kCacheLine> pattern;
#pragma GCC unroll 64
  for (size_t at = 0; at < pattern.size(); at += kSize) std::memcpy(&pattern[at], element, kSize);
  for (int64_t at = 0; at < bytes - kCacheLine; at += kCacheLine) {
    std::memcpy(out + at, pattern.data(), kCacheLine);
  }
  std::memcpy(out + bytes - kCacheLine, pattern.data(), kCacheLine);
}

// `memory` holds the matrix's span.
template <size_t kSize>
void CopyFromMemory(const std::byte* memory, const ElementMatrix& matrix, std::byte* out,
                    int64_t pitch) {
  const Offsets lines = matrix.lines;
  const Offsets columns = matrix.columns;
  const int64_t bytes = matrix.line_bytes();
  const bool is_adjacent = columns.StepsBy(kSize) && bytes >= 16;
  if (is_adjacent || (columns.StepsBy(0) && bytes >= kCacheLine)) {
    for (int64_t line = 0; line < lines.count; ++line, out += pitch) {
      const std::byte* from = memory + (lines[line] + columns.first - matrix.start);
      is_adjacent ? static_cast<void>(std::memcpy(out, from, bytes))
                  : Repeat<kSize>(from, out, bytes);
    }
    return;
  }
  // A transposition goes in strips, so that each cache line read is used up before it is evicted.
  const int64_t strip = matrix.line_span < matrix.span / 2 ? 32 : columns.count;
  for (int64_t first = 0; first < columns.count; first += strip) {
    const int64_t end = std::min(first + strip, columns.count);
    for (int64_t line = 0; line < lines.count; ++line) {
      const int64_t base = lines[line] - matrix.start;
      std::byte* to = out + line * pitch;
#pragma GCC unroll 4
      for (int64_t column = first; column < end; ++column) {
        std::memcpy(to + column * kSize, memory + (base + columns[column]), kSize);
      }
    }
  }
}

}  // namespace

std::pair<int64_t, int64_t> Offsets::Bounds() const {
  if (listed == nullptr) return std::minmax({first, (*this)[count - 1]});
  const auto [lowest, highest] = std::ranges::minmax(std::span(listed, count));
  return {lowest, highest};
}

ElementMatrix::ElementMatrix(const Offsets& lines, const Offsets& columns, int64_t size)
    : lines(lines), columns(columns), size(size) {
  const auto [first_line, last_line] = lines.Bounds();
  const auto [first_column, last_column] = columns.Bounds();
  line_span = last_line - first_line;
  start = first_line + first_column;
  span = line_span + last_column - first_column + size;
}

absl::Status Gatherer::Copy(const ByteSource& source, int64_t size, const Walk& lines,
                            Range line_range, const Walk& columns, Range column_range,
                            std::byte* out, int64_t pitch) {
  const Offsets line_offsets = OffsetsOf(lines, line_range, size, line_offsets_);
  if (columns.run_length() * size < kCacheLine) {
    return Copy(source,
                {line_offsets, OffsetsOf(columns, column_range, size, column_offsets_), size}, out,
                pitch);
  }
  absl::Status status;
  columns.ForEachRun(column_range, [&](Range run, int64_t start) {
    const Offsets run_offsets = {run.count, start * size, columns.step() * size};
    status.Update(Copy(source, {line_offsets, run_offsets, size}, out + run.first * size, pitch));
  });
  return status;
}

// A source that is not one piece of memory is read a span at a time, halving the matrix until its
// span is small, and its gaps are cheaper to read than to skip.
absl::Status Gatherer::Copy(const ByteSource& source, const ElementMatrix& matrix, std::byte* out,
                            int64_t pitch) {
  constexpr int64_t kLongLineBytes = 1 << 10;
  constexpr int64_t kMostToRead = 128 << 10;
  const Offsets& lines = matrix.lines;
  const Offsets& columns = matrix.columns;
  const int64_t size = matrix.size;
  const int64_t span = matrix.span;
  const int64_t wanted = lines.count * matrix.line_bytes();
  const bool is_adjacent = columns.StepsBy(size);
  const bool is_one_run = is_adjacent && lines.StepsBy(pitch) && span == wanted;
  const std::byte* memory =
      is_one_run && span >= kMostToRead ? nullptr : source.InPlace(matrix.start, span);
  if (memory != nullptr && source.may_block()) StorageMeter::NoteMapped(wanted);
  if (is_one_run && memory == nullptr)
    return source.CopyTo(matrix.start, {out, static_cast<size_t>(span)});
  const bool lines_are_long = is_adjacent && matrix.line_bytes() >= kLongLineBytes;
  const int64_t runs = is_adjacent           ? lines.count
                       : lines.StepsBy(size) ? columns.count
                                             : lines.count * columns.count;
  if (memory == nullptr && !lines_are_long &&
      span <= std::min(wanted + runs * source.cheap_gap_bytes(), kMostToRead)) {
    span_.resize(std::max<size_t>(span_.size(), span));
    TENFOLD_RETURN_IF_ERROR(source.CopyTo(matrix.start, std::span(span_).first(span)));
    memory = span_.data();
  }
  if (memory != nullptr) {
    if (shortcut_ != nullptr && shortcut_(memory, matrix, out, pitch)) return absl::OkStatus();
    VisitSize(size, [&]<typename T>(std::type_identity<T>) {
      CopyFromMemory<sizeof(T)>(memory, matrix, out, pitch);
    });
    return absl::OkStatus();
  }
  // The side whose neighbours lie further apart is the one with gaps to leave out.
  const int64_t column_span = span - size - matrix.line_span;
  if (lines.count > 1 &&
      (lines_are_long || matrix.line_span / (lines.count - 1) >=
                             column_span / std::max<int64_t>(columns.count - 1, 1))) {
    const int64_t half = lines.count / 2;
    TENFOLD_RETURN_IF_ERROR(Copy(source, {lines.Part(0, half), columns, size}, out, pitch));
    return Copy(source, {lines.Part(half, lines.count - half), columns, size}, out + half * pitch,
                pitch);
  }
  const int64_t half = columns.count / 2;
  TENFOLD_RETURN_IF_ERROR(Copy(source, {lines, columns.Part(0, half), size}, out, pitch));
  return Copy(source, {lines, columns.Part(half, columns.count - half), size}, out + half * size,
              pitch);
}

void Scatter(const std::byte* from, int64_t count, int64_t size, std::byte* to, int64_t step) {
  if (step == 1) return static_cast<void>(std::memcpy(to, from, count * size));
  VisitSize(size, [&]<typename T>(std::type_identity<T>) {
    constexpr int64_t kSize = sizeof(T);
    for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * step * kSize, from + i * kSize, kSize);
  });
}

}  // namespace tenfold
