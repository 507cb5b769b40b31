// Turns the stored bytes of one tile of a compressed FITS image into pixels. Immutable and
// thread-safe.
#pragma once

#include "tenfold/core/image/fits_table.h"

namespace tenfold::image {

class TileDecoder {
 public:
  // `dtype` is ZBITPIX's. UNIMPLEMENTED names a method that is not read.
  static absl::StatusOr<TileDecoder> For(const FitsHeader& header, const TileTable& table,
                                         DType dtype);

  // `number` counts the image's tiles from 0. `out` is aligned for the dtype. Errors are bare
  // causes.
  [[nodiscard]] absl::Status Decode(const FitsTile& tile, int64_t number, codec::Bytes stored,
                                    std::span<std::byte> out) const;
  // The most that it takes for each pixel of a tile.
  [[nodiscard]] int64_t working_bytes() const;

 private:
  enum class Method : uint8_t { kRice, kGzip, kShuffledGzip, kPlio, kHcompress, kNone };
  enum class Quantization : uint8_t { kNone, kPlain, kDithered, kDitheredButZeros };

  absl::Status ReadMethod(const FitsHeader& header);
  absl::Status ReadQuantization(const FitsHeader& header);
  [[nodiscard]] absl::Status ExpandIntegers(std::span<const std::byte> stored,
                                            std::span<int32_t> integers) const;
  template <typename Float>
  void Unquantize(const FitsTile& tile, int64_t number, std::span<const int32_t> integers,
                  Float* out) const;
  void Store(const FitsTile& tile, int64_t number, std::span<const int32_t> integers,
             std::byte* out) const;

  DType dtype_ = DType::kUint8;
  Method method_ = Method::kRice;
  int64_t rice_block_ = 32;
  int64_t rice_bytes_ = 4;
  bool smooths_ = false;
  int32_t bias_ = 0;  // What the writer added to each integer.
  Quantization quantization_ = Quantization::kNone;
  int64_t seed_ = 1;
};

}  // namespace tenfold::image
