// Lets a Zarr array that was opened earlier be read after an append. Its version ends with its
// shape and a hash of all else that describes it, so a later call can tell that it has only grown.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "tenfold/core/format/container.h"

namespace tenfold::source {

// What follows its Version. Empty for any other format, since a file's version is that of all of
// it.
std::string GrowthSuffix(const format::Variable& variable);

std::string_view WithoutGrowthSuffix(std::string_view version);

// The shape that it had at that version, if all that has changed since is that it is larger.
std::optional<Dims> ShapeBeforeGrowth(const format::Variable& variable, std::string_view version);

}  // namespace tenfold::source
