// A compressed FITS image is a binary table with a row for each tile, which points into a heap of
// bytes after the table. Immutable and thread-safe.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "tenfold/core/image/fits_header.h"
#include "tenfold/core/image/grouped_chunks.h"

namespace tenfold::image {

struct FitsTile {
  // Which column holds it. A writer falls back on the others for floats that it cannot quantize.
  enum class Form : uint8_t { kCompressed, kGzipped, kUncompressed };

  Form form = Form::kCompressed;
  Extent extent;
  double scale = 1;  // These three are for quantized floats.
  double zero = 0;
  std::optional<int64_t> blank;
};

class TileTable {
 public:
  // `rows` is the table without its heap, and `data_bytes` counts both.
  static absl::StatusOr<TileTable> Parse(const FitsHeader& header,
                                         std::shared_ptr<const FilePart> rows, int64_t data_bytes);

  [[nodiscard]] int64_t tiles() const { return tiles_; }
  [[nodiscard]] bool is_held() const { return rows_->is_held(); }
  [[nodiscard]] bool has_scales() const { return has_scales_; }
  [[nodiscard]] bool has_blank_column() const { return blank_.type != 0; }

  // Precondition: the table has those tiles.
  [[nodiscard]] absl::StatusOr<std::vector<FitsTile>> Read(const ByteSource& file, int64_t first,
                                                           int64_t count) const;

 private:
  struct Column {
    int64_t offset = 0;
    char type = 0;           // As in TFORM; 0 if there is no such column.
    int64_t item_bytes = 1;  // Of the arrays that a column of type P or Q points to.
  };

  absl::Status ParseColumns(const FitsHeader& header);
  [[nodiscard]] absl::StatusOr<FitsTile> TileOf(std::string_view row) const;

  std::shared_ptr<const FilePart> rows_;
  int64_t tiles_ = 0;
  int64_t row_bytes_ = 0;
  Extent heap_;
  std::array<Column, 3> data_;  // By Form.
  Column scale_;
  Column zero_;
  Column blank_;
  FitsTile defaults_;  // From keywords, for the columns that are absent.
  bool has_scales_ = false;
};

}  // namespace tenfold::image
