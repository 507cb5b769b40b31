// The filters of a Zarr array that turn its numbers into other numbers. Errors are as in
// zarr_metadata.h. Thread-safe.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "tenfold/core/codec/codec.h"
#include "tenfold/core/format/json.h"

namespace tenfold::format {

struct ZarrFilter {
  codec::StoredType decoded;
  codec::StoredType encoded;
  // Takes those two, since a later codec says how the last filter's bytes are ordered.
  std::function<codec::Codec(codec::StoredType, codec::StoredType)> make;
  // Whether it takes each element alone, so that it commutes with transposing and sharding.
  bool is_elementwise = true;
};

// `name` has no "numcodecs." before it.
bool IsZarrFilter(std::string_view name);

// `given` is the type that the writer gave it. Nothing if there is nothing to undo.
// Precondition: IsZarrFilter(name).
absl::StatusOr<std::optional<ZarrFilter>> ParseZarrFilter(std::string_view name,
                                                          const Json& options,
                                                          codec::StoredType given);

}  // namespace tenfold::format
