#include <isa-l/crc.h>
#include <libdeflate.h>

#include <algorithm>
#include <cstring>

#include "tenfold/core/codec/codec.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::codec {
namespace {

using Covered = std::span<const std::byte>;

Codec Checksum(std::string_view name, bool at_start, uint32_t (*compute)(Covered)) {
  const auto decode = [=](const Bytes& encoded, int64_t /*limit*/) -> absl::StatusOr<Bytes> {
    uint32_t stored = 0;
    if (encoded.data.size() < sizeof(stored)) return absl::DataLossError("it has no checksum");
    const size_t length = encoded.data.size() - sizeof(stored);
    std::memcpy(&stored, encoded.data.data() + (at_start ? 0 : length), sizeof(stored));
    const Covered covered = encoded.data.subspan(at_start ? sizeof(stored) : 0, length);
    if (compute(covered) != stored) return absl::DataLossError("the checksum does not match");
    return Bytes{covered, encoded.owner};
  };
  return {name, [](int64_t size) { return SaturatingAdd(size, 4); }, decode, false};
}

uint32_t ComputeCrc32c(Covered bytes) {
  constexpr size_t kPiece = size_t{1} << 30;  // The library's lengths are ints.
  uint32_t crc = ~0U;
  for (size_t at = 0; at < bytes.size(); at += kPiece) {
    auto* piece = const_cast<uint8_t*>(reinterpret_cast<const uint8_t*>(&bytes[at]));
    crc = crc32_iscsi(piece, static_cast<int>(std::min(kPiece, bytes.size() - at)), crc);
  }
  return ~crc;
}

// HDF5's: of big-endian words, in ones' complement, where only zeros add up to 0.
uint32_t ComputeFletcher32(Covered bytes) {
  constexpr size_t kBlockWords = 256;  // The weighted sum of so many fits in 32 bits.
  const auto fold = [](uint64_t sum) { return sum == 0 ? 0 : (sum - 1) % 65535 + 1; };
  const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
  uint64_t low = 0;
  uint64_t high = 0;
  for (size_t left = bytes.size() / 2; left > 0;) {
    const auto words = static_cast<int>(std::min(left, kBlockWords));
    uint32_t plain = 0;
    uint32_t weighted = 0;
#pragma omp simd reduction(+ : plain, weighted)
    for (ptrdiff_t i = 0; i < words; ++i) {
      const uint32_t word = data[2 * i] << 8 | data[2 * i + 1];
      plain += word;
      weighted += word * static_cast<uint32_t>(words - i);
    }
    high = fold(high + low * words + weighted);
    low = fold(low + plain);
    data += ptrdiff_t{2} * words;
    left -= words;
  }
  if (bytes.size() % 2 == 1) {
    low = fold(low + (uint64_t{*data} << 8));
    high = fold(high + low);
  }
  return static_cast<uint32_t>(high << 16 | low);
}

}  // namespace

uint32_t Crc32Of(std::span<const std::byte> bytes, uint32_t so_far) {
  if (bytes.empty()) return so_far;
  return crc32_gzip_refl(so_far, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
}

Codec Crc32(bool at_start) {
  return Checksum("crc32", at_start,
                  [](Covered bytes) { return libdeflate_crc32(0, bytes.data(), bytes.size()); });
}

Codec Crc32c(bool at_start) { return Checksum("crc32c", at_start, ComputeCrc32c); }

Codec Adler32(bool at_start) {
  return Checksum("adler32", at_start,
                  [](Covered bytes) { return libdeflate_adler32(1, bytes.data(), bytes.size()); });
}

Codec Fletcher32() { return Checksum("fletcher32", false, ComputeFletcher32); }

}  // namespace tenfold::codec
