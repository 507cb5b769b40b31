// The chunks of a Zarr array, each an object or a part of a shard. Thread-safe.
#pragma once

#include "tenfold/core/format/container.h"
#include "tenfold/core/format/zarr_metadata.h"

namespace tenfold::format {

struct ZarrPlace {
  SharedStore store;
  std::string root;  // The container's key.
  std::string name;  // The array's path below it.
  // The object that describes the array, as it was when the call began.
  std::string metadata_key;
  ObjectInfo metadata;
};

// `dtype` has the size of the array's own.
Array ZarrChunkedArray(const ZarrPlace& place, const ZarrArray& array, DType dtype);

}  // namespace tenfold::format
