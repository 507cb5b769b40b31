// NumPy's .npy format. Thread-safe.
#pragma once

#include <string>
#include <string_view>

#include "tenfold/core/io/file.h"
#include "tenfold/core/io/stored.h"

namespace tenfold {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";
inline constexpr int64_t kMaxNpyHeaderBytes = int64_t{64} << 10;

// Reads only the header, which is untrusted: versions 1 to 3, either order and either byte order.
absl::StatusOr<StoredTensor> DescribeNpy(const ByteSource& file);

// The view's buffer is exactly the array's bytes, little-endian.
absl::StatusOr<TensorView> ParseNpy(const SharedBytes& file);

// All that comes before the elements of a row-major array. Precondition: the dtype is not bfloat16.
std::string NpyPreamble(DType dtype, const Dims& shape, const LogicalType& type);

// Replaces `path` only once the whole file is written. The format has no bfloat16, so that is
// written as float32, which holds it exactly. Precondition: the tensor passes CheckLayout, and
// `type` is not text.
absl::Status WriteNpy(const std::string& path, const TensorView& tensor,
                      const LogicalType& type = {});

// The same bytes, to an open file or pipe.
absl::Status WriteNpy(const Descriptor& file, const TensorView& tensor,
                      const LogicalType& type = {});

}  // namespace tenfold
