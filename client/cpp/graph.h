// Sources that stand for reductions and rearrangements of others, so that a whole job is one call.
// docs/semantics.md defines each. Making one reads and checks nothing: the call that uses it does.
#pragma once

#include "tenfold/client/request.h"
#include "tenfold/core/plan/rearrangement.h"
#include "tenfold/core/plan/selector.h"

namespace tenfold {

// One tensor of the result of a reduction that has one op. Marked groups are its missing elements.
enum class TensorOfResult : uint8_t { kValues, kIndices, kEdges };
Source Reduced(const Reduction& reduction, TensorOfResult which = TensorOfResult::kValues);

// The same, where the groups are windows and the spec has no axes: side by side, ending at or
// centred on each element, or from the start of the axis.
Source Coarsened(const Reduction& reduction, const Coarsening& coarsening);
Source Rolled(const Reduction& reduction, int64_t axis, int64_t size, bool center = false);
Source Cumulated(const Reduction& reduction, int64_t axis);

// The part that the selectors pick by its coordinates.
Source Selected(Source source, const std::vector<Selector>& selectors);
Source Taken(Source source, Source indices, int64_t axis);
// The elements at some points, with indices for each of the axes.
Source TakenAt(Source source, std::vector<Source> indices, const Dims& axes);
Source Stacked(std::vector<Source> parts, int64_t axis, const std::string& name = "");
Source Padded(Source source, const Padding& padding);
// Without a `fill`, the elements that come in are missing.
Source Shifted(Source source, int64_t axis, int64_t by, const std::optional<Scalar>& fill = {});
Source Differenced(Source source, int64_t axis, int64_t order = 1);

}  // namespace tenfold
