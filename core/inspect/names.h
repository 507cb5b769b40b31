// Choosing, ordering and changing the names of arrays. Thread-safe.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "tenfold/core/plan/inspection.h"

namespace tenfold::inspect {

// An array without a name goes by that of its file.
std::string ShownName(const std::string& name, const std::string& path);

// Whether the name is one of the patterns, or matches one as in a shell. No patterns choose all.
bool IsChosen(const std::string& name, std::span<const std::string> patterns);

// Numbers count by their value, so "layer.2" comes before "layer.10".
bool NameComesFirst(const std::string& a, const std::string& b);

// Errors name "renames[i]".
absl::Status CheckRenames(std::span<const Rename> renames);

// Nothing unless the pattern matches the whole name. Each "*" but the last takes as little as it
// can. Precondition: the two pass CheckRenames.
std::optional<std::string> Renamed(std::string_view name, std::string_view pattern,
                                   std::string_view replacement);

}  // namespace tenfold::inspect
