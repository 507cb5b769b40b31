// Orders a call's work. It settles what becomes of each source that needs planning, and adds a
// reader for all that is to be made ahead:
//
//   - A reduction's result is held in memory if it is small, or is used more than once and fits.
//     Otherwise it is streamed: computed a box at a time by the task that reads it. One that is
//     used more than once and does not fit is streamed into a spilled copy.
//   - A source with a CrossedAxis gets decoded copies of its inputs.
//   - A checkpoint becomes a copy.
//   - Storage that would be read again is decoded once and held, if it fits.
#pragma once

#include "tenfold/core/exec/context.h"
#include "tenfold/core/planner/reader.h"

namespace tenfold::planner {

// Whether any of them reads a source that the planner must look inside.
bool NeedLevels(std::span<const Reader> readers);

inline int64_t UsualTaskBytes(const Context& context) { return context.memory_bytes / 4; }

// Every reader is in the earliest level that comes after all that it needs. A chunk of a moving
// window is cut to take at most `task_bytes`.
absl::StatusOr<std::vector<std::vector<Reader>>> LevelsOf(std::vector<Reader> readers,
                                                          int64_t task_bytes,
                                                          const Context& context);

}  // namespace tenfold::planner
