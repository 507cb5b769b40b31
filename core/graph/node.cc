#include "tenfold/core/graph/node.h"

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "tenfold/core/graph/source.h"

namespace tenfold::graph {
namespace {

using simd::Function;

NodePtr Share(Node node) { return std::make_shared<const Node>(std::move(node)); }

Coordinates CoordinatesOf(const Box& box) {
  Coordinates coordinates;
  for (size_t axis = 0; axis < box.shape.size(); ++axis) {
    coordinates.push_back({DType::kInt64, box.shape, Dims(box.shape.size(), 0), box.origin[axis]});
    coordinates.back().strides[axis] = box.step(axis);
  }
  return coordinates;
}

// Null if `map` gives nothing.
NodePtr MapLeaf(const Node& leaf, const Dims& shape,
                absl::FunctionRef<std::optional<Layout>(const Layout&)> map) {
  Node mapped = leaf;
  mapped.shape = shape;
  auto* tensor = std::get_if<TensorView>(&mapped.content);
  for (Layout& layout : tensor != nullptr ? std::span(&tensor->layout, 1)
                                          : std::get<Window>(mapped.content).coordinates) {
    std::optional<Layout> next = map(layout);
    if (!next) return nullptr;
    layout = *std::move(next);
  }
  return Share(std::move(mapped));
}

// A float64 that rounds to a narrow float as the 64-bit integer does. In one that is too long for
// it, the last 11 bits give way to one that says whether any was set.
NodePtr ToOddDouble(const NodePtr& integers) {
  const auto all = [&](const Scalar& value, DType dtype) {
    return Filled(value, dtype, integers->shape);
  };
  const NodePtr last = all(int64_t{0x7ff}, integers->dtype);
  const NodePtr any = Compute(Function::kAdd, {Compute(Function::kAnd, {integers, last}), last});
  const NodePtr odd = Compute(
      Function::kAnd, {Compute(Function::kOr, {integers, any}), Compute(Function::kNot, {last})});
  const NodePtr nearest = Cast(integers, DType::kFloat64);
  const NodePtr is_exact =
      Compute(Function::kLess, {Compute(Function::kAbs, {nearest}), all(0x1p53, DType::kFloat64)});
  return Compute(Function::kSelect, {is_exact, nearest, Cast(odd, DType::kFloat64)});
}

void Visit(const NodePtr& node, absl::flat_hash_set<const Node*>& seen,
           absl::FunctionRef<void(const NodePtr&)> visit) {
  if (node == nullptr || !seen.insert(node.get()).second) return;
  if (const Step* step = node->step()) {
    for (const NodePtr& input : step->inputs) Visit(input, seen, visit);
    Visit(step->may_wrap_where, seen, visit);
  }
  visit(node);
}

}  // namespace

NodePtr Leaf(TensorView tensor) {
  return Share({tensor.layout.dtype, tensor.layout.shape, std::move(tensor)});
}

NodePtr Leaf(const std::shared_ptr<const Source>& source) {
  const Dims& shape = source->shape();
  const Coordinates whole = CoordinatesOf({Dims(shape.size(), 0), shape});
  return Masked(
      Share({source->dtype(), shape, Window{source, whole}}),
      source->may_miss() ? Share({DType::kBool, shape, Window{source, whole, true}}) : nullptr);
}

NodePtr Filled(const Scalar& value, DType dtype, const Dims& shape) {
  const auto element = std::make_shared<const Element>(*ToElement(value, dtype));
  return Leaf({{dtype, shape, Dims(shape.size(), 0)},
               MemorySource(std::span(*element).first(SizeOf(dtype)), element)});
}

NodePtr MakeStep(DType dtype, Step step) {
  Dims shape = step.inputs[0]->shape;
  return Share({dtype, std::move(shape), std::move(step)});
}

NodePtr Compute(Function function, Nodes inputs, NodePtr may_wrap_where) {
  const bool compares = function >= Function::kEqual && function <= Function::kLessEqual;
  const DType dtype = compares ? DType::kBool : inputs.back()->dtype;
  const bool may_wrap = IsInteger(dtype) && function <= Function::kAbs;
  return MakeStep(dtype, {.function = function,
                          .inputs = std::move(inputs),
                          .may_wrap_where = may_wrap ? std::move(may_wrap_where) : nullptr});
}

// Kernels convert to and from the few dtypes that arithmetic is done in.
NodePtr Cast(NodePtr values, DType dtype, const NodePtr& may_wrap_where) {
  const DType from = values->dtype;
  if (from == dtype) return values;
  const bool is_half = IsFloat(dtype) && SizeOf(dtype) == 2;
  if (is_half && IsInteger(from) && SizeOf(from) == 8) return Cast(ToOddDouble(values), dtype);
  const DType through = is_half && simd::ComputedIn(from) != from ? simd::ComputedIn(from)
                        : is_half                                 ? DType::kFloat64
                                                                  : simd::ComputedIn(from);
  // Pixels are often narrow integers, so those become floats in one step.
  const bool is_direct =
      IsInteger(from) && from != DType::kBool && SizeOf(from) < 4 && IsFloat(dtype) && !is_half;
  if (through != from && through != dtype && !is_direct) {
    return Cast(Cast(std::move(values), through), dtype, may_wrap_where);
  }
  const bool may_wrap = IsInteger(dtype) && dtype != DType::kBool && Promote(from, dtype) != dtype;
  return MakeStep(dtype, {.kind = Step::Kind::kCast,
                          .inputs = {std::move(values)},
                          .may_wrap_where = may_wrap ? may_wrap_where : nullptr});
}

NodePtr Match(const NodePtr& values, std::shared_ptr<const MissingRule> rule) {
  if (rule->is_empty()) return nullptr;
  // Logic turns any true byte into 1.
  const NodePtr tested =
      values->dtype == DType::kBool ? Compute(Function::kOr, {values, values}) : values;
  return MakeStep(DType::kBool,
                  {.kind = Step::Kind::kMatch, .inputs = {tested}, .rule = std::move(rule)});
}

NodePtr Either(NodePtr a, NodePtr b) {
  if (a == nullptr || a == b) return b;
  return b == nullptr ? a : Compute(Function::kOr, {std::move(a), std::move(b)});
}

NodePtr Masked(NodePtr values, NodePtr missing) {
  if (missing == nullptr) return values;
  const DType dtype = values->dtype;
  return MakeStep(dtype,
                  {.kind = Step::Kind::kMasked, .inputs = {std::move(values), std::move(missing)}});
}

const NodePtr& ValuesOf(const NodePtr& array) {
  const Step* step = array != nullptr ? array->step() : nullptr;
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): either lives as long as `array`.
  return step != nullptr && step->kind == Step::Kind::kMasked ? step->inputs[0] : array;
}

NodePtr MissingOf(const NodePtr& array) {
  return ValuesOf(array) != array ? array->step()->inputs[1] : nullptr;
}

void ForEachNode(std::span<const NodePtr> roots, absl::FunctionRef<void(const NodePtr&)> visit) {
  // Most calls reduce one plain tensor, and need no set.
  const auto first =
      std::ranges::find_if(roots, [](const NodePtr& root) { return root != nullptr; });
  if (first == roots.end()) return;
  if ((*first)->step() == nullptr && std::ranges::count(roots, nullptr) + 1 == std::ssize(roots)) {
    return visit(*first);
  }
  absl::flat_hash_set<const Node*> seen;
  for (const NodePtr& root : roots) Visit(root, seen, visit);
}

Nodes Rewrite(std::span<const NodePtr> roots, const Dims& shape,
              absl::FunctionRef<NodePtr(const NodePtr& leaf)> replace) {
  absl::flat_hash_map<const Node*, NodePtr> done = {{nullptr, nullptr}};
  ForEachNode(roots, [&](const NodePtr& node) {
    if (node->step() == nullptr) {
      done[node.get()] = replace(node);
      return;
    }
    Step step = *node->step();
    for (NodePtr& input : step.inputs) input = done[input.get()];
    step.may_wrap_where = done[step.may_wrap_where.get()];
    done[node.get()] = Share({node->dtype, shape, std::move(step)});
  });
  Nodes rewritten;
  for (const NodePtr& root : roots) rewritten.push_back(done[root.get()]);
  return rewritten;
}

NodePtr MapLayouts(const NodePtr& root, const Dims& shape,
                   absl::FunctionRef<std::optional<Layout>(const Layout&)> map) {
  bool failed = false;
  Nodes mapped = Rewrite({&root, 1}, shape, [&](const NodePtr& leaf) {
    NodePtr next = MapLeaf(*leaf, shape, map);
    failed |= next == nullptr;
    return next;
  });
  return failed ? nullptr : std::move(mapped[0]);
}

Nodes Remap(std::span<const NodePtr> roots, const Dims& shape, const Coordinates& coordinates) {
  const bool is_empty = ElementCount(shape) == 0;  // Its strides need not make sense.
  const auto compose = [&](const Layout& from) {
    Layout to{from.dtype, shape, Dims(shape.size(), 0), from.offset};
    for (size_t old = 0; old < coordinates.size() && !is_empty; ++old) {
      to.offset += from.strides[old] * coordinates[old].offset;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis] > 1) to.strides[axis] += from.strides[old] * coordinates[old].strides[axis];
      }
    }
    return to;
  };
  return Rewrite(roots, shape, [&](const NodePtr& leaf) { return MapLeaf(*leaf, shape, compose); });
}

Nodes Slice(std::span<const NodePtr> roots, const Box& box) {
  return Remap(roots, box.shape, CoordinatesOf(box));
}

NodePtr Broadcast(const NodePtr& root, const Dims& shape) {
  if (root == nullptr || root->shape == shape) return root;
  return MapLayouts(root, shape,
                    [&](const Layout& from) { return *BroadcastLayout(from, shape, ""); });
}

}  // namespace tenfold::graph
