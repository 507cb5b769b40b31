#include "client/cli/array_text.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "client/cli/number_text.h"
#include "tenfold/core/axes/time_text.h"

namespace tenfold::cli {
namespace {

// NumPy's default print options.
constexpr int kPrecision = 8;
constexpr int64_t kThreshold = 1000;
constexpr int64_t kEdgeItems = 3;
constexpr size_t kLineWidth = 75;

constexpr int64_t kEllipsis = -1;

using Words = std::vector<std::string>;

void AlignRight(Words& words, size_t width = 0) {
  for (const std::string& word : words) width = std::max(width, word.size());
  for (std::string& word : words) word.insert(0, width - word.size(), ' ');
}

bool NeedsExponents(const std::vector<double>& values, DType dtype) {
  double least = std::numeric_limits<double>::infinity();
  double greatest = 0;
  for (const double value : values) {
    if (!std::isfinite(value) || value == 0) continue;
    least = std::min(least, std::abs(value));
    greatest = std::max(greatest, std::abs(value));
  }
  return greatest >= std::pow(10.0, std::min(kPrecision, DecimalPrecision(dtype))) ||
         least < RoundTo(dtype, 1e-4) || RoundTo(dtype, greatest / least) > 1000;
}

std::string WithoutTrailingZeros(std::string text) {
  text.erase(text.find_last_not_of('0') + 1);
  return text;
}

// Each of these two gives magnitudes whose points line up once they are aligned right.
Words Positional(const std::vector<double>& values, DType dtype) {
  Words words;
  size_t places = 0;
  for (const double value : values) {
    const Decimal decimal = Decimal::Shortest(value, dtype);
    words.push_back(WithoutTrailingZeros(decimal.Fraction().size() > kPrecision
                                             ? absl::StrFormat("%.*f", kPrecision, std::abs(value))
                                             : decimal.Whole() + "." + decimal.Fraction()));
    places = std::max(places, words.back().size() - words.back().find('.'));
  }
  for (std::string& word : words) word.resize(word.find('.') + places, ' ');
  return words;
}

Words Scientific(const std::vector<double>& values, DType dtype) {
  size_t digits = 1;
  int exponent_width = 3;
  for (const double value : values) {
    Decimal decimal = Decimal::Shortest(value, dtype);
    if (decimal.digits.size() > kPrecision + 1) decimal = Decimal::Rounded(value, kPrecision + 1);
    digits = std::max(digits, WithoutTrailingZeros(decimal.digits).size());
    if (std::abs(decimal.exponent) >= 100) exponent_width = 4;
  }
  Words words;
  for (const double value : values) {
    Decimal decimal = Decimal::Shortest(value, dtype);
    if (decimal.digits.size() != digits) decimal = Decimal::Rounded(value, digits);
    words.push_back(absl::StrFormat("%c.%se%+0*d", decimal.digits[0], decimal.digits.substr(1),
                                    exponent_width, decimal.exponent));
  }
  return words;
}

Words FormatReals(const std::vector<double>& values, DType dtype, const char* plus) {
  std::vector<double> finite = values;
  std::erase_if(finite, [](double value) { return !std::isfinite(value); });
  const Words magnitudes =
      NeedsExponents(finite, dtype) ? Scientific(finite, dtype) : Positional(finite, dtype);

  Words words;
  auto magnitude = magnitudes.begin();
  for (const double value : values) {
    words.emplace_back(std::signbit(value) && !std::isnan(value) ? "-" : plus);
    if (std::isfinite(value)) {
      words.back() += *magnitude++;
    } else {
      words.back() += std::isnan(value) ? "nan" : "inf";
    }
  }
  AlignRight(words);
  return words;
}

Words FormatPlain(const Tensor& tensor, const std::vector<int64_t>& shown) {
  Words words;
  if (IsInteger(tensor.dtype())) {
    for (const int64_t i : shown) words.push_back(FormatNumber(tensor.ScalarAt(i), tensor.dtype()));
    AlignRight(words, tensor.dtype() == DType::kBool ? 5 : 0);
    return words;
  }
  std::vector<double> reals;
  std::vector<double> imaginaries;
  for (const int64_t i : shown) {
    const std::complex<double> value = AsComplex(tensor.ScalarAt(i));
    reals.push_back(value.real());
    imaginaries.push_back(value.imag());
  }
  words = FormatReals(reals, RealPartOf(tensor.dtype()), "");
  if (IsComplex(tensor.dtype())) {
    Words tails = FormatReals(imaginaries, RealPartOf(tensor.dtype()), "+");
    for (size_t i = 0; i < words.size(); ++i) {
      words[i] += tails[i].insert(tails[i].find_last_not_of(' ') + 1, 1, 'j');
    }
  }
  return words;
}

// A masked array shows its elements as Python numbers, unpadded.
Words FormatMasked(const Tensor& tensor, const Tensor& missing, const std::vector<int64_t>& shown) {
  const DType dtype = IsInteger(tensor.dtype()) ? tensor.dtype() : DType::kFloat64;
  Words words;
  for (const int64_t i : shown) {
    words.push_back(missing.bytes()[i] != std::byte{0} ? "--"
                                                       : FormatNumber(tensor.ScalarAt(i), dtype));
  }
  return words;
}

// Decides which elements show, and sets their words in brackets and lines.
class Page {
 public:
  explicit Page(const Dims& shape) : shape_(shape), abridged_(ElementCount(shape) > kThreshold) {}

  [[nodiscard]] std::vector<int64_t> ShownElements() const {
    std::vector<int64_t> elements = {0};
    for (const int64_t extent : shape_) {
      const std::vector<int64_t> indices = ShownIndices(extent);
      for (const int64_t outer : std::exchange(elements, {})) {
        for (const int64_t index : indices) {
          if (index != kEllipsis) elements.push_back(outer * extent + index);
        }
      }
    }
    return elements;
  }

  // Consumes one word for each shown element of the axes from `axis` on.
  std::string Set(Words::const_iterator& word, size_t axis = 0) const {
    const std::string indent(axis + 1, ' ');
    const size_t inner_axes = shape_.size() - axis - 1;
    std::string text = "[";
    size_t column = indent.size();
    for (const int64_t index : ShownIndices(shape_[axis])) {
      std::string item = "...";
      if (index != kEllipsis) item = inner_axes > 0 ? Set(word, axis + 1) : *word++;
      if (index != 0 && inner_axes > 0) {
        text.append(inner_axes, '\n').append(indent);
      } else if (index != 0 && column + 1 + item.size() + shape_.size() > kLineWidth) {
        text.erase(text.find_last_not_of(' ') + 1).append(1, '\n').append(indent);
        column = indent.size();
      } else if (index != 0) {
        text += ' ';
        ++column;
      }
      text += item;
      column += item.size();
    }
    return text + "]";
  }

 private:
  [[nodiscard]] std::vector<int64_t> ShownIndices(int64_t extent) const {
    std::vector<int64_t> indices;
    for (int64_t i = 0; i < extent; ++i) {
      if (abridged_ && i == kEdgeItems && extent > 2 * kEdgeItems) {
        indices.push_back(kEllipsis);
        i = extent - kEdgeItems;
      }
      indices.push_back(i);
    }
    return indices;
  }

  Dims shape_;
  bool abridged_;
};

}  // namespace

std::string FormatArray(const Tensor& tensor, const std::optional<Tensor>& missing) {
  if (tensor.bytes().empty()) return "[]";
  if (tensor.shape().empty()) {
    if (missing && missing->bytes()[0] != std::byte{0}) return "--";
    return FormatNumber(tensor.ScalarAt(0), tensor.dtype());
  }
  const Page page(tensor.shape());
  const std::vector<int64_t> shown = page.ShownElements();
  const Words words = missing ? FormatMasked(tensor, *missing, shown) : FormatPlain(tensor, shown);
  auto word = words.begin();
  return page.Set(word);
}

std::string FormatTimes(const Tensor& counts, const LogicalType& type) {
  if (counts.bytes().empty()) return "[]";
  if (counts.shape().empty()) return axes::FormatTime(counts.values<int64_t>()[0], type);
  const Page page(counts.shape());
  Words words;
  for (const int64_t i : page.ShownElements()) {
    words.push_back("'" + axes::FormatTime(counts.values<int64_t>()[i], type) + "'");
  }
  AlignRight(words);
  auto word = words.cbegin();
  return page.Set(word);
}

}  // namespace tenfold::cli
