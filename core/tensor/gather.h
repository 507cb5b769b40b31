// The one gatherer of strided elements. It copies a matrix of them, from any source, into lines of
// adjacent ones. One thread at a time may use a Gatherer.
#pragma once

#include <array>
#include <type_traits>
#include <utility>
#include <vector>

#include "tenfold/core/tensor/byte_source.h"
#include "tenfold/core/tensor/walk.h"

namespace tenfold {

// Byte offsets along one side of a matrix: evenly spaced, or else listed.
struct Offsets {
  int64_t count = 0;
  int64_t first = 0;
  int64_t step = 0;
  const int64_t* listed = nullptr;

  int64_t operator[](int64_t i) const { return listed != nullptr ? listed[i] : first + i * step; }
  [[nodiscard]] bool StepsBy(int64_t bytes) const {
    return listed == nullptr && (step == bytes || count == 1);
  }
  [[nodiscard]] Offsets Part(int64_t skipped, int64_t kept) const {
    return {kept, (*this)[skipped], step, listed != nullptr ? listed + skipped : nullptr};
  }
  [[nodiscard]] std::pair<int64_t, int64_t> Bounds() const;
};

// Elements of `size` bytes at lines[i] + columns[j], and the bytes that they span.
struct ElementMatrix {
  ElementMatrix(const Offsets& lines, const Offsets& columns, int64_t size);

  [[nodiscard]] int64_t line_bytes() const { return columns.count * size; }

  Offsets lines;
  Offsets columns;
  int64_t size;
  int64_t start;
  int64_t span;
  int64_t line_span;
};

class Gatherer {
 public:
  // Copies a matrix whose span is at `memory` and returns true, if it has a quicker way than loops.
  using Shortcut = bool (*)(const std::byte* memory, const ElementMatrix& matrix, std::byte* out,
                            int64_t pitch);

  explicit Gatherer(Shortcut shortcut = nullptr) : shortcut_(shortcut) {}

  // Element lines.At(i) + columns.At(j) of `source` goes to column j of line i of `out`, counting
  // both from the start of their ranges. Precondition: the ranges are not empty.
  absl::Status Copy(const ByteSource& source, int64_t size, const Walk& lines, Range line_range,
                    const Walk& columns, Range column_range, std::byte* out, int64_t pitch);

 private:
  absl::Status Copy(const ByteSource& source, const ElementMatrix& matrix, std::byte* out,
                    int64_t pitch);

  Shortcut shortcut_;
  std::vector<std::byte> span_;
  std::vector<int64_t> line_offsets_;
  std::vector<int64_t> column_offsets_;
};

// Calls `visit(std::type_identity<T>{})` with a type of `size` bytes: 1, 2, 4, 8 or 16.
template <typename Visitor>
decltype(auto) VisitSize(int64_t size, const Visitor& visit) {
  if (size == 1) return visit(std::type_identity<uint8_t>{});
  if (size == 2) return visit(std::type_identity<uint16_t>{});
  if (size == 4) return visit(std::type_identity<uint32_t>{});
  if (size == 8) return visit(std::type_identity<uint64_t>{});
  return visit(std::type_identity<std::array<uint64_t, 2>>{});
}

// Copies `count` adjacent elements to every `step`th one at `to`.
void Scatter(const std::byte* from, int64_t count, int64_t size, std::byte* to, int64_t step);

}  // namespace tenfold
