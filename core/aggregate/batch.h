// One tile of input as the states see it: its values, with the missing ones replaced by whatever
// each state ignores, and the place of each element within its group. Used by one thread.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "tenfold/core/plan/plan.h"
#include "tenfold/core/simd/fill.h"
#include "tenfold/core/simd/float_sum.h"
#include "tenfold/core/tensor/walk.h"

namespace tenfold::ops {

using simd::Buffer;
using simd::Summary;
using simd::Tile;

// States see a complex tile as two real ones. A real tile has only the first.
enum class Part : uint8_t { kReal, kImag };

// The real dtype that states work on. Bools reach them as the uint8 values 0 and 1.
constexpr DType WorkingDType(DType input) {
  return input == DType::kBool ? DType::kUint8 : RealPartOf(input);
}

// The bits of values that leave an op's result unchanged, in a working dtype.
uint64_t BitsOfOne(DType dtype);
uint64_t BitsOfLowest(DType dtype);
uint64_t BitsOfHighest(DType dtype);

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
  std::array<Buffer, 2> parts_;
  std::array<Buffer, 2> filled_;
  Buffer mask_;
  Buffer counts_;
  Buffer lane_counts_;
};

// A plan's missing values, in the form that Batch tests for.
struct MissingRule {
  explicit MissingRule(const Plan& plan);

  bool only_nan = false;                      // Of real input.
  std::vector<simd::BitPattern> patterns;     // For real input.
  const MissingPlan* complex_plan = nullptr;  // For complex input.
};

// Where a tile's elements lie in their groups. Indices rise with the position in the tile.
struct Indices {
  const Walk* walk;
  int64_t first;
  // A folded tile has this many consecutive elements of each of `groups` groups side by side.
  int64_t fold = 1;
  int64_t groups = 1;

  [[nodiscard]] int64_t At(int64_t column, int64_t position) const {
    return walk->At(first + (fold == 1 ? position : position * fold + column / groups));
  }
};

class Batch {
 public:
  // `mask` has the shape of `tile`. All arguments outlive the batch.
  Batch(DType dtype, const Tile& tile, const std::optional<Tile>& mask, const MissingRule& rule,
        Indices indices, bool is_whole, Workspace& workspace);

  [[nodiscard]] int64_t groups() const { return parts_[0].groups(); }
  [[nodiscard]] int64_t depth() const { return parts_[0].depth(); }
  [[nodiscard]] bool by_rows() const { return parts_[0].by_rows; }
  [[nodiscard]] bool may_miss() const { return mask_ || !patterns_.empty(); }
  [[nodiscard]] const Indices& indices() const { return indices_; }
  // Whether it has all of its groups' elements, and their states will only be rounded to results.
  [[nodiscard]] bool is_whole() const { return is_whole_; }
  [[nodiscard]] Workspace& workspace() const { return workspace_; }

  // The part in the working dtype, with the bits `filler` for missing elements. The tile lasts
  // until the next call for the same part.
  Tile Values(Part part, uint64_t filler);

  // How many elements of each group are present, or null if none can be missing.
  const int64_t* Counts();

  // Where NaNs alone are missing, a kernel can skip them in the tile as it is, which saves writing
  // another. Its state then passes on what it has counted, in whole numbers of any type.
  [[nodiscard]] bool misses_only_nan() const { return misses_only_nan_; }
  [[nodiscard]] const Tile& unfilled() const { return parts_[0]; }
  template <typename T>
  void SetCounts(const T* counts) {
    if (counts_ != nullptr) return;
    counts_ = workspace_.counts_.Reserve<int64_t>(groups());
    CopyCounts(counts, groups(), counts_);
  }

  // For complex input only.
  [[nodiscard]] bool IsMissing(int64_t group, int64_t position) const {
    return mask_ && mask_->At<uint8_t>(group, position) != 0;
  }

 private:
  template <typename T>
  TENFOLD_VECTORIZED static void CopyCounts(const T* from, int64_t count, int64_t* __restrict to) {
    for (int64_t i = 0; i < count; ++i) to[i] = static_cast<int32_t>(from[i]);
  }
  template <typename T>
  void SplitComplex(const Tile& tile, const MissingPlan* missing);

  int64_t element_size_;
  std::array<Tile, 2> parts_;
  std::optional<Tile> mask_;
  std::span<const simd::BitPattern> patterns_;
  bool misses_only_nan_;
  Indices indices_;
  bool is_whole_;
  Workspace& workspace_;

  std::array<Tile, 2> filled_;
  std::array<std::optional<uint64_t>, 2> fillers_;
  int64_t* counts_ = nullptr;
};

}  // namespace tenfold::ops
