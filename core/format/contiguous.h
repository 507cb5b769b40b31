// Arrays that lie in a file as they are: row-major, in one piece or in evenly spaced records.
// Thread-safe.
#pragma once

#include "tenfold/core/codec/codec.h"
#include "tenfold/core/format/container.h"

namespace tenfold::format {

struct Contiguous {
  codec::StoredType type;
  Dims shape;  // It passes CheckShape.
  int64_t offset = 0;
  int64_t record_stride = 0;  // In bytes, along the first axis. 0 if there are no gaps.
  bool flips_sign = false;    // Each integer is stored with its top bit inverted.
};

// DATA_LOSS if the file is too short.
absl::StatusOr<Array> ContiguousArray(const StoredFile& file, std::string_view name,
                                      const Contiguous& where);

// An array that was never written. Unlike a broadcast, it counts as holding its elements.
Array FilledArray(DType dtype, const Dims& shape, const Element& fill);

}  // namespace tenfold::format
