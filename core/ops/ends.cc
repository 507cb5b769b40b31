// first and last: the element with the least or the greatest index, of those that are not missing.

#include "tenfold/core/aggregate/holds_indices.h"
#include "tenfold/core/ops/recipes.h"
#include "tenfold/core/simd/convert.h"

namespace tenfold::ops {
namespace {

// Holds an element's bits, and its index, which is -1 until there is an element.
template <typename Bits>
class EndElements final : public GroupwiseState<EndElements<Bits>>, public HoldsIndices {
 public:
  EndElements(const StateSpec& spec, int64_t groups) : GroupwiseState<EndElements>(spec, groups) {}

  void Update(Batch& batch, bool restart) override {
    if (restart) this->Clear(batch.groups());
    const Tile tile = batch.Values(this->spec().part, 0);
    const int64_t* present = batch.Counts();
    const Indices& indices = batch.indices();
    const int64_t edge = is_last_ ? tile.depth() - 1 : 0;
    const int64_t edge_index = indices.At(0, edge);
    for (int64_t group = 0; group < tile.groups(); ++group) {
      if (present != nullptr && present[group] == 0) continue;
      int64_t position = edge;
      int64_t index = indices.fold == 1 ? edge_index : indices.At(group, edge);
      if (!Wins(group, index)) continue;  // Nor would any other element of the tile.
      if (present != nullptr && present[group] < tile.depth()) {
        position = NearestPresent(batch, tile, group, edge);
        index = indices.At(group, position);
      }
      Offer(group, tile.At<Bits>(group, position), index);
    }
  }
  [[nodiscard]] bool can_scatter() const override { return true; }
  void Scatter(Batch& row, simd::Targets targets) override {
    const Tile tile = row.Values(this->spec().part, 0);
    for (int64_t i = 0; i < tile.length; ++i) {
      Offer(targets[i], tile.Cell<Bits>(0, i), row.indices().At(0, i));
    }
  }
  void MergeGroup(int64_t to, const EndElements& other, int64_t from) {
    if (other.index_[from] >= 0) Offer(to, other.bits_[from], other.index_[from]);
  }
  void MoveIndices(int64_t distance) override {
    for (int64_t& index : std::span(index_, this->groups())) index = Moved(index, distance);
  }

  static void Finish(const Finished& groups, Writer& out) {
    for (size_t part = 0; part < groups.states.size(); ++part) {
      out.SetPart(static_cast<Part>(part));
      groups.state<EndElements>(part).PutElements(groups, out);
    }
  }

 private:
  void PutElements(const Finished& groups, Writer& out) const {
    const DType dtype = this->spec().dtype;
    const Bits* bits = bits_ + groups.first;
    if (IsFloat(dtype)) {
      thread_local std::array<Buffer, 2> buffers;
      const simd::StagedTile padded({.lines = 1, .length = groups.count}, sizeof(Bits), buffers[0]);
      std::copy_n(bits, groups.count, padded.Line<Bits>(0));
      const Tile doubles = simd::Convert(padded.tile, dtype, DType::kFloat64, buffers[1]);
      out.PutAll(reinterpret_cast<const double*>(doubles.data));
    } else if (out.dtype() == groups.plan.dtype) {
      std::copy_n(bits, groups.count, out.values<Bits>());
    } else {
      const bool is_signed = KindOf(dtype) == DTypeKind::kSigned;
      out.PutEachInteger([&](int64_t i) {
        return is_signed ? Int128{static_cast<std::make_signed_t<Bits>>(bits[i])} : Int128{bits[i]};
      });
    }
  }

  // `filled` has 0 for what is missing, so only an element that is 0 itself needs a closer look.
  // The search is bounded, since the caller's memory may have changed since it was counted.
  [[nodiscard]] int64_t NearestPresent(Batch& batch, const Tile& filled, int64_t group,
                                       int64_t position) const {
    const auto is_missing = [&] {
      if (filled.At<Bits>(group, position) != 0) return false;
      const bool was_replaced =
          this->spec().part == Part::kReal && batch.unfilled().At<Bits>(group, position) != 0;
      return was_replaced || batch.Missing().At<uint8_t>(group, position) != 0;
    };
    for (int64_t left = filled.depth(); --left > 0 && is_missing();) position += is_last_ ? -1 : 1;
    return position;
  }

  // As unsigned, -1 is after every index.
  [[nodiscard]] bool Wins(int64_t group, int64_t index) const {
    return is_last_ ? index > index_[group]
                    : static_cast<uint64_t>(index) < static_cast<uint64_t>(index_[group]);
  }
  void Offer(int64_t group, Bits bits, int64_t index) {
    if (!Wins(group, index)) return;
    bits_[group] = bits;
    index_[group] = index;
  }

  [[nodiscard]] bool IsValid(int64_t group, const LoadLimits& limits) const override {
    return index_[group] >= -1 && index_[group] < limits.group_size &&
           (this->spec().plan->dtype != DType::kBool || bits_[group] <= 1);
  }

  const bool is_last_ = this->Has(kLast);
  Bits* bits_ = this->template AddColumn<Bits>();
  int64_t* index_ = this->template AddColumn<int64_t>(-1);
};

template <typename Bits>
Recipe EndsRecipeWith(const Plan& plan, Op op) {
  return {ForEachPart(plan, {.make = MakeState<EndElements<Bits>>,
                             .dtype = WorkingDType(plan.dtype),
                             .flags = op == Op::kLast ? kLast : 0}),
          EndElements<Bits>::Finish};
}

}  // namespace

Recipe EndsRecipe(const Plan& plan, const OutputPlan& output) {
  const int64_t size = SizeOf(WorkingDType(plan.dtype));
  if (size == 1) return EndsRecipeWith<uint8_t>(plan, output.op);
  if (size == 2) return EndsRecipeWith<uint16_t>(plan, output.op);
  return (size == 4 ? EndsRecipeWith<uint32_t> : EndsRecipeWith<uint64_t>)(plan, output.op);
}

}  // namespace tenfold::ops
