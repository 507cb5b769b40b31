#include "tenfold/core/tensor/scalar.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

namespace tenfold {
namespace {

using Complex = std::complex<double>;

template <typename T>
constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, Bfloat16>;

template <typename T>
Element Pack(T value) {
  Element element{};
  std::memcpy(element.data(), &value, sizeof(T));
  return element;
}

// Rounds to odd: the last bit kept records whether any were dropped, so that rounding the result
// to a narrower float gives what rounding the integer itself would.
double StickyDouble(uint64_t magnitude) {
  const int dropped = std::max(0, static_cast<int>(std::bit_width(magnitude)) - 53);
  const uint64_t kept = magnitude >> dropped;
  const uint64_t sticky = (kept << dropped) != magnitude ? 1 : 0;
  return std::ldexp(static_cast<double>(kept | sticky), dropped);
}

double StickyDouble(const Scalar& value) {
  if (const auto* number = std::get_if<uint64_t>(&value)) return StickyDouble(*number);
  if (const auto* number = std::get_if<int64_t>(&value)) {
    const auto bits = static_cast<uint64_t>(*number);
    return *number < 0 ? -StickyDouble(0 - bits) : StickyDouble(bits);
  }
  return ToDouble(value);
}

template <typename T>
T RoundRealPart(const Scalar& value) {
  if constexpr (kIsHalf<T>) {
    return T::FromDouble(StickyDouble(value));
  } else {
    return std::is_same_v<T, double> ? ToDouble(value) : static_cast<T>(StickyDouble(value));
  }
}

template <typename T>
std::optional<Element> ExactInteger(const Scalar& value) {
  const auto pack = [](auto number) -> std::optional<Element> {
    if (std::cmp_less(number, +std::numeric_limits<T>::min()) ||
        std::cmp_greater(number, +std::numeric_limits<T>::max())) {
      return std::nullopt;
    }
    return Pack(static_cast<T>(number));
  };
  if (const auto* number = std::get_if<int64_t>(&value)) return pack(*number);
  if (const auto* number = std::get_if<uint64_t>(&value)) return pack(*number);
  const double real = ToDouble(value);
  if (real != std::trunc(real) || real < -0x1p63 || real >= 0x1p64) return std::nullopt;
  return real < 0 ? pack(static_cast<int64_t>(real)) : pack(static_cast<uint64_t>(real));
}

double RealPart(Complex number) { return number.real(); }
auto RealPart(auto number) { return number; }

double ImaginaryPart(const Scalar& value) {
  const auto* number = std::get_if<Complex>(&value);
  return number != nullptr ? number->imag() : 0.0;
}

template <typename T>
std::string ShortestText(T number) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), number).ptr};
}

std::string ShortestText(Complex number) {
  return "(" + ShortestText(number.real()) + (std::signbit(number.imag()) ? "" : "+") +
         ShortestText(number.imag()) + "j)";
}

}  // namespace

Scalar LoadScalar(DType dtype, const std::byte* bytes) {
  return VisitDType(dtype, [bytes]<typename T>(std::type_identity<T>) -> Scalar {
    if constexpr (std::is_same_v<T, bool>) {
      return int64_t{*bytes != std::byte{0} ? 1 : 0};
    } else {
      T value;
      std::memcpy(&value, bytes, sizeof(T));
      if constexpr (kIsHalf<T>) {
        return value.ToDouble();
      } else if constexpr (std::is_integral_v<T>) {
        return std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>{value};
      } else {
        return std::conditional_t<std::is_floating_point_v<T>, double, Complex>{value};
      }
    }
  });
}

std::optional<Element> ToElement(const Scalar& value, DType dtype) {
  if (!IsComplex(dtype) && ImaginaryPart(value) != 0) return std::nullopt;
  return VisitDType(dtype, [&value]<typename T>(std::type_identity<T>) -> std::optional<Element> {
    if constexpr (std::is_integral_v<T>) {
      return ExactInteger<T>(value);
    } else if constexpr (IsComplex(DTypeOf<T>())) {
      using Part = typename T::value_type;
      return Pack(T(RoundRealPart<Part>(value), static_cast<Part>(ImaginaryPart(value))));
    } else {
      return Pack(RoundRealPart<T>(value));
    }
  });
}

double ToDouble(const Scalar& value) {
  return std::visit([](auto number) -> double { return std::real(number); }, value);
}

// Rounding keeps the order, so only numbers that round alike need their own digits. Then they are
// whole numbers, or both floats.
std::partial_ordering CompareReal(const Scalar& a, const Scalar& b) {
  const double rounded = ToDouble(a);
  if (rounded != ToDouble(b) || std::abs(rounded) > 0x1p64) return rounded <=> ToDouble(b);
  __extension__ using Whole = __int128;
  const auto whole = [](auto number) { return static_cast<Whole>(RealPart(number)); };
  return std::visit(whole, a) <=> std::visit(whole, b);
}

bool IsNan(const Scalar& value) {
  return std::isnan(ToDouble(value)) || std::isnan(ImaginaryPart(value));
}

std::string FormatScalar(const Scalar& value) {
  return std::visit([](auto number) { return ShortestText(number); }, value);
}

}  // namespace tenfold
