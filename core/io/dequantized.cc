#include "tenfold/core/io/dequantized.h"

#include <algorithm>
#include <array>

#include "tenfold/core/tensor/status.h"

namespace tenfold {
namespace {

class DequantizedBytes final : public ByteSource {
 public:
  DequantizedBytes(SharedBytes blocks, const BlockFormat& format)
      : blocks_(std::move(blocks)), format_(format), decoded_bytes_(4 * format.values) {}

  [[nodiscard]] int64_t size() const override {
    return blocks_->size() / format_.bytes * decoded_bytes_;
  }

  [[nodiscard]] const std::byte* InPlace(int64_t /*offset*/, int64_t /*length*/) const override {
    return nullptr;
  }

  absl::Status CopyTo(int64_t offset, std::span<std::byte> out) const override {
    while (!out.empty()) {
      const int64_t block = offset / decoded_bytes_;
      const int64_t skipped = offset % decoded_bytes_;
      int64_t length = skipped == 0 ? std::ssize(out) / decoded_bytes_ * decoded_bytes_ : 0;
      if (length > 0) {
        TENFOLD_RETURN_IF_ERROR(Decode(block, length / decoded_bytes_, out.data()));
      } else {
        std::array<std::byte, 4 * kMaxBlockValues> whole;
        TENFOLD_RETURN_IF_ERROR(Decode(block, 1, whole.data()));
        length = std::min(std::ssize(out), decoded_bytes_ - skipped);
        std::copy_n(whole.begin() + skipped, length, out.begin());
      }
      offset += length;
      out = out.subspan(length);
    }
    return absl::OkStatus();
  }

  [[nodiscard]] int64_t cheap_gap_bytes() const override {
    return std::max(decoded_bytes_, blocks_->cheap_gap_bytes());
  }
  [[nodiscard]] bool may_block() const override { return blocks_->may_block(); }
  [[nodiscard]] absl::Status CheckUnchanged() const override { return blocks_->CheckUnchanged(); }

 private:
  absl::Status Decode(int64_t first, int64_t count, std::byte* out) const {
    if (const std::byte* mapped = blocks_->InPlace(first * format_.bytes, count * format_.bytes)) {
      format_.decode(mapped, count, out);
      return absl::OkStatus();
    }
    std::array<std::byte, 16 << 10> copy;
    const int64_t at_once = std::ssize(copy) / format_.bytes;
    for (int64_t done = 0; done < count; done += at_once) {
      const int64_t now = std::min(at_once, count - done);
      TENFOLD_RETURN_IF_ERROR(blocks_->CopyTo((first + done) * format_.bytes,
                                              std::span(copy).first(now * format_.bytes)));
      format_.decode(copy.data(), now, out + done * decoded_bytes_);
    }
    return absl::OkStatus();
  }

  SharedBytes blocks_;
  const BlockFormat& format_;
  int64_t decoded_bytes_;  // Of one block.
};

}  // namespace

SharedBytes Dequantized(SharedBytes blocks, const BlockFormat& format) {
  return std::make_shared<DequantizedBytes>(std::move(blocks), format);
}

}  // namespace tenfold
