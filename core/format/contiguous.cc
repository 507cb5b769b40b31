#include "tenfold/core/format/contiguous.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "tenfold/core/codec/byte_order.h"
#include "tenfold/core/codec/chain.h"
#include "tenfold/core/format/stored_chunks.h"
#include "tenfold/core/io/raw.h"
#include "tenfold/core/tensor/buffer_pool.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::format {
namespace {

// A local piece stays in the cache until it is reduced, and a remote one is worth a request.
constexpr int64_t kLocalPieceBytes = int64_t{1} << 19;
constexpr int64_t kRemotePieceBytes = int64_t{4} << 20;
// Reading through a longer gap between local records costs more than another read.
constexpr int64_t kLocalGapBytes = int64_t{16} << 10;

// The last axes whole, then part of one, so that a piece is one run of the array.
Dims PieceShape(DType dtype, const Dims& shape, int64_t bytes) {
  Dims piece(shape.size());
  int64_t room = bytes / SizeOf(dtype);
  for (size_t axis = shape.size(); axis-- > 0;) {
    piece[axis] = std::max<int64_t>(std::min(room, shape[axis]), 1);
    room = piece[axis] < shape[axis] ? 1 : room / piece[axis];
  }
  return piece;
}

// Precondition: there are elements, and they fit in the file.
Dims ByteStrides(const Contiguous& where) {
  Dims strides = Layout::RowMajor(where.type.dtype, where.shape).strides;
  for (int64_t& stride : strides) stride *= SizeOf(where.type.dtype);
  if (where.record_stride != 0) strides[0] = where.record_stride;
  return strides;
}

// From the first element's start to the last one's end.
int64_t SpannedBytes(const Contiguous& where, const Dims& shape) {
  const int64_t bytes = SaturatingMultiply(ElementCount(shape), SizeOf(where.type.dtype));
  if (where.record_stride == 0 || bytes == 0 || bytes == kSaturated) return bytes;
  return SaturatingAdd(SaturatingMultiply(shape[0] - 1, where.record_stride), bytes / shape[0]);
}

class ContiguousChunks final : public StoredChunks {
 public:
  ContiguousChunks(const StoredFile& file, std::string_view name, const Contiguous& where,
                   Dims piece)
      : StoredChunks(where.type.dtype, where.shape, std::move(piece), {}, file, name),
        where_(where),
        strides_(ByteStrides(where)) {}

  [[nodiscard]] int64_t decoding_bytes() const override {
    return SpannedBytes(where_, chunk_shape());
  }

 private:
  [[nodiscard]] Dims CutShape(const Dims& position) const {
    Dims cut = chunk_shape();
    for (size_t axis = 0; axis < cut.size(); ++axis) {
      cut[axis] = std::min(cut[axis], shape()[axis] - position[axis] * cut[axis]);
    }
    return cut;
  }

  [[nodiscard]] absl::StatusOr<Place> Locate(const Dims& position) const override {
    int64_t offset = where_.offset;
    for (size_t axis = 0; axis < position.size(); ++axis) {
      offset += position[axis] * chunk_shape()[axis] * strides_[axis];
    }
    return InFile(offset, SpannedBytes(where_, CutShape(position)));
  }

  [[nodiscard]] absl::StatusOr<TensorView> Decode(const Dims& position, const Place& /*place*/,
                                                  Blob stored) const override {
    const Layout layout = Layout::RowMajor(dtype(), CutShape(position));
    const int64_t records = where_.record_stride == 0 ? 1 : layout.shape[0];
    const int64_t word = where_.type.swapped_word();
    if (records == 1 && word == 1 && !where_.flips_sign) {
      return TensorView{layout, MemorySource(stored.bytes, std::move(stored.owner))};
    }
    const int64_t bytes = ElementCount(layout.shape) * SizeOf(dtype());
    const int64_t run = bytes / records;
    const std::shared_ptr<std::byte> buffer = PooledBuffer(bytes);
    for (int64_t record = 0; record < records; ++record) {
      codec::SwapBytes(stored.bytes.subspan(record * where_.record_stride, run), word,
                       buffer.get() + record * run);
    }
    if (where_.flips_sign) codec::FlipSigns(std::span(buffer.get(), bytes), SizeOf(dtype()));
    return TensorView{layout, MemorySource(std::span(buffer.get(), bytes), buffer)};
  }

  Contiguous where_;
  Dims strides_;
};

class FilledChunks final : public ChunkedArray {
 public:
  FilledChunks(DType dtype, const Dims& shape, const Element& fill)
      : ChunkedArray(dtype, shape, PieceShape(dtype, shape, kRemotePieceBytes)),
        chunk_(codec::FilledChunk(dtype, chunk_shape(), fill)) {}

  [[nodiscard]] std::vector<PendingChunk> Fetch(std::span<const Dims> positions) const override {
    return std::vector<PendingChunk>(positions.size(), {[this] { return chunk_; }});
  }
  [[nodiscard]] int64_t decoding_bytes() const override { return 0; }

 private:
  TensorView chunk_;
};

}  // namespace

absl::StatusOr<Array> ContiguousArray(const StoredFile& file, std::string_view name,
                                      const Contiguous& where) {
  const DType dtype = where.type.dtype;
  if (ElementCount(where.shape) == 0) return Array(Tensor(dtype, where.shape).view());
  const int64_t end = SaturatingAdd(where.offset, SpannedBytes(where, where.shape));
  if (end > file.object.info.size) {
    return absl::DataLossError(
        absl::StrFormat("the file is truncated: it has %d bytes, and the array ends at byte %d",
                        file.object.info.size, end));
  }
  const bool remote = file.store->is_remote();
  if (!remote && where.type.swapped_word() == 1 && where.record_stride == 0 && !where.flips_sign) {
    TENFOLD_ASSIGN_OR_RETURN(TensorView view,
                             ParseRaw(file.object.bytes, {dtype, where.shape, where.offset}));
    return Array(std::move(view));
  }
  const int64_t bytes = remote ? kRemotePieceBytes : kLocalPieceBytes;
  Dims piece = PieceShape(dtype, where.shape, bytes);
  if (where.record_stride != 0) {
    const int64_t gap =
        where.record_stride - ElementCount(where.shape) / where.shape[0] * SizeOf(dtype);
    const int64_t records = !remote && gap > kLocalGapBytes ? 1 : bytes / where.record_stride;
    piece[0] = std::clamp<int64_t>(records, 1, piece[0]);
  }
  return Array(std::make_shared<const ContiguousChunks>(file, name, where, std::move(piece)));
}

Array FilledArray(DType dtype, const Dims& shape, const Element& fill) {
  return Array(std::make_shared<const FilledChunks>(dtype, shape, fill));
}

}  // namespace tenfold::format
