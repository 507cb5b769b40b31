#include "tenfold/core/plan/mask.h"

#include <string>

namespace tenfold {

absl::StatusOr<TensorView> BroadcastMask(TensorView mask, const Dims& shape) {
  Layout& layout = mask.layout;
  if (layout.dtype != DType::kBool) {
    return InvalidField("mask.dtype",
                        "it is " + std::string(NameOf(layout.dtype)) + "; a mask must be bool");
  }
  TENFOLD_RETURN_IF_ERROR(
      CheckLayout(layout, mask.bytes != nullptr ? mask.bytes->size() : 0, "mask"));
  TENFOLD_ASSIGN_OR_RETURN(layout, BroadcastLayout(layout, shape, "mask.shape"));
  return mask;
}

}  // namespace tenfold
