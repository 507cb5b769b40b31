// The header of a GGUF file, of version 2 or 3 and in either byte order. Thread-safe.
#pragma once

#include <map>
#include <string>

#include "absl/functional/function_ref.h"
#include "tenfold/core/io/stored.h"

namespace tenfold::format {

struct GgufHeader {
  std::map<std::string, absl::StatusOr<StoredTensor>, std::less<>> tensors;
  std::string attrs_json;  // Its metadata, without what is long, such as a vocabulary.
  // Of a model in several files: how many they are, and which of them this is.
  int64_t split_count = 1;
  int64_t split_index = 0;
};

// The file is untrusted. `take` is told of memory as it is taken, and may refuse it.
absl::StatusOr<GgufHeader> DescribeGguf(const ByteSource& file,
                                        absl::FunctionRef<absl::Status(int64_t)> take);

}  // namespace tenfold::format
