// The header of one HDU of a FITS file: cards of 80 characters, each with a keyword and a value.
// Immutable and thread-safe.
#pragma once

#include <optional>
#include <string>

#include "tenfold/core/format/json.h"
#include "tenfold/core/image/header_reader.h"

namespace tenfold::image {

// Headers and data are each padded to a multiple of this.
inline constexpr int64_t kFitsBlockBytes = 2880;

class FitsHeader {
 public:
  static absl::StatusOr<FitsHeader> Read(HeaderReader& reader, int64_t offset);

  [[nodiscard]] int64_t stored_bytes() const;

  // That of its first card; null if there is none.
  [[nodiscard]] format::Json Value(const std::string& keyword) const;
  [[nodiscard]] std::string Text(const std::string& keyword) const;
  // DATA_LOSS if it is something else, or out of range, or is absent and has no fallback.
  [[nodiscard]] absl::StatusOr<int64_t> Integer(const std::string& keyword, int64_t least,
                                                int64_t most,
                                                std::optional<int64_t> fallback = {}) const;
  [[nodiscard]] absl::StatusOr<double> Real(const std::string& keyword, double fallback) const;

  // The cards that describe the observation, and not how it is stored, by keyword in capitals.
  [[nodiscard]] format::Json Attributes() const;

 private:
  std::string cards_;  // Those before END.
};

absl::Status BadFits(const std::string& cause);

}  // namespace tenfold::image
