// The input is a GGUF file.
#include "tests/fuzz/archive.h"

namespace tenfold {

bool Fuzz(std::string_view input) {
  const format::StoredFile file = FileOf(input);
  MemoryCharge parsing(nullptr);
  return ReadsWhole(source::ParseGgufArchive(file, parsing), file);
}

}  // namespace tenfold
