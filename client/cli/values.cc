#include "client/cli/values.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "client/cli/literal.h"

namespace tenfold::cli {
namespace {

std::string Trimmed(std::string_view text) {
  return std::string(absl::StripAsciiWhitespace({text.data(), text.size()}));
}

}  // namespace

std::vector<std::string> Split(std::string_view text, char separator) {
  std::vector<std::string> parts = absl::StrSplit(std::string(text), separator);
  for (std::string& part : parts) part = Trimmed(part);
  return parts;
}

absl::Status IsNot(std::string_view text, const std::string& expected) {
  return absl::InvalidArgumentError(Quoted(text) + " is not " + expected);
}

absl::Status NotOneOf(std::string_view text, const std::string& allowed) {
  return IsNot(text, "one of " + allowed);
}

std::vector<std::string> OpNames() {
  std::vector<std::string> names;
  for (const Op op : AllOps()) names.emplace_back(NameOf(op));
  return names;
}

std::vector<std::string> DTypeNames() {
  std::vector<std::string> names;
  names.reserve(kDTypes.size());
  for (const DTypeInfo& info : kDTypes) names.emplace_back(info.name);
  return names;
}

Flag& AddChoice(Command& command, std::string flag, const std::string& help,
                std::vector<std::string> choices, size_t& chosen) {
  const std::string listed = absl::StrJoin(choices, ", ");
  const auto choose = [&chosen, choices, listed](const std::string& text) {
    chosen = std::ranges::find(choices, text) - choices.begin();
    return chosen < choices.size() ? absl::OkStatus() : NotOneOf(text, listed);
  };
  Flag& added = command.Add(std::move(flag), "NAME", help + ": " + listed, choose);
  added.choices = std::move(choices);
  return added;
}

absl::StatusOr<int64_t> ParseInteger(std::string_view text) {
  const absl::StatusOr<Dims> values = ParseIntegers(text);
  if (values.ok() && values->size() == 1) return values->front();
  return IsNot(text, "an integer");
}

absl::StatusOr<int> ParseCount(std::string_view text) {
  const absl::StatusOr<int64_t> value = ParseInteger(text);
  if (value.ok() && *value >= 1 && *value <= 4096) return static_cast<int>(*value);
  return IsNot(text, "an integer from 1 to 4096");
}

absl::StatusOr<double> ParseReal(std::string_view text) {
  double value = 0;
  if (absl::SimpleAtod(Trimmed(text), &value)) return value;
  return IsNot(text, "a number");
}

absl::StatusOr<std::vector<double>> ParseReals(std::string_view text) {
  std::vector<double> values;
  for (const std::string& part : Split(text, ',')) {
    TENFOLD_ASSIGN_OR_RETURN(values.emplace_back(), ParseReal(part));
  }
  return values;
}

absl::Status AppendIntegers(std::string_view text, Dims& list) {
  TENFOLD_ASSIGN_OR_RETURN(const Dims values, ParseIntegers(text));
  list.insert(list.end(), values.begin(), values.end());
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Op>> ParseOps(std::string_view text) {
  std::vector<Op> ops;
  for (const std::string& name : Split(text, ',')) {
    const std::optional<Op> op = OpNamed(absl::AsciiStrToLower(name));
    if (!op) return NotOneOf(name, absl::StrJoin(OpNames(), ", "));
    ops.push_back(*op);
  }
  return ops;
}

absl::StatusOr<DType> ParseDType(std::string_view text) {
  if (const std::optional<DType> dtype = DTypeNamed(text)) return *dtype;
  return NotOneOf(text, absl::StrJoin(DTypeNames(), ", "));
}

absl::StatusOr<std::chrono::duration<double>> ParseDuration(std::string_view text) {
  absl::Duration duration;
  const bool parsed = absl::ParseDuration(Trimmed(text), &duration) ||
                      absl::ParseDuration(Trimmed(text) + "s", &duration);
  if (!parsed || duration < absl::ZeroDuration() || duration > absl::Hours(24 * 365)) {
    return IsNot(text, "a duration of up to a year, such as 250ms, 15s or 10m");
  }
  return std::chrono::duration<double>(absl::ToDoubleSeconds(duration));
}

absl::StatusOr<std::chrono::duration<double>> ParsePositiveDuration(std::string_view text) {
  absl::StatusOr<std::chrono::duration<double>> duration = ParseDuration(text);
  return duration.ok() && duration->count() <= 0 ? IsNot(text, "a duration above 0") : duration;
}

absl::StatusOr<double> ParseFraction(std::string_view text) {
  const bool percent = text.ends_with('%');
  double value = 0;
  if (absl::SimpleAtod(std::string(text.substr(0, text.size() - (percent ? 1 : 0))), &value)) {
    if (percent) value /= 100;
    if (value >= 0 && value <= 1) return value;
  }
  return IsNot(text, "a fraction from 0 to 1, such as 0.01 or 1%");
}

absl::StatusOr<SliceView> ParseSlice(std::string_view text) {
  SliceView slice;
  for (const std::string& range : Split(text, ',')) {
    const std::vector<std::string> parts = Split(range, ':');
    std::array<std::optional<int64_t>, 3> bounds;
    bool valid = parts.size() == 2 || parts.size() == 3;
    for (size_t i = 0; valid && i < parts.size(); ++i) {
      valid = parts[i].empty() || absl::SimpleAtoi(parts[i], &bounds[i].emplace());
    }
    if (!valid) return IsNot(range, "START:STOP or START:STOP:STEP, as in 10:20,::2");
    slice.ranges.push_back({bounds[0], bounds[1], bounds[2].value_or(1)});
  }
  return slice;
}

}  // namespace tenfold::cli
