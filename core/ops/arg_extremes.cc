// argmin, argmax, min_with_index and max_with_index of real numbers.

#include "tenfold/core/simd/arg_extremes.h"
#include "tenfold/core/aggregate/holds_indices.h"

#include <limits>

#include "tenfold/core/ops/recipes.h"
#include "tenfold/core/simd/convert.h"
#include "tenfold/core/simd/extremes.h"

namespace tenfold::ops {
namespace {

// Holds the greatest element with some bits flipped, which serves for the least one and for
// unsigned integers too. The index is -1 until there is an element.
template <typename T>
class ArgExtremes final : public GroupwiseState<ArgExtremes<T>>, public HoldsIndices {
 public:
  using Bits = simd::SameSizeInt<T>;
  static constexpr bool kIsFloat = std::is_floating_point_v<T>;
  static constexpr T kLowest =
      kIsFloat ? -std::numeric_limits<T>::infinity() : std::numeric_limits<T>::min();

  ArgExtremes(const StateSpec& spec, int64_t groups) : GroupwiseState<ArgExtremes>(spec, groups) {
    constexpr Bits kSign = std::numeric_limits<Bits>::min();
    if (IsUnsignedWord()) flip_ = kSign;
    if (this->Has(kLeast)) flip_ ^= kIsFloat ? kSign : -1;
    if (this->Has(kLeast)) std::swap(worst_, best_);
  }

  void Update(Batch& batch, bool restart) override {
    if constexpr (std::is_same_v<T, int32_t>) {
      const int64_t size = SizeOf(this->spec().dtype);
      if (size < 4 && batch.by_rows() && !batch.may_miss()) {
        if (restart) this->Clear(batch.groups());
        return size == 1 ? SearchRows<int8_t>(batch) : SearchRows<int16_t>(batch);
      }
    }
    const Tile tile = Staged(batch, worst_);
    const int64_t groups = tile.groups();
    const Summary<T> found(tile, 2, batch.workspace().summary);
    simd::FindGreatest(tile, flip_, this->Has(kLast), found);
    const auto position = [&](int64_t group) { return std::bit_cast<Bits>(found[1][group]); };
    const Indices& indices = batch.indices();
    const int64_t* present = batch.Counts();

    if (restart && present == nullptr && indices.AreEven(tile.depth())) {
      std::copy_n(found[0], groups, value_);
      return ToIndices(found[1], groups, indices.At(0, 0), indices.walk->step(), index_);
    }
    if (restart) this->Clear(groups);
    if (present != nullptr) AvoidMissing(batch, present, found);
    for (int64_t group = 0; group < groups; ++group) {
      if (found[0][group] < value_[group] || (present != nullptr && present[group] == 0)) continue;
      Offer(group, found[0][group], indices.At(group, position(group)));
    }
  }
  [[nodiscard]] bool can_scatter() const override { return true; }
  void Scatter(Batch& row, simd::Targets targets) override {
    const Tile tile = Staged(row, worst_);
    for (int64_t i = 0; i < tile.length; ++i) {
      const T value = Flip(tile.Cell<T>(0, i));
      if (value < value_[targets[i]]) continue;
      Offer(targets[i], value, row.indices().At(0, i));
    }
  }
  void MergeGroup(int64_t to, const ArgExtremes& other, int64_t from) {
    if (other.index_[from] >= 0) Offer(to, other.value_[from], other.index_[from]);
  }
  void MoveIndices(int64_t distance) override {
    for (int64_t& index : std::span(index_, this->groups())) index = Moved(index, distance);
  }

  static void Finish(const Finished& groups, Writer& out) {
    const auto& state = groups.state<ArgExtremes>();
    const int64_t* index = state.index_ + groups.first;
    if (out.indices() == nullptr) {
      if (out.dtype() != DType::kInt64)
        return out.PutEachInteger([&](int64_t i) { return index[i]; });
      std::copy_n(index, groups.count, out.values<int64_t>());
      return;
    }
    std::copy_n(index, groups.count, out.indices());
    const auto value = [&](int64_t i) { return state.Flip(state.value_[groups.first + i]); };
    if constexpr (kIsFloat) {
      out.PutEach(value);
    } else {
      out.PutEachInteger([&](int64_t i) {
        return state.IsUnsignedWord() ? Int128{static_cast<std::make_unsigned_t<T>>(value(i))}
                                      : Int128{value(i)};
      });
    }
  }

 private:
  [[nodiscard]] bool IsUnsignedWord() const {
    return this->spec().dtype == DType::kUint32 || this->spec().dtype == DType::kUint64;
  }
  [[nodiscard]] T Flip(T value) const {
    return std::bit_cast<T>(std::bit_cast<Bits>(value) ^ flip_);
  }
  TENFOLD_VECTORIZED static void ToIndices(const T* positions, int64_t count, int64_t first,
                                           int64_t step, int64_t* __restrict indices) {
    for (int64_t i = 0; i < count; ++i) {
      const int64_t position = std::bit_cast<Bits>(positions[i]);
      indices[i] = first + (step == 1 ? position : position * step);
    }
  }
  static bool Exceeds(T a, T b) { return !(a <= b) && !std::isnan(b); }

  Tile Staged(Batch& batch, uint64_t filler) const {
    const Tile tile = batch.Values(Part::kReal, filler);
    if (IsUnsignedWord()) return tile;
    return simd::Convert(tile, this->spec().dtype, DTypeOf<T>(), batch.workspace().converted[0]);
  }

  // Widening narrow integers costs more than finding each row's extreme in place, and then looking
  // for it only if it could win.
  template <typename Key>
  void SearchRows(Batch& batch) {
    const DTypeKind kind = KindOf(this->spec().dtype);
    const Tile tile = batch.Values(Part::kReal, worst_);
    const Summary<Key> keys(tile, simd::kExtremesFields, batch.workspace().summary);
    simd::FindExtremes(kind, false, tile, keys);
    const int64_t step = this->Has(kLast) ? -1 : 1;
    for (int64_t group = 0; group < tile.lines; ++group) {
      const Key bits = simd::ToggleKey(kind, keys[this->Has(kLeast) ? 0 : 1][group]);
      const T value = Flip(
          kind == DTypeKind::kSigned ? T{bits} : T{static_cast<std::make_unsigned_t<Key>>(bits)});
      int64_t position = step > 0 ? 0 : tile.length - 1;
      if (!Wins(group, value, batch.indices().At(group, position))) continue;
      // The search is bounded, since the caller's memory may have changed meanwhile.
      for (int64_t left = tile.length; --left > 0 && tile.Cell<Key>(group, position) != bits;) {
        position += step;
      }
      Offer(group, value, batch.indices().At(group, position));
    }
  }

  // Where the extreme is the very value that stands in for missing elements, its position may be
  // one of theirs. Staging them as the opposite value tells them from the real ones.
  void AvoidMissing(Batch& batch, const int64_t* present, const Summary<T>& found) const {
    T worst = kLowest;
    if (!kIsFloat && SizeOf(this->spec().dtype) < 4) {
      const auto* bytes = reinterpret_cast<const std::byte*>(&worst_);
      worst = Flip(static_cast<T>(ToDouble(LoadScalar(this->spec().dtype, bytes))));
    }
    std::optional<Tile> tile;
    const int64_t step = this->Has(kLast) ? -1 : 1;
    for (int64_t group = 0; group < batch.groups(); ++group) {
      if (found[0][group] != worst || present[group] == 0) continue;
      if (!tile) tile = Staged(batch, best_);
      int64_t position = step > 0 ? 0 : tile->depth() - 1;
      for (int64_t left = tile->depth();
           --left > 0 && Flip(tile->At<T>(group, position)) != worst;) {
        position += step;
      }
      found[1][group] = std::bit_cast<T>(static_cast<Bits>(position));
    }
  }

  [[nodiscard]] bool Wins(int64_t group, T value, int64_t index) const {
    const bool wins_tie = this->Has(kLast) ? index > index_[group] : index < index_[group];
    return index_[group] < 0 || Exceeds(value, value_[group]) ||
           (wins_tie && !Exceeds(value_[group], value));
  }
  void Offer(int64_t group, T value, int64_t index) {
    if (!Wins(group, value, index)) return;
    value_[group] = value;
    index_[group] = index;
  }

  [[nodiscard]] bool IsValid(int64_t group, const LoadLimits& limits) const override {
    return index_[group] >= -1 && index_[group] < limits.group_size;
  }

  Bits flip_ = 0;
  uint64_t worst_ = BitsOfLowest(this->spec().dtype);
  uint64_t best_ = BitsOfHighest(this->spec().dtype);
  T* value_ = this->template AddColumn<T>(kLowest);
  int64_t* index_ = this->template AddColumn<int64_t>(-1);
};

template <typename T>
Recipe ArgRecipeWith(DType dtype, unsigned flags) {
  return {{{.make = MakeState<ArgExtremes<T>>,
            .dtype = dtype,
            .flags = flags,
            .working_size = sizeof(T)}},
          ArgExtremes<T>::Finish};
}

absl::StatusOr<Expression> ArgExtremesDerivative(Point& at, const Expression& seed) {
  TENFOLD_ASSIGN_OR_RETURN(const auto found, at.Reduce({at.op()}, at.input()));
  const Expression chosen = Equal(at.positions(), *found[0].index);
  return Select(IsNan(found[0].value), NAN, Weigh(chosen, seed));
}

}  // namespace

Recipe ArgExtremesRecipe(const Plan& plan, const OutputPlan& output) {
  if (IsComplex(plan.dtype)) return ComplexExtremesRecipe(plan, output);
  const DType dtype = WorkingDType(plan.dtype);
  const unsigned flags = (SeeksLeast(output.op) ? kLeast : 0) | (plan.last ? kLast : 0);
  const auto make = SizeOf(dtype) == 8
                        ? (IsFloat(dtype) ? ArgRecipeWith<double> : ArgRecipeWith<int64_t>)
                        : (IsFloat(dtype) ? ArgRecipeWith<float> : ArgRecipeWith<int32_t>);
  Recipe recipe = make(dtype, flags);
  if (output.has_index) recipe.derivative = {ArgExtremesDerivative, 2};
  return recipe;
}

}  // namespace tenfold::ops
