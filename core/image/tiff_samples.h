// From the expanded rows of a TIFF strip or tile to elements: byte order, predictors and packed
// bits. Thread-safe. Precondition: the page passes its Check, which gives `dtype`.
#pragma once

#include <span>

#include "tenfold/core/image/tiff_page.h"

namespace tenfold::image {

// Whether the rows are elements as they are, but for their byte order.
bool HoldsPlainElements(const PageFormat& page, DType dtype);

// `rows` holds whole rows, and `out` is aligned for the dtype.
void ConvertRows(const PageFormat& page, DType dtype, std::span<const std::byte> rows,
                 std::byte* out);

}  // namespace tenfold::image
