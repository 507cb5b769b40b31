#include "client/cli/values.h"

#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"

namespace tenfold::cli {
namespace {

std::string Trimmed(std::string_view text) {
  return std::string(absl::StripAsciiWhitespace({text.data(), text.size()}));
}

std::vector<std::string> Split(std::string_view text, char separator) {
  std::vector<std::string> parts = absl::StrSplit(std::string(text), separator);
  for (std::string& part : parts) part = Trimmed(part);
  return parts;
}

}  // namespace

absl::Status IsNot(std::string_view text, const std::string& expected) {
  return absl::InvalidArgumentError(Quoted(text) + " is not " + expected);
}

absl::Status NotOneOf(std::string_view text, const std::string& allowed) {
  return IsNot(text, "one of " + allowed);
}

absl::StatusOr<std::vector<Op>> ParseOps(std::string_view text) {
  std::vector<Op> ops;
  for (const std::string& name : Split(text, ',')) {
    const std::optional<Op> op = OpNamed(absl::AsciiStrToLower(name));
    if (!op) {
      const auto append = [](std::string* out, Op known) { out->append(NameOf(known)); };
      return NotOneOf(name, absl::StrJoin(AllOps(), ", ", append));
    }
    ops.push_back(*op);
  }
  return ops;
}

absl::StatusOr<DType> ParseDType(std::string_view text) {
  if (const std::optional<DType> dtype = DTypeNamed(text)) return *dtype;
  const auto append = [](std::string* out, const DTypeInfo& info) { out->append(info.name); };
  return NotOneOf(text, absl::StrJoin(kDTypes, ", ", append));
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
