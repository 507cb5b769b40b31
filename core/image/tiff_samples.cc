#include "tenfold/core/image/tiff_samples.h"

#include <cstring>
#include <vector>

#include "tenfold/core/codec/byte_order.h"
#include "tenfold/core/image/bit_reader.h"

namespace tenfold::image {
namespace {

template <typename Visitor>
void VisitWord(int64_t bytes, const Visitor& visit) {
  if (bytes == 1) visit(uint8_t{});
  if (bytes == 2) visit(uint16_t{});
  if (bytes == 4) visit(uint32_t{});
  if (bytes == 8) visit(uint64_t{});
}

// Each word of `in` is the step from the word `stride` before. `out` may be where `in` is.
template <typename Word>
void SumSteps(const std::byte* in, int64_t count, int64_t stride, std::byte* out) {
  constexpr int64_t kSize = sizeof(Word);
  for (int64_t first = 0; first < stride; ++first) {
    Word sum = 0;
#pragma GCC unroll 4
    for (int64_t i = first; i < count; i += stride) {
      Word step = 0;
      std::memcpy(&step, in + i * kSize, kSize);
      sum += step;
      std::memcpy(out + i * kSize, &sum, kSize);
    }
  }
}

// Each row starts at a byte.
void UnpackBits(const PageFormat& page, DType dtype, std::span<const std::byte> rows,
                std::byte* out) {
  VisitWord(SizeOf(dtype), [&]<typename Word>(Word) {
    const int width = static_cast<int>(page.bits);
    auto* to = reinterpret_cast<Word*>(out);
    BitReader bits(rows);
    for (int64_t row = std::ssize(rows) / page.row_bytes(); row > 0; --row, bits.SkipToByte()) {
      for (int64_t left = page.row_elements(); left > 0; --left) {
        *to++ = static_cast<Word>(bits.Read(width));
      }
    }
  });
}

// The floating-point predictor splits a row into planes of bytes, the most significant first in
// either byte order, and then takes steps between bytes.
void UndoFloatPredictor(const PageFormat& page, std::span<const std::byte> rows, std::byte* out) {
  const int64_t row_bytes = page.row_bytes();
  std::vector<std::byte> planes(row_bytes);
  for (int64_t at = 0; at < std::ssize(rows); at += row_bytes) {
    SumSteps<uint8_t>(&rows[at], row_bytes, page.tile_samples(), planes.data());
    codec::Unshuffle(planes, page.bits / 8, out + at);
  }
  codec::SwapBytes({out, rows.size()}, page.bits / 8, out);
}

// In place, from the end, since each part doubles in size.
template <typename Integer, typename Float>
void WidenParts(std::byte* parts, int64_t bytes) {
  for (size_t i = bytes / sizeof(Integer); i-- > 0;) {
    Integer part = 0;
    std::memcpy(&part, parts + i * sizeof(Integer), sizeof(part));
    const auto wide = static_cast<Float>(part);
    std::memcpy(parts + i * sizeof(Float), &wide, sizeof(wide));
  }
}

}  // namespace

bool HoldsPlainElements(const PageFormat& page, DType dtype) {
  return page.bits == 8 * SizeOf(dtype) && page.predictor == PageFormat::kNoPredictor;
}

void ConvertRows(const PageFormat& page, DType dtype, std::span<const std::byte> rows,
                 std::byte* out) {
  const bool has_integer_parts = page.sample_format == PageFormat::kComplexInt;
  if (page.bits != 8 * SizeOf(dtype) && !has_integer_parts) {
    UnpackBits(page, dtype, rows, out);
    return;
  }
  if (page.predictor == PageFormat::kFloatingPoint) {
    UndoFloatPredictor(page, rows, out);
    return;
  }
  const int64_t size = page.bits / 8;
  const std::byte* from = rows.data();
  if (page.big_endian || page.predictor == PageFormat::kNoPredictor) {
    codec::SwapBytes(rows, !page.big_endian ? 1 : IsComplex(dtype) ? size / 2 : size, out);
    from = out;
  }
  if (page.predictor == PageFormat::kHorizontal) {
    VisitWord(size, [&]<typename Word>(Word) {
      for (int64_t at = 0; at < std::ssize(rows); at += page.row_bytes()) {
        SumSteps<Word>(from + at, page.row_elements(), page.tile_samples(), out + at);
      }
    });
  }
  if (has_integer_parts && size == 4) WidenParts<int16_t, float>(out, std::ssize(rows));
  if (has_integer_parts && size == 8) WidenParts<int32_t, double>(out, std::ssize(rows));
}

}  // namespace tenfold::image
