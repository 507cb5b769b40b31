// Finds the readers that can share one read of a source: a shared scan, as databases call it.
#pragma once

#include "tenfold/core/planner/reader.h"

namespace tenfold::planner {

struct SharedRead {
  std::vector<Reader> readers;
  // Null if the readers have one shape, and read the same elements at the same indices. Otherwise
  // each has a window of its own on this source, and those windows have chunks in common.
  std::shared_ptr<const graph::Source> source;
};

// Every reader is in one of the results.
std::vector<SharedRead> ShareReads(std::vector<Reader> readers);

// The first window that the reader does not broadcast, on `source` if that is given; or null.
const graph::Window* MainWindow(const Reader& reader, const graph::Source* source = nullptr);

}  // namespace tenfold::planner
