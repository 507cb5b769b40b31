// Archives often serve FITS as .fits.gz. A gzip stream can only be read from its start, and the
// HDUs' headers are spread through it, so the whole file is inflated and held.
#include <deque>

#include "tenfold/core/image/fits.h"
#include "tenfold/core/io/header.h"
#include "tenfold/core/io/tensor_file.h"
#include "tenfold/core/source/archive.h"
#include "tenfold/core/store/inflater.h"
#include "tenfold/core/store/local.h"
#include "tenfold/core/tensor/wait_scope.h"

namespace tenfold::source {
namespace {

constexpr int64_t kMaxInflatedFitsBytes = int64_t{1} << 30;
constexpr int64_t kGzipStepBytes = 1 << 20;

class InflatedFits final : public Archive {
 public:
  InflatedFits(format::SharedContainer fits, int64_t bytes)
      : fits_(std::move(fits)), bytes_(bytes) {}

  [[nodiscard]] absl::StatusOr<format::Listing> List(
      const format::StoredFile& /*file*/) const override {
    return fits_->List();
  }
  [[nodiscard]] absl::StatusOr<format::Variable> Open(const format::StoredFile& /*file*/,
                                                      const std::string& name,
                                                      std::optional<bool> decode) const override {
    return fits_->Open(name, decode);
  }
  [[nodiscard]] int64_t held_bytes() const override { return bytes_ + fits_->held_bytes(); }

 private:
  format::SharedContainer fits_;
  int64_t bytes_;
};

absl::StatusOr<bool> HoldsFits(const ByteSource& file) {
  TENFOLD_ASSIGN_OR_RETURN(const std::string packed, ReadText(file, 0, 4 << 10));
  std::string start;
  const auto take = [&](std::string_view piece) {
    start = piece;
    return false;
  };
  if (!Inflater().Add(packed, take).ok()) return false;
  TENFOLD_ASSIGN_OR_RETURN(const FileFormat format,
                           DetectFormat(*MemorySource(std::as_bytes(std::span(start)))));
  return format == FileFormat::kFits;
}

absl::StatusOr<SharedBytes> InflateWhole(const ByteSource& file, MemoryCharge& charge) {
  const auto pieces = std::make_shared<std::deque<std::string>>();
  std::vector<std::span<const std::byte>> spans;
  const WaitScope::Check check_stop = WaitScope::Current();
  int64_t size = 0;
  absl::Status refusal;
  const auto take = [&](std::string_view piece) {
    if (piece.empty()) return true;
    size += std::ssize(piece);
    refusal = size <= kMaxInflatedFitsBytes
                  ? charge.Add(std::ssize(piece) + 128)
                  : absl::UnimplementedError(
                        "it is FITS of over 1 GiB that is compressed with gzip as a whole; "
                        "decompress it first, or compress its tiles with fpack");
    if (refusal.ok()) spans.push_back(std::as_bytes(std::span(pieces->emplace_back(piece))));
    return refusal.ok();
  };
  Inflater inflater;
  bool is_sound = true;
  for (int64_t at = 0; at < file.size() && is_sound; at += kGzipStepBytes) {
    if (check_stop) TENFOLD_RETURN_IF_ERROR(check_stop());
    TENFOLD_ASSIGN_OR_RETURN(const std::string packed, ReadText(file, at, kGzipStepBytes));
    is_sound = inflater.Add(packed, take).ok();
    TENFOLD_RETURN_IF_ERROR(refusal);
  }
  TENFOLD_RETURN_IF_ERROR(file.CheckUnchanged());
  if (!is_sound || !inflater.CheckEnded().ok()) {
    return absl::DataLossError("its gzip stream is malformed or cut short, or fails its checksum");
  }
  return PiecewiseSource(std::move(spans), pieces);
}

}  // namespace

absl::StatusOr<SharedArchive> ParseGzippedFits(const format::StoredFile& file,
                                               MemoryCharge& parsing) {
  const ByteSource& packed = *file.object.bytes;
  TENFOLD_ASSIGN_OR_RETURN(const bool is_fits, HoldsFits(packed));
  if (!is_fits) return UnreadFormat(FileFormat::kGzip, packed);
  TENFOLD_ASSIGN_OR_RETURN(const SharedBytes bytes, InflateWhole(packed, parsing));
  // With a store that is not remote, every read is of these bytes.
  TENFOLD_ASSIGN_OR_RETURN(
      format::SharedContainer fits,
      image::OpenFits({FileSystemStore(), file.key, {bytes, {.size = bytes->size()}}},
                      [&](int64_t taken) { return parsing.Add(taken); }));
  parsing.Keep();
  return std::make_shared<const InflatedFits>(std::move(fits), bytes->size());
}

}  // namespace tenfold::source
