// The filters that store each element as another number. Their arithmetic is NumPy's, step for
// step, so that the values have the bits that Zarr's own reader gives.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>

#include "tenfold/core/codec/byte_order.h"
#include "tenfold/core/codec/codec.h"
#include "tenfold/core/tensor/buffer_pool.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::codec {
namespace {

// So many are converted at a time, by way of float64.
constexpr int64_t kValuesAtOnce = 1024;

template <typename T>
constexpr bool kIsShortFloat = std::is_same_v<T, Float16> || std::is_same_v<T, Bfloat16>;

template <typename T>
void WidenAll(const std::byte* in, std::span<double> values) {
  for (size_t i = 0; i < values.size(); ++i) {
    std::conditional_t<std::is_same_v<T, bool>, uint8_t, T> value;
    std::memcpy(&value, in + i * sizeof(T), sizeof(T));
    if constexpr (kIsShortFloat<T>) {
      values[i] = value.ToDouble();
    } else if constexpr (std::is_arithmetic_v<T>) {
      values[i] = static_cast<double>(value);
    }
  }
}

// As NumPy's astype, which drops an integer's fraction. Returns whether all are in range.
template <typename T>
bool NarrowAll(std::span<const double> values, std::byte* out) {
  for (size_t i = 0; i < values.size(); ++i) {
    T value{};
    if constexpr (kIsShortFloat<T>) {
      value = T::FromDouble(values[i]);
    } else if constexpr (std::is_floating_point_v<T>) {
      value = static_cast<T>(values[i]);
    } else if constexpr (std::is_integral_v<T>) {
      constexpr auto kLeast = static_cast<double>(std::numeric_limits<T>::min());
      constexpr double kBeyond = static_cast<double>(std::numeric_limits<T>::max()) + 1;
      const double whole = std::trunc(values[i]);
      if (std::isnan(whole) || whole < kLeast || whole >= kBeyond) return false;
      value = static_cast<T>(whole);
    }
    std::memcpy(out + i * sizeof(T), &value, sizeof(T));
  }
  return true;
}

// A quotient or a sum of narrower floats that is rounded to float64 first still rounds right.
template <typename T>
void Unscale(double scale, double offset, std::span<double> values) {
  const auto rounded = [](double value) {
    if constexpr (kIsShortFloat<T>) return T::FromDouble(value).ToDouble();
    if constexpr (std::is_same_v<T, float>) return double{static_cast<float>(value)};
    return value;
  };
  scale = rounded(scale);
  offset = rounded(offset);
  for (double& value : values) value = rounded(rounded(value / scale) + offset);
}

// `convert` takes little-endian elements, and returns whether all were sound.
Codec ValueFilter(std::string_view name, StoredType decoded, StoredType encoded,
                  std::function<bool(const std::byte* in, int64_t count, std::byte* out)> convert) {
  const int64_t in_size = SizeOf(encoded.dtype);
  const int64_t out_size = SizeOf(decoded.dtype);
  auto decode = [=, convert = std::move(convert)](const Bytes& in,
                                                  int64_t /*limit*/) -> absl::StatusOr<Bytes> {
    const int64_t count = std::ssize(in.data) / in_size;
    if (count * in_size != std::ssize(in.data)) {
      return absl::DataLossError("it ends within an element");
    }
    std::shared_ptr<std::byte> buffer = PooledBuffer(count * out_size);
    std::array<std::byte, 8 * kValuesAtOnce> ordered;
    for (int64_t first = 0; first < count; first += kValuesAtOnce) {
      const int64_t now = std::min(kValuesAtOnce, count - first);
      const std::span<std::byte> out(buffer.get() + first * out_size, now * out_size);
      SwapBytes(in.data.subspan(first * in_size, now * in_size), encoded.swapped_word(),
                ordered.data());
      if (!convert(ordered.data(), now, out.data())) {
        return absl::DataLossError("an element does not decode to a value of its type");
      }
      SwapBytes(out, decoded.swapped_word(), out.data());
    }
    const std::span<const std::byte> all(buffer.get(), count * out_size);
    return Bytes{all, std::move(buffer)};
  };
  return {name, [=](int64_t size) { return SaturatingMultiply(size / out_size, in_size); },
          std::move(decode)};
}

// `scaling` is the scale and the offset, if there are any.
Codec RealFilter(std::string_view name, StoredType decoded, StoredType encoded,
                 std::optional<std::pair<double, double>> scaling) {
  return ValueFilter(name, decoded, encoded,
                     [=](const std::byte* in, int64_t count, std::byte* out) {
                       std::array<double, kValuesAtOnce> room;
                       const std::span<double> values = std::span(room).first(count);
                       VisitDType(encoded.dtype, [&]<typename T>(std::type_identity<T>) {
                         WidenAll<T>(in, values);
                         if (scaling) Unscale<T>(scaling->first, scaling->second, values);
                       });
                       return VisitDType(decoded.dtype, [&]<typename T>(std::type_identity<T>) {
                         return NarrowAll<T>(values, out);
                       });
                     });
}

template <typename T>
bool UnscaleIntegers(const Element& scale_bytes, const Element& offset_bytes, const std::byte* in,
                     int64_t count, std::byte* out) {
  T scale = 0;
  T offset = 0;
  std::memcpy(&scale, scale_bytes.data(), sizeof(T));
  std::memcpy(&offset, offset_bytes.data(), sizeof(T));
  for (int64_t i = 0; i < count; ++i) {
    T value = 0;
    std::memcpy(&value, in + i * sizeof(T), sizeof(T));
    if (std::is_signed_v<T> && scale == static_cast<T>(-1)) {
      if (__builtin_sub_overflow(offset, value, &value)) return false;
    } else if (value % scale != 0 || __builtin_add_overflow(value / scale, offset, &value)) {
      return false;
    }
    std::memcpy(out + i * sizeof(T), &value, sizeof(T));
  }
  return true;
}

}  // namespace

Codec Quantize(StoredType decoded, StoredType encoded) {
  return RealFilter("quantize", decoded, encoded, std::nullopt);
}

Codec FixedScaleOffset(StoredType decoded, StoredType encoded, double scale, double offset) {
  return RealFilter("fixedscaleoffset", decoded, encoded, std::pair(scale, offset));
}

Codec ScaleOffset(StoredType decoded, StoredType encoded, const Element& scale,
                  const Element& offset) {
  const DType dtype = decoded.dtype;
  if (IsFloat(dtype)) {
    return RealFilter("scale_offset", decoded, encoded,
                      std::pair(ToDouble(LoadScalar(dtype, scale.data())),
                                ToDouble(LoadScalar(dtype, offset.data()))));
  }
  const auto convert = [=](const std::byte* in, int64_t count, std::byte* out) {
    return VisitDType(dtype, [&]<typename T>(std::type_identity<T>) {
      if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
        return UnscaleIntegers<T>(scale, offset, in, count, out);
      }
      return false;
    });
  };
  return ValueFilter("scale_offset", decoded, encoded, convert);
}

}  // namespace tenfold::codec
