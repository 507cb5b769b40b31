// What a caller asks of a padding or a coarsening, before validation. The enums have the numbers of
// the API's.
#pragma once

#include <optional>
#include <vector>

#include "tenfold/core/tensor/scalar.h"

namespace tenfold {

struct Padding {
  enum class Mode : uint8_t { kConstant, kEdge, kWrap, kReflect, kSymmetric };
  struct Width {
    int64_t axis = 0;
    int64_t before = 0;
    int64_t after = 0;
  };

  std::vector<Width> widths;
  Mode mode = Mode::kConstant;
  std::optional<Scalar> value =
      std::nullopt;  // For kConstant. Absent: the new elements are missing.
};

struct Coarsening {
  // What becomes of the last elements of an axis, if they fill no window.
  enum class Boundary : uint8_t { kExact, kTrim, kPad };
  struct Window {
    int64_t axis = 0;
    int64_t size = 1;
  };

  std::vector<Window> windows;
  Boundary boundary = Boundary::kExact;
};

}  // namespace tenfold
