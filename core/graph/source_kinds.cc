// The plainer kinds of Source: chunks, concatenations and reshapes.
#include "absl/container/flat_hash_set.h"
#include "tenfold/core/graph/recent_chunks.h"
#include "tenfold/core/graph/signature.h"
#include "tenfold/core/graph/source.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::graph {
namespace {

class Chunks final : public Source {
 public:
  explicit Chunks(std::shared_ptr<const ChunkedArray> chunks)
      : Source(chunks->dtype(), chunks->shape(), false, GrainFor(*chunks)),
        chunks_(std::move(chunks)) {
    BecomeStorage();
  }

  [[nodiscard]] const std::shared_ptr<const ChunkedArray>& chunks() const { return chunks_; }
  // Nothing says how many chunks are absent, and those are free to store.
  [[nodiscard]] int64_t stored_elements() const override { return ElementCount(shape()); }
  [[nodiscard]] absl::Status CheckUnchanged() const override { return chunks_->CheckUnchanged(); }

 private:
  static Grain GrainFor(const ChunkedArray& chunks) {
    int64_t bytes = SizeOf(chunks.dtype());
    for (const int64_t extent : chunks.chunk_shape()) bytes = SaturatingMultiply(bytes, extent);
    return {chunks.chunk_shape(), static_cast<double>(SizeOf(chunks.dtype())),
            SizeOf(chunks.dtype()), SaturatingAdd(bytes, chunks.decoding_bytes()),
            chunks.is_remote()};
  }

  [[nodiscard]] std::vector<Pending<NodePtr>> FetchPieces(
      std::span<const Box> pieces, const FetchOptions& options) const override {
    std::vector<Dims> positions;
    std::vector<Box> insides(pieces.begin(), pieces.end());
    for (Box& inside : insides) {
      Dims& position = positions.emplace_back();
      for (size_t axis = 0; axis < inside.origin.size(); ++axis) {
        position.push_back(inside.origin[axis] / grain().extents[axis]);
        inside.origin[axis] %= grain().extents[axis];
      }
    }
    std::vector<Pending<NodePtr>> pending;
    for (PendingChunk& chunk : options.recent_chunks != nullptr
                                   ? options.recent_chunks->Fetch(*chunks_, positions)
                                   : chunks_->Fetch(positions)) {
      if (options.arrivals != nullptr && chunk.await_bytes) {
        options.arrivals->push_back(std::move(chunk.await_bytes));
      }
      pending.emplace_back([chunk = std::move(chunk.decode),
                            inside = insides[pending.size()]]() -> absl::StatusOr<NodePtr> {
        TENFOLD_ASSIGN_OR_RETURN(TensorView decoded, chunk());
        return Slice(Leaf(std::move(decoded)), inside);
      });
    }
    return pending;
  }

  std::shared_ptr<const ChunkedArray> chunks_;
};

class Concatenation final : public Source, public Signed {
 public:
  Concatenation(Nodes parts, size_t axis, Dims shape)
      : Source(parts[0]->dtype, std::move(shape),
               std::ranges::any_of(parts,
                                   [](const NodePtr& part) { return MissingOf(part) != nullptr; }),
               GrainFor(parts)),
        parts_(std::move(parts)),
        axis_(axis) {
    absl::flat_hash_set<const Node*> counted;
    for (const NodePtr& part : parts_) {
      starts_.push_back(starts_.back() + part->shape[axis]);
      if (!counted.insert(part.get()).second) continue;
      stored_elements_ = SaturatingAdd(stored_elements_, StoredElements({&part, 1}));
      const Source* storage =
          grain().storage == this ? nullptr : GrainOf({&part, 1}, part->shape).storage;
      if (storage == nullptr) continue;
      if (!first_stored_) first_stored_ = starts_.size() - 2;
      if (storage != grain().storage) BecomeStorage();
    }
  }

  // Across the joined axis, the first part with chunks speaks for all.
  [[nodiscard]] Range ChunkAt(size_t axis, int64_t index) const override {
    const size_t part = axis == axis_ ? PartAt(index) : first_stored_.value_or(0);
    const int64_t start = axis == axis_ ? starts_[part] : 0;
    const Range chunk = graph::ChunkAt({&parts_[part], 1}, axis, index - start);
    return {start + chunk.first, chunk.count};
  }
  [[nodiscard]] int64_t stored_elements() const override { return stored_elements_; }
  [[nodiscard]] Nodes inputs() const override { return parts_; }
  [[nodiscard]] Signature signature() const override {
    return {"join", {static_cast<int64_t>(axis_)}};
  }
  [[nodiscard]] std::shared_ptr<const Source> WithInputs(const Nodes& parts) const override {
    return Joined(parts, axis_, shape());
  }
  [[nodiscard]] std::optional<Part> Narrowed(const Box& box) const override {
    const int64_t end = box.origin[axis_] + box.shape[axis_];
    Nodes slices;
    for (size_t part = PartAt(box.origin[axis_]); starts_[part] < end; ++part) {
      Box inside = box;
      inside.origin[axis_] = std::max<int64_t>(box.origin[axis_] - starts_[part], 0);
      inside.shape[axis_] = std::min(end, starts_[part + 1]) - starts_[part] - inside.origin[axis_];
      slices.push_back(Slice(parts_[part], inside));
    }
    return Part{Joined(std::move(slices), axis_, box.shape), box.origin};
  }

 private:
  static Grain GrainFor(const Nodes& parts) {
    Grain all{Dims(parts[0]->shape.size(), 0)};
    for (const NodePtr& part : parts) {
      const Grain grain = GrainOf({&part, 1}, part->shape);
      std::ranges::transform(all.extents, grain.extents, all.extents.begin(), std::ranges::max);
      all.decoded_bytes = std::max(all.decoded_bytes, grain.decoded_bytes);
      all.held_bytes = std::max(all.held_bytes, grain.held_bytes);
      all.overhead_bytes = std::max(all.overhead_bytes, grain.overhead_bytes);
      all.is_remote |= grain.is_remote;
      all.needs_planning |= grain.needs_planning;
      all.overlaps |= grain.overlaps || (grain.storage != nullptr && grain.storage == all.storage);
      if (all.storage == nullptr) all.storage = grain.storage;
      all.depth = std::max(all.depth, grain.depth);
      all.reductions = std::max(all.reductions, grain.reductions);
      all.gathers = std::max(all.gathers, grain.gathers);
    }
    all.decoded_bytes = std::max<double>(all.decoded_bytes, SizeOf(parts[0]->dtype));
    all.held_bytes = SaturatingAdd(all.held_bytes, PaintedBytes(*parts[0]));
    return all;
  }

  [[nodiscard]] size_t PartAt(int64_t index) const {
    return std::ranges::upper_bound(starts_, index) - starts_.begin() - 1;
  }

  [[nodiscard]] Range PieceAt(size_t axis, int64_t index) const override {
    if (axis != axis_) return {0, shape()[axis]};
    const size_t part = PartAt(index);
    return {starts_[part], parts_[part]->shape[axis]};
  }

  [[nodiscard]] std::vector<Pending<NodePtr>> FetchPieces(
      std::span<const Box> pieces, const FetchOptions& options) const override {
    std::vector<Pending<NodePtr>> pending;
    for (Box piece : pieces) {
      const size_t part = PartAt(piece.origin[axis_]);
      piece.origin[axis_] -= starts_[part];
      pending.push_back(FetchBox(parts_[part], piece, options));
    }
    return pending;
  }

  Nodes parts_;
  size_t axis_;
  std::vector<int64_t> starts_ = {0};
  std::optional<size_t> first_stored_;
  int64_t stored_elements_ = 0;
};

// Its chunks are runs of the elements in row-major order, and a run is a few boxes of the array.
class Reshape final : public Source, public Signed {
 public:
  Reshape(NodePtr array, const Dims& shape)
      : Source(array->dtype, shape, MissingOf(array) != nullptr, GrainFor(array, shape)),
        array_(std::move(array)),
        array_strides_(Layout::RowMajor(dtype(), array_->shape).strides),
        strides_(Layout::RowMajor(dtype(), shape).strides) {}

  [[nodiscard]] int64_t stored_elements() const override { return StoredElements({&array_, 1}); }
  [[nodiscard]] Nodes inputs() const override { return {array_}; }
  [[nodiscard]] Signature signature() const override { return {"reshape"}; }
  [[nodiscard]] std::shared_ptr<const Source> WithInputs(const Nodes& inputs) const override {
    return Reshaped(inputs[0], shape());
  }

 private:
  // A run that holds whole chunks of the array decodes none twice.
  static Grain GrainFor(const NodePtr& array, const Dims& shape) {
    constexpr int64_t kLeastBytes = int64_t{4} << 20;
    constexpr int64_t kMostBytes = int64_t{64} << 20;
    Grain grain = GrainOf({&array, 1}, array->shape);
    const Dims strides = Layout::RowMajor(array->dtype, array->shape).strides;
    int64_t slab = 1;
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      if (grain.extents[axis] > 1) slab = std::max(slab, grain.extents[axis] * strides[axis]);
    }
    const int64_t size = SizeOf(array->dtype);
    int64_t run = std::min(simd::RoundUp(kLeastBytes / size, slab), kMostBytes / size);
    grain.extents = shape;
    for (size_t axis = shape.size(); axis-- > 0; run /= shape[axis]) {
      grain.extents[axis] = std::clamp<int64_t>(run, 1, shape[axis]);
    }
    grain.decoded_bytes += static_cast<double>(size);
    grain.overhead_bytes =
        SaturatingAdd(grain.overhead_bytes,
                      ElementCount(grain.extents) * (grain.held_bytes + PaintedBytes(*array)));
    grain.held_bytes = PaintedBytes(*array);
    ++grain.gathers;
    return grain;
  }

  // Adds the boxes for `run`, which lies inside `box` and shares its indices before `axis`.
  void AddBoxes(Range run, size_t axis, Box box, std::vector<Box>& boxes) const {
    const int64_t stride = array_strides_[axis];
    while (run.count > 0) {
      const int64_t whole = run.first % stride == 0 ? run.count / stride : 0;
      const int64_t taken =
          whole > 0 ? whole * stride : std::min(run.count, stride - run.first % stride);
      box.origin[axis] = run.first / stride % array_->shape[axis];
      box.shape[axis] = std::max<int64_t>(whole, 1);
      whole > 0 ? boxes.push_back(box) : AddBoxes({run.first, taken}, axis + 1, box, boxes);
      run = {run.first + taken, run.count - taken};
    }
  }

  [[nodiscard]] std::vector<Pending<NodePtr>> FetchPieces(
      std::span<const Box> pieces, const FetchOptions& options) const override {
    std::vector<Pending<NodePtr>> pending;
    for (const Box& piece : pieces) {
      Layout inside{DType::kInt64, piece.shape};
      Range run = {0, 1};
      for (size_t axis = 0; axis < strides_.size(); ++axis) {
        inside.strides.push_back(piece.shape[axis] > 1 ? strides_[axis] * piece.step(axis) : 0);
        run.first += piece.origin[axis] * strides_[axis];
        run.count += (piece.shape[axis] - 1) * inside.strides[axis];
      }
      std::vector<Box> boxes;
      AddBoxes(run, 0, {Dims(array_strides_.size(), 0), array_->shape}, boxes);
      std::vector<Pending<NodePtr>> parts;
      parts.reserve(boxes.size());
      for (const Box& box : boxes) parts.push_back(FetchBox(array_, box, options));
      pending.emplace_back([=, this, &options]() mutable -> absl::StatusOr<NodePtr> {
        const Canvas canvas(dtype(), {run.count}, {0}, may_miss());
        int64_t offset = 0;
        for (Pending<NodePtr>& fetching : parts) {
          TENFOLD_ASSIGN_OR_RETURN(const NodePtr part, std::exchange(fetching, nullptr)());
          TENFOLD_RETURN_IF_ERROR(canvas.Paint(part, options.wrap, offset, array_strides_));
          offset += ElementCount(part->shape);
        }
        const NodePtr painted = canvas.array();
        return Remap({&painted, 1}, inside.shape, {inside})[0];
      });
    }
    return pending;
  }

  NodePtr array_;
  Dims array_strides_;
  Dims strides_;
};

}  // namespace

std::shared_ptr<const Source> ChunksOf(std::shared_ptr<const ChunkedArray> chunks) {
  return std::make_shared<Chunks>(std::move(chunks));
}

std::shared_ptr<const ChunkedArray> ChunksIn(const Source& source) {
  const auto* chunked = dynamic_cast<const Chunks*>(&source);
  return chunked != nullptr ? chunked->chunks() : nullptr;
}

std::shared_ptr<const Source> Joined(Nodes parts, size_t axis, Dims shape) {
  return std::make_shared<Concatenation>(std::move(parts), axis, std::move(shape));
}

std::shared_ptr<const Source> Reshaped(NodePtr array, const Dims& shape) {
  return std::make_shared<Reshape>(std::move(array), shape);
}

}  // namespace tenfold::graph
