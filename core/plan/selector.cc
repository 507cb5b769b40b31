#include "tenfold/core/plan/selector.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"

namespace tenfold {
namespace {

// Whether a colon between these is that of a time of day. A year would have more than two digits.
bool IsInTimeOfDay(std::string_view before, std::string_view after) {
  constexpr std::string_view kDigits = "0123456789";
  const size_t mark = before.find_last_not_of("0123456789:");
  const bool follows_hour = mark != std::string_view::npos && mark > 0 &&
                            mark + 1 < before.size() &&
                            (before[mark] == 'T' || before[mark] == ' ') &&
                            absl::ascii_isdigit(before[mark - 1]) && before.find('-') < mark;
  return follows_hour && std::min(after.find_first_not_of(kDigits), after.size()) == 2 &&
         !after.substr(2).starts_with('-');
}

}  // namespace

absl::StatusOr<Selector> ParseSelector(std::string_view text) {
  const auto malformed = [text] {
    return absl::InvalidArgumentError(
        Quoted(text) + " is not AXIS=START:STOP, AXIS=LABEL, AXIS=LABEL,LABEL or AXIS=~NEAREST");
  };
  const size_t equals = text.find('=');
  if (equals == 0 || equals == std::string_view::npos) return malformed();
  Selector selector{.axis = std::string(text.substr(0, equals)), .keep_axis = true};
  std::string_view rest = text.substr(equals + 1);
  selector.nearest = rest.starts_with('~');
  if (selector.nearest) rest.remove_prefix(1);

  std::vector<std::string> labels(1);
  bool is_range = false;
  while (!rest.empty()) {
    const char next = rest[0];
    rest.remove_prefix(1);
    if (next == '\\') {
      if (rest.empty()) return malformed();
      labels.back() += rest[0];
      rest.remove_prefix(1);
    } else if (next == ',' || (next == ':' && !IsInTimeOfDay(labels.back(), rest))) {
      is_range |= next == ':';
      labels.emplace_back();
    } else {
      labels.back() += next;
    }
  }
  if (is_range) {
    if (labels.size() != 2 || selector.nearest) return malformed();
    const auto end = [](const std::string& label) {
      return label.empty() ? std::nullopt : std::optional(label);
    };
    selector.labels = Selector::Range{end(labels[0]), end(labels[1])};
  } else if (std::ranges::count(labels, "") > 0) {
    return malformed();
  } else if (labels.size() == 1) {
    selector.labels = std::move(labels[0]);
  } else {
    selector.labels = std::move(labels);
  }
  return selector;
}

std::optional<double> PercentileNamed(std::string_view name) {
  // Read as one decimal, so that p99.9 is the very double that 0.999 is.
  double q = 0;
  const bool is_number = name.starts_with('p') &&
                         name.find_first_not_of("0123456789.", 1) > name.size() &&
                         absl::SimpleAtod(std::string(name.substr(1)) + "e-2", &q);
  return is_number && q <= 1 ? std::optional(q) : std::nullopt;
}

}  // namespace tenfold
