// Evaluates graphs a tile at a time: it reads one tile of each tensor of some graphs, and runs
// their steps on those. An Evaluator is immutable, and each thread brings its own scratch.
//
// A value that is constant along the tile's lines, such as a number or a row's mean, is kept as one
// element for each line. Steps on such values alone cost next to nothing.
#pragma once

#include "tenfold/core/graph/node.h"
#include "tenfold/core/tensor/gather.h"

namespace tenfold::graph {

// An element lies at groups.At(group) + positions.At(position), counted in elements.
struct Addressing {
  Walk groups;
  Walk positions;
};

// Which elements a tile holds, and how they are arranged.
struct TileRequest {
  Range groups;
  Range positions;
  bool by_rows = false;
  int64_t fold = 1;  // Lines put side by side. It divides the number of positions.
};

// The lines of memory that hold the elements, if they are simple enough to prefetch.
simd::Tile MemoryOf(const TensorView& tensor, const Addressing& addressing, Range groups,
                    Range positions);

class Evaluator {
  enum class Varies : uint8_t { kNowhere, kByLine, kByElement };
  // Unless it varies by element, its tile is a single line, with an element for each real line.
  struct Value {
    simd::Tile tile;
    Varies varies = Varies::kByElement;
  };

 public:
  class Scratch {
   public:
    Scratch();

   private:
    friend class Evaluator;

    Gatherer gatherer_;
    std::vector<Value> values_;
    std::vector<simd::Buffer> buffers_;
    std::array<simd::Buffer, 4> repeat_buffers_;
    std::array<simd::Buffer, 4> wrap_buffers_;
  };

  // Preconditions: the graphs have no windows and no masked roots, and outlive the evaluator. A
  // root may be null. With `wrap`, integer steps wrap instead of failing.
  Evaluator(std::span<const NodePtr> roots, bool wrap);

  [[nodiscard]] std::span<const TensorView* const> tensors() const { return tensors_; }
  [[nodiscard]] bool has_steps() const { return slots_.size() > tensors_.size(); }
  [[nodiscard]] int64_t widest_size() const { return widest_size_; }

  // `addressing` has an entry for each of tensors().
  absl::Status Run(std::span<const Addressing> addressing, const TileRequest& request,
                   Scratch& scratch) const;
  // The root's tile from the last Run with that scratch, or one without data for a null root.
  [[nodiscard]] simd::Tile TileOf(size_t root, const Scratch& scratch) const {
    return roots_[root] < 0 ? simd::Tile() : scratch.values_[roots_[root]].tile;
  }

 private:
  struct Slot {
    const Node* node;
    absl::InlinedVector<int, 4> inputs;  // Earlier slots, with that of `may_wrap_where` last.
    int last_use = 0;
    int buffer = 0;
    bool is_root = false;
  };

  static simd::Tile Repeated(const Value& value, int64_t size, simd::Tile shape,
                             simd::Buffer& buffer);
  absl::StatusOr<Value> RunStep(const Slot& slot, const simd::Tile& shape, Scratch& scratch) const;

  bool wrap_;
  absl::InlinedVector<Slot, 2> slots_;
  absl::InlinedVector<int, 4> roots_;
  absl::InlinedVector<const TensorView*, 2> tensors_;
  int64_t widest_size_ = 1;
  int buffer_count_ = 0;
};

// The tensor that memory is best read in the order of: the first of those with the most bytes.
// Precondition: there is one.
size_t LeadOf(std::span<const TensorView* const> tensors);
// The bytes that a layout addresses, without the repeats of axes whose stride is 0.
int64_t DistinctBytes(const Layout& layout);
// Outermost first. Axes that repeat or have one index interrupt no run of memory, so they lead.
Dims AxesByStride(const Layout& layout);

// Writes an array's elements, and unless `missing` is null a bool for each, at `strides` from
// those addresses. Precondition: it has no windows.
absl::Status Evaluate(const NodePtr& array, bool wrap, const Dims& strides, std::byte* values,
                      std::byte* missing);

}  // namespace tenfold::graph
