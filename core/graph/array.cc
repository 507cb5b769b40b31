#include "tenfold/core/graph/array.h"

#include "absl/strings/str_format.h"
#include "tenfold/core/graph/nan_mask.h"
#include "tenfold/core/graph/source.h"
#include "tenfold/core/graph/split.h"
#include "tenfold/core/plan/missing.h"
#include "tenfold/core/tensor/float_modes.h"

namespace tenfold {
namespace {

using graph::NodePtr;

bool MovesOnOneAxis(const Layout& layout) {
  int axes = 0;
  for (size_t axis = 0; axis < layout.shape.size(); ++axis) {
    axes += layout.shape[axis] > 1 && layout.strides[axis] != 0 ? 1 : 0;
  }
  return axes <= 1;
}

// Null for a reshape that strides cannot express, or that splits an axis of a window.
NodePtr ViewInPlace(const NodePtr& array, const View& view, const Dims& shape) {
  NodePtr viewed = graph::MapLayouts(
      array, shape, [&](const Layout& layout) { return *ViewLayout(layout, {&view, 1}); });
  bool is_split = false;
  graph::ForEachNode({&viewed, 1}, [&](const NodePtr& node) {
    const graph::Window* window = node->window();
    is_split |= window != nullptr && !std::ranges::all_of(window->coordinates, MovesOnOneAxis);
  });
  return is_split && ElementCount(shape) > 0 ? nullptr : viewed;
}

// Each piece of a large reshape may read all of the one inside it, so their costs multiply. They
// nest through expressions and joins too.
absl::StatusOr<NodePtr> Gathered(const NodePtr& array, const Dims& shape) {
  constexpr int kMostNested = 4;
  if (NodePtr split = graph::SplitAxes(array, shape)) return split;
  const std::shared_ptr<const graph::Source> source = graph::Reshaped(array, shape);
  const graph::Grain& grain = source->grain();
  if (grain.gathers <= kMostNested || grain.extents == shape) return graph::Leaf(source);
  return InvalidField("views", absl::StrFormat("more than %d reshapes, one inside another, would "
                                               "each copy a large tensor; store one of them first",
                                               kMostNested));
}

// A gather copies whole runs, so a sparse slice of a gathered broadcast hides work from every limit
// on elements.
absl::Status CheckGatheredWork(const NodePtr& array) {
  constexpr double kAlwaysAllowed = 0x1p32;
  constexpr double kMostPerElement = 16.0 * kMaxFusedNodes;  // Every tensor may be decoded.
  const graph::Grain grain = graph::GrainOf({&array, 1}, array->shape);
  if (grain.gathers == 0) return absl::OkStatus();
  const int64_t shown = ElementCount(array->shape);
  const double copied = static_cast<double>(shown) * grain.decoded_bytes;
  const auto real = static_cast<double>(std::max(shown, graph::StoredElements({&array, 1})));
  if (copied <= std::max(kAlwaysAllowed, kMostPerElement * real)) return absl::OkStatus();
  return InvalidField("views", absl::StrFormat("reshaping a broadcast would copy %.3g bytes to "
                                               "give %d elements; slice before reshaping",
                                               copied, shown));
}

}  // namespace

Array::Array() {
  static const NodePtr empty = graph::Filled(0.0, DType::kFloat32, {0});
  node_ = empty;
}

Array::Array(TensorView tensor) : node_(graph::Leaf(std::move(tensor))) {}

Array::Array(std::shared_ptr<const ChunkedArray> chunks)
    : node_(graph::Leaf(graph::ChunksOf(std::move(chunks)))) {}

Array Array::Number(const Scalar& value) {
  constexpr std::array kByAlternative = {DType::kInt64, DType::kUint64, DType::kFloat64,
                                         DType::kComplex128};
  const bool is_signed = value.index() == 1 && ToElement(value, DType::kInt64);
  graph::Node node = *graph::Filled(value, kByAlternative[is_signed ? 0 : value.index()], {});
  node.is_number = true;
  return Array(std::make_shared<const graph::Node>(std::move(node)));
}

DType Array::dtype() const { return node_->dtype; }
const Dims& Array::shape() const { return node_->shape; }
bool Array::may_miss() const { return graph::MissingOf(node_) != nullptr; }
int64_t Array::source_elements() const { return graph::StoredElements({&node_, 1}); }
const TensorView* Array::tensor() const { return node_->tensor(); }

bool Array::is_remote() const { return graph::GrainOf({&node_, 1}, shape()).is_remote; }

bool Array::is_slow() const {
  bool slow = false;
  graph::ForEachNode({&node_, 1}, [&](const NodePtr& node) {
    const TensorView* tensor = node->tensor();
    slow |= node->window() != nullptr ||
            (tensor != nullptr && tensor->bytes != nullptr && tensor->bytes->may_block());
  });
  return slow;
}

absl::Status CheckArray(const Array& array, std::string_view field) {
  const TensorView* tensor = array.tensor();
  if (tensor == nullptr) return absl::OkStatus();
  return CheckLayout(tensor->layout, tensor->bytes != nullptr ? tensor->bytes->size() : 0, field);
}

absl::Status CheckNesting(const Array& array, std::string_view field) {
  constexpr int kMostSources = 128;
  constexpr int64_t kMostBytesPerElement = int64_t{1} << 20;
  const graph::Grain grain = graph::GrainOf({&array.node(), 1}, array.shape());
  if (grain.depth > kMostSources) {
    return InvalidField(field, absl::StrFormat("more than %d reductions, joins, takes and windows "
                                               "lie one inside another; store a part first",
                                               kMostSources));
  }
  // Sparse takes and reductions fetch much for each element, but nothing twice.
  if (grain.depth < 8 || grain.held_bytes <= kMostBytesPerElement) return absl::OkStatus();
  return InvalidField(
      field, "each element would need the same inputs thousands of times over; store a part first");
}

absl::StatusOr<Array> ApplyViews(const Array& array, std::span<const View> views) {
  if (views.empty()) return array;
  TENFOLD_RETURN_IF_ERROR(CheckArray(array, "tensor"));
  TENFOLD_RETURN_IF_ERROR(
      ViewLayout(Layout::RowMajor(array.dtype(), array.shape()), views).status());
  // Once gathered, and in chunks, the elements count as lying in row-major order.
  Layout layout = array.tensor() != nullptr ? array.tensor()->layout
                                            : Layout::RowMajor(array.dtype(), array.shape());
  int gathers = 0;
  NodePtr node = array.node();
  NodePtr before_reshapes = node;
  for (const View& view : views) {
    const Dims shape = *ViewShape(node->shape, view, "");
    const std::optional<Layout> strided = *ViewLayout(layout, {&view, 1});
    layout = strided.value_or(Layout::RowMajor(array.dtype(), shape));
    if (!strided && ++gathers > kMaxGatheringReshapes) {
      return InvalidField("views", absl::StrFormat("%d of them are reshapes that no strides "
                                                   "express; the limit is %d",
                                                   gathers, kMaxGatheringReshapes));
    }
    node = ViewInPlace(node, view, shape);
    if (node == nullptr) {
      TENFOLD_ASSIGN_OR_RETURN(node, Gathered(before_reshapes, shape));
    }
    if (!std::holds_alternative<ReshapeView>(view)) before_reshapes = node;
  }
  TENFOLD_RETURN_IF_ERROR(CheckGatheredWork(node));
  return Array(std::move(node));
}

absl::StatusOr<Array> BroadcastTo(const Array& array, const Dims& shape, std::string_view field) {
  TENFOLD_RETURN_IF_ERROR(CheckArray(array, field));
  if (array.shape() == shape) return array;
  TENFOLD_RETURN_IF_ERROR(BroadcastLayout(Layout::RowMajor(array.dtype(), array.shape()), shape,
                                          std::string(field) + ".shape")
                              .status());
  return Array(graph::Broadcast(array.node(), shape));
}

absl::StatusOr<Array> Concatenate(std::span<const Array> parts, int64_t axis,
                                  std::string_view field) {
  const std::string name(field);
  if (parts.empty()) return InvalidField(name + ".parts", "there are none; give at least one");
  Dims shape = parts[0].shape();
  TENFOLD_ASSIGN_OR_RETURN(const int joined,
                           NormalizeAxis(axis, std::ssize(shape), name + ".axis"));
  DType dtype = parts[0].dtype();
  shape[joined] = 0;
  for (const Array& part : parts) {
    const std::string entry = absl::StrFormat("%s.parts[%d]", field, &part - parts.data());
    TENFOLD_RETURN_IF_ERROR(CheckArray(part, entry));
    Dims others = part.shape();
    if (others.size() == shape.size()) others[joined] = shape[joined];
    if (others != shape ||
        __builtin_add_overflow(shape[joined], part.shape()[joined], &shape[joined])) {
      return InvalidField(
          entry, absl::StrFormat("shape %s does not continue %s along axis %d; the "
                                 "other extents must be equal",
                                 FormatShape(part.shape()), FormatShape(parts[0].shape()), joined));
    }
    if (part.dtype() != dtype && (IsComplex(dtype) || IsComplex(part.dtype()))) {
      return InvalidField(entry, absl::StrFormat("it is %s beside %s; complex parts need one dtype",
                                                 NameOf(part.dtype()), NameOf(dtype)));
    }
    dtype = Promote(dtype, part.dtype());
  }
  TENFOLD_RETURN_IF_ERROR(CheckShape(shape, field));
  if (parts.size() == 1) return parts[0];
  const bool miss_only_nan = std::ranges::all_of(parts, [dtype](const Array& part) {
    return part.dtype() == dtype && graph::NanRuleOf(part.node()) != nullptr;
  });
  graph::Nodes nodes;
  for (const Array& part : parts) {
    nodes.push_back(graph::Masked(graph::Cast(graph::ValuesOf(part.node()), dtype),
                                  miss_only_nan ? nullptr : graph::MissingOf(part.node())));
  }
  const NodePtr whole = graph::Leaf(graph::Joined(std::move(nodes), joined, std::move(shape)));
  if (!miss_only_nan) return Array(whole);
  return Array(graph::Masked(whole, graph::Match(whole, graph::NanRuleOf(parts[0].node()))));
}

absl::StatusOr<Array> WithMask(const Array& array, const Array& mask, std::string_view field) {
  if (mask.dtype() != DType::kBool) {
    return InvalidField(std::string(field) + ".dtype",
                        absl::StrFormat("it is %s; a mask must be bool", NameOf(mask.dtype())));
  }
  TENFOLD_RETURN_IF_ERROR(CheckArray(array, "tensor"));
  TENFOLD_ASSIGN_OR_RETURN(const Array spread, BroadcastTo(mask, array.shape(), field));
  const NodePtr more =
      graph::Either(graph::ValuesOf(spread.node()), graph::MissingOf(spread.node()));
  return Array(graph::Masked(graph::ValuesOf(array.node()),
                             graph::Either(graph::MissingOf(array.node()), more)));
}

absl::StatusOr<Array> WithMissing(const Array& array, const MissingSpec& missing) {
  const DefaultFloatEnvironment environment;
  TENFOLD_RETURN_IF_ERROR(CheckArray(array, "tensor"));
  TENFOLD_ASSIGN_OR_RETURN(const MissingPlan plan, PlanMissing(missing, array.dtype()));
  const NodePtr& values = graph::ValuesOf(array.node());
  const NodePtr more =
      graph::Match(values, std::make_shared<graph::MissingRule>(plan, array.dtype()));
  return Array(graph::Masked(values, graph::Either(graph::MissingOf(array.node()), more)));
}

}  // namespace tenfold
