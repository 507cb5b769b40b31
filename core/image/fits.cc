// A FITS file is a row of HDUs, each a header and its data. CFITSIO is not used: it reads a file
// through one handle, decodes some tiles under a global lock, and trusts the sizes in a stream.
#include "tenfold/core/image/fits.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "tenfold/core/format/cf.h"
#include "tenfold/core/image/dimension_names.h"
#include "tenfold/core/image/fits_chunks.h"
#include "tenfold/core/io/header.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::image {
namespace {

constexpr uint64_t kMaxFitsHeaderBytes = 24 << 20;
constexpr size_t kMaxHdus = 10'000;

struct Hdu {
  FitsHeader header;
  int64_t data_offset = 0;
  int64_t data_bytes = 0;
  std::string name;
  std::string unread;  // What it is, if it holds something other than an image.
  DType dtype = DType::kUint8;
  Dims shape;  // Empty if it holds no image.
  std::vector<std::string> dims;
  std::shared_ptr<const FilePart> tile_table;  // Null unless it is compressed.
};

absl::StatusOr<DType> ReadPixelType(const FitsHeader& header, const std::string& keyword) {
  TENFOLD_ASSIGN_OR_RETURN(const int64_t bits, header.Integer(keyword, -64, 64));
  if (bits == 8) return DType::kUint8;
  if (bits == 16 || bits == 32 || bits == 64) return *DTypeNamed(absl::StrCat("int", bits));
  if (bits == -32 || bits == -64) return *DTypeNamed(absl::StrCat("float", -bits));
  return BadFits(absl::StrCat(keyword, " is ", bits));
}

// FITS lists the fastest axis first.
absl::StatusOr<Dims> ReadFitsShape(const FitsHeader& header, const std::string& keyword) {
  TENFOLD_ASSIGN_OR_RETURN(const int64_t rank, header.Integer(keyword, 0, 99));
  Dims shape(rank);
  for (int64_t axis = 0; axis < rank; ++axis) {
    TENFOLD_ASSIGN_OR_RETURN(shape[axis],
                             header.Integer(absl::StrCat(keyword, rank - axis), 0, INT64_MAX));
  }
  return shape;
}

absl::StatusOr<Hdu> ReadHdu(HeaderReader& reader, int64_t offset) {
  Hdu hdu;
  TENFOLD_ASSIGN_OR_RETURN(hdu.header, FitsHeader::Read(reader, offset));
  const FitsHeader& header = hdu.header;
  hdu.data_offset = offset + header.stored_bytes();
  TENFOLD_ASSIGN_OR_RETURN(hdu.dtype, ReadPixelType(header, "BITPIX"));
  TENFOLD_ASSIGN_OR_RETURN(hdu.shape, ReadFitsShape(header, "NAXIS"));
  const bool has_groups =
      offset == 0 && header.Value("GROUPS") == true && !hdu.shape.empty() && hdu.shape.back() == 0;
  if (has_groups) hdu.shape.pop_back();
  int64_t elements = hdu.shape.empty() ? 0 : 1;
  for (const int64_t extent : hdu.shape) elements = SaturatingMultiply(elements, extent);
  int64_t with_heap = elements;
  if (offset != 0 || has_groups) {
    TENFOLD_ASSIGN_OR_RETURN(const int64_t heap, header.Integer("PCOUNT", 0, INT64_MAX, 0));
    TENFOLD_ASSIGN_OR_RETURN(const int64_t groups, header.Integer("GCOUNT", 0, INT64_MAX, 1));
    with_heap = SaturatingMultiply(SaturatingAdd(elements, heap), std::max<int64_t>(groups, 1));
  }
  hdu.data_bytes = SaturatingMultiply(with_heap, SizeOf(hdu.dtype));
  if (hdu.data_bytes > 0) {
    TENFOLD_RETURN_IF_ERROR(CheckInFile(reader.file().size(), hdu.data_offset, hdu.data_bytes));
  }

  const std::string kind = offset == 0 ? "IMAGE" : header.Text("XTENSION");
  if (kind == "BINTABLE" && header.Value("ZIMAGE") == true) {
    FilePart table{static_cast<uint64_t>(hdu.data_offset), static_cast<uint64_t>(elements)};
    TENFOLD_RETURN_IF_ERROR(reader.HoldIfRoom(table));
    hdu.tile_table = std::make_shared<const FilePart>(std::move(table));
    TENFOLD_ASSIGN_OR_RETURN(hdu.dtype, ReadPixelType(header, "ZBITPIX"));
    TENFOLD_ASSIGN_OR_RETURN(hdu.shape, ReadFitsShape(header, "ZNAXIS"));
  } else if (has_groups) {
    hdu.unread = "a FITS table of random groups";
  } else if (kind == "BINTABLE" || kind == "TABLE" || kind == "A3DTABLE") {
    hdu.unread = "a FITS table";
  } else if (kind != "IMAGE" && kind != "IUEIMAGE") {
    hdu.unread = "a FITS extension of type " + Quoted(kind);
  }
  if (!hdu.unread.empty() || std::ranges::count(hdu.shape, 0) != 0) hdu.shape.clear();
  return hdu;
}

// FITS has unsigned bytes and signed integers of other sizes. The opposite kind is stored with half
// its range as BZERO, which only flips the sign bit.
std::optional<DType> FlippedType(DType dtype, double scale, double zero) {
  if (!IsInteger(dtype) || scale != 1) return std::nullopt;
  if (dtype == DType::kUint8) return zero == -128 ? std::optional(DType::kInt8) : std::nullopt;
  if (zero != std::ldexp(1.0, static_cast<int>(8 * SizeOf(dtype) - 1))) return std::nullopt;
  return DTypeNamed("u" + std::string(NameOf(dtype)));
}

// The integers that mark missing pixels, as values of `meant`.
format::Json BlanksOf(const Hdu& hdu, DType meant) {
  format::Json blanks = format::Json::array();
  for (const char* keyword : {"BLANK", "ZBLANK"}) {
    const format::Json given = hdu.header.Value(keyword);
    if (!IsInteger(hdu.dtype) || !given.is_number()) continue;
    std::optional<Element> bits = ToElement(format::NumberOf(given).value_or(0.0), hdu.dtype);
    if (!bits) continue;
    if (meant != hdu.dtype) (*bits)[SizeOf(meant) - 1] ^= std::byte{0x80};
    blanks.push_back(format::JsonOf(LoadScalar(meant, bits->data())));
  }
  return blanks;
}

class FitsFile final : public format::Container {
 public:
  explicit FitsFile(format::StoredFile file) : file_(std::move(file)) {}

  absl::Status ReadHeaders(const TakeMemory& take) {
    const ByteSource& bytes = *file_.object.bytes;
    HeaderReader reader(bytes, kMaxFitsHeaderBytes, take);
    for (int64_t offset = 0; hdus_.empty() || offset < bytes.size();) {
      // Other records may follow the last HDU.
      TENFOLD_ASSIGN_OR_RETURN(const std::string start, ReadText(bytes, offset, 8));
      if (offset > 0 && !std::string_view("XTENSION").starts_with(start)) break;
      if (hdus_.size() == kMaxHdus) {
        return format::Unsupported(absl::StrCat("a FITS file of over ", kMaxHdus, " HDUs"));
      }
      TENFOLD_ASSIGN_OR_RETURN(
          Hdu hdu, format::About(absl::StrCat("HDU ", hdus_.size()), ReadHdu(reader, offset)));
      const int64_t blocks = (hdu.data_bytes + kFitsBlockBytes - 1) / kFitsBlockBytes;
      offset = hdu.data_offset + blocks * kFitsBlockBytes;
      held_bytes_ += hdu.header.stored_bytes() + 1024;
      hdus_.push_back(std::move(hdu));
    }
    held_bytes_ += reader.table_bytes();
    NameHdus();
    if (std::ranges::any_of(hdus_, [](const Hdu& hdu) { return !hdu.shape.empty(); })) {
      return absl::OkStatus();
    }
    for (const Hdu& hdu : hdus_) {
      if (!hdu.unread.empty()) return format::About("it has no image", Unread(hdu));
    }
    return absl::InvalidArgumentError("it is a FITS file with headers and no image");
  }

  [[nodiscard]] absl::StatusOr<format::Listing> List() const override {
    format::Listing listing{.attrs_json = format::DumpJson(hdus_[0].header.Attributes())};
    for (const Hdu& hdu : hdus_) {
      if (!hdu.shape.empty()) listing.entries.push_back({hdu.name});
      if (!hdu.unread.empty()) listing.skipped.push_back({hdu.name, hdu.unread});
    }
    std::ranges::sort(listing.entries, {}, &format::Listing::Entry::name);
    std::ranges::sort(listing.skipped, {}, &SkippedObject::name);
    return listing;
  }

  [[nodiscard]] absl::StatusOr<format::Variable> Open(std::string_view name,
                                                      std::optional<bool> decode) const override {
    const auto found = by_name_.find(absl::AsciiStrToUpper(std::string(name)));
    if (found == by_name_.end()) return format::NoSuchArray(name);
    const Hdu& hdu = hdus_[found->second];
    if (!hdu.unread.empty()) return Unread(hdu);
    if (hdu.shape.empty()) {
      return absl::NotFoundError(absl::StrCat("HDU ", found->second, " has a header and no image"));
    }
    return format::About(format::DescribeArray(hdu.name, file_.key), OpenImage(hdu, decode));
  }

  [[nodiscard]] int64_t held_bytes() const override { return held_bytes_; }

 private:
  static absl::Status Unread(const Hdu& hdu) {
    return absl::UnimplementedError(Quoted(hdu.name) + " is " + hdu.unread + ", which is not read");
  }

  // An HDU answers to its number, to its EXTNAME, and to "EXTNAME,EXTVER", unless an earlier one
  // does. It is listed by the shortest name that is only its own.
  void NameHdus() {
    std::vector<std::string> names;
    std::map<std::string, int> uses;
    for (size_t index = 0; index < hdus_.size(); ++index) {
      std::string& name = names.emplace_back(hdus_[index].header.Text("EXTNAME"));
      if (name.empty() && index == 0) name = "PRIMARY";
      ++uses[absl::AsciiStrToUpper(name)];
      by_name_[hdus_[index].name = absl::StrCat(index)] = index;
    }
    by_name_.try_emplace("PRIMARY", 0);
    DimensionNames dimensions;
    for (size_t index = 0; index < hdus_.size(); ++index) {
      Hdu& hdu = hdus_[index];
      const auto claim = [&](const std::string& name) {
        return by_name_.try_emplace(absl::AsciiStrToUpper(name), index).first->second == index;
      };
      if (const std::string& name = names[index]; !name.empty()) {
        const int64_t version = hdu.header.Integer("EXTVER", 0, INT64_MAX).value_or(1);
        if (const std::string full = absl::StrCat(name, ",", version); claim(full)) hdu.name = full;
        if (claim(name) && uses[absl::AsciiStrToUpper(name)] == 1) hdu.name = name;
      }
      for (size_t axis = 0; axis < hdu.shape.size(); ++axis) {
        const size_t number = hdu.shape.size() - axis;
        const std::string name =
            number <= 3 ? std::string(1, "xyz"[number - 1]) : absl::StrCat("axis", number);
        hdu.dims.push_back(dimensions.For(name, hdu.shape[axis], index));
      }
    }
  }

  [[nodiscard]] absl::StatusOr<format::Variable> OpenImage(const Hdu& hdu,
                                                           std::optional<bool> decode) const {
    TENFOLD_RETURN_IF_ERROR(format::CheckStoredShape(hdu.shape));
    TENFOLD_ASSIGN_OR_RETURN(const double scale, hdu.header.Real("BSCALE", 1));
    TENFOLD_ASSIGN_OR_RETURN(const double zero, hdu.header.Real("BZERO", 0));
    const std::optional<DType> flipped =
        decode == false ? std::nullopt : FlippedType(hdu.dtype, scale, zero);
    const format::Contiguous image{.type = {flipped.value_or(hdu.dtype), /*big_endian=*/true},
                                   .shape = hdu.shape,
                                   .offset = hdu.data_offset,
                                   .flips_sign = flipped.has_value()};
    format::StoredVariable stored{.dtype = image.type.dtype,
                                  .dims = hdu.dims,
                                  .attrs = hdu.header.Attributes(),
                                  .name = hdu.name};
    if (!flipped && (scale != 1 || zero != 0)) {
      stored.attrs["scale_factor"] = scale;
      stored.attrs["add_offset"] = zero;
    }
    const format::Json blanks = BlanksOf(hdu, stored.dtype);
    if (!blanks.empty()) stored.attrs["_FillValue"] = blanks.front();
    if (!blanks.empty() && blanks.back() != blanks.front()) {
      stored.attrs["missing_value"] = blanks.back();
    }
    if (const std::string unit = hdu.header.Text("BUNIT"); !unit.empty()) {
      stored.attrs["units"] = unit;
    }

    Array array;
    if (hdu.tile_table == nullptr) {
      TENFOLD_ASSIGN_OR_RETURN(array, format::ContiguousArray(file_, hdu.name, image));
    } else {
      TENFOLD_ASSIGN_OR_RETURN(TileTable table,
                               TileTable::Parse(hdu.header, hdu.tile_table, hdu.data_bytes));
      TENFOLD_ASSIGN_OR_RETURN(
          const auto chunks,
          OpenFitsTiles(file_, hdu.name, hdu.header, std::move(table), hdu.dtype, image));
      stored.chunks = chunks->chunk_shape();
      array = Array(chunks);
    }
    stored.read_as = [&](DType /*dtype*/) { return array; };
    return format::MakeVariable(stored, decode);
  }

  format::StoredFile file_;
  std::vector<Hdu> hdus_;
  std::map<std::string, size_t> by_name_;  // In capitals.
  int64_t held_bytes_ = 0;
};

}  // namespace

absl::StatusOr<format::SharedContainer> OpenFits(format::StoredFile file, const TakeMemory& take) {
  auto container = std::make_shared<FitsFile>(std::move(file));
  TENFOLD_RETURN_IF_ERROR(container->ReadHeaders(take));
  return container;
}

}  // namespace tenfold::image
