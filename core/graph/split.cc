#include "tenfold/core/graph/split.h"

#include "tenfold/core/graph/selection.h"
#include "tenfold/core/graph/signature.h"
#include "tenfold/core/graph/source.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::graph {
namespace {

// Index i of `axis` becomes i / inner there, and i % inner on a new axis after it.
Dims SplitShape(Dims shape, size_t axis, int64_t inner) {
  shape[axis] /= inner;
  shape.insert(shape.begin() + static_cast<ptrdiff_t>(axis) + 1, inner);
  return shape;
}

// Precondition: strides express it.
NodePtr ReshapedInPlace(const NodePtr& array, const Dims& shape) {
  const View view = ReshapeView{shape};
  return MapLayouts(array, shape,
                    [&](const Layout& layout) { return *ViewLayout(layout, {&view, 1}); });
}

class Split final : public Transform, public Signed {
 public:
  Split(const NodePtr& input, size_t axis, int64_t inner)
      : Transform(input, SplitShape(input->shape, axis, inner), GrainFor(input, axis, inner)),
        axis_(axis),
        inner_(inner) {}

  [[nodiscard]] Signature signature() const override {
    return {"split", {static_cast<int64_t>(axis_), inner_}};
  }
  [[nodiscard]] Range ChunkAt(size_t axis, int64_t index) const override {
    if (axis == axis_ || axis == axis_ + 1) return Source::ChunkAt(axis, index);
    return graph::ChunkAt({&input(), 1}, axis < axis_ ? axis : axis - 1, index);
  }
  [[nodiscard]] std::shared_ptr<const Source> WithInputs(const Nodes& inputs) const override {
    return std::make_shared<Split>(inputs[0], axis_, inner_);
  }
  [[nodiscard]] std::optional<Part> Narrowed(const Box& box) const override {
    Box rows = box;
    rows.origin[axis_ + 1] = 0;
    rows.shape[axis_ + 1] = inner_;
    return Part{WithInputs({Slice(input(), Merged(rows))}), rows.origin};
  }

 private:
  static Grain GrainFor(const NodePtr& input, size_t axis, int64_t inner) {
    Grain grain = GrainOf({&input, 1}, input->shape);
    const int64_t chunk = std::exchange(grain.extents[axis], 0);
    grain.extents[axis] = simd::CeilDiv(chunk, inner);
    grain.extents.insert(grain.extents.begin() + static_cast<ptrdiff_t>(axis) + 1,
                         std::min(chunk, inner));
    const bool is_aligned = chunk <= 1 || (std::max(chunk, inner) % std::min(chunk, inner) == 0 &&
                                           graph::ChunkAt({&input, 1}, axis, 0).count == chunk);
    grain.overlaps |= !is_aligned;
    // A box that is not one run of the input is selected from it.
    grain.held_bytes = SaturatingAdd(grain.held_bytes, 2 * PaintedBytes(*input));
    return grain;
  }

  // The box of the input, if the indices of the two axes together are evenly spaced.
  [[nodiscard]] Box Merged(const Box& box) const {
    Box merged;
    for (size_t axis = 0; axis < box.shape.size(); ++axis) {
      if (axis == axis_ + 1) continue;
      merged.origin.push_back(box.origin[axis]);
      merged.shape.push_back(box.shape[axis]);
      merged.steps.push_back(box.step(axis));
    }
    merged.origin[axis_] = box.origin[axis_] * inner_ + box.origin[axis_ + 1];
    merged.shape[axis_] *= box.shape[axis_ + 1];
    merged.steps[axis_] = box.shape[axis_ + 1] > 1 ? box.step(axis_ + 1) : box.step(axis_) * inner_;
    return merged;
  }

  [[nodiscard]] Pending<NodePtr> FetchWhole(const Box& box,
                                            const FetchOptions& options) const override {
    Box merged = Merged(box);
    NodePtr from = input();
    const int64_t count = box.shape[axis_ + 1];
    if (box.shape[axis_] > 1 && count * merged.steps[axis_] != box.step(axis_) * inner_) {
      std::vector<int64_t> indices(merged.shape[axis_], merged.origin[axis_]);
      for (int64_t i = 0; i < std::ssize(indices); ++i) {
        indices[i] += i / count * box.step(axis_) * inner_ + i % count * box.step(axis_ + 1);
      }
      from = Selected(from, {{static_cast<int64_t>(axis_)}, {std::move(indices)}});
      merged.origin[axis_] = 0;
      merged.steps[axis_] = 1;
    }
    return [shape = box.shape,
            pending = FetchBox(from, merged, options)]() -> absl::StatusOr<NodePtr> {
      TENFOLD_ASSIGN_OR_RETURN(const NodePtr fetched, pending());
      return ReshapedInPlace(fetched, shape);
    };
  }

  size_t axis_;
  int64_t inner_;
};

Dims WithoutOnes(Dims shape) {
  shape.erase(std::remove(shape.begin(), shape.end(), 1), shape.end());
  return shape;
}

}  // namespace

NodePtr SplitAxes(NodePtr array, const Dims& shape) {
  array = ReshapedInPlace(array, WithoutOnes(array->shape));
  const Dims wanted = WithoutOnes(shape);
  for (size_t axis = 0; axis < wanted.size(); ++axis) {
    const int64_t extent = array->shape[axis];
    if (extent % wanted[axis] != 0) return nullptr;
    if (extent > wanted[axis])
      array = Leaf(std::make_shared<Split>(array, axis, extent / wanted[axis]));
  }
  return ReshapedInPlace(array, shape);
}

}  // namespace tenfold::graph
