#include "tenfold/core/aggregate/batch.h"

namespace tenfold::ops {

Batch::Batch(const TileFormat& format, const Tiles& tiles, Indices indices, Places places,
             bool is_whole, Workspace& workspace)
    : format_(format),
      parts_{tiles.operands[0], tiles.operands[1], tiles.operands[2]},
      mask_(tiles.mask),
      indices_(indices),
      places_(places),
      is_whole_(is_whole),
      workspace_(workspace) {
  for (size_t role = 0; role < kRoles; ++role) {
    if (format.dtypes[role] != DType::kBool || parts_[role].data == nullptr) continue;
    parts_[role] = simd::MapTile<uint8_t, uint8_t>(parts_[role], workspace.parts_[role],
                                                   [](uint8_t x, int64_t) { return x != 0; });
  }
  if (format.dtypes[0] == DType::kComplex64) SplitComplex<float>();
  if (format.dtypes[0] == DType::kComplex128) SplitComplex<double>();
}

template <typename T>
void Batch::SplitComplex() {
  using Parts = std::array<T, 2>;
  parts_[kRoles] = simd::MapTile<Parts, T>(parts_[0], workspace_.parts_[kRoles],
                                           [](Parts z, int64_t) { return z[1]; });
  parts_[0] = simd::MapTile<Parts, T>(parts_[0], workspace_.parts_[0],
                                      [](Parts z, int64_t) { return z[0]; });
}

Tile Batch::Values(Role role, Part part, uint64_t filler) {
  const size_t p = part == Part::kImag ? kRoles : static_cast<size_t>(role);
  if (!may_miss()) return parts_[p];
  if (fillers_[p] != filler) {
    counts_ = workspace_.counts_.Reserve<int64_t>(groups());
    filled_[p] = simd::FillMissing(parts_[p], SizeOf(dtype(role)),
                                   {format_.patterns, mask_.data != nullptr ? &mask_ : nullptr},
                                   filler, workspace_.filled_[p], workspace_.lane_counts_, counts_);
    fillers_[p] = filler;
  }
  return filled_[p];
}

const Tile& Batch::Missing() {
  if (format_.patterns.empty()) return mask_;
  if (missing_.data != nullptr) return missing_;
  const simd::StagedTile matches(parts_[0], 1, workspace_.missing_);
  simd::MatchPatterns(parts_[0], SizeOf(dtype(Role::kValues)), format_.patterns, matches);
  const Tile mask = mask_;
  for (int64_t line = 0; mask.data != nullptr && line < mask.lines; ++line) {
    auto* __restrict missing = matches.Line<uint8_t>(line);
    for (int64_t i = 0; i < mask.length; ++i) missing[i] |= mask.Cell<uint8_t>(line, i);
  }
  return missing_ = matches.tile;
}

const int64_t* Batch::Counts() {
  if (counts_ == nullptr) Values(Part::kReal, 0);
  return counts_;
}

}  // namespace tenfold::ops
