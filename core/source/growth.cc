#include "tenfold/core/source/growth.h"

#include <algorithm>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "tenfold/core/cache/digest.h"

namespace tenfold::source {
namespace {

constexpr char kGrowthMark = '_';

std::string SuffixAt(const format::Variable& variable, const Dims& shape) {
  const cache::Digest rest = cache::DigestOf(variable.encoding, variable.attrs_json, variable.dims,
                                             variable.array.dtype());
  const std::string mark(1, kGrowthMark);
  return absl::StrCat(mark, absl::Hex(rest[0]), mark, absl::StrJoin(shape, "x"));
}

}  // namespace

std::string GrowthSuffix(const format::Variable& variable) {
  return variable.objects != nullptr ? SuffixAt(variable, variable.array.shape()) : "";
}

std::string_view WithoutGrowthSuffix(std::string_view version) {
  return version.substr(0, version.find(kGrowthMark));
}

std::optional<Dims> ShapeBeforeGrowth(const format::Variable& variable, std::string_view version) {
  const Dims& now = variable.array.shape();
  const std::vector<std::string> extents = absl::StrSplit(
      std::string(version.substr(version.rfind(kGrowthMark) + 1)), absl::MaxSplits('x', kMaxRank));
  if (variable.objects == nullptr || extents.size() != now.size()) return std::nullopt;
  Dims then(now.size());
  for (size_t axis = 0; axis < now.size(); ++axis) {
    if (!absl::SimpleAtoi(extents[axis], &then[axis]) || then[axis] < 0 || then[axis] > now[axis]) {
      return std::nullopt;
    }
  }
  if (then == now || !version.ends_with(SuffixAt(variable, then))) return std::nullopt;
  return then;
}

}  // namespace tenfold::source
