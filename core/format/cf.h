// What a stored variable means under the CF conventions, whatever its format. Thread-safe.
#pragma once

#include <functional>

#include "tenfold/core/format/container.h"
#include "tenfold/core/format/json.h"
#include "tenfold/core/format/names.h"

namespace tenfold::format {

struct StoredVariable {
  DType dtype = DType::kFloat32;
  std::vector<std::string> dims;
  Json attrs = Json::object();
  Dims chunks;
  // The stored bits as `dtype`, or as the unsigned type of its size.
  std::function<absl::StatusOr<Array>(DType)> read_as;

  bool is_netcdf = false;            // It has a default fill.
  std::optional<Scalar> zarr_fill;   // Zarr 2's fill_value, where xarray made it mean missing.
  std::optional<Scalar> nodata;      // Zarr's attribute of that name, which means missing.
  LogicalType logical_type;          // Times and text are never decoded.
  std::string name;                  // Its path, by which a coordinate variable is known.
  bool fill_has_six_digits = false;  // netCDF-C rounds `zarr_fill` so, but not the stored values.
};

absl::StatusOr<Variable> MakeVariable(const StoredVariable& stored, std::optional<bool> decode);

// For an array of text, which `read` gives when it is wanted. `name` goes before its errors.
absl::StatusOr<Variable> MakeTextVariable(StoredVariable stored, const Dims& shape,
                                          const std::string& name,
                                          std::function<absl::StatusOr<Texts>()> read);

// NetCDF's fill for a variable without _FillValue. Nothing for a type that NetCDF lacks.
std::optional<Scalar> DefaultFill(DType dtype);

// The attributes in which an array names others. They are all that a listing needs.
inline constexpr std::array kNamingAttributes = {"coordinates", "bounds", "climatology",
                                                 "grid_mapping"};

// Collects a container's arrays, and finds the coordinates among them.
class ListingBuilder {
 public:
  void Add(const std::string& name, const std::vector<std::string>& dims, const Json& attrs);
  // `attrs` are the root's.
  Listing Finish(const Json& attrs) &&;

 private:
  void NoteReferences(std::string_view group, const Json& attrs);

  std::vector<Listing::Entry> entries_;
  std::vector<std::string> referenced_;
};

}  // namespace tenfold::format
