#include "tenfold/core/io/raw.h"

#include <cstring>

#include "absl/strings/str_format.h"
#include "tenfold/core/tensor/prefetch.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold {
namespace {

uint16_t Swapped(uint16_t word) { return __builtin_bswap16(word); }
uint32_t Swapped(uint32_t word) { return __builtin_bswap32(word); }
uint64_t Swapped(uint64_t word) { return __builtin_bswap64(word); }

template <typename Word>
void SwapWords(std::span<std::byte> bytes) {
  for (size_t at = 0; at + sizeof(Word) <= bytes.size(); at += sizeof(Word)) {
    Word word;
    std::memcpy(&word, &bytes[at], sizeof(Word));
    word = Swapped(word);
    std::memcpy(&bytes[at], &word, sizeof(Word));
  }
}

// A range of another source, with the bytes of each word reversed unless a word is one byte.
class Excerpt final : public ByteSource, public Prefetchable {
 public:
  Excerpt(SharedBytes whole, int64_t start, int64_t size, int64_t word_bytes)
      : whole_(std::move(whole)), start_(start), size_(size), word_bytes_(word_bytes) {}

  [[nodiscard]] int64_t size() const override { return size_; }

  [[nodiscard]] const std::byte* InPlace(int64_t offset, int64_t length) const override {
    return word_bytes_ == 1 ? whole_->InPlace(start_ + offset, length) : nullptr;
  }

  absl::Status CopyTo(int64_t offset, std::span<std::byte> out) const override {
    TENFOLD_RETURN_IF_ERROR(whole_->CopyTo(start_ + offset, out));
    if (word_bytes_ == 2) SwapWords<uint16_t>(out);
    if (word_bytes_ == 4) SwapWords<uint32_t>(out);
    if (word_bytes_ == 8) SwapWords<uint64_t>(out);
    return absl::OkStatus();
  }

  [[nodiscard]] int64_t cheap_gap_bytes() const override { return whole_->cheap_gap_bytes(); }
  [[nodiscard]] bool may_block() const override { return whole_->may_block(); }
  [[nodiscard]] absl::Status CheckUnchanged() const override { return whole_->CheckUnchanged(); }

  [[nodiscard]] bool IsCached(int64_t offset) const override {
    return file_ == nullptr || file_->IsCached(start_ + offset);
  }
  void Prefetch(int64_t offset, int64_t length) const override {
    if (file_ != nullptr) file_->Prefetch(start_ + offset, length);
  }

 private:
  SharedBytes whole_;
  const Prefetchable* file_ = dynamic_cast<const Prefetchable*>(whole_.get());
  int64_t start_;
  int64_t size_;
  int64_t word_bytes_;
};

}  // namespace

absl::StatusOr<TensorView> ParseRaw(const SharedBytes& file, const RawFormat& format) {
  TENFOLD_RETURN_IF_ERROR(CheckShape(format.shape, "raw.shape"));
  if (format.byte_offset < 0 || format.byte_offset > file->size()) {
    return InvalidField("raw.byte_offset",
                        absl::StrFormat("%d is outside the file; it runs from 0 to the size, %d",
                                        format.byte_offset, file->size()));
  }
  const int64_t bytes = SaturatingMultiply(ElementCount(format.shape), SizeOf(format.dtype));
  const int64_t available = file->size() - format.byte_offset;
  if (bytes > available) {
    return InvalidField(
        "raw.shape",
        absl::StrFormat("shape %s of %s needs %s%d bytes, but the file has %d after byte %d",
                        FormatShape(format.shape), NameOf(format.dtype),
                        bytes == kSaturated ? "over " : "", bytes, available, format.byte_offset));
  }
  const int64_t word_bytes = format.big_endian ? SizeOf(RealPartOf(format.dtype)) : 1;
  return TensorView{Layout::RowMajor(format.dtype, format.shape),
                    std::make_shared<Excerpt>(file, format.byte_offset, bytes, word_bytes)};
}

}  // namespace tenfold
