// The input is a TIFF file.
#include "tenfold/core/image/tiff.h"
#include "tests/fuzz/container.h"

namespace tenfold {

bool Fuzz(std::string_view input) {
  const auto store = std::make_shared<format::MemoryStore>();
  store->remote = input.size() % 2 == 1;
  store->objects["file.tif"] = input;
  const absl::StatusOr<format::SharedContainer> file = image::OpenTiff(store->File("file.tif"));
  return Passed(file.status()) && ReadsWhole(**file);
}

}  // namespace tenfold
