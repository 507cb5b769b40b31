#include "tenfold/core/image/fits_tile_decoder.h"

#include <algorithm>
#include <array>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "tenfold/core/codec/byte_order.h"
#include "tenfold/core/format/names.h"
#include "tenfold/core/image/bit_reader.h"
#include "tenfold/core/image/fits_codecs.h"
#include "tenfold/core/tensor/buffer_pool.h"

namespace tenfold::image {
namespace {

constexpr int64_t kDitherCount = 10'000;
// Under SUBTRACTIVE_DITHER_2, it stands for exactly 0.
constexpr int32_t kQuantizedZero = -2147483646;

// The standard's random numbers: Park and Miller's minimal generator, from the seed 1.
constexpr auto kDithers = [] {
  constexpr int64_t kModulus = 2147483647;
  std::array<float, kDitherCount> numbers{};
  int64_t state = 1;
  for (float& number : numbers) {
    state = state * 16807 % kModulus;
    number = static_cast<float>(static_cast<double>(state) / kModulus);
  }
  return numbers;
}();

// Lossy compression can overshoot the type's range.
template <typename T>
void Saturate(std::span<const int32_t> integers, int32_t bias, std::byte* out) {
  // Bounds of 32 bits let the loop run in vectors. Only 16-bit pixels have a bias.
  const auto least =
      static_cast<int32_t>(std::max<int64_t>(std::numeric_limits<T>::min(), INT32_MIN));
  const auto most =
      static_cast<int32_t>(std::min<int64_t>(std::numeric_limits<T>::max(), INT32_MAX));
  std::ranges::transform(integers, reinterpret_cast<T*>(out), [=](int32_t value) {
    return static_cast<T>(std::min(std::max(value, least + bias), most + bias) - bias);
  });
}

}  // namespace

absl::StatusOr<TileDecoder> TileDecoder::For(const FitsHeader& header, const TileTable& table,
                                             DType dtype) {
  TileDecoder decoder;
  decoder.dtype_ = dtype;
  TENFOLD_RETURN_IF_ERROR(decoder.ReadMethod(header));
  if (IsInteger(dtype) && (table.has_scales() || table.has_blank_column())) {
    return format::Unsupported("an integer FITS image with a ZSCALE, or a column of ZBLANK,");
  }
  if (table.has_scales()) TENFOLD_RETURN_IF_ERROR(decoder.ReadQuantization(header));
  // PLIO has no negative numbers, so CFITSIO gives it unsigned pixels as they are.
  if (decoder.method_ == Method::kPlio && dtype == DType::kInt16 &&
      header.Value("BZERO") == 32768) {
    decoder.bias_ = 32768;
  }
  return decoder;
}

absl::Status TileDecoder::ReadMethod(const FitsHeader& header) {
  constexpr auto kMethods =
      std::to_array<std::pair<std::string_view, Method>>({{"RICE_1", Method::kRice},
                                                          {"RICE_ONE", Method::kRice},
                                                          {"GZIP_1", Method::kGzip},
                                                          {"GZIP_2", Method::kShuffledGzip},
                                                          {"PLIO_1", Method::kPlio},
                                                          {"HCOMPRESS_1", Method::kHcompress},
                                                          {"NOCOMPRESS", Method::kNone}});
  const std::string name = header.Text("ZCMPTYPE");
  const auto* found = std::ranges::find_if(kMethods, [&](auto one) { return one.first == name; });
  if (found == kMethods.end()) return format::Unsupported("the FITS compression " + Quoted(name));
  method_ = found->second;
  for (int number = 1; number < 10; ++number) {
    const std::string option = absl::AsciiStrToUpper(header.Text(absl::StrCat("ZNAME", number)));
    const std::string keyword = absl::StrCat("ZVAL", number);
    if (option == "BLOCKSIZE") {
      TENFOLD_ASSIGN_OR_RETURN(rice_block_, header.Integer(keyword, 1, INT32_MAX));
    } else if (option == "BYTEPIX") {
      TENFOLD_ASSIGN_OR_RETURN(rice_bytes_, header.Integer(keyword, 1, 8));
    } else if (option == "SMOOTH") {
      smooths_ = ToDouble(format::NumberOf(header.Value(keyword)).value_or(0.0)) != 0;
    }
  }
  if (method_ == Method::kRice && rice_bytes_ != 1 && rice_bytes_ != 2 && rice_bytes_ != 4) {
    return format::Unsupported(absl::StrCat("Rice compression of ", rice_bytes_, "-byte pixels"));
  }
  return absl::OkStatus();
}

absl::Status TileDecoder::ReadQuantization(const FitsHeader& header) {
  const std::string name = header.Text("ZQUANTIZ");
  if (name.empty() || name == "NO_DITHER") {
    quantization_ = Quantization::kPlain;
  } else if (name == "SUBTRACTIVE_DITHER_1") {
    quantization_ = Quantization::kDithered;
  } else if (name == "SUBTRACTIVE_DITHER_2") {
    quantization_ = Quantization::kDitheredButZeros;
  } else if (name != "NONE") {
    return format::Unsupported("the FITS quantization " + Quoted(name));
  }
  TENFOLD_ASSIGN_OR_RETURN(seed_, header.Integer("ZDITHER0", 0, INT32_MAX, 1));
  return absl::OkStatus();
}

int64_t TileDecoder::working_bytes() const {
  // The integers, and for gzip the inflated bytes before and after they are put in order.
  return 4 + (method_ == Method::kHcompress ? kHcompressBytesPerPixel : 16);
}

absl::Status TileDecoder::Decode(const FitsTile& tile, int64_t number, codec::Bytes stored,
                                 std::span<std::byte> out) const {
  const int64_t size = SizeOf(dtype_);
  const int64_t count = std::ssize(out) / size;
  Method method = method_;
  if (tile.form == FitsTile::Form::kGzipped) method = Method::kGzip;
  if (tile.form == FitsTile::Form::kUncompressed) method = Method::kNone;
  const bool is_quantized =
      quantization_ != Quantization::kNone && tile.form == FitsTile::Form::kCompressed;

  if (method == Method::kGzip || method == Method::kShuffledGzip) {
    // Old writers widened small integers to 32 bits.
    TENFOLD_ASSIGN_OR_RETURN(
        stored,
        format::About("gzip", codec::Gzip().decode(stored, count * std::max<int64_t>(size, 4))));
  }
  const bool has_words =
      method == Method::kGzip || method == Method::kShuffledGzip || method == Method::kNone;
  const int64_t width = std::ssize(stored.data) / count;
  if (IsFloat(dtype_) && !is_quantized && (!has_words || width != size)) {
    return absl::DataLossError("a tile of floats is neither quantized nor of their size");
  }
  const bool is_plain = has_words && width == size && !is_quantized;
  if (has_words && (width * count != std::ssize(stored.data) ||
                    (!is_plain && width != 1 && width != 2 && width != 4))) {
    return absl::DataLossError(
        absl::StrCat("a tile of ", count, " pixels has ", stored.data.size(), " bytes"));
  }
  if (method == Method::kShuffledGzip) {
    const std::shared_ptr<std::byte> words = PooledBuffer(width * count);
    codec::Unshuffle(stored.data, width, words.get());
    stored = {{words.get(), stored.data.size()}, words};
  }
  if (is_plain) {
    codec::SwapBytes(stored.data, size, out.data());
    return absl::OkStatus();
  }

  const std::shared_ptr<std::byte> buffer = PooledBuffer(count * 4);
  const std::span<int32_t> integers(reinterpret_cast<int32_t*>(buffer.get()), count);
  if (has_words) {
    BitReader bits(stored.data);
    for (int32_t& integer : integers) {
      const uint32_t word = bits.Read(static_cast<int>(8 * width));
      integer = width == 2 ? static_cast<int16_t>(word) : static_cast<int32_t>(word);
    }
  } else {
    TENFOLD_RETURN_IF_ERROR(ExpandIntegers(stored.data, integers));
  }
  Store(tile, number, integers, out.data());
  return absl::OkStatus();
}

absl::Status TileDecoder::ExpandIntegers(std::span<const std::byte> stored,
                                         std::span<int32_t> integers) const {
  if (method_ == Method::kRice) return ExpandRice(stored, rice_bytes_, rice_block_, integers);
  if (method_ == Method::kPlio) return ExpandPlio(stored, integers);
  return ExpandHcompress(stored, smooths_, integers);
}

// A writer adds a random number to each pixel before rounding it, and the reader takes it away. The
// tile's number picks where in the sequence they start, and where they go on when it ends.
template <typename Float>
void TileDecoder::Unquantize(const FitsTile& tile, int64_t number,
                             std::span<const int32_t> integers, Float* out) const {
  const double scale = tile.scale;
  const double zero = tile.zero;
  const int64_t count = std::ssize(integers);
  if (quantization_ == Quantization::kPlain) {
    for (int64_t i = 0; i < count; ++i) out[i] = static_cast<Float>(integers[i] * scale + zero);
  } else {
    for (int64_t done = 0, pick = number + seed_ - 1 + kDitherCount; done < count; ++pick) {
      const auto start = static_cast<int64_t>(kDithers[pick % kDitherCount] * 500);
      const int64_t run = std::min(count - done, kDitherCount - start);
      for (int64_t i = 0; i < run; ++i) {
        const double undithered = integers[done + i] - double{kDithers[start + i]} + 0.5;
        out[done + i] = static_cast<Float>(undithered * scale + zero);
      }
      done += run;
    }
  }
  const auto restore = [&](int64_t special, Float value) {
    if (special != static_cast<int32_t>(special)) return;
    for (int64_t i = 0; i < count; ++i) {
      out[i] = integers[i] == static_cast<int32_t>(special) ? value : out[i];
    }
  };
  if (quantization_ == Quantization::kDitheredButZeros) restore(kQuantizedZero, 0);
  if (tile.blank) restore(*tile.blank, std::numeric_limits<Float>::quiet_NaN());
}

void TileDecoder::Store(const FitsTile& tile, int64_t number, std::span<const int32_t> integers,
                        std::byte* out) const {
  if (dtype_ == DType::kUint8) Saturate<uint8_t>(integers, bias_, out);
  if (dtype_ == DType::kInt16) Saturate<int16_t>(integers, bias_, out);
  if (dtype_ == DType::kInt32) Saturate<int32_t>(integers, bias_, out);
  if (dtype_ == DType::kInt64) Saturate<int64_t>(integers, bias_, out);
  if (dtype_ == DType::kFloat32) Unquantize(tile, number, integers, reinterpret_cast<float*>(out));
  if (dtype_ == DType::kFloat64) Unquantize(tile, number, integers, reinterpret_cast<double*>(out));
}

}  // namespace tenfold::image
