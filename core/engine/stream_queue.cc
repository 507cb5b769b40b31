#include "tenfold/core/engine/stream_queue.h"

#include <algorithm>
#include <memory>
#include <span>
#include <utility>

#include "tenfold/core/tensor/status.h"

namespace tenfold {
namespace {

constexpr int64_t kSmallPieceBytes = 16 << 10;
constexpr int64_t kSealBytes = 256 << 10;

// `size` bytes of a stream from `start` on, in the segments that hold them.
class Window final : public ByteSource {
 public:
  Window(std::vector<StreamQueue::Segment> segments, int64_t start, int64_t size)
      : segments_(std::move(segments)), start_(start), size_(size) {}

  [[nodiscard]] int64_t size() const override { return size_; }

  [[nodiscard]] const std::byte* InPlace(int64_t offset, int64_t length) const override {
    const int64_t position = start_ + offset;
    const auto segment = SegmentAt(position);
    if (segment == segments_.end() || position + length > segment->end()) return nullptr;
    return segment->bytes->InPlace(position - segment->start, length);
  }

  absl::Status CopyTo(int64_t offset, std::span<std::byte> out) const override {
    int64_t position = start_ + offset;
    for (auto segment = SegmentAt(position); !out.empty(); ++segment) {
      const int64_t length = std::min<int64_t>(std::ssize(out), segment->end() - position);
      TENFOLD_RETURN_IF_ERROR(segment->bytes->CopyTo(position - segment->start, out.first(length)));
      out = out.subspan(length);
      position += length;
    }
    return absl::OkStatus();
  }

 private:
  using Segments = std::vector<StreamQueue::Segment>;

  [[nodiscard]] Segments::const_iterator SegmentAt(int64_t position) const {
    const auto after =
        std::ranges::upper_bound(segments_, position, {}, &StreamQueue::Segment::start);
    return after == segments_.begin() ? segments_.end() : after - 1;
  }

  Segments segments_;
  int64_t start_;
  int64_t size_;
};

}  // namespace

absl::Status StreamQueue::Push(SharedBytes piece) {
  const int64_t size = piece->size();
  if (size == 0) return absl::OkStatus();
  if (size >= kSmallPieceBytes) {
    SealSmallPieces();
    segments_.push_back({received_, std::move(piece)});
  } else {
    if (std::ssize(small_pieces_) + size > kSealBytes) SealSmallPieces();
    small_pieces_.resize(small_pieces_.size() + size);
    TENFOLD_RETURN_IF_ERROR(piece->CopyTo(0, std::span(small_pieces_).last(size)));
  }
  received_ += size;
  return absl::OkStatus();
}

SharedBytes StreamQueue::Pop(int64_t length) {
  SealSmallPieces();
  const int64_t start = std::exchange(popped_, popped_ + length);
  std::vector<Segment> held;
  while (!segments_.empty() && segments_.front().start < popped_) {
    held.push_back(segments_.front());
    if (held.back().end() > popped_) break;
    segments_.pop_front();
  }
  return std::make_shared<Window>(std::move(held), start, length);
}

void StreamQueue::SealSmallPieces() {
  if (small_pieces_.empty()) return;
  const auto copy = std::make_shared<const std::vector<std::byte>>(small_pieces_);
  segments_.push_back({received_ - std::ssize(*copy), MemorySource(*copy, copy)});
  small_pieces_.clear();
}

}  // namespace tenfold
