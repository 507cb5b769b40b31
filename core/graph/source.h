// Elements that have to be fetched, a box at a time, before tiles of them can be read: those of a
// chunked array, or of something that no strides and steps express, such as a concatenation or a
// take. Sources are immutable and thread-safe.
#pragma once

#include <functional>

#include "tenfold/core/graph/node.h"
#include "tenfold/core/plan/result.h"
#include "tenfold/core/tensor/walk.h"

namespace tenfold {
struct BoundReduction;
}

namespace tenfold::graph {

class RecentChunks;

// How some graphs' windows are best cut, and what fetching them takes.
struct Grain {
  Dims extents;  // Of a chunk. 0 where any cut is as good as another.
  // For each element of a box: the bytes that are decoded, and those that are kept. Both are 0
  // without windows.
  double decoded_bytes = 0;
  int64_t held_bytes = 0;
  int64_t overhead_bytes = 0;  // Held as well, whatever the box.
  bool is_remote = false;
  int gathers = 0;                // The most reshapes that copy, one inside another.
  int64_t least_block_bytes = 0;  // Smaller boxes would be read in pieces that are too small.
  // Whether the planner must look inside: there is a reduction, or a source that may have a
  // CrossedAxis.
  bool needs_planning = false;
  bool overlaps = false;  // Whether a chunk serves neighbouring boxes, or several windows.
  // The first source inside that has chunks of its own, or that joins different ones. Null if none.
  const Source* storage = nullptr;
  int depth = 0;       // The most sources, one inside another.
  int reductions = 0;  // The most reductions, one inside another.
};

// Where a box of a source is wanted, just as it is. A source that computes its elements may save a
// copy by writing them there itself, with NaN or 0 for those that are missing.
struct Destination {
  const Source* source = nullptr;
  Box box = {};
  Dims strides = {};
  std::byte* values = nullptr;
  std::byte* missing = nullptr;  // Null if the source has none.
  bool is_filled = false;
};

// It outlives whatever is fetched with it.
struct FetchOptions {
  bool wrap = false;
  std::function<absl::Status()> check_stop;
  // If set, it is given a function for each remote chunk, which only waits for the chunk's bytes.
  std::vector<std::function<void()>>* arrivals = nullptr;
  RecentChunks* recent_chunks = nullptr;  // May be null.
  // Runs a reduction inside the task that is fetching.
  std::function<absl::StatusOr<Result>(const BoundReduction&)> reduce = nullptr;
  Destination* destination = nullptr;  // May be null.
};

// Waits for what was fetched, and decodes it. The graphs that it gives have no windows.
template <typename T>
using Pending = std::function<absl::StatusOr<T>()>;

class Source {
 public:
  virtual ~Source() = default;

  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] const Dims& shape() const { return shape_; }
  [[nodiscard]] bool may_miss() const { return may_miss_; }
  [[nodiscard]] const Grain& grain() const { return grain_; }

  // The chunk that holds an index of an axis. It may reach past the end.
  [[nodiscard]] virtual Range ChunkAt(size_t axis, int64_t index) const;
  [[nodiscard]] virtual int64_t stored_elements() const = 0;
  // Of its own storage, apart from that of its inputs.
  [[nodiscard]] virtual absl::Status CheckUnchanged() const { return absl::OkStatus(); }

  // For a source that is made of other arrays: those, and the same source made of others of their
  // dtypes and shapes.
  [[nodiscard]] virtual Nodes inputs() const { return {}; }
  [[nodiscard]] virtual std::shared_ptr<const Source> WithInputs(const Nodes& /*inputs*/) const {
    return nullptr;
  }

  struct Part {
    std::shared_ptr<const Source> source;
    Dims origin;  // Of its first element, in the whole.
  };
  // A source of the same kind, made of just the slices of the inputs that `box` needs. It may reach
  // beyond the box, with other elements there. Nothing if all of the inputs are needed.
  // Precondition: the box has elements and no steps, and lies inside.
  [[nodiscard]] virtual std::optional<Part> Narrowed(const Box& /*box*/) const {
    return std::nullopt;
  }

  // Whether its own chunks are just those of its inputs that it reads, which may be a few of them.
  [[nodiscard]] virtual bool skips_chunks() const { return false; }

  // Whether it only passes on the chunks of some storage inside it.
  [[nodiscard]] bool wraps_storage() const {
    return grain_.storage != nullptr && grain_.storage != this && !skips_chunks();
  }

  // Set if boxes of about `block_bytes` would decode the inputs' chunks again and again, because
  // each needs indices from far along this axis of the inputs. The planner then replaces the
  // inputs' windows by decoded copies, in which that axis is not cut. No box should take
  // more than `task_bytes`.
  [[nodiscard]] virtual std::optional<size_t> CrossedAxis(int64_t /*block_bytes*/,
                                                          int64_t /*task_bytes*/) const {
    return std::nullopt;
  }
  // The same elements in smaller chunks, if its own take more than that and it has a better way to
  // cut them than a scan would find. Otherwise null.
  [[nodiscard]] virtual std::shared_ptr<const Source> CutToFit(int64_t /*task_bytes*/) const {
    return nullptr;
  }

  // Never waits. Preconditions: the box has elements and positive steps, and lies inside.
  [[nodiscard]] Pending<NodePtr> Fetch(const Box& box, const FetchOptions& options) const;

 protected:
  Source(DType dtype, Dims shape, bool may_miss, Grain grain)
      : dtype_(dtype), shape_(std::move(shape)), may_miss_(may_miss), grain_(std::move(grain)) {
    ++grain_.depth;
  }

  void BecomeStorage() { grain_.storage = this; }

  // A box is fetched in pieces, each inside one of these on every axis.
  [[nodiscard]] virtual Range PieceAt(size_t axis, int64_t index) const {
    return ChunkAt(axis, index);
  }
  [[nodiscard]] virtual std::vector<Pending<NodePtr>> FetchPieces(
      std::span<const Box> pieces, const FetchOptions& options) const = 0;

 private:
  DType dtype_;
  Dims shape_;
  bool may_miss_;
  Grain grain_;
};

// A source that is made of one array, and fetches each box in one piece.
class Transform : public Source {
 public:
  [[nodiscard]] int64_t stored_elements() const override;
  [[nodiscard]] Nodes inputs() const override { return {input_}; }

 protected:
  Transform(NodePtr input, Dims shape, Grain grain)
      : Source(input->dtype, std::move(shape), MissingOf(input) != nullptr, std::move(grain)),
        input_(std::move(input)) {}

  [[nodiscard]] const NodePtr& input() const { return input_; }
  [[nodiscard]] virtual Pending<NodePtr> FetchWhole(const Box& box,
                                                    const FetchOptions& options) const = 0;

 private:
  [[nodiscard]] Range PieceAt(size_t axis, int64_t /*index*/) const final {
    return {0, shape()[axis]};
  }
  [[nodiscard]] std::vector<Pending<NodePtr>> FetchPieces(std::span<const Box> pieces,
                                                          const FetchOptions& options) const final {
    return {FetchWhole(pieces[0], options)};
  }

  NodePtr input_;
};

std::shared_ptr<const Source> ChunksOf(std::shared_ptr<const ChunkedArray> chunks);
// Precondition: the parts have one dtype, and their other extents agree.
std::shared_ptr<const Source> Joined(Nodes parts, size_t axis, Dims shape);
std::shared_ptr<const Source> Reshaped(NodePtr array, const Dims& shape);
// The same elements, evaluated a box at a time. A graph that uses it has one leaf for all its
// steps.
std::shared_ptr<const Source> Evaluated(NodePtr array);

// These take graphs of `shape`, or of the rank that `axis` implies.
Grain GrainOf(std::span<const NodePtr> roots, const Dims& shape);
// As Source::ChunkAt, for the window with the largest chunks on that axis; else just the index.
Range ChunkAt(std::span<const NodePtr> roots, size_t axis, int64_t index);
// Those of its source, each counted once however often a broadcast repeats it.
int64_t ElementsShown(const Window& window);
int64_t StoredElements(std::span<const NodePtr> roots);
// Visits a leaf for each distinct buffer and each source of storage, inside other sources too.
void ForEachStorage(std::span<const NodePtr> roots,
                    absl::FunctionRef<void(const NodePtr& leaf)> visit);
absl::Status CheckUnchanged(std::span<const NodePtr> roots);

// Starts to fetch every window, each distinct box once.
Pending<Nodes> Fetch(Nodes roots, const Dims& shape, const FetchOptions& options);
Pending<NodePtr> FetchBox(const NodePtr& array, const Box& box, const FetchOptions& options);

// Of an element and its mask, on a canvas.
inline int64_t PaintedBytes(const Node& node) { return SizeOf(node.dtype) + 1; }

// Memory for an array and its mask, with the axes nested in `order`, outermost first.
class Canvas {
 public:
  Canvas(DType dtype, const Dims& shape, const Dims& order, bool may_miss);

  [[nodiscard]] const Dims& strides() const { return layout_.strides; }
  // Evaluates `part` at `strides` from element `offset` on.
  absl::Status Paint(const NodePtr& part, bool wrap, int64_t offset, const Dims& strides) const;
  [[nodiscard]] NodePtr array() const;

 private:
  Layout layout_;
  std::shared_ptr<std::byte> values_;
  std::shared_ptr<std::byte> missing_;
};

// 0, 1, 2 and so on: the order of a row-major array's axes.
Dims RowMajorOrder(size_t rank);

}  // namespace tenfold::graph
