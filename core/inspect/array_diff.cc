// Every figure but the largest distance follows from the exact sums of a * a, b * b and a * b.
//
// Equal arrays need none of those, so pieces are only compared as bytes until one differs. If some
// were passed over by then, the pass ends, and a second one sums them all. Remote arrays are summed
// from the start, since that costs less than fetching them again.
#include "tenfold/core/inspect/array_diff.h"

#include <atomic>
#include <cmath>
#include <cstring>
#include <limits>

#include "tenfold/core/aggregate/factors.h"
#include "tenfold/core/inspect/distances.h"
#include "tenfold/core/inspect/moments.h"
#include "tenfold/core/simd/convert.h"
#include "tenfold/core/tensor/mutex.h"

namespace tenfold::inspect {
namespace {

constexpr double kNotANumber = std::numeric_limits<double>::quiet_NaN();

// The largest distance, and the first index that has it. NaN is above all others.
struct LargestDistance {
  void Offer(const LargestDistance& other) {
    const bool are_nan = IsNan(distance) && IsNan(other.distance);
    const auto order = CompareReal(other.distance, distance);
    if (are_nan || std::is_eq(order) ? other.index < index
                                     : IsNan(other.distance) || std::is_gt(order)) {
      *this = other;
    }
  }

  Scalar distance = 0.0;
  int64_t index = 0;
};

// What is known of some pairs of elements, apart from their sums.
struct PairTally {
  void Add(const PairTally& other) {
    largest.Offer(other.largest);
    finite += other.finite;
    differing += other.differing;
    has_lone_infinity |= other.has_lone_infinity;
  }

  LargestDistance largest;
  int64_t finite = 0;
  int64_t differing = 0;
  bool has_lone_infinity = false;
};

// The narrowest float that holds the elements of both. Long integers are the exception.
DType CommonFloat(DType a, DType b) {
  if (a == DType::kBfloat16 && b == DType::kBfloat16) return a;
  return ops::FitsFloat32(a) && ops::FitsFloat32(b) ? DType::kFloat32 : DType::kFloat64;
}

bool HaveEqualBytes(const Piece& piece) {
  if (std::memcmp(piece.values[0], piece.values[1], piece.count * piece.element_bytes[0]) != 0) {
    return false;
  }
  const uint8_t* a = piece.MissingIn(0, {0, piece.count});
  const uint8_t* b = piece.MissingIn(1, {0, piece.count});
  return a == nullptr || b == nullptr ? a == b : std::memcmp(a, b, piece.count) == 0;
}

// |a - b| of any two finite numbers: an integer if both are and uint64 holds it.
Scalar ExactDistance(const Scalar& a, const Scalar& b) {
  const Real distance = (RealOf(a) - RealOf(b)).Magnitude();
  if (distance.sign() == 0) return 0.0;
  const bool has_float = std::holds_alternative<double>(a) || std::holds_alternative<double>(b);
  return has_float || distance.Top() > 64 ? Scalar(distance.ToDouble()) : distance.BitsFrom(0);
}

// Goes through one piece.
class PieceComparison {
 public:
  PieceComparison(const Piece& piece, const PieceTaker& pair, const Tolerances& tolerances)
      : piece_(piece),
        shape_(pair.shape()),
        dtypes_{pair.arrays()[0]->dtype, pair.arrays()[1]->dtype},
        common_(CommonFloat(dtypes_[0], dtypes_[1])),
        tolerances_(tolerances),
        moments_(common_, common_) {
    piece.ForEachTile([this](Range tile) { Add(tile); });
    if (largest_ == 0) return;
    RowPair rows = Staged(largest_tile_);
    if (largest_was_screened_) Screened(rows, largest_tile_);
    Offer(largest_, largest_tile_.first + FindDistance(rows, largest_));
  }

  void AddTo(PairTally& tally, MomentTotals& totals) const {
    tally.Add(tally_);
    moments_.AddTo(totals);
    if (long_moments_) long_moments_->AddTo(totals);
  }

 private:
  [[nodiscard]] RowPair Staged(Range tile) const {
    thread_local std::array<simd::Buffer, 2> buffers;
    const auto side = [&](size_t i) {
      return simd::Convert(piece_.TileOf(i, tile), dtypes_[i], common_, buffers[i]);
    };
    return {common_, side(0), side(1)};
  }

  Screening Screened(RowPair& rows, Range tile) const {
    return Screen(rows, piece_.MissingIn(0, tile), piece_.MissingIn(1, tile));
  }

  void Offer(const Scalar& distance, int64_t position) {
    tally_.largest.Offer({distance, piece_.IndexOf(position, shape_)});
  }

  void Add(Range tile) {
    RowPair rows = Staged(tile);
    bool must_screen = piece_.MissingIn(0, tile) != nullptr || piece_.MissingIn(1, tile) != nullptr;
    Distances found;
    if (!must_screen) {
      found = MeasureDistances(rows, tolerances_);
      must_screen = !std::isfinite(found.largest);
    }
    tally_.finite += tile.count;
    if (must_screen) {
      const Screening screening = Screened(rows, tile);
      tally_.finite -= screening.dropped;
      tally_.differing += screening.differing;
      tally_.has_lone_infinity |= screening.lone_infinity.has_value();
      if (screening.lone_nan) Offer(kNotANumber, tile.first + *screening.lone_nan);
      if (screening.lone_infinity) Offer(HUGE_VAL, tile.first + *screening.lone_infinity);
      found = MeasureDistances(rows, tolerances_);
    }
    if (HasLongIntegers(0, rows.a) || HasLongIntegers(1, rows.b)) return AddOneByOne(tile, rows);
    tally_.differing += found.differing;
    moments_.Add(rows.a, rows.b);
    if (found.largest <= largest_) return;
    largest_ = found.largest;
    largest_tile_ = tile;
    largest_was_screened_ = must_screen;
  }

  // Whether float64 may have rounded an element, or would round the difference of two.
  [[nodiscard]] bool HasLongIntegers(size_t side, const simd::Tile& doubles) const {
    return IsInteger(dtypes_[side]) && SizeOf(dtypes_[side]) == 8 &&
           simd::RangeOf(DType::kFloat64, doubles).high > 52;
  }

  // Works on the elements as they are stored. `rows` has two zeros for each pair that is left out.
  void AddOneByOne(Range tile, const RowPair& rows) {
    thread_local std::array<simd::Buffer, 2> buffers;
    const std::array kept = {simd::StagedTile(rows.a, piece_.element_bytes[0], buffers[0]),
                             simd::StagedTile(rows.b, piece_.element_bytes[1], buffers[1])};
    LargestDistance largest;
    for (int64_t i = 0; i < tile.count; ++i) {
      const auto b = rows.b.Cell<double>(0, i);
      const bool is_zero = rows.a.Cell<double>(0, i) == 0 && b == 0;
      const auto keep = [&](size_t side) {
        const int64_t size = piece_.element_bytes[side];
        std::byte* element = kept[side].data + i * size;
        std::memcpy(element, piece_.TileOf(side, tile).data + i * size, size);
        if (is_zero) std::memset(element, 0, size);
        return LoadScalar(dtypes_[side], element);
      };
      const Scalar distance = ExactDistance(keep(0), keep(1));
      const double allowed = tolerances_.absolute + tolerances_.relative * std::abs(b);
      tally_.differing += std::is_gt(CompareReal(distance, allowed)) ? 1 : 0;
      largest.Offer({distance, i});
    }
    Offer(largest.distance, tile.first + largest.index);
    if (!long_moments_) long_moments_.emplace(dtypes_[0], dtypes_[1]);
    long_moments_->Add(kept[0].tile, kept[1].tile);
  }

  const Piece& piece_;
  const Dims& shape_;
  const std::array<DType, 2> dtypes_;
  const DType common_;
  const Tolerances tolerances_;

  PairTally tally_;
  Moments moments_;
  std::optional<Moments> long_moments_;
  // The place of the largest finite distance is looked for once, at the end.
  double largest_ = 0;
  Range largest_tile_;
  bool largest_was_screened_ = false;
};

Dims PlaceOfIndex(int64_t index, const Dims& shape) {
  Dims place(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) {
    place[axis] = index % shape[axis];
  }
  return place;
}

class PairExamination final : public Examination {
 public:
  PairExamination(const Array& a, const Array& b, const Tolerances& tolerances, ArrayDiff& row)
      : Examination({a, b}),
        tolerances_(tolerances),
        row_(row),
        may_pass_over_(a.dtype() == b.dtype() && !a.is_remote() && !b.is_remote()) {}

  bool Take(const Piece& piece) override {
    if (may_pass_over_) {
      if (!has_unequal_piece_ && HaveEqualBytes(piece)) return has_passed_over_ = true;
      has_unequal_piece_ = true;
      if (has_passed_over_) return false;
    }
    const PieceComparison comparison(piece, *this, tolerances_);
    const Lock lock(mutex_);
    comparison.AddTo(tally_, totals_);
    return true;
  }

  bool Conclude() override {
    const Lock lock(mutex_);
    if (std::exchange(may_pass_over_, false) && has_passed_over_ && has_unequal_piece_) {
      tally_ = {};
      totals_ = {};
      return true;
    }
    const bool has_distance = ToDouble(tally_.largest.distance) != 0;
    row_.differing = tally_.differing;
    row_.verdict = tally_.differing > 0 ? ArrayDiff::Verdict::kDiffers
                   : has_distance       ? ArrayDiff::Verdict::kClose
                                        : ArrayDiff::Verdict::kSame;
    const bool has_nothing_in_common = tally_.finite == 0 && !has_distance && tally_.differing > 0;
    if (ElementCount(shape()) > 0 && !has_nothing_in_common) row_.figures = Figures();
    return false;
  }

 private:
  [[nodiscard]] ArrayDiff::Figures Figures() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const Scalar& distance = tally_.largest.distance;
    const Dims at = PlaceOfIndex(tally_.largest.index, shape());
    if (IsNan(distance)) return {distance, at, kNotANumber, kNotANumber, kNotANumber};
    if (tally_.has_lone_infinity) return {distance, at, HUGE_VAL, HUGE_VAL, kNotANumber};

    ArrayDiff::Figures figures{.largest = distance, .at = at};
    if (const double* rounded = std::get_if<double>(&distance);
        rounded != nullptr && *rounded < 0x1p64 && IsInteger(arrays()[0]->dtype) &&
        IsInteger(arrays()[1]->dtype)) {
      figures.largest = static_cast<uint64_t>(*rounded);
    }
    const Real& aa = totals_[simd::kXX];
    const Real& bb = totals_[simd::kYY];
    const Real& ab = totals_[simd::kXY];
    const Real squares = aa + bb - ab.TimesTwoTo(1);
    if (squares.sign() == 0) return figures;
    figures.rmse = RoundedRoot(squares, Real::OfInteger(tally_.finite));
    figures.relative = bb.sign() != 0 ? RoundedRoot(squares, bb) : HUGE_VAL;
    const Real norms = aa * bb;
    figures.cosine = norms.sign() != 0 ? RoundedRoot(ab * ab.Magnitude(), norms) : kNotANumber;
    return figures;
  }

  const Tolerances tolerances_;
  ArrayDiff& row_;
  bool may_pass_over_;
  std::atomic<bool> has_passed_over_ = false;
  std::atomic<bool> has_unequal_piece_ = false;

  Mutex mutex_;
  PairTally tally_ ABSL_GUARDED_BY(mutex_);
  MomentTotals totals_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

std::unique_ptr<Examination> ExaminePair(const Array& a, const Array& b,
                                         const Tolerances& tolerances, ArrayDiff& row) {
  return std::make_unique<PairExamination>(a, b, tolerances, row);
}

}  // namespace tenfold::inspect
