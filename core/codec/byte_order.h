// Vector loops that put the bytes of elements back in order. Thread-safe.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace tenfold::codec {

// Copies `in`, reversing each word of 1, 2, 4 or 8 bytes. `out` may be where `in` is.
void SwapBytes(std::span<const std::byte> in, int64_t word_bytes, std::byte* out);

// Inverts the top bit of each word of 1, 2, 4 or 8 bytes, in place.
void FlipSigns(std::span<std::byte> words, int64_t word_bytes);

// `in` holds every element's first byte, then every second byte, and so on, then what is left over
// of a last, partial element. Precondition: `element_bytes` is positive.
void Unshuffle(std::span<const std::byte> in, int64_t element_bytes, std::byte* out);

}  // namespace tenfold::codec
