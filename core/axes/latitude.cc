#include "tenfold/core/axes/latitude.h"

#include <algorithm>
#include <cmath>
#include <string_view>

#include "absl/strings/ascii.h"
#include "tenfold/core/engine/reduce.h"

namespace tenfold::axes {
namespace {

// CF spells them "degrees_north", "degree_N", "degreesN" and so on.
bool AreDegreesToward(const std::string& units, std::string_view direction) {
  const std::string lower = absl::AsciiStrToLower(units);
  std::string_view rest = lower;
  if (!rest.starts_with("degree")) return false;
  for (const std::string_view part : {"degree", "s", "_"}) {
    if (rest.starts_with(part)) rest.remove_prefix(part.size());
  }
  return rest == direction || rest == direction.substr(0, 1);
}

bool MayBeDegrees(const std::string& units) {
  return units.empty() || absl::AsciiStrToLower(units).starts_with("deg");
}

}  // namespace

bool IsLatitude(const std::string& name, const std::string& units) {
  const std::string lower = absl::AsciiStrToLower(name);
  return lower == "lat" || lower == "latitude" || AreDegreesToward(units, "north");
}

bool IsLongitude(const std::string& name, const std::string& units) {
  const std::string lower = absl::AsciiStrToLower(name);
  return ((lower == "lon" || lower == "longitude") && MayBeDegrees(units)) ||
         AreDegreesToward(units, "east");
}

absl::StatusOr<Tensor> CosinesOf(const source::Coordinate& latitude) {
  if (latitude.texts || !MayBeDegrees(latitude.units.text)) {
    return absl::InvalidArgumentError("its coordinate is not in degrees; its units are " +
                                      Quoted(latitude.units.text));
  }
  Tensor degrees(DType::kFloat64, {latitude.size()});
  for (int64_t index = 0; index < latitude.size(); ++index) {
    const auto value = static_cast<double>(latitude.NumberAt(index));
    // A grid that adds up its steps may end just past a pole.
    if (!(std::abs(value) <= 90.001)) {
      return absl::InvalidArgumentError("its coordinate holds " + latitude.Shown(index) +
                                        ", which is no latitude");
    }
    degrees.mutable_values<double>()[index] = std::clamp(value, -90.0, 90.0);
  }
  // The engine's steps give the same bits on every machine, which the C library's cosine does not.
  Array cosines = degrees.view();
  for (const char* step : {"deg2rad", "cos"}) {
    TENFOLD_ASSIGN_OR_RETURN(cosines, ApplyStep(step, {&cosines, 1}, std::nullopt, ""));
  }
  if (latitude.epsilon > 0x1p-53) {
    TENFOLD_ASSIGN_OR_RETURN(cosines, ApplyStep("astype", {&cosines, 1}, DType::kFloat32, ""));
  }
  TENFOLD_ASSIGN_OR_RETURN(const Result read, Read(cosines));
  return read.outputs[0].values;
}

}  // namespace tenfold::axes
