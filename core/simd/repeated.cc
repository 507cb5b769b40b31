#include "tenfold/core/simd/repeated.h"

#include <array>

namespace tenfold::simd {
namespace {

template <typename T>
TENFOLD_VECTORIZED void RepeatAs(const std::byte* values, const StagedTile& out) {
  const int64_t length = out.tile.length;
  for (int64_t line = 0; line < out.tile.lines; ++line) {
    T value;
    std::memcpy(&value, values + line * sizeof(T), sizeof(T));
    std::fill_n(out.Line<T>(line), length, value);
  }
}

}  // namespace

void Repeat(const std::byte* values, int64_t size, const StagedTile& out) {
  if (size == 1) RepeatAs<uint8_t>(values, out);
  if (size == 2) RepeatAs<uint16_t>(values, out);
  if (size == 4) RepeatAs<uint32_t>(values, out);
  if (size == 8) RepeatAs<uint64_t>(values, out);
  if (size == 16) RepeatAs<std::array<uint64_t, 2>>(values, out);
}

}  // namespace tenfold::simd
