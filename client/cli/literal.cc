#include "client/cli/literal.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/number_text.h"

namespace tenfold::cli {
namespace {

// In order of generality.
enum class Spelling { kBool, kInteger, kFloat, kComplex };

struct Number {
  Spelling spelling;
  Scalar value;  // An integer is int64 if it fits, else uint64, else the nearest double.
  std::string text;
};

absl::Status BadNumber(const std::string& text, const std::string& cause) {
  return absl::InvalidArgumentError(Quoted(text) + " " + cause);
}

absl::StatusOr<Number> ParseWord(const std::string& text) {
  std::string word = absl::AsciiStrToLower(text);
  if (word == "true" || word == "false") {
    return Number{Spelling::kBool, int64_t{word == "true"}, text};
  }
  std::erase(word, '_');
  const bool imaginary = word.ends_with('j');
  if (imaginary) word.pop_back();

  double real = 0;
  if (word.find('x') != std::string::npos || !absl::SimpleAtod(word, &real)) {
    return BadNumber(text, "is not a decimal number, nan, inf, True or False");
  }
  if (std::isinf(real) && word.find("inf") == std::string::npos) {
    return BadNumber(text, "is too large for float64");
  }
  if (imaginary) return Number{Spelling::kComplex, std::complex<double>(0, real), text};

  const std::string digits = word.substr(word.find_first_not_of("+-"));
  if (!std::ranges::all_of(digits, absl::ascii_isdigit))
    return Number{Spelling::kFloat, real, text};
  if (digits.size() > 1 && digits[0] == '0') {
    return BadNumber(text, "has a leading zero; a comma separates elements, not thousands");
  }
  if (int64_t value = 0; absl::SimpleAtoi(word, &value)) {
    return Number{Spelling::kInteger, value, text};
  }
  if (uint64_t value = 0; absl::SimpleAtoi(word, &value)) {
    return Number{Spelling::kInteger, value, text};
  }
  return Number{Spelling::kInteger, real, text};
}

// Collects the numbers in row-major order. Item and Items return the shape of what it read.
class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text) {}

  absl::StatusOr<Dims> Document() { return Items(kEnd, 0); }
  [[nodiscard]] const std::vector<Number>& numbers() const { return numbers_; }

 private:
  static constexpr char kEnd = '\0';

  // Skips spaces, and gives the next character.
  char Peek() {
    while (at_ < text_.size() && absl::ascii_isspace(text_[at_])) ++at_;
    return at_ < text_.size() ? text_[at_] : kEnd;
  }

  bool Take(char expected) {
    if (Peek() != expected) return false;
    ++at_;
    return true;
  }

  [[nodiscard]] absl::Status Error(const std::string& cause) const {
    return absl::InvalidArgumentError(absl::StrCat(cause, " at character ", at_ + 1));
  }

  std::string Word() {
    const bool negative = Peek() == '-';
    std::string word;
    if (Take('-') || Take('+')) word = negative ? "-" : "+";
    for (Peek(); at_ < text_.size(); ++at_) {
      const char c = text_[at_];
      const bool in_exponent = word.ends_with('e') || word.ends_with('E');
      if (absl::ascii_isspace(c) || std::string_view("[](),").find(c) != std::string_view::npos ||
          ((c == '+' || c == '-') && !in_exponent)) {
        break;
      }
      word += c;
    }
    return word;
  }

  absl::Status Element() {
    const std::string word = Word();
    if (word.empty()) return Error("expected a number or a list");
    TENFOLD_ASSIGN_OR_RETURN(Number number, ParseWord(word));
    if (Peek() == '+' || Peek() == '-') {
      // An imaginary part, or the next element of a list such as [1 -2].
      const size_t sign = at_;
      const absl::StatusOr<Number> next = ParseWord(Word());
      if (next.ok() && next->spelling == Spelling::kComplex &&
          number.spelling != Spelling::kComplex) {
        const std::complex value(AsComplex(number.value).real(), AsComplex(next->value).imag());
        number = {Spelling::kComplex, value, word + next->text};
      } else {
        at_ = sign;
        if (!absl::ascii_isspace(text_[sign - 1]) || sign + 1 == text_.size() ||
            absl::ascii_isspace(text_[sign + 1])) {
          return Error("expected a comma, not arithmetic,");
        }
      }
    }
    numbers_.push_back(std::move(number));
    return absl::OkStatus();
  }

  absl::StatusOr<Dims> Item(int depth) {
    if (depth > kMaxRank) return Error(absl::StrCat("lists nest more than ", kMaxRank, " deep"));
    if (Take('[')) return Items(']', depth + 1);
    if (Take('(')) return Items(')', depth + 1);
    TENFOLD_RETURN_IF_ERROR(Element());
    static const Dims kScalarShape;
    return kScalarShape;
  }

  absl::StatusOr<Dims> Items(char close, int depth) {
    Dims shape;
    int64_t count = 0;
    int64_t commas = 0;
    do {
      if (Peek() == close && close != kEnd) break;
      if (Peek() == kEnd && count > 0 && close == kEnd) break;
      if (Peek() == kEnd && close != kEnd) return Error(absl::StrFormat("expected '%c'", close));
      if (commas != count && !absl::ascii_isspace(text_[at_ - 1])) return Error("expected a comma");
      // "1,5 2,5" may well mean two numbers with decimal commas.
      if (commas != 0 && commas != count) return Error("commas separate only some of the elements");
      TENFOLD_ASSIGN_OR_RETURN(const Dims item, Item(depth));
      if (count++ > 0 && item != shape) {
        return Error(absl::StrFormat("the list is ragged: shape %s follows shape %s",
                                     FormatShape(item), FormatShape(shape)));
      }
      shape = item;
      commas += Take(',') ? 1 : 0;
    } while (true);
    ++at_;
    // As in Python, parentheses alone make no tuple.
    if (close == ']' || count != 1 || commas != 0) shape.insert(shape.begin(), count);
    return shape;
  }

  std::string_view text_;
  size_t at_ = 0;
  std::vector<Number> numbers_;
};

bool IsExactInFloat64(const Number& number) {
  std::string digits = number.text;
  std::erase_if(digits, [](char c) { return !absl::ascii_isdigit(c); });
  return digits == absl::StrFormat("%.0f", std::abs(AsComplex(number.value).real()));
}

absl::StatusOr<DType> InferDType(const std::vector<Number>& numbers) {
  if (numbers.empty()) return DType::kFloat64;
  const Spelling widest = std::ranges::max(numbers, {}, &Number::spelling).spelling;
  if (widest == Spelling::kBool) return DType::kBool;
  if (widest == Spelling::kInteger) {
    const auto is_unsigned = [](const Number& n) {
      return std::holds_alternative<uint64_t>(n.value);
    };
    return std::ranges::any_of(numbers, is_unsigned) ? DType::kUint64 : DType::kInt64;
  }
  for (const Number& number : numbers) {
    if (number.spelling == Spelling::kInteger && !IsExactInFloat64(number)) {
      return BadNumber(number.text, "would be rounded to float64; add \".0\" to allow that");
    }
  }
  return widest == Spelling::kFloat ? DType::kFloat64 : DType::kComplex128;
}

bool Fits(const Number& number, DType dtype) {
  const std::complex<double> value = AsComplex(number.value);
  if (!ToElement(number.value, dtype)) return false;
  if (IsInteger(dtype)) {
    // A double this large may be only the nearest to what was typed.
    return !std::holds_alternative<double>(number.value) || std::abs(value) < 0x1p53;
  }
  const auto overflows = [&](double part) {
    return std::isfinite(part) && std::isinf(RoundTo(RealPartOf(dtype), part));
  };
  return !overflows(value.real()) && !overflows(value.imag());
}

}  // namespace

absl::StatusOr<Tensor> ParseLiteral(std::string_view text, std::optional<DType> dtype) {
  Parser parser(text);
  TENFOLD_ASSIGN_OR_RETURN(const Dims shape, parser.Document());
  TENFOLD_RETURN_IF_ERROR(CheckShape(shape, "shape"));
  if (!dtype) {
    TENFOLD_ASSIGN_OR_RETURN(dtype, InferDType(parser.numbers()));
  }
  Tensor tensor(*dtype, shape);
  int64_t index = 0;
  for (const Number& number : parser.numbers()) {
    if (!Fits(number, *dtype)) {
      return BadNumber(number.text, "does not fit " + std::string(NameOf(*dtype)));
    }
    SetElement(tensor, index++, number.value);
  }
  return tensor;
}

absl::StatusOr<Scalar> ParseScalar(std::string_view text) {
  TENFOLD_ASSIGN_OR_RETURN(const Tensor tensor, ParseLiteral(text));
  if (!tensor.shape().empty()) return BadNumber(std::string(text), "is not a single number");
  return tensor.ScalarAt(0);
}

absl::StatusOr<Dims> ParseIntegers(std::string_view text) {
  const absl::StatusOr<Tensor> tensor = ParseLiteral(text, DType::kInt64);
  if (!tensor.ok() || tensor->shape().size() > 1) {
    return BadNumber(std::string(text), "is not a list of integers such as 2,3");
  }
  return Dims(tensor->values<int64_t>().begin(), tensor->values<int64_t>().end());
}

bool StartsLikeLiteral(std::string_view text) {
  const size_t start = text.find_first_not_of(" \t\r\n");
  if (start == std::string_view::npos || text[start] == '[' || text[start] == '(') return true;
  const std::string word(text.substr(start, text.find_first_of(", \t\r\n", start) - start));
  return !word.starts_with("--") && Parser(word).Document().ok();
}

}  // namespace tenfold::cli
