// Which arrays of two listings go together.
#pragma once

#include <string>
#include <vector>

#include "tenfold/core/exec/context.h"
#include "tenfold/core/plan/inspection.h"
#include "tenfold/core/source/source.h"

namespace tenfold::inspect {

struct DiffSide {
  SourceListing listing;
  std::string path;  // It names an array that has no name.
};

// At most one entry is null.
struct Counterparts {
  std::string name;
  SourceListing::Entry* a = nullptr;
  SourceListing::Entry* b = nullptr;
};

// Pairs arrays by their names after the renames, and then as a GGUF file's converter names them. It
// gives A's in order of name, and then those that only B has. The sides' arrays are changed so
// that the elements of a pair lie at the same indices. The meter is charged for the new names.
absl::StatusOr<std::vector<Counterparts>> FindCounterparts(DiffSide& a, DiffSide& b,
                                                           std::span<const Rename> renames,
                                                           const Context& context,
                                                           const MemoryMeter& meter);

}  // namespace tenfold::inspect
