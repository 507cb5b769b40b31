#include "tenfold/core/ops/keyed_elements.h"

#include <algorithm>
#include <bit>

#include "tenfold/core/simd/convert.h"
#include "tenfold/core/simd/select.h"

namespace tenfold::ops {
namespace {

template <typename Key>
void SortKeys(Key* keys, int64_t count, void* scratch) {
  simd::SelectKernels<Key>::Get().sort({keys, static_cast<size_t>(count)},
                                       static_cast<Key*>(scratch));
}

// The kernel sorts bare keys, so each element's number goes into the low bits of a word, under as
// many of its key's leading bits as fit. Words that tie in those are then put in order one by one.
void SortWithWeights(const KeyedElements& elements, std::byte* scratch) {
  const int64_t count = elements.count;
  auto* keys = elements.Keys<int64_t>();
  auto* words = reinterpret_cast<int64_t*>(scratch);
  int64_t* spare = words + count;
  int64_t least = keys[0];
  int64_t greatest = keys[0];
  for (int64_t i = 0; i < count; ++i) {
    least = std::min(least, keys[i]);
    greatest = std::max(greatest, keys[i]);
  }
  const auto above_least = [least](int64_t key) {
    return static_cast<uint64_t>(key) - static_cast<uint64_t>(least);
  };
  const int number_bits = std::bit_width(static_cast<uint64_t>(count - 1));
  const int dropped = std::max<int>(std::bit_width(above_least(greatest)) + number_bits - 63, 0);
  for (int64_t i = 0; i < count; ++i) {
    words[i] = static_cast<int64_t>(above_least(keys[i]) >> dropped << number_bits) | i;
  }
  SortKeys(words, count, spare);

  const int64_t number_mask = (int64_t{1} << number_bits) - 1;
  const auto key_of = [&](int64_t word) { return keys[word & number_mask]; };
  for (int64_t first = 0, end = 0; dropped > 0 && first < count; first = end) {
    while (end < count && (words[end] ^ words[first]) <= number_mask) ++end;
    const std::span<int64_t> tied(words + first, words + end);
    if (tied.size() > 1 && !std::ranges::is_sorted(tied, {}, key_of)) {
      std::ranges::sort(tied, {}, key_of);
    }
  }
  for (int64_t i = 0; i < count; ++i) {
    spare[i] = std::bit_cast<int64_t>(elements.weights[words[i] & number_mask]);
    words[i] = key_of(words[i]);
  }
  std::copy_n(words, count, keys);
  std::memcpy(elements.weights, spare, count * sizeof(uint64_t));
}

// One group of a tile in either orientation, as a column.
Tile ColumnOf(const Tile& tile, int64_t group, int64_t size) {
  if (tile.by_rows) return {tile.data + group * tile.pitch, size, tile.length, 1};
  return {tile.data + group * size, tile.pitch, tile.lines, 1};
}

}  // namespace

KeyFormat::KeyFormat(const Plan& plan) : order{WorkingDType(plan.dtype)}, weights(plan.weights) {
  if (weights && SizeOf(*weights) < 8) weights = DType::kFloat64;
}

KeyedElements KeyedElements::In(std::byte* memory, const KeyFormat& format, int64_t count) {
  auto* weights = format.weights ? reinterpret_cast<uint64_t*>(memory) + count : nullptr;
  return {memory, weights, format.key_size(), count};
}

void KeyedElements::Paste(int64_t first, const KeyedElements& others) const {
  const int64_t pasted = std::min(others.count, count - first);
  if (pasted <= 0) return;
  std::copy_n(others.keys, pasted * key_size, keys + first * key_size);
  if (weights != nullptr) std::copy_n(others.weights, pasted, weights + first);
}

void KeyedElements::Sort(std::byte* scratch) const {
  if (count <= 1) return;
  if (weights != nullptr) return SortWithWeights(*this, scratch);
  if (key_size == 4) return SortKeys(Keys<int32_t>(), count, scratch);
  SortKeys(Keys<int64_t>(), count, scratch);
}

KeyedBatch::KeyedBatch(Batch& batch, const KeyFormat& format) : batch_(batch), format_(format) {
  Workspace& workspace = batch.workspace();
  keys_ =
      simd::ToKeys(batch.unfilled(), format.order, workspace.converted[0], workspace.converted[1])
          .tile;
  if (format.weights) {
    weights_ = simd::Convert(batch.Values(Role::kWeights, Part::kReal, 0),
                             batch.dtype(Role::kWeights), *format.weights, workspace.summary);
  }
  room_ = KeyedElements::In(workspace.parameters.Reserve(batch.depth() * format.element_size()),
                            format, batch.depth());
}

KeyedElements KeyedBatch::ElementsOf(int64_t group) const {
  return room_.Slice(
      {0, format_.order.key_size() == 4 ? Copy<int32_t>(group) : Copy<int64_t>(group)});
}

// Every element is written, and the next overwrites one that is left out. So there is no branch.
template <typename Key>
int64_t KeyedBatch::Copy(int64_t group) const {
  const Tile keys = ColumnOf(keys_, group, sizeof(Key));
  int64_t count = 0;
  if (format_.weights) {  // A missing element's weight is 0.
    const Tile weights = ColumnOf(weights_, group, sizeof(uint64_t));
    const int sign_bits = format_.weights == DType::kFloat64 ? 1 : 0;
    const KeyedElements room = room_;
    for (int64_t i = 0; i < keys.lines; ++i) {
      const auto weight = weights.Cell<uint64_t>(i, 0);
      room.Keys<int64_t>()[count] = keys.Cell<Key>(i, 0);
      room.weights[count] = weight;
      count += weight << sign_bits != 0 ? 1 : 0;
    }
    return count;
  }
  Key* __restrict out = room_.Keys<Key>();
  const int64_t* present = batch_.Counts();
  if (present != nullptr && present[group] < keys.lines) {
    const Tile missing = ColumnOf(batch_.Missing(), group, 1);
    for (int64_t i = 0; i < keys.lines; ++i) {
      out[count] = keys.Cell<Key>(i, 0);
      count += missing.Cell<uint8_t>(i, 0) == 0 ? 1 : 0;
    }
    return count;
  }
  if (keys_.by_rows) {
    std::memcpy(out, keys.data, keys.lines * sizeof(Key));
  } else {
    for (int64_t i = 0; i < keys.lines; ++i) out[i] = keys.Cell<Key>(i, 0);
  }
  return keys.lines;
}

}  // namespace tenfold::ops
