#include "tenfold/core/image/fits_header.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace tenfold::image {
namespace {

constexpr size_t kCardBytes = 80;
constexpr size_t kKeywordBytes = 8;

std::string_view Trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

std::string_view KeywordOf(std::string_view card) { return Trimmed(card.substr(0, kKeywordBytes)); }

// The standard allows only printable ASCII.
std::string Printable(std::string_view text) {
  std::string printable(text);
  std::ranges::replace_if(printable, [](char one) { return !absl::ascii_isprint(one); }, '?');
  return printable;
}

// Some programs write a keyword in lower case, or put its '=' too early, and astropy reads those.
std::string Standardized(std::string_view card) {
  const size_t length = std::min(card.substr(0, kKeywordBytes + 1).find("= "), kKeywordBytes);
  std::string standard = absl::AsciiStrToUpper(std::string(Trimmed(card.substr(0, length))));
  standard.resize(kKeywordBytes, ' ');
  standard += card.substr(length);
  standard.resize(kCardBytes);
  return standard;
}

// `field` is what follows the '=': a value, and perhaps a comment after a '/'.
format::Json ParseCardValue(std::string_view field) {
  field = Trimmed(field);
  if (field.starts_with('\'')) {
    std::string text;
    for (size_t at = 1; at < field.size(); ++at) {
      if (field[at] == '\'') {
        if (!field.substr(at).starts_with("''")) break;
        ++at;  // Two quotes stand for one.
      }
      text += field[at];
    }
    return Printable(text.substr(0, text.find_last_not_of(' ') + 1));
  }
  std::string word = Printable(Trimmed(field.substr(0, field.find('/'))));
  if (word.empty()) return nullptr;
  if (word == "T" || word == "F") return word == "T";
  if (int64_t integer = 0; absl::SimpleAtoi(word, &integer)) return integer;
  std::string number = absl::AsciiStrToUpper(word);
  std::ranges::replace(number, 'D', 'E');  // Fortran's exponent of a double.
  if (double real = 0; absl::SimpleAtod(number, &real)) return real;
  return word;
}

bool DescribesStorage(std::string_view keyword) {
  constexpr auto kStorage = std::to_array<std::string_view>(
      {"",        "SIMPLE",  "XTENSION", "BITPIX",   "NAXIS",   "EXTEND",  "PCOUNT",
       "GCOUNT",  "BSCALE",  "BZERO",    "BLANK",    "TFIELDS", "TTYPE",   "TFORM",
       "THEAP",   "ZIMAGE",  "ZCMPTYPE", "ZBITPIX",  "ZNAXIS",  "ZTILE",   "ZNAME",
       "ZVAL",    "ZSIMPLE", "ZTENSION", "ZEXTEND",  "ZPCOUNT", "ZGCOUNT", "ZQUANTIZ",
       "ZDITHER", "ZBLANK",  "ZHECKSUM", "ZDATASUM", "DATASUM", "CHECKSUM"});
  return std::ranges::count(kStorage,
                            keyword.substr(0, keyword.find_last_not_of("0123456789") + 1)) != 0;
}

}  // namespace

absl::Status BadFits(const std::string& cause) {
  return absl::DataLossError("its FITS header is damaged: " + cause);
}

absl::StatusOr<FitsHeader> FitsHeader::Read(HeaderReader& reader, int64_t offset) {
  for (FitsHeader header;; offset += kCardBytes) {
    TENFOLD_ASSIGN_OR_RETURN(const std::string_view card, reader.Read(offset, kCardBytes));
    if (KeywordOf(card) == "END") return header;
    // Without this, a header that has lost its END would run on into the next HDU's.
    if (!std::ranges::all_of(card.substr(0, kKeywordBytes), absl::ascii_isprint)) {
      return BadFits(absl::StrCat("there is no keyword at byte ", offset));
    }
    // The cards grow by doubling, and each becomes an attribute.
    TENFOLD_RETURN_IF_ERROR(reader.Take(5 * kCardBytes));
    header.cards_ += Standardized(card);
  }
}

int64_t FitsHeader::stored_bytes() const {
  return (std::ssize(cards_) / kFitsBlockBytes + 1) * kFitsBlockBytes;
}

format::Json FitsHeader::Value(const std::string& keyword) const {
  std::string start = keyword;
  start.resize(kKeywordBytes, ' ');
  start += '=';
  for (size_t at = 0; at < cards_.size(); at += kCardBytes) {
    const std::string_view card = std::string_view(cards_).substr(at, kCardBytes);
    if (card.starts_with(start)) return ParseCardValue(card.substr(start.size()));
  }
  return nullptr;
}

std::string FitsHeader::Text(const std::string& keyword) const {
  return format::TextOf(Value(keyword));
}

absl::StatusOr<int64_t> FitsHeader::Integer(const std::string& keyword, int64_t least, int64_t most,
                                            std::optional<int64_t> fallback) const {
  const format::Json value = Value(keyword);
  if (value.is_null()) {
    if (fallback) return *fallback;
    return BadFits(keyword + " is absent");
  }
  if (value.is_number_integer() && value >= least && value <= most) return value.get<int64_t>();
  return BadFits(keyword + " is " + format::Shown(value));
}

absl::StatusOr<double> FitsHeader::Real(const std::string& keyword, double fallback) const {
  const format::Json value = Value(keyword);
  if (value.is_null()) return fallback;
  if (value.is_number() && std::isfinite(value.get<double>())) return value.get<double>();
  return BadFits(keyword + " is " + format::Shown(value));
}

format::Json FitsHeader::Attributes() const {
  format::Json attrs = format::Json::object();
  std::string* continued = nullptr;  // The last card's value, if it is text.
  for (size_t at = 0; at < cards_.size(); at += kCardBytes) {
    const std::string_view card = std::string_view(cards_).substr(at, kCardBytes);
    std::string_view keyword = KeywordOf(card);
    const std::string_view rest = card.substr(kKeywordBytes);
    if (keyword == "CONTINUE" && continued != nullptr && continued->ends_with('&')) {
      continued->pop_back();
      *continued += format::TextOf(ParseCardValue(rest));
      continue;
    }
    continued = nullptr;
    const size_t equals = rest.find('=');
    if (keyword == "HIERARCH" && equals != std::string_view::npos) {
      keyword = Trimmed(rest.substr(0, equals));
    } else if (equals != 0 || keyword == "COMMENT" || keyword == "HISTORY") {
      continue;
    }
    if (DescribesStorage(keyword)) continue;
    format::Json value = ParseCardValue(rest.substr(equals + 1));
    if (value.is_null()) continue;
    const auto [item, is_new] =
        attrs.emplace(absl::AsciiStrToUpper(Printable(keyword)), std::move(value));
    if (is_new) continued = item->get_ptr<std::string*>();
  }
  return attrs;
}

}  // namespace tenfold::image
