// One tile of input as the states see it: its values, with the missing ones replaced by whatever
// each state ignores, and the place of each element within its group. Used by one thread.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "tenfold/core/graph/missing_rule.h"
#include "tenfold/core/simd/float_sum.h"
#include "tenfold/core/tensor/walk.h"

namespace tenfold::ops {

using graph::BitsOfHighest;
using graph::BitsOfLowest;
using graph::BitsOfOne;
using simd::Buffer;
using simd::Summary;
using simd::Tile;

// States see a complex tile as two real ones. A real tile has only the first.
enum class Part : uint8_t { kReal, kImag };

// The real dtype that states work on. Bools reach them as the uint8 values 0 and 1.
constexpr DType WorkingDType(DType input) {
  return input == DType::kBool ? DType::kUint8 : RealPartOf(input);
}

// The operands that states read. Masks and labels are dealt with before they see a tile.
enum class Role : uint8_t { kValues, kSecond, kWeights };
inline constexpr size_t kRoles = 3;

// A thread's scratch memory. A state may use it until its Update returns.
struct Workspace {
  Buffer summary;
  Buffer parameters;
  std::array<Buffer, 2> converted;
  // What exact sums have learned from earlier tiles. It affects their speed, never their value.
  simd::BitRange expected_range = {.low = 1, .high = 0};
  int tiles_since_narrowed = 0;
  int direct_sum_failures = 0;
  int direct_sum_pause = 0;

 private:
  friend class Batch;
  std::array<Buffer, kRoles + 1> parts_;
  std::array<Buffer, kRoles + 1> filled_;
  Buffer missing_;
  Buffer counts_;
  Buffer lane_counts_;
};

// What all the tiles of a sweep have in common.
struct TileFormat {
  std::array<DType, kRoles> dtypes;
  // Values that are missing, beside those under the mask. Only lone real values have any.
  std::vector<simd::BitPattern> patterns;
  bool only_nan = false;  // The patterns match NaN and nothing else.
};

// The same elements of each operand, and a bool that says each is missing. Absent ones have no
// data.
struct Tiles {
  std::array<Tile, kRoles> operands;
  Tile mask;
};

// Where a tile's elements lie in their groups. Indices rise with the position in the tile.
struct Indices {
  const Walk* walk;
  int64_t first;
  // A folded tile has this many consecutive elements of each of `groups` groups side by side.
  int64_t fold = 1;
  int64_t groups = 1;
  const int64_t* listed = nullptr;  // If set, the walk's number for each position.

  [[nodiscard]] int64_t At(int64_t column, int64_t position) const {
    if (listed != nullptr) return walk->At(listed[position]);
    return walk->At(first + (fold == 1 ? position : position * fold + column / groups));
  }
  // Whether they are walk->step() apart in every group, over that many positions.
  [[nodiscard]] bool AreEven(int64_t depth) const {
    return fold == 1 && listed == nullptr && walk->IsOneRun({first, depth});
  }
};

// Where a tile's groups lie in the result.
struct Places {
  const Walk* walk;
  Range groups;        // A folded tile has them several times over.
  int64_t offset = 0;  // That of their label.

  [[nodiscard]] int64_t At(int64_t column) const {
    return offset + walk->At(groups.first + column % groups.count);
  }
};

class Batch {
 public:
  // What the arguments point to outlives the batch.
  Batch(const TileFormat& format, const Tiles& tiles, Indices indices, Places places, bool is_whole,
        Workspace& workspace);

  [[nodiscard]] int64_t groups() const { return parts_[0].groups(); }
  [[nodiscard]] int64_t depth() const { return parts_[0].depth(); }
  [[nodiscard]] bool by_rows() const { return parts_[0].by_rows; }
  [[nodiscard]] bool may_miss() const { return mask_.data != nullptr || !format_.patterns.empty(); }
  [[nodiscard]] DType dtype(Role role) const {
    return WorkingDType(format_.dtypes[static_cast<size_t>(role)]);
  }
  [[nodiscard]] int64_t Place(int64_t group) const { return places_.At(group); }
  [[nodiscard]] const Indices& indices() const { return indices_; }
  // Whether it has all of its groups' elements, and their states will only be rounded to results.
  [[nodiscard]] bool is_whole() const { return is_whole_; }
  [[nodiscard]] Workspace& workspace() const { return workspace_; }

  // The part in its working dtype, with the bits `filler` where any operand is missing. The tile
  // lasts until the next call for the same role and part.
  Tile Values(Role role, Part part, uint64_t filler);
  Tile Values(Part part, uint64_t filler) { return Values(Role::kValues, part, filler); }

  // How many elements of each group are present, or null if none can be missing.
  const int64_t* Counts();

  // Where NaNs alone are missing, a kernel can skip them in the tile as it is, which saves writing
  // another. Its state then passes on what it has counted, in whole numbers of any type.
  [[nodiscard]] bool misses_only_nan() const { return format_.only_nan && mask_.data == nullptr; }
  [[nodiscard]] const Tile& unfilled() const { return parts_[0]; }
  template <typename T>
  void SetCounts(const T* counts) {
    if (counts_ != nullptr) return;
    counts_ = workspace_.counts_.Reserve<int64_t>(groups());
    CopyCounts(counts, groups(), counts_);
  }

  // A byte for each element, which is nonzero if that is missing. Precondition: may_miss().
  const Tile& Missing();

  // For complex input only.
  [[nodiscard]] bool IsMissing(int64_t group, int64_t position) const {
    return mask_.data != nullptr && mask_.At<uint8_t>(group, position) != 0;
  }

 private:
  template <typename T>
  TENFOLD_VECTORIZED static void CopyCounts(const T* from, int64_t count, int64_t* __restrict to) {
    for (int64_t i = 0; i < count; ++i) to[i] = static_cast<int32_t>(from[i]);
  }
  template <typename T>
  void SplitComplex();

  const TileFormat& format_;
  std::array<Tile, kRoles + 1> parts_;  // By role, and then the values' imaginary parts.
  Tile mask_;
  Tile missing_;  // The mask and the patterns' matches together, once that is asked for.
  Indices indices_;
  Places places_;
  bool is_whole_;
  Workspace& workspace_;

  std::array<Tile, kRoles + 1> filled_;
  std::array<std::optional<uint64_t>, kRoles + 1> fillers_;
  int64_t* counts_ = nullptr;
};

}  // namespace tenfold::ops
