// The input is a NetCDF-3 file.
#include "tenfold/core/format/netcdf3.h"
#include "tests/fuzz/container.h"

namespace tenfold {

bool Fuzz(std::string_view input) {
  const auto store = std::make_shared<format::MemoryStore>();
  store->remote = input.size() % 2 == 1;
  store->objects["file.nc"] = input;
  const absl::StatusOr<format::SharedContainer> file = format::OpenNetcdf3(store->File("file.nc"));
  return Passed(file.status()) && ReadsWhole(**file);
}

}  // namespace tenfold
