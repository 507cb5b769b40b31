// A new HDF5 file of which only the metadata exists, in memory. Its driver leaves a gap for the
// chunks, and allots each one the place in that gap where it has already been written.
#pragma once

#include "tenfold/core/format/hdf5_reader/library.h"

namespace tenfold::format::hdf5 {

// Negative if it fails. Only one may exist at a time.
Id CreateImage(hid_t creation, int64_t chunks_end);

// Adds a chunk to the dataset's index. False if it fails.
bool IndexChunk(hid_t dataset, const hsize_t* first_element, const ChunkPlace& place);

// Once the file is closed: its bytes, without the gap.
std::string TakeImage();

}  // namespace tenfold::format::hdf5
