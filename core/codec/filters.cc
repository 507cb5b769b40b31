#include <cstring>

#include "tenfold/core/codec/byte_order.h"
#include "tenfold/core/codec/codec.h"
#include "tenfold/core/tensor/buffer_pool.h"
#include "tenfold/core/tensor/saturating.h"
#include "tenfold/core/tensor/scalar.h"

namespace tenfold::codec {
namespace {

// As NumPy's cumsum: in order, and each step in the type itself.
template <typename T>
void Accumulate(std::byte* bytes, int64_t count) {
  T* values = reinterpret_cast<T*>(bytes);
  for (int64_t i = 1; i < count; ++i) {
    if constexpr (std::is_same_v<T, Float16> || std::is_same_v<T, Bfloat16>) {
      values[i] = T::FromDouble(values[i - 1].ToDouble() + values[i].ToDouble());
    } else if constexpr (std::is_integral_v<T>) {
      values[i] = static_cast<T>(static_cast<uint64_t>(values[i - 1]) + values[i]);
    } else {
      values[i] += values[i - 1];
    }
  }
}

// Integers wrap, as they did when the steps were taken.
absl::Status ConvertSteps(const std::byte* in, DType from, int64_t count, DType to,
                          std::byte* out) {
  for (int64_t i = 0; i < count; ++i) {
    const Scalar step = LoadScalar(from, in + i * SizeOf(from));
    if (IsInteger(from) && IsInteger(to)) {
      const auto* negative = std::get_if<int64_t>(&step);
      const uint64_t bits = negative != nullptr ? *negative : std::get<uint64_t>(step);
      std::memcpy(out + i * SizeOf(to), &bits, SizeOf(to));
    } else if (const std::optional<Element> element = ToElement(step, to)) {
      std::memcpy(out + i * SizeOf(to), element->data(), SizeOf(to));
    } else {
      return absl::DataLossError("a step is not a value of its type");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Bytes> DecodeDelta(StoredType decoded, StoredType encoded, const Bytes& in) {
  const int64_t count = std::ssize(in.data) / SizeOf(encoded.dtype);
  if (count * SizeOf(encoded.dtype) != std::ssize(in.data)) {
    return absl::DataLossError("it ends within an element");
  }
  std::shared_ptr<std::byte> buffer = PooledBuffer(std::ssize(in.data));
  SwapBytes(in.data, encoded.swapped_word(), buffer.get());
  const auto convert = [&](DType from, DType to) {
    if (from == to) return absl::OkStatus();
    const auto before = std::exchange(buffer, PooledBuffer(count * SizeOf(to)));
    return ConvertSteps(before.get(), from, count, to, buffer.get());
  };
  const DType summed =
      IsInteger(decoded.dtype) ? decoded.dtype : Promote(encoded.dtype, decoded.dtype);
  TENFOLD_RETURN_IF_ERROR(convert(encoded.dtype, summed));
  VisitDType(summed, [&]<typename T>(std::type_identity<T>) {
    Accumulate<std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>>(buffer.get(), count);
  });
  TENFOLD_RETURN_IF_ERROR(convert(summed, decoded.dtype));
  const int64_t size = count * SizeOf(decoded.dtype);
  const std::span<const std::byte> out(buffer.get(), size);
  SwapBytes(out, decoded.swapped_word(), buffer.get());
  return Bytes{out, std::move(buffer)};
}

}  // namespace

Codec Shuffle(int64_t element_bytes) {
  const auto decode = [=](const Bytes& encoded, int64_t /*limit*/) -> absl::StatusOr<Bytes> {
    if (element_bytes <= 1) return encoded;
    std::shared_ptr<std::byte> buffer = PooledBuffer(std::ssize(encoded.data));
    Unshuffle(encoded.data, element_bytes, buffer.get());
    const std::span<const std::byte> out(buffer.get(), encoded.data.size());
    return Bytes{out, std::move(buffer)};
  };
  return {"shuffle", [](int64_t size) { return size; }, decode, element_bytes > 1};
}

Codec Delta(StoredType decoded, StoredType encoded) {
  return {"delta",
          [=](int64_t size) {
            return SaturatingMultiply(size / SizeOf(decoded.dtype), SizeOf(encoded.dtype));
          },
          [=](const Bytes& in, int64_t /*limit*/) { return DecodeDelta(decoded, encoded, in); }};
}

}  // namespace tenfold::codec
