#include "tenfold/core/tile/contraction_sums.h"

#include <cmath>

#include "tenfold/core/aggregate/count.h"
#include "tenfold/core/aggregate/product_sums.h"
#include "tenfold/core/aggregate/statistic.h"
#include "tenfold/core/tensor/buffer_pool.h"

namespace tenfold::engine {
namespace {

using simd::Panel;
using simd::Positions;

constexpr int kMostPlanes = simd::Expansions::kMostPlanes;
// With fewer nonzero elements in a panel of columns, the plain kernel would save too little to risk
// a second pass.
constexpr int64_t kLeastRoughElements = 8 * simd::kPanelDepth;

const simd::LaneSet kEveryLane = simd::LaneSet().set();

// The bits of the rows' slices that leave the fewest products, or 0 if any would be too many.
int BitsOfRowSlices(int row_bits, int column_bits) {
  int best = 0;
  int64_t fewest = int64_t{4} * SidePiece::kMostSlices;
  for (int slices = 1; slices <= SidePiece::kMostSlices; ++slices) {
    const auto bits = static_cast<int>(simd::CeilDiv(row_bits, slices));
    if (bits >= simd::kCompensatedProductBits) continue;
    const int64_t others = simd::CeilDiv(column_bits, simd::kCompensatedProductBits - bits);
    if (others > SidePiece::kMostSlices || slices * others >= fewest) continue;
    best = bits;
    fewest = slices * others;
  }
  return best;
}

// Adds to each lane's count how many of `positions` it has.
TENFOLD_VECTORIZED void CountShared(const simd::LanePositions& present, int64_t lanes,
                                    const Positions& positions, double* counts) {
  for (int64_t lane = 0; lane < lanes; ++lane) counts[lane] += (present[lane] & positions).count();
}

// A matrix with any steps, whose elements are numbered down each column in turn.
template <typename T>
struct SteppedMatrix {
  void CopyTo(Range numbers, double* out) const {
    for (int64_t done = 0; done < numbers.count;) {
      const int64_t row = (numbers.first + done) % rows;
      const int64_t count = std::min(rows - row, numbers.count - done);
      const T* from = first + (numbers.first + done) / rows * column_step + row * row_step;
      if (row_step == 1) {
        std::copy_n(from, count, out + done);
      } else {
        for (int64_t i = 0; i < count; ++i) out[done + i] = from[i * row_step];
      }
      done += count;
    }
    std::fill_n(out + numbers.count, ops::kColumnPadding, 0);
  }

  const T* first;
  int64_t rows;
  int64_t row_step;
  int64_t column_step;
};

simd::Sum WithInputsExchanged(simd::Sum sum) {
  using enum simd::Sum;
  if (sum == kX || sum == kY) return sum == kX ? kY : kX;
  if (sum == kXX || sum == kYY) return sum == kXX ? kYY : kXX;
  return sum;
}

}  // namespace

ContractionSums::Part::Part(int64_t rows, int64_t columns) {
  pitch = Panel::PitchFor(rows);
  plane_size = pitch * columns;
}

ContractionSums::Part& ContractionSums::Part::Ready() {
  if (memory == nullptr) {
    memory = PooledBuffer(kMostPlanes * plane_size * int64_t{sizeof(double)});
    entries = reinterpret_cast<double*>(memory.get());
    Widen(1);
  }
  return *this;
}

ContractionSums::ContractionSums(const Program& program, int64_t rows, int64_t columns)
    : program_(program), rows_(rows), columns_(columns) {
  totals_.fill({Part(rows, columns), Part(rows, 1), Part(columns, 1)});
}

// A pooled buffer may be a quarter larger than was asked. Any sum may have radii and NaNs.
int64_t ContractionSums::BytesFor(int64_t rows, int64_t columns, int sums) {
  constexpr int64_t kEntryBytes = kMostPlanes * sizeof(double) * 5 / 4;
  constexpr int64_t kTotals = kCounts + 1;
  return Panel::PitchFor(rows) * columns * (sums * (kEntryBytes + 8) + kTotals) +
         (Panel::PitchFor(rows) + Panel::PitchFor(columns)) * kTotals * kEntryBytes;
}

bool ContractionSums::is_usable() const {
  return !has_too_many_slices_ && std::ranges::none_of(totals_, [](const Total& total) {
    return total.of_groups.has_overflowed || total.of_rows.has_overflowed ||
           total.of_columns.has_overflowed;
  });
}

void ContractionSums::AddToGroups(simd::Sum sum, int64_t row, const Pieces& of_rows,
                                  const Pieces& of_columns, const simd::LaneSet& wanted,
                                  Accuracy accuracy) {
  Add(of_rows, of_columns, wanted, accuracy, totals_[sum].of_groups, row, &totals_[sum].radii);
}

void ContractionSums::AddToRows(simd::Sum sum, int64_t row, const Pieces& of_rows,
                                SidePiece& shared) {
  Add(of_rows, {&shared}, kEveryLane, Accuracy::kExact, totals_[sum].of_rows, row, nullptr);
}

void ContractionSums::AddToColumns(simd::Sum sum, const Pieces& of_columns, SidePiece& shared) {
  Add(of_columns, {&shared}, kEveryLane, Accuracy::kExact, totals_[sum].of_columns, 0, nullptr);
}

// Each pair of pieces takes the cheapest method that is exact, or else accurate enough.
void ContractionSums::Add(const Pieces& of_rows, const Pieces& of_columns,
                          const simd::LaneSet& wanted, Accuracy accuracy, Part& part, int64_t row,
                          std::vector<double>* radii) {
  const auto multiply = [&](const Panel& a, const Panel& b) {
    const int bits = a.bits + b.bits;
    const bool is_rough = accuracy == Accuracy::kRough && b.nonzero_count >= kLeastRoughElements;
    const bool is_compensated = bits > simd::kPlainProductBits && !is_rough;
    const bool is_exact =
        bits <= (is_compensated ? simd::kCompensatedProductBits : simd::kPlainProductBits);
    if (!is_exact) radii->resize(part.plane_size);
    simd::AddPanelProduct(
        {a, b, wanted, is_compensated, part.Ready(), row, is_exact ? nullptr : radii->data()});
  };
  for (SidePiece* a : of_rows) {
    for (SidePiece* b : of_columns) {
      if ((a->whole().used & b->whole().used).empty()) continue;
      if (accuracy != Accuracy::kExact) {
        multiply(a->whole(), b->whole());
        continue;
      }
      const int bits = BitsOfRowSlices(a->whole().bits, b->whole().bits);
      has_too_many_slices_ |= bits == 0;
      if (has_too_many_slices_) return;
      const auto row_slices = a->Slices(bits);
      const auto column_slices = b->Slices(simd::kCompensatedProductBits - bits);
      has_too_many_slices_ = row_slices.empty() || column_slices.empty();
      for (const Panel* row_slice : row_slices) {
        for (const Panel* column_slice : column_slices) multiply(*row_slice, *column_slice);
      }
    }
  }
}

void ContractionSums::AddCounts(int64_t row, const SideReader& rows, const SideReader& columns) {
  Total& counts = totals_[kCounts];
  if (!columns.has_missing()) {
    return CountShared(rows.present(), rows.lanes(), columns.present()[0],
                       counts.of_rows.Ready().entries + row);
  }
  double* const first = counts.of_groups.Ready().entries + row;
  std::array<double, simd::kMostPanelLanes> of_columns{};
  if (!rows.has_missing()) {
    CountShared(columns.present(), columns_, rows.present()[0], of_columns.data());
  }
  for (int64_t column = 0; column < columns_; ++column) {
    double* const entries = first + column * counts.of_groups.pitch;
    if (rows.has_missing()) {
      CountShared(rows.present(), rows.lanes(), columns.present()[column], entries);
    } else {
      for (int64_t lane = 0; lane < rows.lanes(); ++lane) entries[lane] += of_columns[column];
    }
  }
}

// A sum is NaN if a factor is, at a position that counts on both sides.
void ContractionSums::AddNans(simd::Sum sum, int64_t row, const SideReader& rows,
                              const Powers& of_rows, const SideReader& columns,
                              const Powers& of_columns) {
  if (!rows.HasNans(of_rows) && !columns.HasNans(of_columns)) return;
  std::array<Positions, kStripRows> row_counted;
  std::array<Positions, kStripRows> row_nans;
  Positions any_row_nans;
  for (int64_t lane = 0; lane < rows.lanes(); ++lane) {
    row_counted[lane] = rows.Counted(lane);
    row_nans[lane] = rows.NansOf(of_rows, lane) & row_counted[lane];
    any_row_nans = any_row_nans | row_nans[lane];
  }
  Total& total = totals_[sum];
  total.is_nan.resize(total.of_groups.plane_size);
  for (int64_t column = 0; column < columns_; ++column) {
    const Positions counted = columns.Counted(column);
    const Positions nans = columns.NansOf(of_columns, column) & counted;
    if ((nans | (any_row_nans & counted)).empty()) continue;
    uint8_t* const is_nan = &total.is_nan[row + column * total.of_groups.pitch];
    for (int64_t lane = 0; lane < rows.lanes(); ++lane) {
      if (!((nans & row_counted[lane]) | (row_nans[lane] & counted)).empty()) is_nan[lane] = 1;
    }
  }
}

void ContractionSums::Merge(ContractionSums& other) {
  has_too_many_slices_ |= other.has_too_many_slices_;
  for (size_t sum = 0; sum < totals_.size(); ++sum) {
    Total& ours = totals_[sum];
    Total& theirs = other.totals_[sum];
    for (const auto part : {&Total::of_groups, &Total::of_rows, &Total::of_columns}) {
      if ((theirs.*part).planes > 0) simd::AddExpansions(theirs.*part, (ours.*part).Ready());
    }
    if (ours.radii.empty()) ours.radii.swap(theirs.radii);
    for (size_t i = 0; i < theirs.radii.size(); ++i) ours.radii[i] += theirs.radii[i];
    if (ours.is_nan.empty()) ours.is_nan.swap(theirs.is_nan);
    for (size_t i = 0; i < theirs.is_nan.size(); ++i) ours.is_nan[i] |= theirs.is_nan[i];
  }
}

void ContractionSums::Mirror(simd::Sum sum) {
  Total& total = totals_[sum];
  const auto mirror = [this, pitch = total.of_groups.pitch](double* plane) {
    for (int64_t column = 0; column < columns_; ++column) {
      for (int64_t row = simd::RoundUp(column + 1, kStripRows); row < rows_; ++row) {
        plane[row + column * pitch] = plane[column + row * pitch];
      }
    }
  };
  for (int plane = 0; plane < total.of_groups.planes; ++plane) mirror(total.of_groups.Plane(plane));
  if (!total.radii.empty()) mirror(total.radii.data());
}

// The first column is NaN for a sum that is.
simd::Addends ContractionSums::Gather(size_t sum, Range groups, bool is_transposed,
                                      simd::Buffer& buffer) const {
  constexpr int64_t kStride = kGroupsAtATime + ops::kColumnPadding;
  const Total& total = totals_[sum];
  const int64_t pitch = total.of_groups.pitch;
  double* const room = buffer.Reserve<double>(
      kStride * (total.of_groups.planes + total.of_rows.planes + total.of_columns.planes + 3));
  double* next = room;
  const auto copy = [&]<typename T>(const T* first, int64_t row_step, int64_t column_step) {
    if (is_transposed) std::swap(row_step, column_step);
    SteppedMatrix<T>{first, is_transposed ? columns_ : rows_, row_step, column_step}.CopyTo(groups,
                                                                                            next);
    return std::exchange(next, next + kStride);
  };
  simd::Addends addends;
  for (const auto& [part, row_step, column_step] :
       {std::tuple(&total.of_groups, 1, pitch), std::tuple(&total.of_rows, 1, int64_t{0}),
        std::tuple(&total.of_columns, 0, int64_t{1})}) {
    for (int plane = 0; plane < part->planes; ++plane) {
      addends.columns.push_back(copy(part->Plane(plane), row_step, column_step));
    }
  }
  constexpr double kZero = 0;
  if (addends.columns.empty()) addends.columns.push_back(copy(&kZero, 0, 0));
  if (!total.radii.empty()) addends.radii = copy(total.radii.data(), 1, pitch);
  if (total.is_nan.empty()) return addends;
  const double* is_nan = copy(total.is_nan.data(), 1, pitch);
  for (int64_t i = 0; i < groups.count; ++i) room[i] = is_nan[i] != 0 ? NAN : room[i];
  return addends;
}

Cells ContractionSums::OpenCells() const {
  Cells open;
  if (std::ranges::all_of(totals_, [](const Total& total) { return total.radii.empty(); })) {
    return open;
  }
  const Plan& plan = program_.plan;
  const unsigned kept = KeptSums(program_);
  std::array<simd::Buffer, simd::kSumCount> buffers;
  std::array<simd::Addends, simd::kSumCount> sums;
  std::array<double, kGroupsAtATime + ops::kColumnPadding> values;
  for (int64_t first = 0; first < rows_ * columns_; first += kGroupsAtATime) {
    const Range groups = {first, std::min(kGroupsAtATime, rows_ * columns_ - first)};
    simd::Estimation estimation;
    for (size_t sum = 0; sum < sums.size(); ++sum) {
      const bool is_count = sum == simd::kOne && !plan.weights;
      if ((kept >> sum & 1) == 0 && !is_count) continue;
      sums[sum] = Gather(is_count ? kCounts : sum, groups, false, buffers[sum]);
      estimation.sums[sum] = &sums[sum];
    }
    for (const OutputPlan& output : plan.outputs) {
      if (output.op == Op::kCount) continue;
      estimation.formula = ops::FormulaOf(output.op, plan).value();
      estimation.grid = ops::GridOf(output.dtype);
      if (simd::Estimate(estimation, groups.count, values.data())) continue;
      for (int64_t i = 0; i < groups.count; ++i) {
        const auto is_inexact = [i](const simd::Addends& sum) {
          return sum.radii != nullptr && sum.radii[i] > 0;
        };
        if (values[i] != simd::kUnsettled || std::ranges::none_of(sums, is_inexact)) continue;
        open.resize(simd::CeilDiv(rows_, kStripRows));
        open[(first + i) % rows_ / kStripRows].set((first + i) / rows_);
      }
    }
  }
  return open;
}

void ContractionSums::Clear(const Cells& cells) {
  for (const Total& total : std::span(totals_).first(kCounts)) {
    const Part& part = total.of_groups;
    for (int64_t row = 0; row < rows_; row += kStripRows) {
      for (int64_t column = 0; column < columns_; ++column) {
        for (int plane = 0; cells[row / kStripRows][column] && plane < part.planes; ++plane) {
          std::fill_n(part.Plane(plane) + row + column * part.pitch,
                      std::min(kStripRows, rows_ - row), 0);
        }
      }
    }
  }
}

// Sums that are not exact give the results that the exact ones would, once no cell is open.
void ContractionSums::CopyTo(StateSet& states, Range groups, bool is_transposed) const {
  thread_local simd::Buffer buffer;
  for (const std::unique_ptr<ops::State>& state : states.states()) {
    if (auto* counts = dynamic_cast<ops::Counts*>(state.get())) {
      counts->Clear(groups.count);
      for (const double* column : Gather(kCounts, groups, is_transposed, buffer).columns) {
        for (int64_t i = 0; i < groups.count; ++i) {
          counts->AddSum(i, 0.0, static_cast<int64_t>(column[i]));
        }
      }
      continue;
    }
    for (uint8_t index = 0; index < simd::kSumCount; ++index) {
      ops::ExactTotals* totals = static_cast<ops::ProductSums&>(*state).totals()[index].get();
      if (totals == nullptr) continue;
      const auto sum = static_cast<simd::Sum>(index);
      simd::Addends addends =
          Gather(is_transposed ? WithInputsExchanged(sum) : sum, groups, is_transposed, buffer);
      const auto columns = addends.columns;
      addends.columns.resize(std::min<size_t>(columns.size(), ops::ExactTotals::kMaxColumns));
      totals->Assign(addends, groups.count);
      for (const double* column : std::span(columns).subspan(addends.columns.size())) {
        for (int64_t i = 0; i < groups.count; ++i) totals->Add(i, column[i]);
      }
    }
  }
}

}  // namespace tenfold::engine
