#include "tenfold/core/window/block.h"

#include "tenfold/core/simd/lookahead.h"
#include "tenfold/core/simd/sliding.h"
#include "tenfold/core/simd/transpose.h"

namespace tenfold::window {
namespace {

using simd::kSlidingLanes;

// A panel of short windows stays in the second-level cache.
constexpr int64_t kCachedElements = 1 << 15;
constexpr int64_t kMostLanes = 256;
constexpr int64_t kPanelElements = 1 << 18;
// A longer panel has fewer lanes than a vector, so as to bound its memory.
constexpr int64_t kMostVectorLines = 1 << 17;

bool IsAcross(const Reach& reach, const Dims& order, const Dims& shape) {
  int64_t inside = 1;
  for (auto axis = order.rbegin(); std::cmp_not_equal(*axis, reach.axis); ++axis) {
    inside *= shape[*axis];
  }
  return inside >= kSlidingLanes;
}

// Of a panel of rolling windows. Its halo is a small part of it, unless that is very long.
int64_t RowsPerPanel(int64_t halo, bool is_across) {
  const int64_t cached = kCachedElements / (is_across ? kMostLanes : 2 * kSlidingLanes);
  return std::max({cached, halo, std::min(12 * halo, kMostVectorLines - halo - kSlidingLanes)});
}

int64_t LanesPerPanel(const Method& method, int64_t lines, bool is_across) {
  if (lines > kMostVectorLines)
    return std::max<int64_t>(kSlidingLanes * kMostVectorLines / lines, 1);
  if (!is_across || method.output().width > 4) return kSlidingLanes;
  const int64_t vectors = kPanelElements / kSlidingLanes / lines;
  return std::clamp(vectors * kSlidingLanes, kSlidingLanes, kMostLanes);
}

bool HasAnyMissing(const simd::Tile& mask) {
  for (int64_t line = 0; line < mask.lines; ++line) {
    const std::byte* bytes = mask.data + line * mask.pitch;
    if (bytes[0] != std::byte{0} || std::memcmp(bytes, bytes + 1, mask.length - 1) != 0)
      return true;
  }
  return false;
}

// The new lanes repeat the first, so that they cause no errors of their own.
simd::Tile WithLanes(const simd::Tile& tile, int64_t element_size, int64_t lanes,
                     simd::Buffer& buffer) {
  const simd::StagedTile out({.lines = tile.lines, .length = lanes}, element_size, buffer);
  VisitSize(element_size, [&]<typename T>(std::type_identity<T>) {
    for (int64_t line = 0; line < tile.lines; ++line) {
      std::fill_n(out.Line<T>(line) + lanes - kSlidingLanes, kSlidingLanes, tile.Cell<T>(line, 0));
      std::memcpy(out.Line(line), tile.data + line * tile.pitch, tile.length * sizeof(T));
    }
  });
  return out.tile;
}

template <typename T>
TENFOLD_VECTORIZED void PutPlaceholders(const uint8_t* __restrict marks, int64_t count,
                                        const T placeholder, T* __restrict values) {
  for (int64_t i = 0; i < count; ++i) {
    const T value = values[i];
    values[i] = marks[i] != 0 ? placeholder : value;
  }
}

// Marked windows get NaN, or 0.
void PutPlaceholders(const bool* marks, int64_t count, DType dtype, std::byte* values) {
  const Scalar nan =
      IsComplex(dtype) ? Scalar(std::complex(ops::kNan, ops::kNan)) : Scalar(ops::kNan);
  const Element element = *ToElement(IsInteger(dtype) ? Scalar(0.0) : nan, dtype);
  VisitSize(SizeOf(dtype), [&]<typename T>(std::type_identity<T>) {
    T placeholder;
    std::memcpy(&placeholder, element.data(), sizeof(T));
    PutPlaceholders(reinterpret_cast<const uint8_t*>(marks), count, placeholder,
                    reinterpret_cast<T*>(values));
  });
}

// Column i of `rows` goes to places.At(lanes.first + i), and on from there by `step` for each line.
void StoreRows(const simd::Tile& rows, int64_t size, const Walk& places, Range lanes, int64_t step,
               std::byte* out) {
  places.ForEachRun(lanes, [&](Range run, int64_t place) {
    const simd::Tile part = {rows.data + run.first * size, rows.pitch, rows.lines, run.count};
    if (step == 1 && places.step() != 1) {
      return simd::Transpose(part, size, out + place * size, places.step() * size);
    }
    for (int64_t line = 0; line < part.lines; ++line) {
      Scatter(part.data + line * part.pitch, run.count, size, out + (place + line * step) * size,
              places.step());
    }
  });
}

}  // namespace

Block::Block(const Method& method, const Reach& reach, const Dims& order, engine::Operands operands,
             std::function<absl::Status()> check_stop)
    : method_(method),
      reach_(reach),
      order_(order),
      operands_(std::move(operands)),
      check_stop_(std::move(check_stop)),
      extent_(operands_.shape()[reach.axis]),
      columns_(ElementCount(operands_.shape()) / extent_),
      is_across_(IsAcross(reach, order, operands_.shape())),
      evaluator_(operands_.nodes, method.plan.wrap) {
  reach_.before = std::min(reach_.before, extent_ - 1);
  reach_.after = std::min(reach_.after, extent_ - 1);
}

int64_t Block::WorkingBytes(const Method& method, const Reach& reach, const Dims& order,
                            const Dims& shape, bool is_cumulative) {
  // A band's sums may each have dozens of levels, or be long numbers.
  constexpr int64_t kSumsBytes = kBandElements << 12;
  constexpr int64_t kBytesPerValue = 64;
  const int64_t halo = reach.width() - 1;
  const int64_t extent = std::min(shape[reach.axis], int64_t{1} << 40);  // No memory holds more.
  const int64_t lanes = 2 * std::clamp(ElementCount(shape) / extent, kSlidingLanes, kMostLanes / 2);
  const bool is_across = IsAcross(reach, order, shape);
  const int64_t lines =
      is_cumulative ? extent
                    : std::min(extent, RowsPerPanel(halo, is_across) + halo + kSlidingLanes);
  // A shorter panel may have more lanes.
  const int64_t elements = std::max({std::min(lines, kMostVectorLines) * kSlidingLanes, lines,
                                     std::min(kPanelElements, lines * lanes)});
  int64_t each = method.kind == Method::Kind::kQuantiles ? 72 : 32;
  graph::ForEachNode(method.operands.nodes,
                     [&](const graph::NodePtr& node) { each += 2 * SizeOf(node->dtype); });
  return elements * each + (method.kind == Method::Kind::kSums ? kSumsBytes : 0) +
         (4 * kBandElements + method.output().width * kSlidingLanes) * kBytesPerValue;
}

int64_t Block::FoldsFor(int64_t count, int64_t halo) const {
  const bool is_worth_it = columns_ < kSlidingLanes && count >= 16 * kSlidingLanes &&
                           count / kSlidingLanes + kSlidingLanes + halo <= kMostVectorLines;
  return is_worth_it ? kSlidingLanes : 1;
}

// Folds overlap by what is left over, and give the same results there.
Block::Stretch Block::RollingStretch(Range indices, int64_t folds) const {
  const int64_t step = indices.count / folds;
  const Range results = {indices.first, indices.count - (folds - 1) * step};
  const int64_t first = std::max<int64_t>(results.first - reach_.before, 0);
  const int64_t end = std::min(results.first + results.count + reach_.after, extent_);
  return {{first, end - first}, results, results.first + reach_.after + 1,
          reach_.width(),       folds,   step};
}

absl::Status Block::Roll(Range indices, const Target& target) {
  const int64_t halo = reach_.width() - 1;
  const int64_t rows = RowsPerPanel(halo, is_across_);
  const int64_t end = indices.first + indices.count;
  // Lanes share their windows' shapes, so only whole windows can be folded.
  const int64_t whole_first = std::max(indices.first, reach_.before);
  const int64_t whole_end = std::min(end, extent_ - reach_.after);
  for (int64_t at = indices.first, count = 0; at < end; at += count) {
    const int64_t foldable = std::min(whole_end - std::max(at, whole_first), kSlidingLanes * rows);
    const int64_t folds = FoldsFor(foldable, halo);
    count = folds == 1 ? std::min(rows, end - at) : at < whole_first ? whole_first - at : foldable;
    TENFOLD_RETURN_IF_ERROR(
        Compute(RollingStretch({at, count}, at < whole_first ? 1 : folds), indices.first, target));
  }
  return absl::OkStatus();
}

absl::Status Block::Accumulate(int64_t start, std::vector<Carry> carries, Range indices,
                               const Target& target) {
  const int64_t folds = method_.has_carries() ? FoldsFor(indices.count, 0) : 1;
  if (folds == 1) {
    const int64_t lines = indices.first + indices.count - start;
    return Compute({{start, lines}, indices, indices.first + 1, lines, 1, 0, carries},
                   indices.first, target);
  }
  carries.resize(columns_);
  TENFOLD_ASSIGN_OR_RETURN(const std::vector<Carry> skipped,
                           TotalsOf({start, indices.first - start}));
  const int64_t step = indices.count / folds;
  TENFOLD_ASSIGN_OR_RETURN(std::vector<Carry> lanes, TotalsOfLanes(indices.first, step, folds));
  for (int64_t column = 0; column < columns_; ++column) {
    Carry& carry = carries[column];
    carry.Add(skipped[column]);
    for (int64_t fold = 0; fold < folds; ++fold) {
      carry.Add(std::exchange(lanes[column * folds + fold], carry));
    }
  }
  const Range lines = {indices.first, indices.count - (folds - 1) * step};
  return Compute({lines, lines, lines.first + 1, lines.count, folds, step, lanes}, indices.first,
                 target);
}

absl::StatusOr<std::vector<Carry>> Block::TotalsOf(Range indices) {
  std::vector<Carry> totals(columns_);
  while (indices.count > 0) {
    const int64_t folds = FoldsFor(indices.count, 0);
    const int64_t step = indices.count / folds;
    TENFOLD_ASSIGN_OR_RETURN(const std::vector<Carry> lanes,
                             TotalsOfLanes(indices.first, step, folds));
    for (size_t lane = 0; lane < lanes.size(); ++lane) totals[lane / folds].Add(lanes[lane]);
    indices = {indices.first + folds * step, indices.count % folds};
  }
  return totals;
}

// A window that ends one line past the panel starts with all of its lines.
absl::StatusOr<std::vector<Carry>> Block::TotalsOfLanes(int64_t first, int64_t count,
                                                        int64_t folds) {
  std::vector<Carry> totals(columns_ * folds);
  const Stretch stretch = {{first, count}, {}, first + count + 1, count + 1, folds, count};
  TENFOLD_RETURN_IF_ERROR(ForEachPanel(stretch, [&](const Panel& panel, Range lanes) {
    const std::span<Carry> own = std::span(totals).subspan(lanes.first, lanes.count);
    WindowCounts(panel, 0).AddTo(own);
    method_.Start(panel)->AddTo(own);
    return absl::OkStatus();
  }));
  return totals;
}

Walk Block::LanesOf(const Stretch& stretch, const Dims& strides, int64_t offset) const {
  Walk lanes(offset);
  for (const int64_t axis : order_) {
    if (std::cmp_not_equal(axis, reach_.axis))
      lanes.AddAxis(operands_.shape()[axis], strides[axis]);
  }
  lanes.AddAxis(stretch.folds, stretch.fold_step * strides[reach_.axis]);
  return lanes;
}

absl::Status Block::ForEachPanel(const Stretch& stretch, PanelVisitor visit) {
  std::vector<graph::Addressing> addressing;
  for (const TensorView* tensor : evaluator_.tensors()) {
    addressing.push_back({LanesOf(stretch, tensor->layout.strides, tensor->layout.offset)});
    addressing.back().positions.AddAxis(extent_, tensor->layout.strides[reach_.axis]);
  }
  const int64_t lines = stretch.lines.count;
  const int64_t all_lanes = columns_ * stretch.folds;
  const int64_t most = LanesPerPanel(method_, lines, is_across_);
  for (Range lanes; lanes.first < all_lanes; lanes.first += lanes.count) {
    if (check_stop_) TENFOLD_RETURN_IF_ERROR(check_stop_());
    lanes.count = std::min(most, all_lanes - lanes.first);
    if (lanes.count > kSlidingLanes) lanes.count -= lanes.count % kSlidingLanes;
    simd::Lookahead::OfThisThread().StartTile({}, {}, false);
    TENFOLD_RETURN_IF_ERROR(evaluator_.Run(addressing, {lanes, stretch.lines}, scratch_));
    Panel panel = {
        .lanes = lines > kMostVectorLines ? lanes.count : simd::RoundUp(lanes.count, kSlidingLanes),
        .lines = lines,
        .width = stretch.width,
        .first_end = stretch.first_end - stretch.lines.first};
    for (size_t role = 0; role < padded_.size(); ++role) {
      simd::Tile tile = evaluator_.TileOf(role, scratch_);
      const bool is_mask = role == engine::Operands::kMask;
      if (tile.data == nullptr || (is_mask && !HasAnyMissing(tile))) continue;
      if (panel.lanes > lanes.count) {
        tile = WithLanes(tile, SizeOf(method_.operand_dtype(role)), panel.lanes, padded_[role]);
      }
      (is_mask ? panel.mask : panel.operands[role]) = tile;
    }
    std::vector<Carry> padded_carries;
    if (!stretch.carries.empty()) panel.carries = stretch.carries.subspan(lanes.first, lanes.count);
    if (!stretch.carries.empty() && panel.lanes > lanes.count) {
      padded_carries.assign(panel.carries.begin(), panel.carries.end());
      padded_carries.resize(panel.lanes, panel.carries[0]);
      panel.carries = padded_carries;
    }
    TENFOLD_RETURN_IF_ERROR(visit(panel, lanes));
  }
  return absl::OkStatus();
}

absl::Status Block::Compute(const Stretch& stretch, int64_t origin, const Target& target) {
  constexpr int64_t kRowsBetweenChecks = 1 << 12;
  const int64_t step = target.strides[reach_.axis];
  const Walk places = LanesOf(stretch, target.strides, (stretch.results.first - origin) * step);
  const int64_t size = SizeOf(method_.output().dtype);
  const int64_t slots = method_.output().width;
  return ForEachPanel(stretch, [&](const Panel& panel, Range lanes) -> absl::Status {
    const std::unique_ptr<Slider> slider = method_.Start(panel);
    WindowCounts counts(panel, method_.min_count());
    const int64_t most = panel.band_rows(slots);
    const int64_t slot_bytes = simd::RoundUp(most * panel.lanes * size, simd::kVectorBytes);
    std::byte* values = band_.Reserve(slots * slot_bytes + simd::kVectorBytes);
    for (Range rows; rows.first < stretch.results.count; rows.first += rows.count) {
      rows.count = std::min(most, stretch.results.count - rows.first);
      if (check_stop_ && (rows.first + most) % kRowsBetweenChecks < most) {
        TENFOLD_RETURN_IF_ERROR(check_stop_());
      }
      counts.MoveTo(rows);
      TENFOLD_RETURN_IF_ERROR(
          slider->Fill({rows, rows.count * panel.lanes, values, slot_bytes, counts}));
      for (int64_t slot = 0; slot < slots; ++slot) {
        if (counts.marks() != nullptr) {
          PutPlaceholders(counts.marks(), rows.count * panel.lanes, method_.output().dtype,
                          values + slot * slot_bytes);
        }
        StoreRows({values + slot * slot_bytes, panel.lanes * size, rows.count}, size, places, lanes,
                  step, target.values + (rows.first * step + slot * target.slot_stride) * size);
      }
      if (const auto* marks = reinterpret_cast<const std::byte*>(counts.marks())) {
        StoreRows({marks, panel.lanes, rows.count}, 1, places, lanes, step,
                  target.marks() + rows.first * step);
      }
    }
    return absl::OkStatus();
  });
}

}  // namespace tenfold::window
