#include "tenfold/core/source/slabs.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_format.h"
#include "tenfold/core/tensor/buffer_pool.h"

namespace tenfold::source {
namespace {

constexpr int64_t kSlabBytes = 2 << 20;

// Whole along the axes that vary fastest, part of the next, and 1 along the rest. Both its elements
// and the gaps between them must fit.
Dims SlabShape(const StoredTensor& stored, const Dims& strides) {
  Dims slab = stored.raw.shape;
  Dims axes(slab.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::sort(axes, {}, [&](int64_t axis) { return strides[axis]; });
  int64_t room = kSlabBytes / SizeOf(stored.raw.dtype);
  int64_t reach = room - 1;
  for (const int64_t axis : axes) {
    int64_t& extent = slab[axis];
    extent = std::min({extent, room, strides[axis] == 0 ? room : reach / strides[axis] + 1});
    room /= extent;
    reach -= (extent - 1) * strides[axis];
  }
  return slab;
}

absl::StatusOr<TensorView> DecodeSlab(const Blob& blob, const StoredTensor& slab) {
  TENFOLD_ASSIGN_OR_RETURN(TensorView view, ViewOf(MemorySource(blob.bytes, blob.owner), slab));
  const int64_t size = view.bytes->size();
  if (size > ElementCount(view.layout.shape) * SizeOf(view.layout.dtype)) {
    TENFOLD_ASSIGN_OR_RETURN(const Tensor without_gaps, Tensor::CopyOf(view));
    return without_gaps.view();
  }
  if (view.bytes->InPlace(0, size) != nullptr) return view;
  const std::shared_ptr<std::byte> buffer = PooledBuffer(size);
  const std::span<std::byte> converted(buffer.get(), size);
  TENFOLD_RETURN_IF_ERROR(view.bytes->CopyTo(0, converted));
  return TensorView{view.layout, MemorySource(converted, buffer)};
}

class Slabs final : public ChunkedArray {
 public:
  Slabs(const StoredTensor& stored, Dims strides, SlabSource source)
      : ChunkedArray(stored.dtype(), stored.raw.shape, SlabShape(stored, strides)),
        stored_(stored),
        strides_(std::move(strides)),
        source_(std::move(source)) {}

  [[nodiscard]] std::vector<PendingChunk> Fetch(std::span<const Dims> positions) const override {
    std::vector<StoredTensor> slabs(positions.size(), stored_);
    std::vector<ByteRange> ranges;
    for (size_t index = 0; index < positions.size(); ++index) {
      RawFormat& slab = slabs[index].raw;
      int64_t offset = std::exchange(slab.byte_offset, 0);
      for (size_t axis = 0; axis < shape().size(); ++axis) {
        const int64_t first = positions[index][axis] * chunk_shape()[axis];
        slab.shape[axis] = std::min(chunk_shape()[axis], shape()[axis] - first);
        offset += stored_.BytesOf(first * strides_[axis]);
      }
      ranges.push_back(ByteRange::Exact(offset, slabs[index].spanned_bytes()));
    }
    std::vector<PendingRead> reads(ranges.size());
    if (source_.start) reads = source_.start(ranges);
    std::vector<PendingChunk> chunks;
    chunks.reserve(reads.size());
    for (size_t index = 0; index < reads.size(); ++index) {
      const auto arrived = std::make_shared<std::optional<absl::StatusOr<Blob>>>();
      const auto await_bytes = [this, arrived, read = std::move(reads[index]),
                                range = ranges[index]] {
        if (!*arrived) *arrived = read ? read() : Copy(range);
      };
      const auto decode = [=, range = ranges[index],
                           slab = slabs[index]]() -> absl::StatusOr<TensorView> {
        await_bytes();
        const absl::StatusOr<Blob> blob = *std::exchange(*arrived, std::nullopt);
        if (blob.ok()) return DecodeSlab(*blob, slab);
        return absl::Status(blob.status().code(),
                            absl::StrFormat("bytes %d to %d: %s", range.offset,
                                            range.offset + range.length, CauseOf(blob.status())));
      };
      chunks.push_back({decode});
      if (is_remote()) chunks.back().await_bytes = await_bytes;
    }
    return chunks;
  }

  [[nodiscard]] int64_t decoding_bytes() const override {
    StoredTensor slab = stored_;
    slab.raw.shape = chunk_shape();
    return slab.spanned_bytes() + source_.scratch_bytes;
  }
  [[nodiscard]] bool is_remote() const override { return source_.start != nullptr; }
  [[nodiscard]] absl::Status CheckUnchanged() const override {
    return source_.bytes->CheckUnchanged();
  }

 private:
  [[nodiscard]] absl::StatusOr<Blob> Copy(const ByteRange& range) const {
    const std::shared_ptr<std::byte> buffer = PooledBuffer(range.length);
    const std::span<std::byte> bytes(buffer.get(), range.length);
    TENFOLD_RETURN_IF_ERROR(source_.bytes->CopyTo(range.offset, bytes));
    return Blob{bytes, buffer};
  }

  StoredTensor stored_;
  Dims strides_;
  SlabSource source_;
};

}  // namespace

absl::StatusOr<Array> SlabsOf(const StoredTensor& stored, SlabSource source) {
  TENFOLD_ASSIGN_OR_RETURN(const TensorView whole, ViewOf(source.bytes, stored));
  if (whole.bytes->size() <= 16) return Array(whole);  // Such as an empty one, or one of rank 0.
  return Array(std::make_shared<const Slabs>(stored, whole.layout.strides, std::move(source)));
}

}  // namespace tenfold::source
