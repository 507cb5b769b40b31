#include <cstdint>

#include "tests/fuzz/fuzzer.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tenfold::Fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
