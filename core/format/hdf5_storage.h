// Where a dataset's elements are, and how they are encoded.
#pragma once

#include "tenfold/core/codec/chain.h"
#include "tenfold/core/format/hdf5_library.h"

namespace tenfold::format::hdf5 {

struct Storage {
  enum class Kind : uint8_t { kUnwritten, kCompact, kContiguous, kChunked };

  Kind kind = Kind::kUnwritten;
  Dims shape;
  codec::Chain chain;  // Its type and fill are those of any kind.
  bool has_own_fill = false;
  Tensor compact;
  int64_t offset = 0;
  bool edges_are_plain = false;  // Chunks that pass the array's edge skip every filter.
};

// Call it within File::With. UNIMPLEMENTED names a type, a filter or external storage.
absl::StatusOr<Storage> StorageOf(hid_t dataset, const Dims& shape);

// Call it outside File::With. `dtype` has the size of the stored type. The array is thread-safe.
absl::StatusOr<Array> ArrayOf(std::shared_ptr<const File> file, const std::string& path,
                              Storage storage, DType dtype);

}  // namespace tenfold::format::hdf5
