// What Client::Save writes. SaveRequest in tenfold/v1/tenfold.proto explains each field.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tenfold/client/source.h"

namespace tenfold {

struct SaveVariable {
  std::string name;
  Source source;
  std::vector<std::string> dims;  // In place of the source's own names.
  std::string attrs_json;         // An object, or empty.
  Dims chunks;                    // -1 is a whole axis. If empty, they follow the input's.
  std::optional<Scalar> fill_value;
  std::optional<std::vector<std::string>> texts;  // A vector of strings, in place of the source.
  Dims origin;                                    // For kWrite.
};

struct SaveSpec {
  enum class Format : uint8_t { kFromPath, kZarr, kNetcdf, kNpy };
  enum class Compression : uint8_t { kDefault, kNone, kDeflate, kZstd, kBlosc };
  // The later ones save a Zarr store in many calls, from any processes.
  enum class Stage : uint8_t { kWhole, kBegin, kWrite, kCommit, kAbandon };

  std::string path;  // "MOUNT:path". Embedded, any path.
  std::vector<SaveVariable> variables;
  // Beside or in place of those that the variables' axes have.
  std::vector<SaveVariable> coordinates;
  std::string attrs_json;
  Format format = Format::kFromPath;
  Compression compression = Compression::kDefault;
  std::optional<int> level;
  bool overwrite = false;
  bool wrap = false;
  Stage stage = Stage::kWhole;
  std::string draft;  // From kBegin, for the stages after it.
};

struct Saved {
  struct Entry {
    std::string name;
    Dims chunks;
  };

  std::vector<Entry> variables;  // With the coordinates.
  int64_t stored_bytes = 0;      // Of the elements, after compression.
  std::string draft;
};

}  // namespace tenfold
