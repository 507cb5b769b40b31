// What an Array is made of: a graph of steps whose leaves are tensors and windows on sources. All
// the nodes of one graph have one shape. They are immutable, and shared between graphs.
#pragma once

#include <memory>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"
#include "tenfold/core/graph/array.h"
#include "tenfold/core/graph/missing_rule.h"
#include "tenfold/core/simd/elementwise.h"

namespace tenfold::graph {

class KeyIndex;
class Source;
using NodePtr = std::shared_ptr<const Node>;
using Nodes = absl::InlinedVector<NodePtr, 4>;

// Says which element of a source stands at each index. Each of the source's axes has a layout,
// whose "addresses" are positions along that axis, and which depends on at most one axis here.
using Coordinates = std::vector<Layout>;

// Elements that have yet to be fetched, or with `is_mask`, whether each is missing.
struct Window {
  std::shared_ptr<const Source> source;
  Coordinates coordinates;
  bool is_mask = false;
};

struct Step {
  enum class Kind : uint8_t {
    kFunction,
    kCast,
    kMatch,   // Whether `rule` calls the input missing.
    kLookUp,  // The entry of `table` at an int64 input, or its first if there is no such entry.
    kFind,    // The position that `index` has for the input, as an int32, or -1.
    kMasked,  // The first input, missing where the second is true. It is only ever a graph's root.
  };

  Kind kind = Kind::kFunction;
  simd::Function function = simd::Function::kAdd;
  Nodes inputs;
  NodePtr may_wrap_where;  // If not null, an integer may wrap where this is true.
  std::shared_ptr<const MissingRule> rule;
  std::shared_ptr<const Tensor> table;
  std::shared_ptr<const KeyIndex> index;
};

struct Node {
  DType dtype;
  Dims shape;
  std::variant<TensorView, Window, Step> content;
  bool is_number = false;  // From Array::Number.

  [[nodiscard]] const TensorView* tensor() const { return std::get_if<TensorView>(&content); }
  [[nodiscard]] const Window* window() const { return std::get_if<Window>(&content); }
  [[nodiscard]] const Step* step() const { return std::get_if<Step>(&content); }
};

// Every index from origin[i] on, steps[i] apart, shape[i] times. Without steps they are adjacent.
struct Box {
  Dims origin;
  Dims shape;
  Dims steps = {};

  [[nodiscard]] int64_t step(size_t axis) const { return steps.empty() ? 1 : steps[axis]; }
  [[nodiscard]] int64_t last(size_t axis) const {
    return origin[axis] + (shape[axis] - 1) * step(axis);
  }
  bool operator==(const Box&) const = default;
};

// The builders check nothing: inputs have one shape, and dtypes that suit the kernels.
NodePtr Leaf(TensorView tensor);
NodePtr Leaf(const std::shared_ptr<const Source>& source);
// Precondition: the dtype holds the value, or is a float.
NodePtr Filled(const Scalar& value, DType dtype, const Dims& shape);
NodePtr MakeStep(DType dtype, Step step);
NodePtr Compute(simd::Function function, Nodes inputs, NodePtr may_wrap_where = nullptr);
NodePtr Cast(NodePtr values, DType dtype, const NodePtr& may_wrap_where = nullptr);
// Null if the rule is empty.
NodePtr Match(const NodePtr& values, std::shared_ptr<const MissingRule> rule);
// Of bools, where null stands for false everywhere.
NodePtr Either(NodePtr a, NodePtr b);

// An array is its values and, unless that is null, a bool for each that says it is missing.
NodePtr Masked(NodePtr values, NodePtr missing);
const NodePtr& ValuesOf(const NodePtr& array);
NodePtr MissingOf(const NodePtr& array);

// Visits each distinct node once, inputs first. Null roots are skipped.
void ForEachNode(std::span<const NodePtr> roots, absl::FunctionRef<void(const NodePtr&)> visit);

// The same graphs, of another shape, on other leaves. What they shared they still share.
Nodes Rewrite(std::span<const NodePtr> roots, const Dims& shape,
              absl::FunctionRef<NodePtr(const NodePtr& leaf)> replace);
// Passes the layouts of every leaf through `map`. Null if that gives nothing for one of them.
NodePtr MapLayouts(const NodePtr& root, const Dims& shape,
                   absl::FunctionRef<std::optional<Layout>(const Layout&)> map);

// The graphs' elements at `coordinates`, or inside `box`.
Nodes Remap(std::span<const NodePtr> roots, const Dims& shape, const Coordinates& coordinates);
Nodes Slice(std::span<const NodePtr> roots, const Box& box);
inline NodePtr Slice(const NodePtr& root, const Box& box) { return Slice({&root, 1}, box)[0]; }
// Precondition: the root broadcasts to `shape`.
NodePtr Broadcast(const NodePtr& root, const Dims& shape);

}  // namespace tenfold::graph
