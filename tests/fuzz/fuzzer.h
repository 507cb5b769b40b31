// What the fuzz targets share. Each defines Fuzz; libFuzzer or replay.cc calls it.
#pragma once

#include <cstdlib>
#include <iostream>
#include <source_location>
#include <span>
#include <string_view>

#include "tenfold/core/tensor/byte_source.h"

namespace tenfold {

// Returns whether the input was accepted. It aborts if a property does not hold.
bool Fuzz(std::string_view input);

inline void Check(bool holds, std::string_view detail = "",
                  std::source_location where = std::source_location::current()) {
  if (holds) return;
  std::cerr << where.file_name() << ":" << where.line() << ": check failed " << detail << "\n";
  std::abort();
}

// For the oracle's descriptions of a difference.
inline void CheckNone(std::string_view difference,
                      std::source_location where = std::source_location::current()) {
  Check(difference.empty(), difference, where);
}

inline SharedBytes BytesOf(std::string_view text) {
  return MemorySource(std::as_bytes(std::span(text)));
}

}  // namespace tenfold
