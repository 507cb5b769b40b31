// A NetCDF-4 file whose chunks are written, and which lacks only its metadata.
//
// Tenfold compresses the chunks and writes them itself, in any order, after kHeadBytes. A process
// of hdf5.h is then sent this, and answers with the bytes of the head and then those that follow
// the chunks. So the HDF5 library never sees an element or touches a disk.
#pragma once

#include "tenfold/core/format/hdf5_manifest.h"

namespace tenfold::format::hdf5 {

inline constexpr int64_t kHeadBytes = 2048;
// Their index must fit that process's memory.
inline constexpr int64_t kMaxComposedChunks = 1 << 19;

struct Blueprint {
  struct Dimension {
    std::string name;
    int64_t extent = 0;
  };

  struct Variable {
    std::string name;
    std::vector<int> dimensions;  // Their positions.
    Json attrs;
    DType dtype = DType::kFloat32;
    std::string fill;  // The bytes of its _FillValue, if it has one.

    Dims chunk_shape;  // Empty for a scalar, and for text.
    bool is_shuffled = false;
    int filter = 0;  // HDF5's number for the compressor, or 0.
    unsigned level = 0;
    std::string places;  // The bytes of a ChunkPlace for each chunk, in row-major order.

    std::string scalar;  // Its bytes.
    bool is_text = false;
    std::vector<std::string> texts;
  };

  std::vector<Dimension> dimensions;
  std::vector<Variable> variables;
  Json attrs;
  int64_t chunks_end = kHeadBytes;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Blueprint::Dimension, name, extent)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Blueprint::Variable, name, dimensions, attrs, dtype, fill,
                                   chunk_shape, is_shuffled, filter, level, places, scalar, is_text,
                                   texts)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Blueprint, dimensions, variables, attrs, chunks_end)

}  // namespace tenfold::format::hdf5
