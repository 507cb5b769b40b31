#include "tenfold/core/io/words.h"

#include <utility>

#include "absl/strings/ascii.h"

namespace tenfold {

absl::StatusOr<std::vector<std::string>> SplitWords(std::string_view line) {
  std::vector<std::string> words;
  bool is_in_word = false;
  char quote = 0;
  for (size_t at = 0; at < line.size(); ++at) {
    const char letter = line[at];
    if (quote == 0 && absl::ascii_isspace(letter)) {
      is_in_word = false;
      continue;
    }
    if (!std::exchange(is_in_word, true)) words.emplace_back();
    const char next = at + 1 < line.size() ? line[at + 1] : '\0';
    const bool may_escape = quote == 0 || (quote == '"' && (next == '"' || next == '\\'));
    if (letter == '\\' && next != 0 && may_escape) {
      words.back() += line[++at];
    } else if (quote == 0 && (letter == '"' || letter == '\'')) {
      quote = letter;
    } else if (quote != 0 && letter == quote) {
      quote = 0;
    } else {
      words.back() += letter;
    }
  }
  if (quote != 0) return absl::InvalidArgumentError("a quotation mark is never closed");
  return words;
}

}  // namespace tenfold
