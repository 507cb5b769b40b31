// A file that is read from a disk brings in much more around each page that is touched. A view of a
// few pages, far apart, asks for just those beforehand. Thread-safe.
#pragma once

#include "tenfold/core/tensor/tensor.h"

namespace tenfold {

// What a ByteSource may also be. Ranges are in bounds.
class Prefetchable {
 public:
  virtual ~Prefetchable() = default;

  [[nodiscard]] virtual bool IsCached(int64_t offset) const = 0;
  virtual void Prefetch(int64_t offset, int64_t length) const = 0;
};

// Precondition: the tensor passes CheckLayout.
void PrefetchIfSparse(const TensorView& tensor);

}  // namespace tenfold
