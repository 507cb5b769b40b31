// A tile is the cache-sized matrix that kernels read, and a summary is what they make of it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <new>

// For plain loops that the compiler vectorizes: builds them for each of the kernels' targets.
#if defined(__x86_64__) && !defined(__clang__)
#define TENFOLD_VECTORIZED \
  [[gnu::target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default"), gnu::flatten]]
#else
#define TENFOLD_VECTORIZED
#endif

namespace tenfold::simd {

inline constexpr int64_t kVectorBytes = 64;  // The widest vector of any compiled target.
inline constexpr int64_t kMaxTileGroups = 4096;
// Kernels size their lanes, and their error bounds, for this many elements of a group per tile.
inline constexpr int64_t kMaxRowDepth = 8192;
inline constexpr int64_t kMaxColumnDepth = 256;
inline constexpr int64_t kBandLines = 8;  // Kernels go down columns this many lines at a time.

constexpr int64_t CeilDiv(int64_t value, int64_t divisor) {
  return value / divisor + (value % divisor != 0 ? 1 : 0);
}
constexpr int64_t RoundUp(int64_t value, int64_t step) { return CeilDiv(value, step) * step; }

// `lines` lines of `length` adjacent elements, at any alignment. A line shorter than kVectorBytes
// is still readable that far.
struct Tile {
  const std::byte* data = nullptr;
  int64_t pitch = 0;  // Bytes from one line to the next.
  int64_t lines = 0;
  int64_t length = 0;
  bool by_rows = false;  // Each line is a group. Otherwise each column is.

  [[nodiscard]] int64_t groups() const { return by_rows ? lines : length; }
  [[nodiscard]] int64_t depth() const { return by_rows ? length : lines; }

  template <typename T>
  [[nodiscard]] T Cell(int64_t line, int64_t column) const {
    T value;
    std::memcpy(&value, data + line * pitch + column * int64_t{sizeof(T)}, sizeof(T));
    return value;
  }
  template <typename T>
  [[nodiscard]] T At(int64_t group, int64_t position) const {
    return by_rows ? Cell<T>(group, position) : Cell<T>(position, group);
  }
};

// Scratch memory that grows to the largest size asked of it, and keeps no contents when it does.
class Buffer {
 public:
  template <typename T = std::byte>
  T* Reserve(int64_t count) {
    const int64_t bytes = count * int64_t{sizeof(T)};
    if (bytes > capacity_) {
      memory_.reset(::operator new(bytes, kAlignment));
      capacity_ = bytes;
    }
    return static_cast<T*>(memory_.get());
  }

 private:
  static constexpr std::align_val_t kAlignment{64};
  struct Free {
    void operator()(void* memory) const { ::operator delete(memory, kAlignment); }
  };
  std::unique_ptr<void, Free> memory_;
  int64_t capacity_ = 0;
};

// A tile being written, with the shape of another.
struct StagedTile {
  // Unless the lines are to be `dense`, an odd number of cache lines apiece spreads them over the
  // cache's sets.
  StagedTile(const Tile& like, int64_t element_size, Buffer& buffer, bool dense = false)
      : tile(like) {
    const int64_t line_bytes = like.length * element_size;
    tile.pitch = dense ? line_bytes : (CeilDiv(line_bytes, 64) | 1) * 64;
    const int64_t bytes = tile.pitch * tile.lines + kVectorBytes;
    tile.data = data = buffer.Reserve(bytes);
    if (line_bytes < kVectorBytes) std::memset(data, 0, bytes);
  }

  template <typename T = std::byte>
  [[nodiscard]] T* Line(int64_t line) const {
    return reinterpret_cast<T*>(data + line * tile.pitch);
  }

  Tile tile;
  std::byte* data;
};

// Arrays with a value per group of a tile. Kernels may write a vector's worth past the last group.
template <typename T>
class Summary {
 public:
  Summary(const Tile& tile, int fields, Buffer& buffer)
      : stride_(RoundUp(tile.groups(), kVectorBytes) + 3 * kVectorBytes),
        values_(buffer.Reserve<T>(stride_ * fields)) {}

  T* operator[](size_t field) const { return values_ + field * stride_; }

  // The same, from a later field on.
  [[nodiscard]] Summary From(int field) const {
    Summary rest = *this;
    rest.values_ = (*this)[field];
    return rest;
  }

  // A line for each of the first fields, and a column for each group.
  [[nodiscard]] Tile AsTile(int fields, int64_t groups) const {
    return {reinterpret_cast<const std::byte*>(values_), stride_ * int64_t{sizeof(T)}, fields,
            groups};
  }

 private:
  int64_t stride_;
  T* values_;
};

// The tile of `transform(element, group)`.
template <typename From, typename To, typename Transform>
Tile MapTile(const Tile tile, Buffer& buffer, const Transform transform) {
  const StagedTile out(tile, sizeof(To), buffer);
  for (int64_t line = 0; line < tile.lines; ++line) {
    To* __restrict mapped = out.Line<To>(line);
    for (int64_t column = 0; column < tile.length; ++column) {
      mapped[column] = transform(tile.Cell<From>(line, column), tile.by_rows ? line : column);
    }
  }
  return out.tile;
}

}  // namespace tenfold::simd
