#include "client/cli/number_text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstring>

#include "absl/strings/str_format.h"

namespace tenfold::cli {
namespace {

// Takes "1.25e+02" apart.
Decimal FromScientific(const std::string& text) {
  const size_t e = text.find('e');
  Decimal decimal{text.substr(0, e), std::stoi(text.substr(e + 1))};
  std::erase(decimal.digits, '.');
  return decimal;
}

template <typename T>
Decimal ShortestOf(T magnitude) {
  std::array<char, 32> text{};
  std::to_chars(text.data(), text.data() + text.size(), magnitude, std::chars_format::scientific);
  return FromScientific(text.data());
}

// The standard library has no shortest form for 16-bit floats, but five digits always suffice.
Decimal ShortestOfHalf(double magnitude, DType dtype) {
  for (int count = 1;; ++count) {
    const Decimal nearest = Decimal::Rounded(magnitude, count);
    // At a power of two the gap above is the wider, so a farther decimal above may still do.
    for (const int64_t digits : {std::stoll(nearest.digits), std::stoll(nearest.digits) + 1}) {
      const double candidate =
          std::stod(absl::StrFormat("%de%d", digits, nearest.exponent - count + 1));
      if (RoundTo(dtype, candidate) == magnitude) return Decimal::Rounded(candidate, count);
    }
  }
}

// `whole_suffix` follows a number that has no fraction and no exponent.
std::string FormatReal(double value, DType dtype, const char* whole_suffix) {
  if (std::isnan(value)) return "nan";
  const std::string sign = std::signbit(value) ? "-" : "";
  if (std::isinf(value)) return sign + "inf";

  const Decimal decimal = Decimal::Shortest(value, dtype);
  const double limit = dtype == DType::kFloat64 ? 1e16 : std::pow(10.0, DecimalPrecision(dtype));
  if (value == 0 || (std::abs(value) >= 1e-4 && std::abs(value) < limit)) {
    const std::string fraction = decimal.Fraction();
    return sign + decimal.Whole() + (fraction.empty() ? whole_suffix : "." + fraction);
  }
  std::string mantissa = decimal.digits;
  if (mantissa.size() > 1) mantissa.insert(1, 1, '.');
  return absl::StrFormat("%s%se%+03d", sign, mantissa, decimal.exponent);
}

}  // namespace

void SetElement(Tensor& tensor, int64_t index, const Scalar& value) {
  const int64_t size = SizeOf(tensor.dtype());
  std::memcpy(&tensor.mutable_bytes()[index * size], ToElement(value, tensor.dtype())->data(),
              size);
}

std::complex<double> AsComplex(const Scalar& value) {
  return std::visit([](auto number) { return std::complex<double>(number); }, value);
}

double RoundTo(DType dtype, double value) {
  if (dtype == DType::kFloat16) return Float16::FromDouble(value).ToDouble();
  if (dtype == DType::kBfloat16) return Bfloat16::FromDouble(value).ToDouble();
  return dtype == DType::kFloat32 ? static_cast<float>(value) : value;
}

int DecimalPrecision(DType dtype) {
  if (dtype == DType::kFloat64) return 15;
  return dtype == DType::kFloat32 ? 6 : 3;
}

Decimal Decimal::Shortest(double value, DType dtype) {
  if (dtype == DType::kFloat64) return ShortestOf(std::abs(value));
  if (dtype == DType::kFloat32) return ShortestOf(static_cast<float>(std::abs(value)));
  return ShortestOfHalf(std::abs(value), dtype);
}

Decimal Decimal::Rounded(double value, int significant_digits) {
  return FromScientific(absl::StrFormat("%.*e", significant_digits - 1, std::abs(value)));
}

std::string Decimal::Whole() const {
  if (exponent < 0) return "0";
  std::string whole = digits;
  whole.resize(exponent + 1, '0');
  return whole;
}

std::string Decimal::Fraction() const {
  if (exponent < 0) return std::string(-exponent - 1, '0') + digits;
  return digits.substr(std::min<size_t>(exponent + 1, digits.size()));
}

std::string FormatNumber(const Scalar& value, DType dtype) {
  if (dtype == DType::kBool) return ToDouble(value) != 0 ? "True" : "False";
  if (const auto* integer = std::get_if<int64_t>(&value)) return std::to_string(*integer);
  if (const auto* integer = std::get_if<uint64_t>(&value)) return std::to_string(*integer);
  if (const auto* real = std::get_if<double>(&value)) return FormatReal(*real, dtype, ".0");

  const std::complex<double> number = AsComplex(value);
  const std::string imaginary = FormatReal(number.imag(), RealPartOf(dtype), "");
  if (number.real() == 0 && !std::signbit(number.real())) return imaginary + "j";
  return absl::StrFormat("(%s%s%sj)", FormatReal(number.real(), RealPartOf(dtype), ""),
                         imaginary[0] == '-' ? "" : "+", imaginary);
}

}  // namespace tenfold::cli
