// What the readers of formats that have a header share.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "tenfold/core/io/raw.h"

namespace tenfold {

// Up to `length` bytes from `offset` on; fewer if the file ends first.
inline absl::StatusOr<std::string> ReadText(const ByteSource& file, int64_t offset,
                                            int64_t length) {
  std::string text(std::clamp<int64_t>(file.size() - offset, 0, length), '\0');
  if (text.empty()) return text;
  TENFOLD_RETURN_IF_ERROR(file.CopyTo(offset, std::as_writable_bytes(std::span(text))));
  return text;
}

// Precondition: there are at most 8 bytes.
inline uint64_t LittleEndian(std::string_view bytes) {
  uint64_t value = 0;
  for (size_t at = bytes.size(); at-- > 0;) value = value << 8 | static_cast<uint8_t>(bytes[at]);
  return value;
}

}  // namespace tenfold
