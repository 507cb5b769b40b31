#include "tenfold/core/tensor/prefetch.h"

#include <algorithm>
#include <cstdlib>

namespace tenfold {

void PrefetchIfSparse(const TensorView& tensor) {
  constexpr int64_t kPageBytes = 4096;
  // Fewer waste little, and asking for more would keep a call from stopping.
  constexpr int64_t kLeastRuns = 8;
  constexpr int64_t kMostRuns = 1 << 15;
  const Layout& layout = tensor.layout;
  const auto* file = dynamic_cast<const Prefetchable*>(tensor.bytes.get());
  if (file == nullptr || ElementCount(layout.shape) == 0) return;

  struct Axis {
    int64_t step;
    int64_t count;
  };
  const int64_t size = SizeOf(layout.dtype);
  int64_t lowest = layout.offset * size;
  absl::InlinedVector<Axis, 6> axes;
  for (size_t axis = 0; axis < layout.shape.size(); ++axis) {
    if (layout.shape[axis] == 1) continue;
    axes.push_back({std::abs(layout.strides[axis]) * size, layout.shape[axis]});
    if (layout.strides[axis] < 0) lowest -= axes.back().step * (axes.back().count - 1);
  }
  std::ranges::sort(axes, {}, &Axis::step);

  // The inner axes make one run, until one leaves at least three quarters of the pages out.
  int64_t run = size;
  std::span<const Axis> outer(axes.data(), axes.size());
  for (; !outer.empty() && outer[0].step / 4 < std::max(run, kPageBytes);
       outer = outer.subspan(1)) {
    run += outer[0].step * (outer[0].count - 1);
  }
  int64_t runs = 1;
  for (const Axis& axis : outer) runs *= axis.count;
  // The kernel's own guess suits long runs.
  if (runs < kLeastRuns || runs > kMostRuns || run > 16 * kPageBytes) return;

  const auto start_of = [&](int64_t number) {
    int64_t offset = lowest;
    for (const Axis& axis : outer)
      offset += std::exchange(number, number / axis.count) % axis.count * axis.step;
    return offset;
  };
  if (file->IsCached(start_of(runs / 2)) && file->IsCached(start_of(runs / 5))) return;
  for (int64_t number = 0; number < runs; ++number) file->Prefetch(start_of(number), run);
}

}  // namespace tenfold
