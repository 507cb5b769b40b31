// Undoes the compression of one TIFF strip or tile. Errors are bare causes. Thread-safe.
#pragma once

#include "tenfold/core/codec/codec.h"
#include "tenfold/core/image/tiff_page.h"

namespace tenfold::image {

// UNIMPLEMENTED names a compression that is not read.
absl::Status CheckTiffCompression(int64_t compression);

// The bytes of the first `rows` rows. Precondition: the page passes its Check.
absl::StatusOr<codec::Bytes> ExpandTile(const PageFormat& page, codec::Bytes stored, int64_t rows);

// The most that this takes beside what it is given and what it gives.
int64_t ExpandingBytes(const PageFormat& page);

}  // namespace tenfold::image
