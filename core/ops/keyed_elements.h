// A group's elements in the form in which they are sorted: each is a key (keys.h), and perhaps a
// weight. What is missing or weighs 0 is left out.
#pragma once

#include <optional>

#include "tenfold/core/aggregate/batch.h"
#include "tenfold/core/numeric/pair.h"
#include "tenfold/core/plan/plan.h"
#include "tenfold/core/simd/keys.h"

namespace tenfold::ops {

struct KeyFormat {
  explicit KeyFormat(const Plan& plan);

  // Beside a weight, every key is widened to 64 bits.
  [[nodiscard]] int64_t key_size() const { return weights ? 8 : order.key_size(); }
  [[nodiscard]] int64_t element_size() const { return key_size() + (weights ? 8 : 0); }
  // A weight's exact value. Its low part is 0 unless it is a long integer.
  [[nodiscard]] Pair WeightOf(uint64_t bits) const {
    if (weights == DType::kFloat64) return {std::bit_cast<double>(bits), 0};
    const double upper = weights == DType::kInt64
                             ? static_cast<double>(static_cast<int64_t>(bits) >> 32)
                             : static_cast<double>(bits >> 32);
    return TwoSum(upper * 0x1p32, static_cast<uint32_t>(bits));
  }

  simd::KeyOrder order;
  std::optional<DType> weights;  // As they are held: int64, uint64, or else float64.
};

// It does not own its memory.
struct KeyedElements {
  // `memory` is aligned, and has room for `count` of the format's elements.
  static KeyedElements In(std::byte* memory, const KeyFormat& format, int64_t count);

  [[nodiscard]] int64_t Key(int64_t i) const {
    return key_size == 4 ? Keys<int32_t>()[i] : Keys<int64_t>()[i];
  }
  [[nodiscard]] uint64_t Weight(int64_t i) const { return weights != nullptr ? weights[i] : 0; }
  void Set(int64_t i, int64_t key, uint64_t weight) const {
    if (key_size == 4) Keys<int32_t>()[i] = static_cast<int32_t>(key);
    if (key_size == 8) Keys<int64_t>()[i] = key;
    if (weights != nullptr) weights[i] = weight;
  }
  template <typename T>
  [[nodiscard]] T* Keys() const {
    return reinterpret_cast<T*>(keys);
  }
  [[nodiscard]] KeyedElements Slice(Range range) const {
    return {keys + range.first * key_size, weights != nullptr ? weights + range.first : nullptr,
            key_size, range.count};
  }

  // Overwrites those from `first` on with as many of the others as there is room for.
  void Paste(int64_t first, const KeyedElements& others) const;
  // By key. `scratch` is aligned, and as large as the elements.
  void Sort(std::byte* scratch) const;

  std::byte* keys = nullptr;
  uint64_t* weights = nullptr;
  int64_t key_size = 8;
  int64_t count = 0;
};

// It uses the batch's workspace, all but converted[0].
class KeyedBatch {
 public:
  KeyedBatch(Batch& batch, const KeyFormat& format);

  // They may be overwritten, and last until the next call.
  [[nodiscard]] KeyedElements ElementsOf(int64_t group) const;

 private:
  template <typename Key>
  int64_t Copy(int64_t group) const;

  Batch& batch_;
  const KeyFormat& format_;
  Tile keys_;
  Tile weights_;
  KeyedElements room_;
};

}  // namespace tenfold::ops
