// How large a sweep's tasks are. The sweep (sweep.cc) and the bound on its memory (sweep_memory.cc)
// must agree on these.
#pragma once

#include <algorithm>
#include <cstdint>

namespace tenfold::engine {

// A task has 1/kTasksPerBlock of a block, so that threads finish together. It has no more than runs
// in about a time slice, so that other calls get their turn. A small block is cut into
// kTasksPerSmallBlock tasks instead, of kLeastTaskBytes to kAmpleTaskBytes: handing a task to
// another thread takes some microseconds, which is the time to read the least.
inline constexpr int64_t kTasksPerBlock = 128;
inline constexpr int64_t kMostTaskBytes = 8 << 20;
inline constexpr int64_t kTasksPerSmallBlock = 8;
inline constexpr int64_t kAmpleTaskBytes = 1 << 20;
inline constexpr int64_t kLeastTaskBytes = 256 << 10;

// Each part of a strip clears and merges a set of states, which costs as much as a few elements for
// each state. A part has an ample number of elements for each, so that this is under 1%; or as few
// as the least, if threads would otherwise be idle. An element with a label costs about ten times
// as much as one without, so fewer of those are enough.
inline constexpr int64_t kAmplePartDepth = 768;
inline constexpr int64_t kLeastPartDepth = 64;
inline constexpr int64_t kLeastLabelledPartDepth = 8;
inline constexpr int64_t kElementsPerState = 4;  // What a state costs to clear and finish.

// A strip with too few elements for each label to be cut into parts is split by label instead.
// Every task then reads the whole strip, so more than a few ranges gain little. Fewer labels than
// the least take too little time to be worth a task.
inline constexpr int64_t kMostLabelRanges = 8;
inline constexpr int64_t kLeastLabelsInRange = 1 << 14;

inline int64_t MostLabelRanges(int64_t labels) {
  return std::clamp<int64_t>(labels / kLeastLabelsInRange, 1, kMostLabelRanges);
}

}  // namespace tenfold::engine
