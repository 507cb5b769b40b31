// A decoded copy on disk, which rechunks an array in one write and one read.
//
// The array is written in the blocks of one grid and read in those of another. The file is cut at
// the cuts of both, so each piece lies inside one block of either grid, and is written once and
// read once, whole. Pieces follow one another in row-major order, each with its values and then its
// mask.
#include <fcntl.h>
#include <unistd.h>

#include <cmath>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "tenfold/core/graph/evaluator.h"
#include "tenfold/core/planner/element_sink.h"
#include "tenfold/core/tensor/buffer_pool.h"

namespace tenfold::planner {
namespace {

using graph::Box;
using graph::NodePtr;

// Pieces of this size cost little more to read than one long run does.
constexpr double kAmplePieceBytes = 256 << 10;

absl::Status SpillError(const char* action) {
  return absl::ResourceExhaustedError(std::string("a temporary copy of the input could not be ") +
                                      action + " the spill directory: " + std::strerror(errno));
}

// Calls pread or pwrite until all the bytes have moved.
template <typename Transfer>
bool TransferAll(Transfer transfer, int file, std::byte* bytes, int64_t size, int64_t offset) {
  for (int64_t done = 0; done < size;) {
    const int64_t moved = transfer(file, bytes + done, size - done, offset + done);
    if (moved == 0) errno = EIO;
    if (moved <= 0 && errno != EINTR) return false;
    done += std::max<int64_t>(moved, 0);
  }
  return true;
}

class OnDisk final : public DecodedCopy,
                     public graph::Source,
                     public std::enable_shared_from_this<OnDisk> {
 public:
  OnDisk(const NodePtr& like, std::string_view directory, const Dims& chunk_shape)
      : DecodedCopy(like),
        Source(like->dtype, like->shape, graph::MissingOf(like) != nullptr,
               GrainFor(like, chunk_shape)),
        path_(std::string(directory) + "/tenfold-spill-XXXXXX") {
    for (size_t axis = 0; axis < shape().size(); ++axis) {
      std::vector<int64_t>& cuts = cuts_.emplace_back(1, 0);
      while (!chunk_shape.empty() && cuts.back() + chunk_shape[axis] < shape()[axis]) {
        cuts.push_back(cuts.back() + chunk_shape[axis]);
      }
      cuts.push_back(shape()[axis]);
    }
  }
  ~OnDisk() override { Close(); }

  absl::Status Open() override {
    file_ = mkostemp(path_.data(), O_CLOEXEC);
    if (file_ < 0) return SpillError("made in");
    unlink(path_.c_str());
    return absl::OkStatus();
  }

  void Close() override {
    if (file_ >= 0) close(std::exchange(file_, -1));
  }

  absl::Status Write(const Box& box, const NodePtr& block, bool wrap) override {
    Box piece = box;
    return WritePieces(box, block, wrap, 0, piece);
  }

  void AddCuts(const std::vector<std::vector<int64_t>>& cuts) override {
    for (size_t axis = 0; axis < cuts_.size(); ++axis) {
      if (shape()[axis] == 1) continue;  // Its readers may broadcast it.
      std::vector<int64_t> both;
      std::ranges::set_union(cuts_[axis], cuts[axis], std::back_inserter(both));
      cuts_[axis] = std::move(both);
    }
  }

  [[nodiscard]] NodePtr array() override { return graph::Leaf(shared_from_this()); }
  [[nodiscard]] bool is_spilled() const override { return true; }
  [[nodiscard]] int64_t least_block_bytes() const override { return grain().least_block_bytes; }
  [[nodiscard]] int64_t stored_elements() const override { return ElementCount(shape()); }

 private:
  // Blocks of b bytes that cross one another share about b * b / total.
  static graph::Grain GrainFor(const NodePtr& like, const Dims& chunk_shape) {
    const int64_t size = SizeOf(like->dtype) + (graph::MissingOf(like) != nullptr ? 1 : 0);
    const double block = std::sqrt(static_cast<double>(BytesOf(like)) * kAmplePieceBytes);
    return {.extents = chunk_shape.empty() ? Dims(like->shape.size(), 0) : chunk_shape,
            .decoded_bytes = static_cast<double>(size),
            .held_bytes = 2 * size,
            .overhead_bytes = chunk_shape.empty() ? 0 : ElementCount(chunk_shape) * size,
            .least_block_bytes = static_cast<int64_t>(block)};
  }

  [[nodiscard]] int64_t element_bytes() const { return SizeOf(dtype()) + (may_miss() ? 1 : 0); }

  [[nodiscard]] Range PieceAt(size_t axis, int64_t index) const override {
    const auto end = std::ranges::upper_bound(cuts_[axis], index);
    return {end[-1], end[0] - end[-1]};
  }

  // Before a piece come, for each axis, the elements that precede it there, lie inside it on the
  // earlier axes, and lie anywhere on the later ones.
  [[nodiscard]] int64_t OffsetOf(const Box& piece) const {
    int64_t offset = 0;
    int64_t earlier = 1;
    int64_t later = ElementCount(shape());
    for (size_t axis = 0; axis < cuts_.size(); ++axis) {
      later /= shape()[axis];
      offset += earlier * piece.origin[axis] * later;
      earlier *= piece.shape[axis];
    }
    return offset * element_bytes();
  }

  absl::Status WritePieces(const Box& box, const NodePtr& block, bool wrap, size_t axis,
                           Box& piece) const {
    if (axis < cuts_.size()) {
      const int64_t end = box.origin[axis] + box.shape[axis];
      for (int64_t at = box.origin[axis]; at < end; at += piece.shape[axis]) {
        piece.origin[axis] = at;
        piece.shape[axis] = PieceAt(axis, at).count;
        TENFOLD_RETURN_IF_ERROR(WritePieces(box, block, wrap, axis + 1, piece));
      }
      return absl::OkStatus();
    }
    Box inside = piece;
    std::ranges::transform(piece.origin, box.origin, inside.origin.begin(), std::minus());
    const int64_t count = ElementCount(piece.shape);
    const std::shared_ptr<std::byte> buffer = PooledBuffer(count * element_bytes());
    TENFOLD_RETURN_IF_ERROR(graph::Evaluate(
        graph::Slice(block, inside), wrap, Layout::RowMajor(dtype(), piece.shape).strides,
        buffer.get(), may_miss() ? buffer.get() + count * SizeOf(dtype()) : nullptr));
    return TransferAll(pwrite, file_, buffer.get(), count * element_bytes(), OffsetOf(piece))
               ? absl::OkStatus()
               : SpillError("written to");
  }

  [[nodiscard]] absl::StatusOr<NodePtr> ReadPart(Box part) const {
    Box piece{part.origin, part.shape};
    for (size_t axis = 0; axis < cuts_.size(); ++axis) {
      const Range range = PieceAt(axis, part.origin[axis]);
      piece.origin[axis] = range.first;
      piece.shape[axis] = range.count;
      part.origin[axis] -= range.first;
    }
    const int64_t count = ElementCount(piece.shape);
    const std::shared_ptr<std::byte> buffer = PooledBuffer(count * element_bytes());
    if (!TransferAll(pread, file_, buffer.get(), count * element_bytes(), OffsetOf(piece))) {
      return SpillError("read from");
    }
    const auto plane = [&](DType type, int64_t offset) {
      const std::span<const std::byte> bytes(buffer.get() + offset, count * SizeOf(type));
      return graph::Leaf({Layout::RowMajor(type, piece.shape), MemorySource(bytes, buffer)});
    };
    return graph::Slice(
        graph::Masked(plane(dtype(), 0),
                      may_miss() ? plane(DType::kBool, count * SizeOf(dtype())) : nullptr),
        part);
  }

  [[nodiscard]] std::vector<graph::Pending<NodePtr>> FetchPieces(
      std::span<const Box> pieces, const graph::FetchOptions& /*options*/) const override {
    std::vector<graph::Pending<NodePtr>> pending;
    for (const Box& piece : pieces) pending.emplace_back([this, piece] { return ReadPart(piece); });
    return pending;
  }

  std::string path_;
  std::vector<std::vector<int64_t>> cuts_;
  int file_ = -1;
};

}  // namespace

std::shared_ptr<DecodedCopy> SpilledCopy(const NodePtr& like, std::string_view directory,
                                         const Dims& chunk_shape) {
  return std::make_shared<OnDisk>(like, directory, chunk_shape);
}

bool HasRoomToSpill(std::string_view directory, int64_t bytes) {
  if (directory.empty()) return false;
  std::error_code error;
  const uintmax_t free = std::filesystem::space(directory, error).available;
  return !error && std::cmp_less_equal(bytes, free / 5 * 4);
}

}  // namespace tenfold::planner
