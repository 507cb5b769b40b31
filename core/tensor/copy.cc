// CopyElements. A run of row-major elements is a few boxes. A box that lies in one piece of memory
// is copied by strided loops; any other is read with the gaps between its elements, or halved until
// that is worthwhile.
#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

#include "tenfold/core/tensor/tensor.h"

namespace tenfold {
namespace {

constexpr int64_t kMaxSpanBytes = int64_t{128} << 10;
constexpr int64_t kPatternBytes = 32;

// Steps are in bytes.
struct Axis {
  int64_t extent;
  int64_t from_step;
  int64_t to_step;
};
using Axes = absl::InlinedVector<Axis, 6>;

// Drops unit axes and joins neighbours that step as one. There are always at least two left.
Axes FuseAxes(const Layout& layout) {
  const int64_t size = SizeOf(layout.dtype);
  Axes axes;
  for (size_t axis = 0; axis < layout.shape.size(); ++axis) {
    const int64_t extent = layout.shape[axis];
    if (extent == 1) continue;
    const int64_t step = layout.strides[axis] * size;
    int64_t whole = 0;
    if (!axes.empty() && !__builtin_mul_overflow(extent, step, &whole) &&
        axes.back().from_step == whole) {
      axes.back() = {axes.back().extent * extent, step, 0};
    } else {
      axes.push_back({extent, step, 0});
    }
  }
  while (axes.size() < 2) axes.insert(axes.begin(), {1, 0, 0});
  return axes;
}

// Precondition: `bytes` is at least kPatternBytes.
template <int64_t kSize>
void Fill(const std::byte* element, std::byte* to, int64_t bytes) {
  std::array<std::byte, kPatternBytes> pattern;
#pragma GCC unroll 32
  for (int64_t at = 0; at < kPatternBytes; at += kSize) std::memcpy(&pattern[at], element, kSize);
  for (int64_t at = 0; at < bytes - kPatternBytes; at += kPatternBytes) {
    std::memcpy(to + at, pattern.data(), kPatternBytes);
  }
  std::memcpy(to + bytes - kPatternBytes, pattern.data(), kPatternBytes);
}

template <int64_t kSize>
void CopyPlane(const std::byte* from, std::byte* to, Axis rows, Axis columns) {
  if (columns.from_step == kSize && columns.extent * kSize >= 32) {
    for (int64_t row = 0; row < rows.extent; ++row) {
      std::memcpy(to + row * rows.to_step, from + row * rows.from_step, columns.extent * kSize);
    }
    return;
  }
  if (columns.from_step == 0 && columns.extent * kSize >= kPatternBytes) {
    for (int64_t row = 0; row < rows.extent; ++row) {
      Fill<kSize>(from + row * rows.from_step, to + row * rows.to_step, columns.extent * kSize);
    }
    return;
  }
  // A transposition goes in strips, so that each cache line read is used up before it is evicted.
  const bool transposes = rows.extent > 1 && std::abs(rows.from_step) < std::abs(columns.from_step);
  const int64_t strip = transposes ? 32 : columns.extent;
  for (int64_t first = 0; first < columns.extent; first += strip) {
    const int64_t end = std::min(first + strip, columns.extent);
    for (int64_t row = 0; row < rows.extent; ++row) {
      const std::byte* source = from + row * rows.from_step;
      std::byte* target = to + row * rows.to_step;
#pragma GCC unroll 4
      for (int64_t column = first; column < end; ++column) {
        std::memcpy(target + column * kSize, source + column * columns.from_step, kSize);
      }
    }
  }
}

class Copier {
 public:
  explicit Copier(const TensorView& view)
      : source_(*view.bytes), size_(SizeOf(view.layout.dtype)), axes_(FuseAxes(view.layout)) {}

  // Copies `count` elements, from number `first` on, of the subtensor at `from` that has the axes
  // from `axis` on.
  absl::Status CopyRun(size_t axis, int64_t from, int64_t first, int64_t count, std::byte* to) {
    int64_t inner = 1;
    for (size_t later = axis + 1; later < axes_.size(); ++later) inner *= axes_[later].extent;
    while (count > 0) {
      const int64_t start = from + first / inner * axes_[axis].from_step;
      int64_t done = 0;
      if (first % inner == 0 && count >= inner) {
        done = count - count % inner;
        SetBox(axis, count / inner);
        TENFOLD_RETURN_IF_ERROR(CopyBox(start, to));
      } else {
        done = std::min(count, inner - first % inner);
        TENFOLD_RETURN_IF_ERROR(CopyRun(axis + 1, start, first % inner, done, to));
      }
      first += done;
      count -= done;
      to += done * size_;
    }
    return absl::OkStatus();
  }

 private:
  // The box of `extent` indices of `axis`, and all of the later axes.
  void SetBox(size_t axis, int64_t extent) {
    box_ = axes_;
    for (size_t earlier = 0; earlier < axis; ++earlier) box_[earlier].extent = 1;
    box_[axis].extent = extent;
    int64_t step = size_;
    for (size_t index = box_.size(); index-- > 0;) {
      box_[index].to_step = step;
      step *= box_[index].extent;
    }
    // The axis that is densest in the source pairs with the last, which is in the destination.
    const auto densest = std::min_element(box_.begin(), box_.end() - 1, [](Axis a, Axis b) {
      return std::pair(a.extent == 1, std::abs(a.from_step)) <
             std::pair(b.extent == 1, std::abs(b.from_step));
    });
    std::rotate(densest, densest + 1, box_.end() - 1);
  }

  absl::Status CopyBox(int64_t from, std::byte* to) {
    int64_t lowest = from;
    int64_t span = size_;
    int64_t count = 1;
    int64_t run = 1;
    Axis* widest = nullptr;
    for (Axis& axis : box_) {
      if (axis.extent == 1) continue;
      const int64_t step = std::abs(axis.from_step);
      lowest += std::min<int64_t>(0, (axis.extent - 1) * axis.from_step);
      span += (axis.extent - 1) * step;
      count *= axis.extent;
      if (step == size_) run = axis.extent;
      if (widest == nullptr || step > std::abs(widest->from_step)) widest = &axis;
    }
    if (const std::byte* memory = source_.InPlace(lowest, span)) {
      CopyFromMemory(0, memory + (from - lowest), to);
      return absl::OkStatus();
    }
    if (widest == nullptr || (count == box_.back().extent && box_.back().from_step == size_)) {
      return source_.CopyTo(from, {to, static_cast<size_t>(span)});
    }
    if (span <= kMaxSpanBytes && span <= count * size_ + count / run * source_.cheap_gap_bytes()) {
      if (std::ssize(scratch_) < span) scratch_.resize(span);
      TENFOLD_RETURN_IF_ERROR(source_.CopyTo(lowest, std::span(scratch_).first(span)));
      CopyFromMemory(0, scratch_.data() + (from - lowest), to);
      return absl::OkStatus();
    }
    const int64_t extent = widest->extent;
    const int64_t half = extent / 2;
    widest->extent = half;
    TENFOLD_RETURN_IF_ERROR(CopyBox(from, to));
    widest->extent = extent - half;
    TENFOLD_RETURN_IF_ERROR(CopyBox(from + half * widest->from_step, to + half * widest->to_step));
    widest->extent = extent;
    return absl::OkStatus();
  }

  void CopyFromMemory(size_t axis, const std::byte* from, std::byte* to) const {
    const Axis outer = box_[axis];
    if (axis + 2 < box_.size()) {
      for (int64_t index = 0; index < outer.extent; ++index) {
        CopyFromMemory(axis + 1, from + index * outer.from_step, to + index * outer.to_step);
      }
      return;
    }
    // clang-format off
    switch (size_) {
      case 1: return CopyPlane<1>(from, to, outer, box_.back());
      case 2: return CopyPlane<2>(from, to, outer, box_.back());
      case 4: return CopyPlane<4>(from, to, outer, box_.back());
      case 8: return CopyPlane<8>(from, to, outer, box_.back());
      default: return CopyPlane<16>(from, to, outer, box_.back());
    }
    // clang-format on
  }

  const ByteSource& source_;
  const int64_t size_;
  const Axes axes_;
  Axes box_;
  std::vector<std::byte> scratch_;
};

}  // namespace

absl::Status CopyElements(const TensorView& view, int64_t first, std::span<std::byte> out) {
  if (out.empty()) return absl::OkStatus();
  const int64_t size = SizeOf(view.layout.dtype);
  return Copier(view).CopyRun(0, view.layout.offset * size, first, std::ssize(out) / size,
                              out.data());
}

}  // namespace tenfold
