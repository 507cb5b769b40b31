// What a reduction reads: a tensor, a chunked array, or what views, joins, elementwise steps and
// reductions make of them.
// An Array only records all that. Its elements are computed as they are read, a tile at a time.
// Arrays are immutable, cheap to copy and thread-safe.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "tenfold/core/plan/spec.h"
#include "tenfold/core/plan/views.h"
#include "tenfold/core/tensor/chunked.h"

namespace tenfold {

namespace graph {
struct Node;
}

// The most tensors and kernels that run on one tile. A longer expression is evaluated in parts.
inline constexpr int kMaxFusedNodes = 256;
// The most reshapes in one list of views that no strides express. Each multiplies the cost of a
// read.
inline constexpr int kMaxGatheringReshapes = 2;

class Array {
 public:
  Array();                   // Float32 of shape (0,).
  Array(TensorView tensor);  // Implicit. Its layout is checked where it is used.
  Array(Layout layout, SharedBytes bytes)
      : Array(TensorView{std::move(layout), std::move(bytes)}) {}
  explicit Array(std::shared_ptr<const ChunkedArray> chunks);
  explicit Array(std::shared_ptr<const graph::Node> node) : node_(std::move(node)) {}
  // A number as Python has them: in a step, it takes the dtype of the tensor beside it.
  static Array Number(const Scalar& value);

  [[nodiscard]] DType dtype() const;
  [[nodiscard]] const Dims& shape() const;
  // Whether it has missing elements of its own.
  [[nodiscard]] bool may_miss() const;
  // Whether reading it may wait for a disk or a network, or decode or rearrange whole chunks.
  [[nodiscard]] bool is_slow() const;
  // Whether it has chunks that come over a network.
  [[nodiscard]] bool is_remote() const;
  // The elements that its sources hold, however many views and broadcasts make of them.
  [[nodiscard]] int64_t source_elements() const;
  // Null unless it is a plain tensor.
  [[nodiscard]] const TensorView* tensor() const;

  [[nodiscard]] const std::shared_ptr<const graph::Node>& node() const { return node_; }

 private:
  std::shared_ptr<const graph::Node> node_;
};

// Checks that a plain tensor lies inside its buffer. Any other array was checked as it was made.
absl::Status CheckArray(const Array& array, std::string_view field);

// Refuses an array whose sources nest too deeply to be read, or repeat their inputs too often.
absl::Status CheckNesting(const Array& array, std::string_view field);

// Errors name "views[i]". Nothing is copied.
absl::StatusOr<Array> ApplyViews(const Array& array, std::span<const View> views);
absl::StatusOr<Array> BroadcastTo(const Array& array, const Dims& shape, std::string_view field);
// Parts of different dtypes are promoted.
absl::StatusOr<Array> Concatenate(std::span<const Array> parts, int64_t axis,
                                  std::string_view field);

// A step of docs/semantics.md, by name: "add", "greater", "where", "astype", "masked" and so on.
// `dtype` is for "astype". Errors name `field`.
absl::StatusOr<Array> ApplyStep(std::string_view function, std::span<const Array> inputs,
                                std::optional<DType> dtype, std::string_view field);

// More elements are missing: those where a bool `mask` is true or missing itself, or those that
// `missing` describes. The mask must broadcast to the array. Errors name `field`, or for the
// second a member of "spec.missing".
absl::StatusOr<Array> WithMask(const Array& array, const Array& mask, std::string_view field);
absl::StatusOr<Array> WithMissing(const Array& array, const MissingSpec& missing);

}  // namespace tenfold
