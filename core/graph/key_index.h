// Finds elements in a list, for the steps "isin" and "index_in".
#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "tenfold/core/graph/array.h"
#include "tenfold/core/simd/tile.h"

namespace tenfold::graph {

// Whether the step's second input is a list, which does not broadcast.
inline bool TakesList(std::string_view function) {
  return function == "isin" || function == "index_in";
}

// The position in `list` of the first entry that equals each of the values, or -1, as int32. The
// list is read now, so it must be in memory. Precondition: the values have no mask.
absl::StatusOr<std::shared_ptr<const Node>> PositionsIn(const std::shared_ptr<const Node>& values,
                                                        const std::shared_ptr<const Node>& list,
                                                        std::string_view field);

// A key is an element's 4 or 8 bytes, read as a signed integer. A few keys are compared in turn,
// keys that lie close together index a table, and any others are hashed. Immutable and thread-safe.
class KeyIndex {
 public:
  using Entry = std::pair<int64_t, int32_t>;  // A key and its position.

  // The most that PositionsIn takes for a list of that length.
  static int64_t BytesFor(int64_t entries);

  // Of equal keys, the first counts.
  KeyIndex(std::vector<Entry> entries, int64_t key_size);

  // Its entries, in an order that depends only on them. Nothing if there are more than `most`.
  [[nodiscard]] std::optional<std::vector<Entry>> Entries(size_t most) const;

  // Writes each key's position, or -1.
  void Find(const simd::Tile& keys, const simd::StagedTile& out) const;

 private:
  template <typename Key>
  void FindAs(const simd::Tile& keys, const simd::StagedTile& out) const;

  int64_t key_size_;
  std::vector<Entry> few_;  // Last first.
  int64_t least_ = 0;
  std::vector<int32_t> table_;  // From `least_` on, and then a -1 for every other key.
  absl::flat_hash_map<int64_t, int32_t> hashed_;
};

}  // namespace tenfold::graph
