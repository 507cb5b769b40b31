// The part of MakePlan and SpecOf that puts a caller's numbers into the input's dtype.
#pragma once

#include "tenfold/core/plan/plan.h"

namespace tenfold {

// ToElement, with an error that names `field`.
absl::StatusOr<Element> PlanElement(const Scalar& value, DType dtype, std::string_view field);

absl::StatusOr<MissingPlan> PlanMissing(const MissingSpec& spec, DType dtype);

MissingSpec SpecOf(const MissingPlan& plan, DType dtype);

}  // namespace tenfold
