// One side of a contraction, read a panel at a time as the factors of each sum.
#pragma once

#include <deque>
#include <map>

#include "tenfold/core/graph/evaluator.h"
#include "tenfold/core/simd/panel.h"
#include "tenfold/core/tile/contraction.h"

namespace tenfold::engine {

// A panel and its memory.
class OwnedPanel : public simd::Panel {
 public:
  static int64_t BytesFor(int64_t lanes);

  // Makes it ready to be written.
  simd::Panel& WithLanes(int64_t count);

 private:
  std::shared_ptr<std::byte> memory_;
};

// A panel that can be cut into slices with fewer bits, whose products are exact. That is the
// error-free splitting of Ozaki, Ogita, Oishi and Rump, "Error-free transformations of matrix
// multiplication by using fast routines of matrix multiplication and its applications" (2012).
class SidePiece {
 public:
  static constexpr int kMostSlices = 6;

  [[nodiscard]] const simd::Panel& whole() const { return whole_; }
  simd::Panel& Rewrite(int64_t lanes);

  // Panels of at most `bits` bits that add up to the whole, or none if that takes too many.
  absl::InlinedVector<const simd::Panel*, kMostSlices> Slices(int bits);

 private:
  OwnedPanel whole_;
  std::deque<OwnedPanel> slices_;  // The first is the last rest, and the others are heads.
  int slice_count_ = 0;
  int slice_bits_ = 0;
};

// Pieces that add up to a product of operands, with zeros for what is missing or NaN.
using Pieces = absl::InlinedVector<SidePiece*, 4>;

// How a side's tiles are found in a block. It is immutable.
class SideSource {
 public:
  // `positions` has the reduced axes in the order in which they are walked, outermost first. If it
  // is empty, that is the order of this side's memory.
  SideSource(const Plan& plan, const Contraction::Side& side, Dims positions);

  // For each of the evaluator's tensors: the lanes of `box` as groups, and all the positions.
  [[nodiscard]] std::vector<graph::Addressing> AddressingOf(const graph::Box& box) const;
  [[nodiscard]] const TensorView& lead() const { return *evaluator.tensors()[lead_index]; }

  const Plan& plan;
  const Contraction::Side& side;
  const Operands roots;  // The side's operands, with bools as 0 and 1.
  const graph::Evaluator evaluator;
  const size_t lead_index;
  const Dims axes;  // The side's, in the order in which lanes are numbered.
  const Dims positions;
};

// Reads the side's lanes in one box. One thread at a time may use it.
class SideReader {
 public:
  SideReader(const SideSource& source, const graph::Box& box);

  // An upper bound on its panels, for reads of so many lanes.
  static int64_t BytesFor(const Plan& plan, const Contraction::Side& side, unsigned sums,
                          int64_t lanes);

  // Has the next Read fetch these elements into the cache, for the one after it.
  void Prefetch(Range lanes, Range positions);
  // Elements at other positions than the `needed` ones are taken for 0. False if there is an
  // infinity, or a magnitude so great or small that products might not be exact.
  absl::StatusOr<bool> Read(Range lanes, Range positions, const simd::Positions& needed);

  // These are of the last Read.

  [[nodiscard]] int64_t lanes() const { return lanes_; }
  [[nodiscard]] bool has_missing() const { return has_missing_; }
  [[nodiscard]] const simd::LanePositions& present() const { return present_; }
  // Those that are present, and that no weight of 0 hides.
  [[nodiscard]] simd::Positions Counted(int64_t lane) const;
  [[nodiscard]] bool HasNans(const Powers& powers) const;
  [[nodiscard]] simd::Positions NansOf(const Powers& powers, int64_t lane) const;
  // Precondition: some power is not 0.
  const Pieces& FactorOf(Powers powers);

  // A single lane with 1 at the `usual` positions; and what each lane's presence, as 0 or 1, adds
  // to that.
  SidePiece& UsualPresence(const simd::Positions& usual);
  SidePiece& PresenceBeyond(const simd::Positions& usual);

 private:
  struct Operand {
    SidePiece piece;
    bool has_nans = false;
    simd::LanePositions nans;
    simd::Buffer converted;
  };
  struct Factor {
    bool is_made = false;
    Pieces pieces;
    std::deque<SidePiece> room;
  };

  bool Load(size_t role, const simd::Positions& needed);

  const SideSource& source_;
  const std::vector<graph::Addressing> addressing_;
  graph::Evaluator::Scratch scratch_;
  simd::Tile next_;
  int64_t lanes_ = 0;
  bool has_missing_ = false;
  simd::LanePositions present_;
  std::array<std::unique_ptr<Operand>, ops::kRoles> operands_;  // Null for the other side's.
  std::map<Powers, Factor> factors_;
  SidePiece usual_;
  SidePiece beyond_;
};

}  // namespace tenfold::engine
