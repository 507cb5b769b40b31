#include "tenfold/core/axes/latitude.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/ascii.h"
#include "tenfold/core/engine/reduce.h"

namespace tenfold::axes {

bool IsLatitude(const std::string& name, const std::string& units) {
  constexpr auto kUnits = std::to_array<std::string_view>(
      {"degrees_north", "degree_north", "degrees_n", "degree_n", "degreesn", "degreen"});
  const std::string lower = absl::AsciiStrToLower(name);
  return lower == "lat" || lower == "latitude" ||
         std::ranges::count(kUnits, absl::AsciiStrToLower(units)) > 0;
}

absl::StatusOr<Tensor> CosinesOf(const source::Coordinate& latitude) {
  const std::string units = absl::AsciiStrToLower(latitude.units.text);
  if (latitude.texts || (!units.empty() && !units.starts_with("deg"))) {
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
