// What calls ask for and give, apart from a reduction's Result. Plain values.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "tenfold/client/source.h"
#include "tenfold/core/plan/inference.h"
#include "tenfold/core/plan/result.h"
#include "tenfold/core/tensor/skipped_object.h"

namespace tenfold {

struct Reduction {
  Source source;
  ReduceSpec spec;
  std::vector<View> views;  // Applied to the source in order.
  // Each of these broadcasts with the viewed source.
  std::optional<Source> mask;           // bool. True is missing.
  std::optional<Source> second;         // For an op on pairs, such as dot.
  std::optional<Source> weights;        // Real.
  std::optional<Source> labels;         // Integers. The result has a group for each.
  std::vector<std::string> axis_names;  // More axes to reduce, by the names in the source's file.
  // The labels are any integers. The result has a group for each that occurs, in rising order, and
  // a last output that lists them.
  bool sparse_labels = false;
  std::string group_by;   // In place of labels, such as "time.month".
  std::string weight_by;  // In place of weights: "coslat" or "cos(AXIS)".
};

// A tangent or cotangent.
struct Operand {
  Source source;
  std::vector<View> views;
};

// What the positions along one axis stand for.
struct AxisLabels {
  int64_t axis = 0;
  std::optional<Tensor> numbers;
  std::vector<std::string> text;  // In place of numbers or, for dates, beside them in ISO 8601.
  std::string units;
  std::string calendar;  // Empty unless they are dates.
};

struct TensorInfo {
  DType dtype = DType::kFloat32;
  Dims shape;
  std::vector<std::string> dims;        // A name for each axis, or none.
  std::string attrs_json;               // An object, or empty.
  Dims chunks;                          // Empty if it is stored in one piece.
  bool may_miss = false;                // Whether it has missing elements of its own.
  std::string version;                  // For ServerFile::version.
  std::string logical_type;             // For times or text, as in the API's StatResponse.
  std::vector<AxisLabels> coordinates;  // If they were asked for: of each axis that has one.
  std::string stored_dtype;             // Such as "Q4_K". Empty if its file stores `dtype` itself.

  [[nodiscard]] std::string type_name() const {
    return logical_type.empty() ? std::string(NameOf(dtype)) : logical_type;
  }
};

// What a file, a store or a checkpoint holds.
struct FileContents {
  struct Entry {
    std::string name;
    absl::StatusOr<TensorInfo> info;  // Or why the array cannot be read.
  };
  std::vector<Entry> entries;  // In order of name.
  std::string attrs_json;
  std::vector<std::string> paths;      // The files that hold them, with patterns expanded.
  std::vector<SkippedObject> skipped;  // In order of name.
};

// The mounts, or what lies in a folder.
struct FolderContents {
  struct Entry {
    std::string name;
    std::string path;  // For Browse if it is a folder, and else for a ServerFile.
    bool is_folder = false;
  };
  std::vector<Entry> entries;  // In order of name.
  bool is_dataset = false;     // Whether the path is itself a file or a Zarr store.
};

struct Elements {
  Tensor values;
  std::optional<Tensor> missing;  // bool, if elements can be missing.
  std::string logical_type;       // As in TensorInfo. Of text, `values` are the bytes end to end,
  std::optional<Tensor> ends;     // and these int64, of the tensor's shape, say where each ends.
};

// The calls that a batch takes. Their replies are, in this order: a Result for each of the first
// two, a Tensor, a TensorInfo and the InferredNodes.
struct JvpCall {
  Reduction reduction;
  Operand tangent;
  Ties ties = Ties::kShare;
};
struct VjpCall {
  Reduction reduction;
  Operand cotangent;
  Ties ties = Ties::kShare;
};
struct StatCall {
  Source source;
  bool with_coordinates = false;
};
struct InferShapesCall {
  std::vector<DeclaredInput> inputs;
  std::vector<Node> nodes;
};
using BatchItem = std::variant<Reduction, JvpCall, VjpCall, StatCall, InferShapesCall>;
using BatchReply = std::variant<Result, Tensor, TensorInfo, std::vector<InferredNode>>;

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
