// What is to be saved. The members are those of SaveRequest in the API, whose fields errors name.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tenfold/core/source/source.h"

namespace tenfold::save {

enum class Format : uint8_t { kFromPath, kZarr, kNetcdf, kNpy };
enum class Compression : uint8_t { kDefault, kNone, kDeflate, kZstd, kBlosc };

inline constexpr int kMaxVariables = 4096;

struct Variable {
  std::string name;
  OpenedArray source;          // With the names, coordinates and attributes that it has itself.
  std::optional<Texts> texts;  // In place of that, in row-major order.
  Dims texts_shape;
  std::vector<std::string> dims;
  std::string attrs_json;
  Dims chunks;
  std::optional<Scalar> fill_value;
  bool is_coordinate = false;

  // For a save in stages.
  bool is_deferred = false;  // Later calls write its elements.
  Dims origin;               // Of the box that such a call writes.
};

struct Request {
  std::string path;
  std::vector<Variable> variables;
  Format format = Format::kFromPath;
  std::string attrs_json;
  bool overwrite = false;
  Compression compression = Compression::kDefault;
  std::optional<int> level;
  bool wrap = false;
  std::vector<std::string> inputs;  // The local paths that the variables are read from.
};

}  // namespace tenfold::save
