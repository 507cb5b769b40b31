// The block-quantized types of ggml, which GGUF files hold. Thread-safe.
#pragma once

#include "tenfold/core/tensor/block_format.h"

namespace tenfold::codec {

// By a name such as "Q4_K". Null for one that is not decoded. The values have the bits that the
// gguf package gives: each product and each sum is rounded to float32.
const BlockFormat* GgmlBlocks(std::string_view name);

}  // namespace tenfold::codec
