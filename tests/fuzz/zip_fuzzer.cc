// The input is a PyTorch file or a Zarr store in a zip archive.
#include "tests/fuzz/archive.h"

namespace tenfold {

bool Fuzz(std::string_view input) {
  const format::StoredFile file = FileOf(input);
  MemoryCharge parsing(nullptr);
  return ReadsWhole(source::ParseZipArchive(file, parsing), file);
}

}  // namespace tenfold
