#include "tenfold/core/graph/evaluation.h"

#include "absl/container/flat_hash_map.h"
#include "tenfold/core/graph/reduced.h"
#include "tenfold/core/graph/signature.h"
#include "tenfold/core/graph/window.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::graph {
namespace {

class Evaluation : public Transform, public Signed {
 public:
  explicit Evaluation(const NodePtr& array) : Evaluation(array, GrainFor(array)) {}

  [[nodiscard]] Signature signature() const override { return {"evaluation"}; }
  [[nodiscard]] Range ChunkAt(size_t axis, int64_t index) const override {
    return graph::ChunkAt({&input(), 1}, axis, index);
  }
  [[nodiscard]] std::shared_ptr<const Source> WithInputs(const Nodes& inputs) const override {
    return Evaluated(inputs[0]);
  }
  [[nodiscard]] std::optional<Part> Narrowed(const Box& box) const override {
    return Part{Evaluated(Slice(input(), box)), box.origin};
  }

 protected:
  Evaluation(const NodePtr& array, Grain grain)
      : Transform(array, array->shape, std::move(grain)) {}

 private:
  static Grain GrainFor(const NodePtr& array) {
    Grain grain = GrainOf({&array, 1}, array->shape);
    grain.held_bytes = SaturatingAdd(grain.held_bytes, PaintedBytes(*array));
    return grain;
  }

  [[nodiscard]] Pending<NodePtr> FetchWhole(const Box& box,
                                            const FetchOptions& options) const override {
    return
        [this, &options, pending = FetchBox(input(), box, options)]() -> absl::StatusOr<NodePtr> {
          TENFOLD_ASSIGN_OR_RETURN(const NodePtr steps, pending());
          const Canvas canvas(dtype(), steps->shape, RowMajorOrder(shape().size()), may_miss());
          TENFOLD_RETURN_IF_ERROR(canvas.Paint(steps, options.wrap, 0, canvas.strides()));
          return canvas.array();
        };
  }
};

// To those that use it, it costs what a reduction's result does.
class Checkpoint final : public Evaluation {
 public:
  explicit Checkpoint(const NodePtr& array) : Evaluation(array, GrainOfCopy(array)) {}

  [[nodiscard]] Signature signature() const override { return {"checkpoint"}; }
  [[nodiscard]] int64_t stored_elements() const override { return ElementCount(shape()); }

 private:
  static Grain GrainOfCopy(const NodePtr& array) {
    const Grain inside = GrainOf({&array, 1}, array->shape);
    return {.extents = Dims(array->shape.size(), 0),
            .needs_planning = true,
            .depth = inside.depth,
            .reductions = inside.reductions + 1};
  }
};

// Counts the fetches that one element of an array sets off, and the sources that they go to.
class FetchCounter {
 public:
  [[nodiscard]] int64_t sources() const { return std::ssize(fetches_); }

  int64_t FetchesOf(const NodePtr& array) {
    int64_t total = 0;
    for (const Window* window : WindowsOf({&array, 1}))
      total = SaturatingAdd(total, FetchesOf(*window->source));
    return total;
  }

 private:
  // Of a join of thousands of parts, the first speak for all.
  static constexpr size_t kMostInputs = 16;

  int64_t FetchesOf(const Source& source) {
    if (const auto known = fetches_.find(&source); known != fetches_.end()) return known->second;
    int64_t inside = 0;
    if (!IsCheckpoint(source) && dynamic_cast<const Reduced*>(&source) == nullptr) {
      const Nodes inputs = source.inputs();
      for (const NodePtr& input : std::span(inputs).first(std::min(inputs.size(), kMostInputs)))
        inside = std::max(inside, FetchesOf(input));
    }
    return fetches_[&source] = SaturatingAdd(inside, 1);
  }

  absl::flat_hash_map<const Source*, int64_t> fetches_;
};

}  // namespace

// NOLINTNEXTLINE(performance-unnecessary-value-param): as the other makers of sources take theirs.
std::shared_ptr<const Source> Evaluated(NodePtr array) {
  return std::make_shared<Evaluation>(std::move(array));
}

bool IsEvaluation(const Source& source) {
  return dynamic_cast<const Evaluation*>(&source) != nullptr;
}

NodePtr CheckpointedIfCostly(const NodePtr& array) {
  constexpr int kLeastDepth = 3;
  constexpr int64_t kLeastFetches = 16;
  if (ElementCount(array->shape) == 0 || GrainOf({&array, 1}, array->shape).depth < kLeastDepth)
    return array;
  FetchCounter counter;
  const int64_t fetches = counter.FetchesOf(array);
  if (fetches < kLeastFetches || fetches <= 2 * counter.sources()) return array;
  return Leaf(std::make_shared<Checkpoint>(array));
}

bool IsCheckpoint(const Source& source) {
  return dynamic_cast<const Checkpoint*>(&source) != nullptr;
}

}  // namespace tenfold::graph
