// Blocks of quantized values as the bytes of float32, decoded as they are read. Thread-safe.
#pragma once

#include "tenfold/core/tensor/block_format.h"
#include "tenfold/core/tensor/byte_source.h"

namespace tenfold {

// Precondition: there are whole blocks, and the format outlives the result.
SharedBytes Dequantized(SharedBytes blocks, const BlockFormat& format);

}  // namespace tenfold
