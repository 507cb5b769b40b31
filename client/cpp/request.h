// What a call is about: where its tensors are, and what the server says of itself. Plain values.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "tenfold/core/io/raw.h"
#include "tenfold/core/plan/spec.h"
#include "tenfold/core/plan/views.h"

namespace tenfold {

// A tensor in a server's memory, from Client::Put.
struct Handle {
  std::string id;
};

// A tensor in a file under the server's data root.
struct ServerFile {
  std::string path;              // Relative to the data root.
  std::string name;              // Which tensor of a .safetensors file, if it holds several.
  std::optional<RawFormat> raw;  // For a file that has no header.
};

using Source = std::variant<TensorView, Handle, ServerFile>;

struct Reduction {
  Source source;
  ReduceSpec spec;
  std::vector<View> views;         // Applied to the source in order.
  std::optional<TensorView> mask;  // bool, broadcast to the viewed shape. True is missing.
};

// A tangent or cotangent.
struct Operand {
  Source source;
  std::vector<View> views;
};

struct TensorInfo {
  DType dtype = DType::kFloat32;
  Dims shape;
};

// tenfold/v1/tenfold.proto explains each field.
struct ServerInfo {
  std::string version;
  std::string simd_target;
  int threads = 0;
  bool files_enabled = false;
  int64_t max_message_bytes = 0;
  int64_t max_metadata_bytes = 0;
  int64_t max_result_bytes = 0;
  int64_t max_expanded_elements = 0;
  int max_rank = 0;
  int max_inference_nodes = 0;
  int64_t memory_limit_bytes = 0;
  int64_t store_idle_seconds = 0;
};

}  // namespace tenfold
