// A libtiff handle serves one thread, and reads its file by itself. So each tile is wrapped as a
// TIFF of one strip, in memory, with a handle of its own. Threads then share nothing, and the
// library parses no header but the one written here.
#include "tenfold/core/image/libtiff.h"

#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstdio>
#include <map>

#include "absl/strings/escaping.h"

namespace tenfold::image {
namespace {

// Writes a little-endian TIFF, so that the library swaps no bytes.
class OneStripFile {
 public:
  OneStripFile(const PageFormat& page, std::span<const std::byte> strip, int64_t rows) {
    bytes_.append(reinterpret_cast<const char*>(strip.data()), strip.size());
    Add(Tag::kImageWidth, page.tile_width);
    Add(Tag::kImageLength, rows);
    Add(Tag::kBitsPerSample, page.bits);
    Add(Tag::kCompression, page.compression);
    Add(Tag::kPhotometric, page.is_planar ? PHOTOMETRIC_MINISBLACK : page.photometric);
    Add(Tag::kStripOffsets, kHeaderBytes);
    Add(Tag::kSamplesPerPixel, page.tile_samples());
    Add(Tag::kRowsPerStrip, rows);
    Add(Tag::kStripByteCounts, std::ssize(strip));
    Add(Tag::kSampleFormat, page.sample_format);
    for (const auto& [tag, values] : page.codec_fields) {
      if (tag == Tag::kExtraSamples && page.is_planar) continue;
      std::string items;
      for (const uint32_t value : values) items += Word(value);
      Add(tag, TIFF_LONG, values.size(), items);
    }
    if (!page.jpeg_tables.empty()) {
      Add(Tag::kJpegTables, TIFF_UNDEFINED, page.jpeg_tables.size(), page.jpeg_tables);
    }
    bytes_.replace(4, 4, Word(bytes_.size()));
    bytes_ += Word(entries_.size(), 2);
    for (const auto& [tag, entry] : entries_) bytes_ += entry;
    bytes_ += Word(0);
  }

  TIFF* Open(TIFFOpenOptions* options) {
    const auto write = [](thandle_t, void*, tmsize_t) -> tmsize_t { return -1; };
    const auto close = [](thandle_t) { return 0; };
    const auto size = [](thandle_t file) -> toff_t { return Of(file).bytes_.size(); };
    // "c" keeps the strip whole, and "m" asks for no mapping.
    return TIFFClientOpenExt("tile", "rcm", this, Read, write, Seek, close, size, nullptr, nullptr,
                             options);
  }

 private:
  static constexpr int64_t kHeaderBytes = 8;

  static std::string Word(uint64_t value, size_t size = 4) {
    return {reinterpret_cast<const char*>(&value), size};
  }

  void Add(Tag tag, int64_t value) { Add(tag, TIFF_LONG, 1, Word(value)); }
  void Add(Tag tag, TIFFDataType type, size_t count, std::string items) {
    if (items.size() > 4) bytes_ += std::exchange(items, Word(bytes_.size()));
    items.resize(4);
    entries_[tag] = Word(static_cast<uint16_t>(tag), 2) + Word(type, 2) + Word(count) + items;
  }

  static OneStripFile& Of(thandle_t file) { return *static_cast<OneStripFile*>(file); }

  static tmsize_t Read(thandle_t file, void* out, tmsize_t size) {
    OneStripFile& self = Of(file);
    if (self.position_ > self.bytes_.size()) return 0;
    const size_t count = self.bytes_.copy(static_cast<char*>(out), size, self.position_);
    self.position_ += count;
    return static_cast<tmsize_t>(count);
  }

  static toff_t Seek(thandle_t file, toff_t offset, int whence) {
    OneStripFile& self = Of(file);
    if (whence == SEEK_CUR) offset += self.position_;
    if (whence == SEEK_END) offset += self.bytes_.size();
    return self.position_ = offset;
  }

  std::string bytes_{"II*\0\0\0\0\0", kHeaderBytes};
  std::map<Tag, std::string> entries_;
  size_t position_ = 0;
};

// The first thing that the library objected to. Its handlers return 1, so nothing is printed.
struct Complaint {
  std::string text;
  bool is_decoding = false;

  static int OnError(TIFF* /*tiff*/, void* self, const char* /*module*/, const char* pattern,
                     va_list arguments) {
    std::array<char, 200> message{};
    std::vsnprintf(message.data(), message.size(), pattern, arguments);
    std::string& text = static_cast<Complaint*>(self)->text;
    if (text.empty()) text = absl::CHexEscape(message.data());
    return 1;
  }

  // Decoders only warn of a stream that is corrupt or cut short, and make up the rest.
  static int OnWarning(TIFF* tiff, void* self, const char* module, const char* pattern,
                       va_list arguments) {
    constexpr auto kHarmless = std::to_array<std::string_view>(
        {"Old-style LZW", "progressive mode", "strip size exceeds", "sampling factors"});
    const auto is_about = [&](std::string_view words) {
      return std::string_view(pattern).find(words) != std::string_view::npos;
    };
    if (!static_cast<Complaint*>(self)->is_decoding || std::ranges::any_of(kHarmless, is_about)) {
      return 1;
    }
    return OnError(tiff, self, module, pattern, arguments);
  }
};

}  // namespace

bool LibtiffDecodes(int64_t compression) {
  return TIFFIsCODECConfigured(static_cast<uint16_t>(compression)) != 0;
}

absl::Status ExpandWithLibtiff(const PageFormat& page, std::span<const std::byte> stored,
                               int64_t rows, std::span<std::byte> out) {
  Complaint complaint;
  const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                             TIFFOpenOptionsFree);
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), Complaint::OnError, &complaint);
  TIFFOpenOptionsSetWarningHandlerExtR(options.get(), Complaint::OnWarning, &complaint);
  // The fax decoders take 16 bytes for each column.
  TIFFOpenOptionsSetMaxSingleMemAlloc(
      options.get(), std::ssize(stored) + 2 * std::ssize(out) + (int64_t{4} << 20));

  OneStripFile file(page, stored, rows);
  const std::unique_ptr<TIFF, void (*)(TIFF*)> tiff(file.Open(options.get()), TIFFClose);
  bool is_whole = false;
  if (tiff != nullptr) {
    if (page.compression == PageFormat::kJpeg && page.photometric == PageFormat::kYCbCr) {
      TIFFSetField(tiff.get(), TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
    }
    complaint = {.is_decoding = true};
    std::ranges::fill(out, std::byte{0});
    is_whole = TIFFReadEncodedStrip(tiff.get(), 0, out.data(), std::ssize(out)) == std::ssize(out);
  }
  if (is_whole && complaint.text.empty()) return absl::OkStatus();
  return absl::DataLossError(complaint.text.empty() ? "the stream is malformed or cut short"
                                                    : complaint.text);
}

}  // namespace tenfold::image
