#include <zlib.h>

#include <algorithm>
#include <deque>
#include <vector>

#include "tenfold/core/codec/codec.h"
#include "tenfold/core/format/names.h"
#include "tenfold/core/source/zip.h"
#include "tenfold/core/tensor/mutex.h"

namespace tenfold::source {
namespace {

constexpr int64_t kZipPieceBytes = 2 << 20;

absl::Status Verify(const ZipEntry& entry, uint32_t crc) {
  if (crc != entry.crc) return absl::DataLossError("the zip member fails its CRC-32 checksum");
  entry.findings->is_verified = true;
  return absl::OkStatus();
}

class Member : public ByteSource {
 public:
  Member(SharedBytes archive, ZipEntry entry, int64_t start, std::string subject)
      : archive_(std::move(archive)),
        entry_(std::move(entry)),
        start_(start),
        subject_(std::move(subject)) {}

  [[nodiscard]] int64_t size() const final { return entry_.size; }
  [[nodiscard]] bool may_block() const final { return true; }

  [[nodiscard]] absl::Status CheckUnchanged() const final {
    absl::Status sound = entry_.findings->is_verified ? absl::OkStatus() : ReadAndVerify();
    TENFOLD_RETURN_IF_ERROR(archive_->CheckUnchanged());
    return sound;
  }

 protected:
  [[nodiscard]] virtual absl::Status ReadAndVerify() const = 0;

  [[nodiscard]] absl::Status Named(const absl::Status& status) const {
    return subject_.empty() ? status : format::About(subject_, status);
  }

  SharedBytes archive_;
  ZipEntry entry_;
  int64_t start_;
  std::string subject_;
};

class StoredMember final : public Member {
 public:
  using Member::Member;

  [[nodiscard]] const std::byte* InPlace(int64_t offset, int64_t length) const override {
    return archive_->InPlace(start_ + offset, length);
  }
  absl::Status CopyTo(int64_t offset, std::span<std::byte> out) const override {
    return archive_->CopyTo(start_ + offset, out);
  }
  [[nodiscard]] int64_t cheap_gap_bytes() const override { return archive_->cheap_gap_bytes(); }

 private:
  [[nodiscard]] absl::Status ReadAndVerify() const override {
    std::vector<std::byte> copy;
    uint32_t crc = 0;
    for (int64_t offset = 0; offset < size(); offset += kZipPieceBytes) {
      const int64_t length = std::min(kZipPieceBytes, size() - offset);
      const std::byte* piece = InPlace(offset, length);
      if (piece == nullptr) {
        copy.resize(length);
        TENFOLD_RETURN_IF_ERROR(CopyTo(offset, copy));
        piece = copy.data();
      }
      crc = codec::Crc32Of({piece, static_cast<size_t>(length)}, crc);
    }
    return Named(Verify(entry_, crc));
  }
};

// A place in a deflated stream from which to go on. It takes 40 KiB.
struct InflateCursor {
  InflateCursor() { inflateInit2(&stream, -MAX_WBITS); }
  InflateCursor(const InflateCursor& other) : crc(other.crc) {
    inflateCopy(&stream, const_cast<z_stream*>(&other.stream));
  }
  InflateCursor& operator=(const InflateCursor&) = delete;
  ~InflateCursor() { inflateEnd(&stream); }

  [[nodiscard]] int64_t position() const { return static_cast<int64_t>(stream.total_out); }

  z_stream stream{};
  uint32_t crc = 0;
};

// A stream can only be inflated in order. To go back, it keeps cursors spread over all that it has
// passed, and more where it has just been.
class DeflatedMember final : public Member {
 public:
  using Member::Member;

  [[nodiscard]] const std::byte* InPlace(int64_t /*offset*/, int64_t /*length*/) const override {
    return nullptr;
  }

  absl::Status CopyTo(int64_t offset, std::span<std::byte> out) const override {
    const Lock lock(mutex_);
    const auto after = cursors_.upper_bound(offset);
    InflateCursor cursor = after == cursors_.begin() ? InflateCursor() : std::prev(after)->second;
    std::vector<std::byte> skipped;
    while (cursor.position() < offset) {
      // Stopping where a read of the same size would start saves inflating again for it.
      skipped.resize((offset - cursor.position() - 1) %
                         std::clamp(std::ssize(out), kZipPieceBytes / 2, kZipPieceBytes) +
                     1);
      TENFOLD_RETURN_IF_ERROR(Inflate(cursor, skipped));
    }
    while (!out.empty()) {
      const int64_t length = std::min(std::ssize(out), kZipPieceBytes);
      TENFOLD_RETURN_IF_ERROR(Inflate(cursor, out.first(length)));
      out = out.subspan(length);
    }
    return absl::OkStatus();
  }

  [[nodiscard]] int64_t cheap_gap_bytes() const override { return kZipPieceBytes; }

 private:
  static constexpr int64_t kSpreadCursors = 112;
  static constexpr size_t kRecentCursors = 32;

  [[nodiscard]] absl::Status ReadAndVerify() const override { return CopyTo(size(), {}); }

  absl::Status Inflate(InflateCursor& cursor, std::span<std::byte> out) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    z_stream& stream = cursor.stream;
    stream.next_out = reinterpret_cast<Bytef*>(out.data());
    stream.avail_out = out.size();
    const double ratio = static_cast<double>(entry_.packed_size) / static_cast<double>(size());
    std::vector<Bytef> input;
    while (stream.avail_out > 0) {
      const auto taken = static_cast<int64_t>(stream.total_in);
      const auto likely = static_cast<int64_t>(std::min(ratio, 1.0) * 1.1 * stream.avail_out);
      input.resize(std::min(likely + 4096, entry_.packed_size - taken));
      TENFOLD_RETURN_IF_ERROR(
          archive_->CopyTo(start_ + taken, std::as_writable_bytes(std::span(input))));
      stream.next_in = input.data();
      stream.avail_in = input.size();
      const int code = inflate(&stream, Z_NO_FLUSH);
      if (code != Z_OK && (code != Z_STREAM_END || stream.avail_out > 0)) {
        return Named(absl::DataLossError("the zip member's deflated data is damaged"));
      }
    }
    cursor.crc = codec::Crc32Of(out, cursor.crc);
    if (cursor.position() == size()) return Named(Verify(entry_, cursor.crc));
    Keep(cursor);
    return absl::OkStatus();
  }

  void Keep(const InflateCursor& cursor) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const int64_t position = cursor.position();
    if (position < kZipPieceBytes / 2 || !cursors_.try_emplace(position, cursor).second) return;
    if (position - last_spread_ >= std::max(size() / kSpreadCursors, kZipPieceBytes / 2)) {
      last_spread_ = position;
      return;
    }
    recent_.push_back(position);
    if (recent_.size() > kRecentCursors) {
      cursors_.erase(recent_.front());
      recent_.pop_front();
    }
  }

  mutable Mutex mutex_;
  mutable std::map<int64_t, InflateCursor> cursors_ ABSL_GUARDED_BY(mutex_);
  mutable std::deque<int64_t> recent_ ABSL_GUARDED_BY(mutex_);
  mutable int64_t last_spread_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace

absl::Status VerifyZipMember(const ZipEntry& entry, std::span<const std::byte> bytes) {
  if (std::ssize(bytes) != entry.size) return absl::DataLossError("the zip member is cut short");
  return entry.findings->is_verified ? absl::OkStatus() : Verify(entry, codec::Crc32Of(bytes));
}

SharedBytes ZipMember(SharedBytes archive, const ZipEntry& entry, int64_t data_offset,
                      std::string subject) {
  if (entry.is_stored()) {
    return std::make_shared<StoredMember>(std::move(archive), entry, data_offset,
                                          std::move(subject));
  }
  return std::make_shared<DeflatedMember>(std::move(archive), entry, data_offset,
                                          std::move(subject));
}

}  // namespace tenfold::source
