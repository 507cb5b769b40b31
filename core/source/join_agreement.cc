#include "tenfold/core/source/join_agreement.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "tenfold/core/format/json.h"
#include "tenfold/core/format/names.h"
#include "tenfold/core/source/file_coordinates.h"

namespace tenfold::source {
namespace {

bool IsJoined(const JoinedVariable& joined, const std::string& dim) {
  return std::ranges::count(joined.dimensions, dim, &JoinedDimension::name) != 0;
}

absl::Status CheckAuxiliary(const JoinedVariable& joined, const std::string& auxiliary) {
  const auto first = FindReferenced(*joined.files.parts()[0].dataset, joined.name, auxiliary);
  TENFOLD_RETURN_IF_ERROR(ErrorIn(joined.files.parts()[0], first.status()));
  const auto is_along_all = [&](const std::vector<std::string>& dims) {
    return std::ranges::all_of(joined.dimensions, [&](const JoinedDimension& dimension) {
      return std::ranges::count(dims, dimension.name) != 0;
    });
  };
  if (*first && joined.has_all_dimensions && is_along_all((*first)->dims)) {
    return absl::OkStatus();
  }
  MemoryCharge charge(joined.files.meter());
  TENFOLD_ASSIGN_OR_RETURN(const InEachFile all,
                           joined.files.FindInEach(joined.name, auxiliary, charge));
  const auto some = std::ranges::find_if(all, [](const auto& one) { return one.has_value(); });
  if (some == all.end()) return absl::OkStatus();
  // A scalar may tell one member from another, or when each file's forecast began. But the
  // same x and y in another map projection are other places.
  if ((*some)->array.shape().empty() && !auxiliary.starts_with("epsg") &&
      (joined.gains_axes || ParseTimeUnits(UnitsOf(**some)))) {
    return absl::OkStatus();
  }
  std::vector<JoinedDimension> own;
  std::ranges::copy_if(joined.dimensions, std::back_inserter(own), [&](const JoinedDimension& one) {
    return std::ranges::count((*some)->dims, one.name) != 0;
  });
  return joined.files.CheckSameValues(auxiliary, all,
                                      CellOfEachFile(joined.files.parts().size(), own));
}

// Adds the coordinates along its dimensions that `coordinates` leaves out.
absl::Status AddSelfDeclared(const JoinedVariable& joined, std::vector<std::string>& auxiliaries) {
  const std::vector<std::string>& dims = joined.variables[0]->dims;
  if (joined.files.parts().size() == 1 ||
      std::ranges::all_of(dims, [&](const std::string& dim) { return IsJoined(joined, dim); })) {
    return absl::OkStatus();
  }
  const auto is_ours = [&](const std::string& dim) { return std::ranges::count(dims, dim) != 0; };
  TENFOLD_ASSIGN_OR_RETURN(const auto all, joined.files.SelfDeclaredCoordinates(joined.name));
  for (const JoinedFiles::Unlisted& one : all) {
    if (one.name != format::BaseName(joined.name) && std::ranges::all_of(one.dims, is_ours) &&
        std::ranges::count(auxiliaries, one.name) == 0) {
      auxiliaries.push_back(one.name);
    }
  }
  return absl::OkStatus();
}

// Bands and channels are paired by number, so files that name the same ones in another order would
// be mixed up. Other names are no such sign: they often hold a scene's date.
absl::Status CheckOrderOfBands(const JoinedVariable& joined) {
  for (const auto& [dim, attribute] :
       {std::pair("band", "long_name"), std::pair("c", "channel_names")}) {
    if (IsJoined(joined, dim) || std::ranges::count(joined.variables[0]->dims, dim) == 0) continue;
    const auto names_in = [&joined, name = attribute](size_t file) -> format::Json {
      return format::Member(
          format::ParseJson(joined.variables[file]->attrs_json).value_or(format::Json()), name);
    };
    const auto sorted = [](const format::Json& names) {
      std::multiset<std::string> texts;
      for (const format::Json& name : names) texts.insert(format::DumpJson(name));
      return texts;
    };
    const format::Json first = names_in(0);
    const auto& parts = joined.files.parts();
    for (size_t file = 1; first.is_array() && file < parts.size(); ++file) {
      const format::Json names = names_in(file);
      if (!names.is_array() || names == first || sorted(names) != sorted(first)) continue;
      return Disagreement(parts[file], Quoted(dim) + " in the order", format::Shown(names),
                          parts[0], format::Shown(first));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<std::string>> CheckCoordinates(
    const JoinedVariable& joined, std::map<std::string, absl::Status>& earlier) {
  TENFOLD_RETURN_IF_ERROR(CheckOrderOfBands(joined));
  std::vector<std::string> auxiliaries;
  for (const std::string& dim : joined.variables[0]->dims) {
    if (!IsJoined(joined, dim))
      TENFOLD_RETURN_IF_ERROR(joined.files.CheckSameCoordinate(joined.name, dim));
  }
  for (size_t file = 0; file < joined.files.parts().size(); ++file) {
    if (file > 0 && joined.variables[file]->attrs_json == joined.variables[file - 1]->attrs_json)
      continue;
    for (std::string& named : NamesInAttribute(joined.variables[file]->attrs_json, "coordinates")) {
      if (std::ranges::count(auxiliaries, named) == 0) auxiliaries.push_back(std::move(named));
    }
  }
  TENFOLD_RETURN_IF_ERROR(AddSelfDeclared(joined, auxiliaries));
  std::string context = absl::StrCat(std::string(format::ParentName(joined.name)), "\n");
  for (const JoinedDimension& dimension : joined.dimensions) context += dimension.name + "\n";
  for (const std::string& auxiliary : auxiliaries) {
    if (IsJoined(joined, auxiliary) ||
        std::ranges::count(joined.variables[0]->dims, auxiliary) != 0)
      continue;
    const auto [check, is_new] = earlier.try_emplace(context + auxiliary);
    if (is_new) check->second = CheckAuxiliary(joined, auxiliary);
    TENFOLD_RETURN_IF_ERROR(check->second);
  }
  return auxiliaries;
}

}  // namespace tenfold::source
