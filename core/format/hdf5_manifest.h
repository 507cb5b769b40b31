// What Tenfold asks a reader process about an HDF5 file (see hdf5.h), and the answers. Both travel
// as MessagePack.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tenfold/core/format/json.h"
#include "tenfold/core/tensor/layout.h"

namespace tenfold::format::hdf5 {

// A dataset's chunks are numbered in row-major order, and found a page at a time.
inline constexpr int64_t kPageChunks = 128;

struct Request {
  // Each with its answer.
  enum class Kind : uint8_t {
    kList,      // Contents
    kDescribe,  // Dataset
    kChunks,    // Page
    kTexts,     // A vector of strings, in row-major order.
  };

  Kind kind = Kind::kList;
  std::string path;
  bool with_few_chunks = false;  // kDescribe: if there are only a few chunks, find them too.
  int64_t page = 0;              // kChunks
  bool is_characters = false;    // kTexts: each is spelled along the dataset's last axis.

  uint64_t file = 0;  // A reader keeps the file of its last request open.
  int64_t file_bytes = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Request, kind, path, with_few_chunks, page, is_characters, file,
                                   file_bytes)

// A dataset, or a link that cannot be followed.
struct Entry {
  std::string group;
  std::string name;
  bool is_scale = false;
  Json attrs;  // Only those that name other arrays.
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Entry, group, name, is_scale, attrs)

struct Contents {
  // Each is a packed vector of Entry. A million would not fit a reader's memory as one JSON tree.
  std::vector<std::string> batches;
  Json attrs;  // The root's.
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Contents, batches, attrs)

struct ChunkPlace {
  uint64_t offset = 0;  // From the start of the file, user block included.
  uint64_t length = 0;  // 0 if the chunk was never written.
  uint64_t skipped_filters = 0;
};

struct Page {
  std::string places;                     // The bytes of a ChunkPlace for each chunk.
  std::map<int64_t, std::string> damage;  // Why a chunk was not found, by its index in the page.
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Page, places, damage)

struct Filter {
  int id = 0;
  std::string name;
  std::vector<unsigned> values;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Filter, id, name, values)

// Where a dataset's elements are, and how they are encoded.
struct Storage {
  enum class Kind : uint8_t { kUnwritten, kCompact, kContiguous, kChunked, kText };

  Kind kind = Kind::kUnwritten;
  DType dtype = DType::kUint8;
  bool big_endian = false;
  bool has_own_fill = false;
  Element fill{};       // Little-endian.
  std::string compact;  // kCompact: the elements, little-endian.
  int64_t offset = 0;   // kContiguous
  Dims chunk_shape;     // kChunked, as are the next three.
  std::vector<Filter> filters;
  bool edges_are_plain = false;  // Chunks that pass the array's edge skip every filter.
  Page first_page;               // Empty unless `with_few_chunks` applied.
  int64_t text_width = 0;        // kText: in bytes, or 0 for strings of any length.
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Storage, kind, dtype, big_endian, has_own_fill, fill, compact,
                                   offset, chunk_shape, filters, edges_are_plain, first_page,
                                   text_width)

struct Dimension {
  std::string name;
  bool is_netcdf = false;
  int64_t unlimited_length = 0;  // Of an unlimited one: the extent of its longest variable.
  // It has no variable of its own, and only ever is the last axis of characters.
  bool is_text_length = false;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Dimension, name, is_netcdf, unlimited_length, is_text_length)

struct Extent {
  Dims shape;
  std::vector<bool> unlimited;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Extent, shape, unlimited)

struct Dataset {
  std::string path;  // Which may differ from the name that was asked for.
  Json attrs;        // Without HDF5's and NetCDF's bookkeeping.
  Extent extent;
  std::vector<Dimension> dimensions;
  Storage storage;
  bool has_netcdf_marks = false;  // On it, its dimensions or the file.
  bool lacks_default_fill = false;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Dataset, path, attrs, extent, dimensions, storage,
                                   has_netcdf_marks, lacks_default_fill)

// How many chunks lie along each axis.
inline Dims ChunkGrid(const Dims& shape, const Dims& chunk_shape) {
  Dims grid(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    grid[axis] = shape[axis] == 0 ? 0 : (shape[axis] - 1) / chunk_shape[axis] + 1;
  }
  return grid;
}

inline std::string Pack(const Json& value) {
  std::string packed;
  Json::to_msgpack(value, packed);
  return packed;
}

// Nothing if it is not a packed T.
template <typename T>
std::optional<T> Unpack(const std::string& packed) {
  try {
    return Json::from_msgpack(packed).get<T>();
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

}  // namespace tenfold::format::hdf5
