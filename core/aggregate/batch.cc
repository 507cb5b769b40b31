#include "tenfold/core/aggregate/batch.h"

#include <bit>
#include <cmath>
#include <complex>
#include <limits>

namespace tenfold::ops {
namespace {

uint64_t BitsOf(const Element& element) {
  uint64_t bits = 0;
  std::memcpy(&bits, element.data(), sizeof(bits));
  return bits;
}

uint64_t SignBit(DType dtype) { return uint64_t{1} << (8 * SizeOf(dtype) - 1); }
uint64_t AllBits(DType dtype) { return 2 * SignBit(dtype) - 1; }

// Adds patterns for the values from `first` to `last`, which are in order and not NaN.
void AddRange(DType dtype, uint64_t first, uint64_t last, std::vector<simd::BitPattern>& patterns) {
  const uint64_t all = AllBits(dtype);
  const uint64_t sign = SignBit(dtype);
  if (!IsFloat(dtype) || (first & sign) == 0) {
    patterns.push_back({all, first, (last - first) & all});
  } else if ((last & sign) != 0) {
    patterns.push_back({all, last, first - last});
  } else {
    patterns.push_back({all, sign, first - sign});
    patterns.push_back({all, 0, last});
  }
}

// The next value above `bits`, or below it. The two zeros count as one value.
uint64_t Neighbour(DType dtype, uint64_t bits, bool above) {
  const uint64_t sign = SignBit(dtype);
  if (!IsFloat(dtype)) return (above ? bits + 1 : bits - 1) & AllBits(dtype);
  if ((bits & ~sign) == 0) return above ? 1 : sign | 1;
  return above == ((bits & sign) == 0) ? bits + 1 : bits - 1;
}

}  // namespace

uint64_t BitsOfOne(DType dtype) { return BitsOf(*ToElement(int64_t{1}, dtype)); }

uint64_t BitsOfHighest(DType dtype) {
  if (IsFloat(dtype)) return BitsOf(*ToElement(std::numeric_limits<double>::infinity(), dtype));
  return KindOf(dtype) == DTypeKind::kSigned ? SignBit(dtype) - 1 : AllBits(dtype);
}

uint64_t BitsOfLowest(DType dtype) {
  if (IsFloat(dtype)) return BitsOfHighest(dtype) | SignBit(dtype);
  return KindOf(dtype) == DTypeKind::kSigned ? SignBit(dtype) : 0;
}

MissingRule::MissingRule(const Plan& plan) {
  if (!plan.missing) return;
  const MissingPlan& missing = *plan.missing;
  if (IsComplex(plan.dtype)) {
    complex_plan = &missing;
    return;
  }
  const DType dtype = WorkingDType(plan.dtype);
  const uint64_t magnitude = SignBit(dtype) - 1;
  const uint64_t lowest = BitsOfLowest(dtype);
  const uint64_t highest = BitsOfHighest(dtype);
  if (missing.nan && IsFloat(dtype)) {
    patterns.push_back({magnitude, highest + 1, magnitude - highest - 1});
  }
  for (const Element& value : missing.fill_values) {
    const bool is_float_zero = IsFloat(dtype) && (BitsOf(value) & magnitude) == 0;
    patterns.push_back(is_float_zero ? simd::BitPattern{magnitude, 0, 0}
                                     : simd::BitPattern{AllBits(dtype), BitsOf(value), 0});
  }
  if (missing.valid_min && BitsOf(*missing.valid_min) != lowest) {
    AddRange(dtype, lowest, Neighbour(dtype, BitsOf(*missing.valid_min), false), patterns);
  }
  if (missing.valid_max && BitsOf(*missing.valid_max) != highest) {
    AddRange(dtype, Neighbour(dtype, BitsOf(*missing.valid_max), true), highest, patterns);
  }
  only_nan = missing.nan && IsFloat(dtype) && patterns.size() == 1;
}

Batch::Batch(DType dtype, const Tile& tile, const std::optional<Tile>& mask,
             const MissingRule& rule, Indices indices, bool is_whole, Workspace& workspace)
    : element_size_(SizeOf(WorkingDType(dtype))),
      parts_{tile},
      mask_(mask),
      patterns_(rule.patterns),
      misses_only_nan_(rule.only_nan && !mask),
      indices_(indices),
      is_whole_(is_whole),
      workspace_(workspace) {
  if (dtype == DType::kBool) {
    parts_[0] = simd::MapTile<uint8_t, uint8_t>(tile, workspace.parts_[0],
                                                [](uint8_t x, int64_t) { return x != 0; });
  } else if (dtype == DType::kComplex64) {
    SplitComplex<float>(tile, rule.complex_plan);
  } else if (dtype == DType::kComplex128) {
    SplitComplex<double>(tile, rule.complex_plan);
  }
}

// An element is missing as a whole, so every reason for that goes into the mask.
template <typename T>
void Batch::SplitComplex(const Tile& tile, const MissingPlan* missing) {
  using Pair = std::array<T, 2>;
  parts_[0] =
      simd::MapTile<Pair, T>(tile, workspace_.parts_[0], [](Pair z, int64_t) { return z[0]; });
  parts_[1] =
      simd::MapTile<Pair, T>(tile, workspace_.parts_[1], [](Pair z, int64_t) { return z[1]; });
  if (missing == nullptr) return;
  const simd::StagedTile mask(tile, 1, workspace_.mask_);
  for (int64_t line = 0; line < tile.lines; ++line) {
    for (int64_t column = 0; column < tile.length; ++column) {
      const auto z = tile.Cell<Pair>(line, column);
      bool is_missing = mask_ && mask_->Cell<uint8_t>(line, column) != 0;
      is_missing |= missing->nan && std::isunordered(z[0], z[1]);
      for (const Element& element : missing->fill_values) {
        Pair fill;
        std::memcpy(&fill, element.data(), sizeof(fill));
        is_missing |= z == fill;
      }
      mask.Line<bool>(line)[column] = is_missing;
    }
  }
  mask_ = mask.tile;
}

Tile Batch::Values(Part part, uint64_t filler) {
  const auto p = static_cast<size_t>(part);
  if (!may_miss()) return parts_[p];
  if (fillers_[p] != filler) {
    counts_ = workspace_.counts_.Reserve<int64_t>(groups());
    filled_[p] = simd::FillMissing(parts_[p], element_size_, {patterns_, mask_ ? &*mask_ : nullptr},
                                   filler, workspace_.filled_[p], workspace_.lane_counts_, counts_);
    fillers_[p] = filler;
  }
  return filled_[p];
}

const int64_t* Batch::Counts() {
  if (counts_ == nullptr) Values(Part::kReal, 0);
  return counts_;
}

}  // namespace tenfold::ops
