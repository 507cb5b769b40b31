#include "tenfold/core/axes/time_text.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/civil_time.h"

namespace tenfold::axes {
namespace {

// The date that is `count` of Civil's own steps after 1970.
template <typename Civil>
std::string CivilAfterEpoch(int64_t count) {
  const Civil date = Civil(1970, 1, 1) + count;
  const std::string text = absl::FormatCivilTime(date);
  return absl::StrFormat("%04d%s", date.year(),
                         text.substr(std::min(text.find('-', 1), text.size())));
}

}  // namespace

std::string FormatTime(int64_t count, const LogicalType& type) {
  if (count == kNotATime) return "NaT";
  std::string base =
      type.unit.substr(std::min(type.unit.find_first_not_of("0123456789"), type.unit.size()));
  if (base == "W") base = "D";
  int64_t steps = 0;
  if (base.empty() ||
      __builtin_mul_overflow(count, UnitRatio(type.unit, base).value_or(1), &steps) ||
      (base == "Y" && std::abs(steps / 2) > INT64_MAX / 4)) {
    return absl::StrCat(count, " x ", type.name());
  }
  if (type.kind == LogicalType::Kind::kTimedelta) return absl::StrCat(steps, " ", base);
  if (base == "Y") return CivilAfterEpoch<absl::CivilYear>(steps);
  if (base == "M") return CivilAfterEpoch<absl::CivilMonth>(steps);
  if (base == "D") return CivilAfterEpoch<absl::CivilDay>(steps);
  if (base == "h") return CivilAfterEpoch<absl::CivilHour>(steps);
  if (base == "m") return CivilAfterEpoch<absl::CivilMinute>(steps);
  const int64_t per_second = UnitRatio("s", base).value_or(1);
  const int64_t rest = steps % per_second;
  std::string whole = CivilAfterEpoch<absl::CivilSecond>(steps / per_second - (rest < 0 ? 1 : 0));
  if (per_second == 1) return whole;
  // The sum's leading 1 keeps the fraction's zeros.
  return whole + "." + std::to_string(per_second + rest + (rest < 0 ? per_second : 0)).substr(1);
}

}  // namespace tenfold::axes
