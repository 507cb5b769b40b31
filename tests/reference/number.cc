#include "tests/reference/number.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>

namespace tenfold::reference {
namespace {

template <typename T>
T Read(const std::byte* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(T));
  return value;
}

template <typename T>
void Write(T value, std::byte* bytes) {
  std::memcpy(bytes, &value, sizeof(T));
}

Wide DecodeHalf(FloatFormat format, int bits) {
  const int hidden = 1 << (format.precision - 1);
  const int fraction = bits % hidden;
  const int field = (bits & 0x7fff) / hidden;
  double magnitude = fraction == 0 ? HUGE_VAL : NAN;
  if (field < 2 * format.max_exponent - 1) {
    magnitude = std::ldexp(field == 0 ? fraction : hidden + fraction,
                           format.least_exponent() + std::max(field - 1, 0));
  }
  return bits >= 0x8000 ? -magnitude : magnitude;
}

uint16_t EncodeHalf(FloatFormat format, Wide value) {
  const int hidden = 1 << (format.precision - 1);
  const int infinity = (2 * format.max_exponent - 1) * hidden;
  if (std::isnan(value)) return infinity + hidden / 2;
  const int sign = std::signbit(value) ? 0x8000 : 0;
  const Wide magnitude = format.Round(std::abs(value));
  if (std::isinf(magnitude)) return sign + infinity;
  const Wide ulp = format.Ulp(magnitude);
  return sign + (std::ilogb(ulp) - format.least_exponent()) * hidden +
         static_cast<int>(magnitude / ulp);
}

Wide LoadReal(DType dtype, const std::byte* bytes) {
  if (dtype == DType::kBool) return *bytes != std::byte{0} ? 1 : 0;
  if (dtype == DType::kFloat32) return Read<float>(bytes);
  if (dtype == DType::kFloat64) return Read<double>(bytes);
  if (IsFloat(dtype)) return DecodeHalf(FormatOf(dtype), Read<uint16_t>(bytes));
  uint64_t bits = 0;
  std::memcpy(&bits, bytes, SizeOf(dtype));
  if (KindOf(dtype) == DTypeKind::kUnsigned) return bits;
  const int64_t spare = 64 - 8 * SizeOf(dtype);
  return static_cast<int64_t>(bits << spare) >> spare;
}

void StoreReal(DType dtype, Wide value, std::byte* bytes) {
  if (std::isnan(value)) value = kNan;
  if (dtype == DType::kFloat32) {
    Write(static_cast<float>(value), bytes);
  } else if (dtype == DType::kFloat64) {
    Write(static_cast<double>(value), bytes);
  } else if (IsFloat(dtype)) {
    Write(EncodeHalf(FormatOf(dtype), value), bytes);
  } else {
    const auto magnitude = static_cast<uint64_t>(std::abs(value));
    const uint64_t bits = value < 0 ? 0 - magnitude : magnitude;
    std::memcpy(bytes, &bits, SizeOf(dtype));
  }
}

}  // namespace

Wide FloatFormat::Ulp(Wide value) const {
  const int exponent = value == 0 ? least_exponent() : std::ilogb(value) + 1 - precision;
  return std::ldexp(Wide{1}, std::max(exponent, least_exponent()));
}

Wide FloatFormat::Round(Wide value) const {
  if (!std::isfinite(value)) return value;
  const Wide ulp = Ulp(value);
  const Wide rounded = std::rint(value / ulp) * ulp;
  return rounded != 0 && std::ilogb(rounded) >= max_exponent ? std::copysign(kInf, value) : rounded;
}

FloatFormat FormatOf(DType dtype) {
  if (dtype == DType::kFloat16) return {11, 16};
  if (dtype == DType::kBfloat16) return {8, 128};
  return RealPartOf(dtype) == DType::kFloat32 ? FloatFormat{24, 128} : FloatFormat{53, 1024};
}

Wide HighestOf(DType dtype) {
  if (dtype == DType::kBool) return 1;
  if (IsInteger(dtype)) {
    return ~uint64_t{0} >> (64 - 8 * SizeOf(dtype) + (KindOf(dtype) == DTypeKind::kSigned ? 1 : 0));
  }
  const FloatFormat format = FormatOf(dtype);
  return std::ldexp(1 - std::ldexp(Wide{1}, -format.precision), format.max_exponent);
}

Wide LowestOf(DType dtype) {
  if (!IsInteger(dtype)) return -HighestOf(dtype);
  return KindOf(dtype) == DTypeKind::kSigned ? -HighestOf(dtype) - 1 : 0;
}

Number Load(DType dtype, const std::byte* bytes) {
  const DType part = RealPartOf(dtype);
  return {LoadReal(part, bytes), IsComplex(dtype) ? LoadReal(part, bytes + SizeOf(part)) : 0};
}

void Store(DType dtype, Number number, std::byte* bytes) {
  const DType part = RealPartOf(dtype);
  StoreReal(part, number.real, bytes);
  if (IsComplex(dtype)) StoreReal(part, number.imag, bytes + SizeOf(part));
}

std::vector<Number> NumbersOf(const TensorView& tensor) {
  std::vector<std::byte> buffer(tensor.bytes->size());
  if (!buffer.empty() && !tensor.bytes->CopyTo(0, buffer).ok()) std::abort();
  const Layout& layout = tensor.layout;
  std::vector<Number> numbers;
  numbers.reserve(ElementCount(layout.shape));
  ForEachAddress(layout.shape, layout.strides, layout.offset, [&](int64_t address) {
    numbers.push_back(Load(layout.dtype, &buffer.at(address * SizeOf(layout.dtype))));
  });
  return numbers;
}

Tensor TensorOf(DType dtype, const Dims& shape, std::span<const Number> numbers) {
  if (std::ssize(numbers) != ElementCount(shape)) std::abort();
  Tensor tensor(dtype, shape);
  std::byte* next = tensor.mutable_bytes().data();
  for (const Number& number : numbers) {
    Store(dtype, number, next);
    next += SizeOf(dtype);
  }
  return tensor;
}

}  // namespace tenfold::reference
