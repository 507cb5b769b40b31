// From labelled arrays to what a file holds, by the CF conventions as xarray reads them.
#pragma once

#include "tenfold/core/format/json.h"
#include "tenfold/core/save/encoding.h"

namespace tenfold::save {

struct Item {
  std::string name;
  std::string field;  // That of the variable which it is, or whose coordinate it is.
  std::vector<std::string> dims;
  format::Json attrs;  // Without _FillValue.
  Encoding encoding;   // Of text, only the shape counts.
  Array array;
  std::optional<Texts> texts;  // In place of the array.
  bool is_coordinate = false;
  bool is_deferred = false;
};

struct Contents {
  std::vector<Item> items;  // The request's variables, and then the coordinates of their axes.
  std::vector<std::pair<std::string, int64_t>> dimensions;  // In order of first use.
  format::Json attrs;
};

absl::StatusOr<Contents> ContentsOf(const Request& request, Format format, const Context& context);

}  // namespace tenfold::save
