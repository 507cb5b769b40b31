// libtiff's codecs, for one strip or tile at a time. Thread-safe.
#pragma once

#include <span>

#include "tenfold/core/image/tiff_page.h"

namespace tenfold::image {

bool LibtiffDecodes(int64_t compression);

// Fills `out` with that many rows, in the file's byte order and with no predictor undone. JPEG's
// YCbCr becomes RGB. The error is a bare cause.
absl::Status ExpandWithLibtiff(const PageFormat& page, std::span<const std::byte> stored,
                               int64_t rows, std::span<std::byte> out);

}  // namespace tenfold::image
