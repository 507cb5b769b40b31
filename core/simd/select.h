// Kernels that find keys by their rank, or sort them. Key is int32_t or int64_t. Thread-safe.
#pragma once

#include <span>

#include "tenfold/core/numeric/int128.h"
#include "tenfold/core/simd/tile.h"

namespace tenfold::simd {

// Chooses pivots and samples. They decide how soon a rank is found, never what is found, and they
// differ on every run so that no input is always slow.
class Dice {
 public:
  static Dice& OfThisThread();

  int64_t Below(int64_t limit) {
    state_ = state_ * 0xd1342543de82ef95 + 1;
    return static_cast<int64_t>(Uint128{state_} * static_cast<uint64_t>(limit) >> 64);
  }

 private:
  explicit Dice(uint64_t seed) : state_(seed) {}
  uint64_t state_;
};

struct Sifted {
  int64_t below;
  int64_t kept;
};

// Each array has an entry for each column of a tile, and at least a vector's worth.
template <typename Key>
struct RankedColumns {
  const Key* ranks;
  Key* found;
  Key* next;  // At the rank after, if the column has it. May be null.
  Key* greatest;
};

template <typename Key>
struct SelectKernels {
  static const SelectKernels& Get();  // Those of the SIMD target in use.

  // Copies the keys from `low` to `high`, both included, and counts the lesser ones. `kept` has
  // room for all the keys, and may be where they are. Precondition: low <= high.
  Sifted (*sift)(std::span<const Key> keys, Key low, Key high, Key* kept);

  // Writes the key that sorting would put at each of `ranks`, which do not fall. Overwrites `keys`,
  // and as many at `scratch`.
  void (*at_ranks)(std::span<Key> keys, Key* scratch, std::span<const int64_t> ranks,
                   int64_t* found);

  // The same for a rank in each column of a tile, a column to a lane.
  void (*in_columns)(const Tile& keys, const RankedColumns<Key>& columns);

  // Writes the greatest of keys i, i + size, i + 2 size... to maxima[i], leaving out a last
  // incomplete round. Precondition: `maxima` is whole vectors, and no longer than `keys`.
  void (*maxima)(std::span<const Key> keys, std::span<Key> maxima);

  // Writes the positions, in order, of the keys above `bound` and of the first `ties` that equal
  // it. Returns how many there are. `positions` has room for all.
  int64_t (*above)(std::span<const Key> keys, Key bound, int64_t ties, int32_t* positions);

  // Sorts the keys, and overwrites as many at `scratch`.
  void (*sort)(std::span<Key> keys, Key* scratch);
};

}  // namespace tenfold::simd
