// Panels: the operands of a matrix product, packed as doubles for its kernel (panel_product.h).
//
// A panel has a line for each of some positions along the summed axes, and a lane for each row, or
// each column, of the product. The pass that writes one also measures it: the magnitudes bound the
// kernel's rounding errors, and the positions of the nonzero elements let it skip the others.
#pragma once

#include <array>
#include <bit>

#include "tenfold/core/simd/tile.h"

namespace tenfold::simd {

inline constexpr int64_t kPanelDepth = 256;
inline constexpr int64_t kMostPanelLanes = 192;
inline constexpr int64_t kLanePadding = kVectorBytes / sizeof(double);
inline constexpr size_t kPositionWords = kPanelDepth / 64;

// A bit for each position of a panel.
struct Positions {
  static Positions First(int64_t count) {
    Positions first;
    for (uint64_t& word : first.words) {
      word = count >= 64 ? ~uint64_t{0} : (uint64_t{1} << std::max<int64_t>(count, 0)) - 1;
      count -= 64;
    }
    return first;
  }

  friend Positions operator&(Positions a, const Positions& b) {
    for (size_t i = 0; i < kPositionWords; ++i) a.words[i] &= b.words[i];
    return a;
  }
  friend Positions operator|(Positions a, const Positions& b) {
    for (size_t i = 0; i < kPositionWords; ++i) a.words[i] |= b.words[i];
    return a;
  }
  [[nodiscard]] Positions Without(const Positions& other) const {
    Positions rest = *this;
    for (size_t i = 0; i < kPositionWords; ++i) rest.words[i] &= ~other.words[i];
    return rest;
  }
  [[nodiscard]] bool empty() const {
    uint64_t any = 0;
    for (const uint64_t word : words) any |= word;
    return any == 0;
  }
  [[nodiscard]] int count() const {
    int total = 0;
    for (const uint64_t word : words) total += std::popcount(word);
    return total;
  }

  std::array<uint64_t, kPositionWords> words{};
};

// Positions for each lane, stored so that a vector holds one word of several lanes.
struct LanePositions {
  [[nodiscard]] Positions operator[](int64_t lane) const {
    Positions positions;
    for (size_t i = 0; i < kPositionWords; ++i) positions.words[i] = words[i][lane];
    return positions;
  }
  // Gives each lane `positions_of(lane)`, and the padding none.
  template <typename Function>
  void Assign(int64_t lanes, const Function& positions_of) {
    for (int64_t lane = 0; lane < RoundUp(lanes, kLanePadding); ++lane) {
      const Positions positions = lane < lanes ? positions_of(lane) : Positions();
      for (size_t i = 0; i < kPositionWords; ++i) words[i][lane] = positions.words[i];
    }
  }
  [[nodiscard]] Positions Union(int64_t lanes) const {
    Positions all;
    for (int64_t lane = 0; lane < lanes; ++lane) all = all | (*this)[lane];
    return all;
  }

  std::array<std::array<uint64_t, kMostPanelLanes>, kPositionWords> words;
};

struct Panel {
  // In doubles. An odd number of cache lines spreads the lines over the cache's sets.
  static constexpr int64_t PitchFor(int64_t lanes) {
    return (CeilDiv(lanes, kLanePadding) | 1) * kLanePadding;
  }

  // The owner sets these three. Lanes are padded with zeros.
  double* values = nullptr;
  int64_t pitch = 0;
  int64_t lanes = 0;

  Positions used;  // The other lines stand for zeros, and may hold anything.
  LanePositions nonzero;
  std::array<double, kMostPanelLanes> greatest;  // Of each lane's magnitudes,
  std::array<double, kMostPanelLanes> norm;      // and their sum.
  int64_t nonzero_count = 0;
  bool is_finite = true;  // If not, the measures mean nothing.
  // The elements are multiples of 2^low that are below 2^high. Those of any one lane are integers
  // of at most `bits` bits, times a power of two.
  int low = 0;
  int high = 0;
  int bits = 0;
};

// These take a tile by columns, with a column for each lane.

// The nonzero bytes of a tile of bools, or the NaNs of one of float32 or float64.
void FindInLanes(const Tile& tile, int64_t element_size, LanePositions& found);
// The `kept` elements of a tile of float32 or float64, and zeros for the others.
void LoadPanel(const Tile& tile, int64_t element_size, const LanePositions& kept, Panel& out);

// At the `marked` positions -1 if they are `negative` and otherwise 1, and elsewhere 0.
void MarkPanel(const LanePositions& marked, const Positions& negative, Panel& out);

// The elements' rounded products, and unless `errors` is null what the rounding lost.
// Precondition: no product is near overflow or underflow.
void MultiplyPanels(const Panel& a, const Panel& b, Panel& products, Panel* errors);

// Cuts each lane's elements, on one grid, into a head of at most `bits` bits and the rest. `rest`
// may be `whole`.
void SplitPanel(const Panel& whole, int bits, Panel& head, Panel& rest);

}  // namespace tenfold::simd
