#include "tenfold/core/image/fits_table.h"

#include <bit>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace tenfold::image {
namespace {

// A row holds a few numbers, and a chunk's rows are read at once.
constexpr int64_t kMaxTileRowBytes = 1024;

// 0 if it is no type of a column.
int64_t BytesOfType(char type) {
  constexpr std::string_view kTypes = "LXBAIJEKDCPMQ";
  constexpr auto kBytes = std::to_array<int64_t>({1, 1, 1, 1, 2, 4, 4, 8, 8, 8, 8, 16, 16});
  const size_t at = kTypes.find(type);
  return at == std::string_view::npos ? 0 : kBytes[at];
}

}  // namespace

absl::StatusOr<TileTable> TileTable::Parse(const FitsHeader& header,
                                           std::shared_ptr<const FilePart> rows,
                                           int64_t data_bytes) {
  TileTable table;
  const auto table_bytes = static_cast<int64_t>(rows->size);
  TENFOLD_ASSIGN_OR_RETURN(table.row_bytes_, header.Integer("NAXIS1", 1, kMaxTileRowBytes));
  table.tiles_ = table_bytes / table.row_bytes_;
  TENFOLD_ASSIGN_OR_RETURN(const int64_t heap,
                           header.Integer("THEAP", table_bytes, data_bytes, table_bytes));
  table.heap_ = {rows->offset + heap, static_cast<uint64_t>(data_bytes - heap)};
  table.rows_ = std::move(rows);
  TENFOLD_RETURN_IF_ERROR(table.ParseColumns(header));

  TENFOLD_ASSIGN_OR_RETURN(table.defaults_.scale, header.Real("ZSCALE", 1));
  TENFOLD_ASSIGN_OR_RETURN(table.defaults_.zero, header.Real("ZZERO", 0));
  for (const char* keyword : {"BLANK", "ZBLANK"}) {
    const format::Json blank = header.Value(keyword);
    if (blank.is_number_integer()) table.defaults_.blank = blank.get<int64_t>();
  }
  table.has_scales_ = table.scale_.type != 0 || !header.Value("ZSCALE").is_null();
  return table;
}

absl::Status TileTable::ParseColumns(const FitsHeader& header) {
  struct Wanted {
    const char* name;
    std::string_view types;
    Column* column;
  };
  const auto all_wanted = std::to_array<Wanted>({{"COMPRESSED_DATA", "PQ", &data_.at(0)},
                                                 {"GZIP_COMPRESSED_DATA", "PQ", &data_.at(1)},
                                                 {"UNCOMPRESSED_DATA", "PQ", &data_.at(2)},
                                                 {"ZSCALE", "DE", &scale_},
                                                 {"ZZERO", "DE", &zero_},
                                                 {"ZBLANK", "IJK", &blank_}});
  TENFOLD_ASSIGN_OR_RETURN(const int64_t fields, header.Integer("TFIELDS", 1, 99));
  int64_t offset = 0;
  for (int64_t field = 1; field <= fields; ++field) {
    // Such as "1PB(2880)": a count, a type, and for a pointer the type that it points to.
    const std::string keyword = absl::StrCat("TFORM", field);
    const std::string form = absl::AsciiStrToUpper(header.Text(keyword));
    const auto bad_form = [&] { return BadFits(keyword + " is " + Quoted(form)); };
    const size_t letter = form.find_first_not_of(" 0123456789");
    int32_t count = 1;
    if (letter == std::string::npos || BytesOfType(form[letter]) == 0 ||
        (letter > 0 && !absl::SimpleAtoi(form.substr(0, letter), &count))) {
      return bad_form();
    }
    const char type = form[letter];
    const std::string name = absl::AsciiStrToUpper(header.Text(absl::StrCat("TTYPE", field)));
    for (const Wanted& wanted : all_wanted) {
      if (name != wanted.name) continue;
      *wanted.column = {offset, type, wanted.types == "PQ" ? BytesOfType(form[letter + 1]) : 1};
      if (count != 1 || wanted.types.find(type) == std::string_view::npos ||
          wanted.column->item_bytes == 0) {
        return bad_form();
      }
    }
    offset += type == 'X' ? (int64_t{count} + 7) / 8 : count * BytesOfType(type);
  }
  return offset == row_bytes_ ? absl::OkStatus() : BadFits("its columns do not add up to NAXIS1");
}

absl::StatusOr<FitsTile> TileTable::TileOf(std::string_view row) const {
  const auto bits = [&](const Column& column) {
    return UnsignedOf(row.substr(column.offset, BytesOfType(column.type)), /*big_endian=*/true);
  };
  const auto real = [&](const Column& column) -> double {
    if (column.type == 'D') return std::bit_cast<double>(bits(column));
    return std::bit_cast<float>(static_cast<uint32_t>(bits(column)));
  };
  FitsTile tile = defaults_;
  if (scale_.type != 0) tile.scale = real(scale_);
  if (zero_.type != 0) tile.zero = real(zero_);
  if (blank_.type != 0) {
    const int64_t unused = 64 - 8 * BytesOfType(blank_.type);
    tile.blank = static_cast<int64_t>(bits(blank_) << unused) >> unused;
  }
  for (size_t form = 0; form < data_.size(); ++form) {
    const Column& column = data_[form];
    const int64_t half = BytesOfType(column.type) / 2;
    const uint64_t items = UnsignedOf(row.substr(column.offset, half), /*big_endian=*/true);
    const uint64_t start = UnsignedOf(row.substr(column.offset + half, half), /*big_endian=*/true);
    if (items == 0) continue;
    if (start > heap_.length || items > (heap_.length - start) / column.item_bytes) {
      return absl::DataLossError("a tile lies outside its table's heap");
    }
    tile.form = static_cast<FitsTile::Form>(form);
    tile.extent = {heap_.offset + start, items * column.item_bytes};
    return tile;
  }
  return absl::DataLossError("a tile has no bytes");
}

absl::StatusOr<std::vector<FitsTile>> TileTable::Read(const ByteSource& file, int64_t first,
                                                      int64_t count) const {
  TENFOLD_ASSIGN_OR_RETURN(const std::string rows,
                           rows_->Read(file, first * row_bytes_, count * row_bytes_));
  std::vector<FitsTile> tiles(count);
  for (int64_t i = 0; i < count; ++i) {
    TENFOLD_ASSIGN_OR_RETURN(tiles[i],
                             TileOf(std::string_view(rows).substr(i * row_bytes_, row_bytes_)));
  }
  return tiles;
}

}  // namespace tenfold::image
