#include "tenfold/core/ops/run_stretch.h"

#include <bit>
#include <cstring>
#include <limits>

namespace tenfold::ops {
namespace {

constexpr int64_t kWordBits = 64;

// A float's sign is left out, so that -0 is false.
template <typename Bits>
TENFOLD_VECTORIZED Tile NonzeroElements(const Tile tile, bool is_float, Buffer& buffer) {
  const auto kept = static_cast<Bits>(std::numeric_limits<Bits>::max() >> (is_float ? 1 : 0));
  return simd::MapTile<Bits, uint8_t>(tile, buffer,
                                      [kept](Bits x, int64_t) { return (x & kept) != 0; });
}

// Bit i is byte i, which is 0 or 1. The product gathers eight of those in its top byte.
uint64_t PackedTruths(const std::byte* truths) {
  uint64_t word = 0;
  for (int64_t i = 0; i < kWordBits; i += 8) {
    uint64_t bytes = 0;
    std::memcpy(&bytes, truths + i, sizeof(bytes));
    word |= (bytes * 0x0102040810204080 >> 56) << i;
  }
  return word;
}

// The bits at which `length` ones in a row begin.
uint64_t StartsOfOnes(uint64_t word, int64_t length) {
  if (length > kWordBits) return 0;
  for (int64_t known = 1; known < length; known *= 2) {
    word &= word >> std::min(known, length - known);
  }
  return word;
}

// Continues the stretch by the low `length` bits of the word. The others are 0.
RunStretch ContinuedBy(const RunStretch& stretch, uint64_t word, int64_t length, RunRule rule) {
  RunStretch next = {stretch.end, stretch.end + length, std::countr_one(word),
                     std::countl_one(word << (kWordBits - length))};
  if (rule.min_length > 0) {
    const uint64_t starts = StartsOfOnes(word, rule.min_length);
    next.value = std::popcount(starts & ~(starts << 1));
  } else {
    // Only a run that beats the longest so far needs measuring.
    next.value = stretch.value;
    for (uint64_t starts = StartsOfOnes(word, next.value + 1); starts != 0; starts &= starts >> 1) {
      ++next.value;
    }
  }
  return rule.Join(stretch, next);
}

TENFOLD_VECTORIZED RunStretch ScanRow(const std::byte* truths, Range indices, RunRule rule) {
  RunStretch stretch = {indices.first, indices.first};
  int64_t done = 0;
  for (; done + kWordBits <= indices.count; done += kWordBits) {
    stretch = ContinuedBy(stretch, PackedTruths(truths + done), kWordBits, rule);
  }
  if (done == indices.count) return stretch;
  std::array<std::byte, kWordBits> rest{};
  std::memcpy(rest.data(), truths + done, indices.count - done);
  return ContinuedBy(stretch, PackedTruths(rest.data()), indices.count - done, rule);
}

// Each column has a lane, which counts the run that reaches the current line.
TENFOLD_VECTORIZED void ScanColumns(const Tile truths, const Indices& indices, uint16_t min_length,
                                    uint16_t* __restrict heads, uint16_t* __restrict tails,
                                    uint16_t* __restrict values) {
  const bool are_adjacent = indices.AreEven(truths.lines);
  for (int64_t line = 0; line < truths.lines; ++line) {
    const bool continues =
        are_adjacent || line == 0 || indices.At(0, line) == indices.At(0, line - 1) + 1;
    const uint16_t kept = continues ? 0xffff : 0;
    const auto lines_so_far = static_cast<uint16_t>(line + 1);
    for (int64_t i = 0; i < truths.length; ++i) {
      const auto run =
          static_cast<uint16_t>(((tails[i] & kept) + 1) * truths.Cell<uint8_t>(line, i));
      const uint16_t value = values[i];
      const auto count = static_cast<uint16_t>(value + (run == min_length ? 1 : 0));
      const uint16_t longest = value > run ? value : run;
      tails[i] = run;
      heads[i] += run == lines_so_far ? 1 : 0;
      values[i] = min_length == 0 ? longest : count;
    }
  }
}

}  // namespace

Tile TruthsOf(Batch& batch, DType dtype) {
  const Tile tile = batch.Values(Part::kReal, 0);
  if (dtype == DType::kBool) return tile;
  const auto nonzero = [&]<typename Bits>(Bits) {
    return NonzeroElements<Bits>(tile, IsFloat(dtype), batch.workspace().converted[0]);
  };
  if (SizeOf(dtype) <= 2) return SizeOf(dtype) == 1 ? nonzero(uint8_t{}) : nonzero(uint16_t{});
  return SizeOf(dtype) == 4 ? nonzero(uint32_t{}) : nonzero(uint64_t{});
}

RunStretch StretchOfRow(const Tile& truths, int64_t row, int64_t first, RunRule rule) {
  return ScanRow(truths.data + row * truths.pitch, {first, truths.length}, rule);
}

Summary<uint16_t> StretchesOfColumns(const Tile& truths, const Indices& indices, RunRule rule,
                                     Buffer& buffer) {
  constexpr int64_t kUnreached = std::numeric_limits<uint16_t>::max();
  static_assert(simd::kMaxRowDepth < kUnreached);
  const Summary<uint16_t> fields(truths, 3, buffer);
  for (size_t field = 0; field < 3; ++field) std::fill_n(fields[field], truths.length, 0);
  ScanColumns(truths, indices, static_cast<uint16_t>(std::min(rule.min_length, kUnreached)),
              fields[0], fields[1], fields[2]);
  return fields;
}

}  // namespace tenfold::ops
