// What llama.cpp's converter does to a Hugging Face checkpoint on its way to a GGUF file, apart
// from quantizing it. Immutable.
#pragma once

#include <optional>
#include <string>

#include "tenfold/core/graph/array.h"

namespace tenfold::inspect {

class GgufConversion {
 public:
  // Nothing unless these are the attributes of a GGUF file whose architecture is known here.
  static std::optional<GgufConversion> Of(const std::string& attrs_json);

  // The name that a tensor of the checkpoint gets.
  static std::optional<std::string> NameOf(const std::string& original);

  // The checkpoint's tensor as the GGUF file has it, under `name`.
  [[nodiscard]] absl::StatusOr<Array> Convert(const Array& original, const std::string& name) const;

 private:
  // 0 unless their rows are reordered.
  int64_t query_heads_ = 0;
  int64_t key_heads_ = 0;
};

}  // namespace tenfold::inspect
