// The chunks of a Zarr array, each an object or a part of a shard. Thread-safe.
#pragma once

#include "tenfold/core/format/container.h"
#include "tenfold/core/format/zarr_metadata.h"
#include "tenfold/core/store/version_ledger.h"

namespace tenfold::format {

struct ZarrPlace {
  std::string root;                           // The container's key.
  std::string name;                           // The array's path below it.
  std::shared_ptr<const ObjectGrid> objects;  // Its chunks, or its shards.
  std::vector<Anchor> metadata;
  std::shared_ptr<VersionLedger> ledger;  // Of those two.
};

// `dtype` has the size of the array's own.
Array ZarrChunkedArray(const ZarrPlace& place, const ZarrArray& array, DType dtype);

}  // namespace tenfold::format
