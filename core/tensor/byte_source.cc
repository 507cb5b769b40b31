#include "tenfold/core/tensor/byte_source.h"

#include <algorithm>
#include <utility>

namespace tenfold {
namespace {

class Memory final : public ByteSource {
 public:
  Memory(std::span<const std::byte> bytes, std::shared_ptr<const void> owner)
      : bytes_(bytes), owner_(std::move(owner)) {}

  [[nodiscard]] int64_t size() const override { return std::ssize(bytes_); }

  [[nodiscard]] const std::byte* InPlace(int64_t offset, int64_t /*length*/) const override {
    return bytes_.data() + offset;
  }

  absl::Status CopyTo(int64_t offset, std::span<std::byte> out) const override {
    std::copy_n(bytes_.data() + offset, out.size(), out.data());
    return absl::OkStatus();
  }

 private:
  std::span<const std::byte> bytes_;
  std::shared_ptr<const void> owner_;
};

class Pieces final : public ByteSource {
 public:
  // Precondition: no piece is empty.
  Pieces(std::vector<std::span<const std::byte>> pieces, std::shared_ptr<const void> owner)
      : pieces_(std::move(pieces)), owner_(std::move(owner)) {
    starts_.reserve(pieces_.size());
    for (const auto piece : pieces_) {
      starts_.push_back(size_);
      size_ += std::ssize(piece);
    }
  }

  [[nodiscard]] int64_t size() const override { return size_; }

  [[nodiscard]] const std::byte* InPlace(int64_t offset, int64_t length) const override {
    const size_t index = PieceAt(offset);
    const auto rest = pieces_[index].subspan(offset - starts_[index]);
    return length <= std::ssize(rest) ? rest.data() : nullptr;
  }

  absl::Status CopyTo(int64_t offset, std::span<std::byte> out) const override {
    size_t index = PieceAt(offset);
    for (size_t skip = offset - starts_[index]; !out.empty(); ++index, skip = 0) {
      const size_t length = std::min(out.size(), pieces_[index].size() - skip);
      std::copy_n(pieces_[index].data() + skip, length, out.data());
      out = out.subspan(length);
    }
    return absl::OkStatus();
  }

 private:
  [[nodiscard]] size_t PieceAt(int64_t offset) const {
    return std::upper_bound(starts_.begin(), starts_.end(), offset) - starts_.begin() - 1;
  }

  std::vector<std::span<const std::byte>> pieces_;
  std::vector<int64_t> starts_;
  int64_t size_ = 0;
  std::shared_ptr<const void> owner_;
};

}  // namespace

SharedBytes MemorySource(std::span<const std::byte> bytes, std::shared_ptr<const void> owner) {
  return std::make_shared<Memory>(bytes, std::move(owner));
}

SharedBytes PiecewiseSource(std::vector<std::span<const std::byte>> pieces,
                            std::shared_ptr<const void> owner) {
  std::erase_if(pieces, [](std::span<const std::byte> piece) { return piece.empty(); });
  if (pieces.empty()) return MemorySource({}, std::move(owner));
  if (pieces.size() == 1) return MemorySource(pieces.front(), std::move(owner));
  return std::make_shared<Pieces>(std::move(pieces), std::move(owner));
}

}  // namespace tenfold
