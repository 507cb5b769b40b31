#include "tenfold/core/tile/contraction_side.h"

#include <set>

#include "tenfold/core/aggregate/factors.h"
#include "tenfold/core/simd/convert.h"
#include "tenfold/core/simd/lookahead.h"
#include "tenfold/core/tensor/buffer_pool.h"

namespace tenfold::engine {
namespace {

using simd::Panel;
using simd::Positions;

constexpr int kDoubleBits = 53;
// The bits of every product stay within 2 to this power and its inverse, which leaves room for the
// kernel's offsets, its error bounds and the sums.
constexpr int kWidestProductExponent = 900;

Operands WithPlainBools(Operands operands) {
  for (graph::NodePtr& node : std::span(operands.nodes).first(ops::kRoles)) {
    if (node == nullptr || node->dtype != DType::kBool) continue;
    node = graph::Compute(simd::Function::kOr, {node, node});  // Logic turns any true byte into 1.
  }
  return operands;
}

Dims AxesAmong(Dims order, AxisSet axes) {
  order.erase(std::ranges::remove_if(order, [&](int64_t axis) { return !axes[axis]; }).begin(),
              order.end());
  return order;
}

// Takes the last factor out of a product, and gives its role.
size_t TakeFactor(Powers& powers) {
  size_t role = ops::kRoles - 1;
  while (powers[role] == 0) --role;
  --powers[role];
  return role;
}

int FactorCount(const Powers& powers) { return powers[0] + powers[1] + powers[2]; }

}  // namespace

// A pooled buffer may be a quarter larger than was asked.
int64_t OwnedPanel::BytesFor(int64_t lanes) {
  return PitchFor(lanes) * simd::kPanelDepth * int64_t{sizeof(double)} * 5 / 4 +
         int64_t{sizeof(OwnedPanel)};
}

Panel& OwnedPanel::WithLanes(int64_t count) {
  lanes = count;
  if (PitchFor(count) > pitch) {
    pitch = PitchFor(count);
    memory_ = PooledBuffer(pitch * simd::kPanelDepth * int64_t{sizeof(double)});
    values = reinterpret_cast<double*>(memory_.get());
  }
  return *this;
}

Panel& SidePiece::Rewrite(int64_t lanes) {
  slice_count_ = 0;
  return whole_.WithLanes(lanes);
}

// Earlier slices serve again if they are narrow enough, and no more than new ones might be.
absl::InlinedVector<const Panel*, SidePiece::kMostSlices> SidePiece::Slices(int bits) {
  if (whole_.bits <= bits) return {&whole_};
  if (slice_count_ == 0 || slice_bits_ > bits || slice_count_ > simd::CeilDiv(whole_.bits, bits)) {
    const auto next_slice = [&]() -> Panel& {
      if (std::ssize(slices_) == slice_count_) slices_.emplace_back();
      return slices_[slice_count_++].WithLanes(whole_.lanes);
    };
    slice_count_ = 0;
    slice_bits_ = bits;
    Panel& rest = next_slice();
    for (const Panel* left = &whole_; left->bits > bits; left = &rest) {
      if (slice_count_ == kMostSlices) {
        slice_count_ = 0;
        break;
      }
      simd::SplitPanel(*left, bits, next_slice(), rest);
    }
  }
  absl::InlinedVector<const Panel*, kMostSlices> slices;
  for (int i = 1; i <= slice_count_; ++i) slices.push_back(&slices_[i % slice_count_]);
  return slices;
}

SideSource::SideSource(const Plan& plan, const Contraction::Side& side, Dims positions)
    : plan(plan),
      side(side),
      roots(WithPlainBools(side.operands)),
      evaluator(roots.nodes, plan.wrap),
      lead_index(graph::LeadOf(evaluator.tensors())),
      axes(AxesAmong(graph::AxesByStride(lead().layout), side.axes)),
      positions(positions.empty() ? AxesAmong(graph::AxesByStride(lead().layout), plan.reduced)
                                  : std::move(positions)) {}

std::vector<graph::Addressing> SideSource::AddressingOf(const graph::Box& box) const {
  std::vector<graph::Addressing> all;
  for (const TensorView* tensor : evaluator.tensors()) {
    const Dims& strides = tensor->layout.strides;
    int64_t first = tensor->layout.offset;
    for (size_t axis = 0; axis < strides.size(); ++axis) first += box.origin[axis] * strides[axis];
    graph::Addressing& addressing = all.emplace_back(graph::Addressing{Walk(first)});
    for (const int64_t axis : axes) addressing.groups.AddAxis(box.shape[axis], strides[axis]);
    for (const int64_t axis : positions)
      addressing.positions.AddAxis(box.shape[axis], strides[axis]);
  }
  return all;
}

SideReader::SideReader(const SideSource& source, const graph::Box& box)
    : source_(source), addressing_(source.AddressingOf(box)) {
  for (size_t role = 0; role < ops::kRoles; ++role) {
    if (source.roots.nodes[role] != nullptr) operands_[role] = std::make_unique<Operand>();
  }
}

// Each product has twice the pieces of the one that it is made from.
int64_t SideReader::BytesFor(const Plan& plan, const Contraction::Side& side, unsigned sums,
                             int64_t lanes) {
  std::set<Powers> sliced;
  std::set<Powers> products;
  for (uint8_t sum = 0; sum < simd::kSumCount; ++sum) {
    if ((sums >> sum & 1) == 0) continue;
    Powers powers = PowersOf(static_cast<simd::Sum>(sum), plan, side);
    sliced.insert(powers);
    for (; FactorCount(powers) > 1; TakeFactor(powers)) products.insert(powers);
  }
  const auto pieces = [](const Powers& powers) { return (1 << FactorCount(powers)) / 2; };
  int64_t panels = 2;  // Of presence.
  for (const graph::NodePtr& operand : std::span(side.operands.nodes).first(ops::kRoles)) {
    panels += operand != nullptr ? 2 : 0;  // With its converted tile.
  }
  for (const Powers& powers : products) panels += pieces(powers);
  for (const Powers& powers : sliced) panels += int64_t{SidePiece::kMostSlices} * pieces(powers);
  return panels * OwnedPanel::BytesFor(lanes);
}

void SideReader::Prefetch(Range lanes, Range positions) {
  next_ = graph::MemoryOf(source_.lead(), addressing_[source_.lead_index], lanes, positions);
}

absl::StatusOr<bool> SideReader::Read(Range lanes, Range positions, const Positions& needed) {
  const graph::Evaluator& evaluator = source_.evaluator;
  const bool has_mask = source_.roots.nodes[Operands::kMask] != nullptr;
  lanes_ = lanes.count;
  for (auto& [powers, factor] : factors_) factor.is_made = false;
  // A step may fail on any element, and a mask is always counted.
  const bool is_read = !needed.empty() || has_mask || evaluator.has_steps();
  const simd::Lookahead::Next next = {std::exchange(next_, {}),
                                      SizeOf(source_.lead().layout.dtype)};
  if (is_read) {
    simd::Lookahead::OfThisThread().StartTile(next, {}, /*read_once=*/false);
    TENFOLD_RETURN_IF_ERROR(evaluator.Run(addressing_, {lanes, positions}, scratch_));
  }
  if (has_mask) simd::FindInLanes(evaluator.TileOf(Operands::kMask, scratch_), 1, present_);
  has_missing_ = has_mask && !present_.Union(lanes_).empty();
  const Positions all = Positions::First(positions.count);
  present_.Assign(lanes_,
                  [&](int64_t lane) { return has_missing_ ? all.Without(present_[lane]) : all; });
  for (size_t role = 0; role < ops::kRoles; ++role) {
    if (operands_[role] != nullptr && !Load(role, needed)) return false;
  }
  return true;
}

// NaNs are looked for only after a panel that was not finite, or where the last one had some.
bool SideReader::Load(size_t role, const Positions& needed) {
  Operand& operand = *operands_[role];
  const DType dtype = ops::WorkingDType(source_.roots.nodes[role]->dtype);
  const DType staged = ops::FitsFloat32(dtype) ? DType::kFloat32 : DType::kFloat64;
  simd::Tile tile;
  if (!needed.empty()) {
    tile =
        simd::Convert(source_.evaluator.TileOf(role, scratch_), dtype, staged, operand.converted);
  }
  Panel& panel = operand.piece.Rewrite(lanes_);
  simd::LanePositions kept;
  for (bool seeks_nans = operand.has_nans && !needed.empty();; seeks_nans = true) {
    kept.Assign(lanes_, [&](int64_t lane) { return present_[lane] & needed; });
    if (seeks_nans) {
      simd::FindInLanes(tile, SizeOf(staged), operand.nans);
      operand.nans.Assign(lanes_, [&](int64_t lane) { return operand.nans[lane] & kept[lane]; });
      kept.Assign(lanes_, [&](int64_t lane) { return kept[lane].Without(operand.nans[lane]); });
    }
    operand.has_nans = seeks_nans && !operand.nans.Union(lanes_).empty();
    simd::LoadPanel(tile, SizeOf(staged), kept, panel);
    if (panel.is_finite || seeks_nans) break;
  }
  const int widest = kWidestProductExponent / (source_.plan.weights ? 3 : 2);
  return panel.is_finite && -panel.low <= widest &&
         panel.high <= (IsInteger(dtype) ? kDoubleBits : widest);
}

Positions SideReader::Counted(int64_t lane) const {
  const Operand* weights = operands_[Operands::kWeights].get();
  if (weights == nullptr) return present_[lane];
  const Positions nonzero = weights->piece.whole().nonzero[lane];
  return weights->has_nans ? nonzero | weights->nans[lane] : nonzero;
}

bool SideReader::HasNans(const Powers& powers) const {
  for (size_t role = 0; role < ops::kRoles; ++role) {
    if (powers[role] > 0 && operands_[role]->has_nans) return true;
  }
  return false;
}

Positions SideReader::NansOf(const Powers& powers, int64_t lane) const {
  Positions nans;
  for (size_t role = 0; role < ops::kRoles; ++role) {
    if (powers[role] > 0 && operands_[role]->has_nans) nans = nans | operands_[role]->nans[lane];
  }
  return nans;
}

const Pieces& SideReader::FactorOf(Powers powers) {
  Factor& factor = factors_[powers];
  if (std::exchange(factor.is_made, true)) return factor.pieces;
  SidePiece& last = operands_[TakeFactor(powers)]->piece;
  if (FactorCount(powers) == 0) return factor.pieces = {&last};
  factor.pieces.clear();
  const auto next_piece = [&]() -> Panel& {
    if (factor.room.size() == factor.pieces.size()) factor.room.emplace_back();
    return factor.pieces.emplace_back(&factor.room[factor.pieces.size()])->Rewrite(lanes_);
  };
  const bool are_all_narrow =
      FactorCount(powers) == 1 &&
      std::ranges::all_of(std::span(source_.roots.nodes).first(ops::kRoles),
                          [](const graph::NodePtr& node) {
                            return node == nullptr || ops::FitsFloat32(node->dtype);
                          });
  for (const SidePiece* piece : FactorOf(powers)) {
    const bool is_exact = are_all_narrow || piece->whole().bits + last.whole().bits <= kDoubleBits;
    Panel& products = next_piece();
    simd::MultiplyPanels(piece->whole(), last.whole(), products,
                         is_exact ? nullptr : &next_piece());
  }
  return factor.pieces;
}

SidePiece& SideReader::UsualPresence(const Positions& usual) {
  simd::LanePositions marked;
  marked.Assign(1, [&](int64_t) { return usual; });
  simd::MarkPanel(marked, {}, usual_.Rewrite(1));
  return usual_;
}

SidePiece& SideReader::PresenceBeyond(const Positions& usual) {
  simd::LanePositions marked;
  marked.Assign(lanes_, [&](int64_t lane) {
    return present_[lane].Without(usual) | usual.Without(present_[lane]);
  });
  simd::MarkPanel(marked, usual, beyond_.Rewrite(lanes_));
  return beyond_;
}

}  // namespace tenfold::engine
