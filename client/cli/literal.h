// Tensors and numbers as people type them: in Python's spelling, JSON's, or as NumPy prints them.
#pragma once

#include <optional>
#include <string_view>

#include "tenfold/core/plan/spec.h"
#include "tenfold/core/tensor/tensor.h"

namespace tenfold::cli {

// Without `dtype`, picks the first of bool, int64, uint64, float64 and complex128 that suits, and
// refuses to round an integer.
absl::StatusOr<Tensor> ParseLiteral(std::string_view text, std::optional<DType> dtype = {});

absl::StatusOr<Scalar> ParseScalar(std::string_view text);

// "2,3", "(2, 3)", "2" or "()".
absl::StatusOr<Dims> ParseIntegers(std::string_view text);

// Whether `text` opens as a literal does, whatever follows.
bool StartsLikeLiteral(std::string_view text);

}  // namespace tenfold::cli
