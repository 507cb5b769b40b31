// A tensor as a file's header describes it. Thread-safe.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "tenfold/core/io/raw.h"
#include "tenfold/core/io/text.h"
#include "tenfold/core/tensor/block_format.h"

namespace tenfold {

enum class Float8 : uint8_t { kE4m3fn, kE5m2, kE4m3fnuz, kE5m2fnuz, kE8m0 };

// As PyTorch and ml_dtypes call it, such as "float8_e4m3fn".
std::string_view Float8Name(Float8 type);
std::optional<Float8> Float8Named(std::string_view name);

struct StoredTensor {
  RawFormat raw;  // Its shape passes CheckShape.
  bool fortran_order = false;
  std::optional<Float8> float8;  // Then `raw` is of uint8, and the values widen exactly to float32.
  LogicalType logical_type;      // Without its texts.
  std::optional<FixedText> text;  // Then `raw` has only its shape and offset.
  Dims strides;  // In elements, and not negative. Empty if its elements lie one after another.
  // Then `raw` is of uint8, it is row-major, and each row is whole blocks.
  const BlockFormat* blocks = nullptr;

  [[nodiscard]] DType dtype() const {
    return float8 || blocks != nullptr ? DType::kFloat32 : raw.dtype;
  }
  // What so many elements take in the file.
  [[nodiscard]] int64_t BytesOf(int64_t elements) const;
  // From its first element's start to its last one's end.
  [[nodiscard]] int64_t spanned_bytes() const;
};

// The view's buffer runs from the tensor's first element to its last, little-endian. If they do not
// fit in the file, the file is at fault.
absl::StatusOr<TensorView> ViewOf(const SharedBytes& file, const StoredTensor& stored);

// The same for text: the view is of positions in the list, which reads the file when it is asked
// to.
absl::StatusOr<std::pair<TensorView, LogicalType>> TextViewOf(const SharedBytes& file,
                                                              const StoredTensor& stored);

// The error for a name that is not among `held`, or is empty where it must choose.
absl::Status NoSuchTensor(std::string_view name, std::span<const std::string> held);

}  // namespace tenfold
