// A tile's extremes are found first, on the elements' bits. They show whether all are finite, as
// they nearly always are, and the tile is then summed where it lies. Any other is sifted first.
#include "tenfold/core/inspect/array_stats.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "tenfold/core/engine/reduce.h"
#include "tenfold/core/inspect/element_bits.h"
#include "tenfold/core/inspect/histogram.h"
#include "tenfold/core/inspect/moments.h"
#include "tenfold/core/simd/extremes.h"
#include "tenfold/core/tensor/mutex.h"

namespace tenfold::inspect {
namespace {

// Among fewer nonzero elements, one that is ten times the others is mere chance.
constexpr int64_t kLeastForAnOutlier = 4;

// Keys, as core/simd/extremes.h has them.
struct KeyRange {
  void Include(const KeyRange& other) {
    least = std::min(least, other.least);
    greatest = std::max(greatest, other.greatest);
  }
  [[nodiscard]] bool IsFinite(DType dtype) const {
    return !IsFloat(dtype) || std::max(~least, greatest) < InfinityBits(dtype);
  }

  int64_t least = std::numeric_limits<int64_t>::max();
  int64_t greatest = std::numeric_limits<int64_t>::min();
};

struct ElementCounts {
  void Add(const ElementCounts& other) {
    finite += other.finite;
    zero += other.zero;
    nan += other.nan;
    missing += other.missing;
  }

  int64_t finite = 0;
  int64_t zero = 0;
  int64_t nan = 0;
  int64_t missing = 0;
};

KeyRange KeysOf(DType dtype, const simd::Tile& row) {
  thread_local simd::Buffer buffer;
  return VisitBits(dtype, [&]<typename Key>(Key) {
    const simd::Summary<Key> keys(row, simd::kExtremesFields, buffer);
    simd::FindExtremes(KindOf(dtype), /*truth=*/false, row, keys);
    return KeyRange{keys[0][0], keys[1][0]};
  });
}

Scalar ElementOfKey(DType dtype, int64_t key) {
  return VisitBits(dtype, [&]<typename Key>(Key) {
    const Key bits = simd::ToggleKey(KindOf(dtype), static_cast<Key>(key));
    return LoadScalar(dtype, reinterpret_cast<const std::byte*>(&bits));
  });
}

template <typename Bits>
TENFOLD_VECTORIZED int64_t CountZeros(const simd::Tile row, Bits value_bits) {
  TileCount<Bits> zeros = 0;
  for (int64_t i = 0; i < row.length; ++i) {
    zeros += static_cast<Bits>(row.Cell<Bits>(0, i) & value_bits) == 0 ? 1 : 0;
  }
  return zeros;
}

int64_t ZerosIn(DType dtype, const simd::Tile& row) {
  return VisitBits(dtype, [&]<typename Bits>(Bits) {
    return CountZeros<Bits>(row, IsFloat(dtype) ? std::numeric_limits<Bits>::max() : Bits{-1});
  });
}

// A row with zeros in place of the elements that are missing or not finite.
struct Sifted {
  simd::Tile row;
  KeyRange keys;         // Of the others.
  ElementCounts counts;  // Without the zeros.
};

template <typename Bits>
TENFOLD_VECTORIZED Sifted SiftAs(DType dtype, const simd::Tile row,
                                 const uint8_t* __restrict missing, Bits* __restrict out) {
  constexpr Bits kLeast = std::numeric_limits<Bits>::min();
  constexpr Bits kGreatest = std::numeric_limits<Bits>::max();
  const Bits magnitude_bits = IsFloat(dtype) ? kGreatest : 0;
  const auto infinity = static_cast<Bits>(IsFloat(dtype) ? InfinityBits(dtype) : 1);
  // The bits that differ between an element and its key, by the element's sign.
  const Bits positive_toggle = simd::ToggleKey<Bits>(KindOf(dtype), 0);
  const auto negative_toggle = static_cast<Bits>(~simd::ToggleKey<Bits>(KindOf(dtype), -1));
  Bits least = kGreatest;
  Bits greatest = kLeast;
  TileCount<Bits> finite = 0;
  TileCount<Bits> nan = 0;
  TileCount<Bits> present = 0;
  for (int64_t i = 0; i < row.length; ++i) {
    const auto bits = row.Cell<Bits>(0, i);
    const auto magnitude = static_cast<Bits>(bits & magnitude_bits);
    const auto key = static_cast<Bits>(bits ^ (bits < 0 ? negative_toggle : positive_toggle));
    const Bits is_present = MaskIf<Bits>(missing[i] == 0);
    const auto is_kept = static_cast<Bits>(is_present & MaskIf<Bits>(magnitude < infinity));
    out[i] = static_cast<Bits>(bits & is_kept);
    least = std::min(least, static_cast<Bits>((key & is_kept) | (kGreatest & ~is_kept)));
    greatest = std::max(greatest, static_cast<Bits>((key & is_kept) | (kLeast & ~is_kept)));
    finite += is_kept & 1;
    nan += is_present & MaskIf<Bits>(magnitude > infinity) & 1;
    present += is_present & 1;
  }
  return {.keys = finite > 0 ? KeyRange{least, greatest} : KeyRange(),
          .counts = {.finite = finite, .nan = nan, .missing = row.length - present}};
}

// The row lasts until the thread's next call. `missing` may be null.
Sifted Sift(DType dtype, const simd::Tile& row, const uint8_t* missing) {
  thread_local simd::Buffer buffer;
  const simd::StagedTile out(row, SizeOf(dtype), buffer);
  Sifted sifted = VisitBits(dtype, [&]<typename Bits>(Bits) {
    return SiftAs(dtype, row, MarksOrNone(missing), out.Line<Bits>(0));
  });
  sifted.row = out.tile;
  return sifted;
}

class StatsExamination final : public Examination {
 public:
  StatsExamination(const Array& array, int bins, ArrayStats& row)
      : Examination({array}), dtype_(arrays()[0]->dtype), bins_(bins), row_(row) {
    if (bins > 0) sample_.emplace(dtype_, shape());
  }

  bool Take(const Piece& piece) override {
    binning_ ? CountBins(piece) : Measure(piece);
    return true;
  }

  bool Conclude() override {
    if (binning_) return false;
    const Lock lock(mutex_);
    row_.nan = counts_.nan;
    row_.zero = counts_.zero;
    row_.missing = counts_.missing;
    row_.infinite = ElementCount(shape()) - counts_.finite - counts_.nan - counts_.missing;
    if (counts_.finite == 0) return false;
    const ArrayStats::Figures& figures = row_.figures.emplace(Figures());
    if (sample_) binning_ = Binning::For(dtype_, bins_, figures.min, figures.max, *sample_);
    if (binning_) row_.histogram = binning_->empty();
    return binning_.has_value();
  }

 private:
  void Measure(const Piece& piece) {
    if (sample_) sample_->Take(piece);
    Moments moments(dtype_);
    KeyRange keys;
    ElementCounts counts;
    piece.ForEachTile([&](Range range) {
      Sifted tile{.row = piece.TileOf(0, range), .counts = {.finite = range.count}};
      const uint8_t* missing = piece.MissingIn(0, range);
      if (missing == nullptr) tile.keys = KeysOf(dtype_, tile.row);
      if (missing != nullptr || !tile.keys.IsFinite(dtype_)) tile = Sift(dtype_, tile.row, missing);
      const int64_t zeros = ZerosIn(dtype_, tile.row);
      if (zeros < range.count) moments.Add(tile.row);
      tile.counts.zero = zeros - (range.count - tile.counts.finite);
      keys.Include(tile.keys);
      counts.Add(tile.counts);
    });
    const Lock lock(mutex_);
    moments.AddTo(totals_);
    keys_.Include(keys);
    counts_.Add(counts);
  }

  void CountBins(const Piece& piece) {
    const bool is_all_finite = row_.nan == 0 && row_.infinite == 0;
    std::vector<int64_t> counts(bins_);
    piece.ForEachTile([&](Range range) {
      const simd::Tile row = piece.TileOf(0, range);
      const uint8_t* missing = piece.MissingIn(0, range);
      if (missing == nullptr && is_all_finite) return binning_->Count(row, counts);
      const Sifted sifted = Sift(dtype_, row, missing);
      binning_->Count(sifted.row, counts);
      counts[binning_->BinOfZero()] -= range.count - sifted.counts.finite;
    });
    const Lock lock(mutex_);
    for (int bin = 0; bin < bins_; ++bin) row_.histogram->counts[bin] += counts[bin];
  }

  [[nodiscard]] ArrayStats::Figures Figures() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const Real count = Real::OfInteger(counts_.finite);
    const Real& sum = totals_[simd::kX];
    const Real& squares = totals_[simd::kXX];
    ArrayStats::Figures figures{
        .min = ElementOfKey(dtype_, keys_.least),
        .max = ElementOfKey(dtype_, keys_.greatest),
        .mean = RoundedQuotient(sum, count),
        .deviation = RoundedRoot(count * squares - sum * sum, count * count)};
    const Real min = RealOf(figures.min);
    const Real max = RealOf(figures.max);
    const Real peak = ((min + max).sign() < 0 ? min : max).Magnitude();
    figures.peak = peak.ToDouble();
    const int64_t nonzero = counts_.finite - counts_.zero;
    if (nonzero >= kLeastForAnOutlier) {
      const Real square = peak * peak;
      figures.outlier = RoundedRoot(square * Real::OfInteger(nonzero - 1), squares - square);
    }
    return figures;
  }

  const DType dtype_;
  const int bins_;
  ArrayStats& row_;
  std::optional<Sample> sample_;
  std::optional<Binning> binning_;  // Set for the second pass.

  Mutex mutex_;
  KeyRange keys_ ABSL_GUARDED_BY(mutex_);
  ElementCounts counts_ ABSL_GUARDED_BY(mutex_);
  MomentTotals totals_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

std::unique_ptr<Examination> ExamineArray(const Array& array, int bins, ArrayStats& row) {
  return std::make_unique<StatsExamination>(array, bins, row);
}

absl::StatusOr<Round> PlanComplexStats(const Array& array, const Context& context,
                                       ArrayStats& row) {
  const ReduceSpec figures{.ops = {Op::kMin, Op::kMax, Op::kMean, Op::kStd},
                           .missing = MissingSpec{.nan = true}};
  std::vector<BoundReduction> reductions;
  for (const ReduceSpec& spec : {figures, {.ops = {Op::kCount}, .missing = MissingSpec()}}) {
    TENFOLD_ASSIGN_OR_RETURN(reductions.emplace_back(), Bind(spec, {array}, context));
  }
  const auto computation = std::make_shared<Computation>(std::move(reductions), context);
  const auto run = [computation, &row]() -> absl::Status {
    const std::vector<absl::StatusOr<Result>> results = std::move(*computation).Run();
    for (const absl::StatusOr<Result>& result : results) TENFOLD_RETURN_IF_ERROR(result.status());
    const int64_t numbers = results[0]->counts->values<int64_t>()[0];
    const int64_t present = results[1]->counts->values<int64_t>()[0];
    row.nan = present - numbers;
    row.missing = ElementCount(row.type->shape) - present;
    const auto figure = [&](size_t op) { return results[0]->outputs[op].values.ScalarAt(0); };
    if (numbers > 0) row.figures = {figure(0), figure(1), figure(2), ToDouble(figure(3))};
    return absl::OkStatus();
  };
  return Round{computation->working_bytes(), run};
}

}  // namespace tenfold::inspect
