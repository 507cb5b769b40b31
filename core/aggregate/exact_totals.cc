#include "tenfold/core/aggregate/exact_totals.h"

#include "tenfold/core/numeric/pair.h"

namespace tenfold::ops {
namespace {

constexpr int kFirstColumns = 2;         // Counted in bytes_per_group, so never asked of Growth.
constexpr int64_t kSpillsPerChunk = 64;  // So that Growth is seldom asked.
// From this many elements of a group on, adding them straight to a superaccumulator is quicker than
// passing each down the columns.
constexpr int64_t kWorthASpill = 8;
constexpr int64_t kTermsAtATime = 512;  // Of a merge. They take 4 KiB of the stack.
// A call of Add takes as long as about this many terms of a scatter pass. Fewer leftover terms than
// one in so many are therefore added singly.
constexpr int64_t kAdditionsPerPass = 32;

// Adds the term to the entry, and returns what remains to be added: the rounding error, or the
// whole term if the sum of two finite numbers would overflow. Choices are made with bit masks,
// since GCC would turn conditions into branches, and not vectorize.
inline double Absorb(double term, double& entry) {
  const auto bits = [](double x) { return std::bit_cast<uint64_t>(x); };
  const auto if_special = [&](double x) { return 0 - (((bits(x) << 1 >> 53) + 1) >> 11); };
  const Pair sum = TwoSum(entry, term);
  const uint64_t exact = ~if_special(sum.low);
  const uint64_t taken = exact | if_special(entry) | if_special(term);
  entry = std::bit_cast<double>((bits(sum.high) & taken) | (bits(entry) & ~taken));
  return std::bit_cast<double>((bits(sum.low) & exact) | (bits(term) & ~taken));
}

// Returns whether anything remains of any term.
TENFOLD_VECTORIZED bool AbsorbEach(double* __restrict terms, int64_t count,
                                   double* __restrict entries) {
  uint64_t left = 0;
  for (int64_t i = 0; i < count; ++i) {
    terms[i] = Absorb(terms[i], entries[i]);
    left |= std::bit_cast<uint64_t>(terms[i]);
  }
  return left << 1 != 0;
}

}  // namespace

ExactTotals::ExactTotals(const StateSpec& spec, int64_t groups, Growth& growth,
                         FixedPointFormat format)
    : State(spec, groups), format_(format), growth_(growth) {
  Widen(1);
}

bool ExactTotals::Reserve(int64_t bytes) {
  if (growth_.refused || (growth_.reserve && !growth_.reserve(bytes))) growth_.refused = true;
  return !growth_.refused;
}

bool ExactTotals::Allocate(int column) {
  if (columns_[column] != nullptr) return true;
  if (column >= kFirstColumns && !Reserve(groups() * int64_t{sizeof(double)})) return false;
  columns_[column] = memory_[column].Allocate<double>(groups() + kColumnPadding);
  std::fill_n(columns_[column], groups() + kColumnPadding, 0);
  return true;
}

bool ExactTotals::Widen(int width) {
  if (width <= this->width()) return true;
  const Lock lock(mutex_);
  for (int column = this->width(); column < width; ++column) {
    if (columns_[column] != nullptr) std::fill_n(columns_[column], groups(), 0);
    if (!Allocate(column)) return false;
    width_.store(column + 1, std::memory_order_release);
  }
  return true;
}

int64_t* ExactTotals::SpillOf(int64_t group) {
  if (int64_t* words = FindSpill(group)) return words;
  const Lock lock(mutex_);
  if (spills_.empty()) spills_.resize(groups());
  const int64_t per_chunk = std::min(kSpillsPerChunk, groups());
  if (spilled_ == std::ssize(pool_) * per_chunk) {
    if (!Reserve(per_chunk * format_.bytes())) return nullptr;
    pool_.emplace_back(per_chunk * format_.words());
  }
  const int64_t index = spilled_++;
  int64_t* words = &pool_[index / per_chunk][index % per_chunk * format_.words()];
  std::fill_n(words, format_.words(), 0);
  return spills_[group] = words;
}

void ExactTotals::BeginRestart() {
  width_.store(0, std::memory_order_relaxed);
  if (spilled_ == 0) return;
  spilled_ = 0;
  std::ranges::fill(spills_, nullptr);
}

void ExactTotals::Clear(int64_t groups) {
  BeginRestart();
  std::fill_n(columns_[0], groups, 0);
  width_.store(1, std::memory_order_relaxed);
}

void ExactTotals::Spill(int64_t group, double term) {
  if (term == 0) return;
  if (int64_t* words = SpillOf(group)) {
    Superaccumulator spill(format_, words);
    spill.Expect(1);
    spill.Add(term);
  }
}

void ExactTotals::Add(int64_t group, double term) {
  for (int column = 0; column < kMaxColumns; ++column) {
    if (term == 0 || !Widen(column + 1)) return;
    term = Absorb(term, columns_[column][group]);
  }
  Spill(group, term);
}

void ExactTotals::AddToEach(double* terms, Range groups, int first_column) {
  for (int column = first_column; column < kMaxColumns; ++column) {
    if (!Widen(column + 1) || !AbsorbEach(terms, groups.count, columns_[column] + groups.first)) {
      return;
    }
  }
  for (int64_t i = 0; i < groups.count; ++i) Spill(groups.first + i, terms[i]);
}

void ExactTotals::Assign(const simd::Addends& sums, int64_t groups) {
  BeginRestart();
  int width = 0;
  for (; width < std::ssize(sums.columns) && Allocate(width); ++width) {
    std::copy_n(sums.columns[width], groups, columns_[width]);
  }
  width_.store(width, std::memory_order_relaxed);
}

void ExactTotals::AddTerms(const Terms& terms, int64_t groups) {
  if (width() == 0 && spilled_ == 0) {
    simd::Addends sums;
    for (int field = 0; field < terms.count; ++field) sums.columns.push_back(terms.fields[field]);
    return Assign(sums, groups);
  }
  for (int field = 0; field < terms.count; ++field) {
    if (groups > 2) {
      // The first tile put field k into column k, so that column holds terms of this magnitude.
      AddToEach(terms.fields[field], {0, groups}, terms.count <= width() ? field : 0);
    } else {
      for (int64_t group = 0; group < groups; ++group) Add(group, terms.fields[field][group]);
    }
  }
}

// Columns are turned into rows a few at a time, to keep their superaccumulators in the cache.
void ExactTotals::AddElements(const Tile& doubles, Buffer& scratch) {
  if (!doubles.by_rows && doubles.lines < kWorthASpill) {
    auto* terms = scratch.Reserve<double>(doubles.length);
    for (int64_t line = 0; line < doubles.lines; ++line) {
      std::memcpy(terms, doubles.data + line * doubles.pitch, doubles.length * sizeof(double));
      AddToEach(terms, {0, doubles.length});
    }
    return;
  }
  const int64_t at_a_time = doubles.by_rows ? doubles.groups() : 16;
  for (int64_t first = 0; first < doubles.groups(); first += at_a_time) {
    const int64_t count = std::min(at_a_time, doubles.groups() - first);
    const Tile rows = doubles.by_rows ? doubles
                                      : Transposed({doubles.data + first * sizeof(double),
                                                    doubles.pitch, doubles.lines, count},
                                                   scratch);
    for (int64_t row = 0; row < count; ++row) AddRow(first + row, rows, row);
  }
}

void ExactTotals::AddRow(int64_t group, const Tile rows, int64_t row) {
  if (rows.length < kWorthASpill) {
    for (int64_t i = 0; i < rows.length; ++i) Add(group, rows.Cell<double>(row, i));
  } else if (int64_t* words = SpillOf(group)) {
    Superaccumulator spill(format_, words);
    spill.Expect(rows.length);
    for (int64_t i = 0; i < rows.length; ++i) {
      const auto term = rows.Cell<double>(row, i);
      std::isfinite(term) ? spill.Add(term) : Add(group, term);
    }
  }
}

void ExactTotals::AddProducts(std::span<const Tile> factors, simd::Targets targets) {
  std::array<double, 4> elements{};
  const int64_t depth = factors[0].depth();
  for (int64_t group = 0; group < factors[0].groups(); ++group) {
    for (int64_t position = 0; position < depth; ++position) {
      int64_t* words = SpillOf(targets.empty() ? group : targets[position]);
      if (words == nullptr) return;
      Superaccumulator spill(format_, words);
      spill.Expect(4);
      for (size_t i = 0; i < factors.size(); ++i) {
        elements[i] = factors[i].At<double>(group, position);
      }
      spill.AddProduct(std::span(elements).first(factors.size()));
    }
  }
}

// Each column takes the rounding errors of the one before, in a pass over the whole row.
void ExactTotals::ScatterTerms(const Tile& row, bool is_wide, simd::Targets targets,
                               int first_column) {
  alignas(simd::kVectorBytes) std::array<double, simd::kMaxScatter> terms;
  const int64_t count = std::ssize(targets);
  int column = first_column;
  if (simd::LoadTerms(row, is_wide, terms.data())) {
    for (int64_t left = count; left * kAdditionsPerPass >= count && column < kMaxColumns;) {
      if (!Widen(column + 1)) return;
      left = simd::ScatterAdd(terms.data(), targets, columns_[column++]);
      if (left == 0) return;
    }
  }
  for (int64_t i = 0; i < count; ++i) {
    if (terms[i] == 0) continue;
    column == kMaxColumns ? Spill(targets[i], terms[i]) : Add(targets[i], terms[i]);
  }
}

void ExactTotals::Merge(const State& other, MergeRange range) {
  const auto& totals = static_cast<const ExactTotals&>(other);
  const int width = totals.width();
  std::array<double, kTermsAtATime> terms;
  for (int64_t done = 0; done < range.count; done += kTermsAtATime) {
    const int64_t count = std::min(kTermsAtATime, range.count - done);
    for (int column = 0; column < width; ++column) {
      const double* entries = totals.columns_[column] + range.from + done;
      if (range.to_step == 1 && count > 2) {
        std::copy_n(entries, count, terms.data());
        AddToEach(terms.data(), {range.to + done, count});
      } else {
        for (int64_t i = 0; i < count; ++i) Add(range.to + (done + i) * range.to_step, entries[i]);
      }
    }
  }
  for (int64_t i = 0; totals.spilled_ > 0 && i < range.count; ++i) {
    int64_t* theirs = totals.spills_[range.from + i];
    int64_t* ours = theirs != nullptr ? SpillOf(range.to + i * range.to_step) : nullptr;
    if (ours != nullptr) Superaccumulator(format_, ours).Add(Superaccumulator(format_, theirs));
  }
}

const double* ExactTotals::Entries(int column, int64_t first) const {
  static constexpr std::array<double, simd::kMaxTileGroups> kZeros{};
  return column < width() ? columns_[column] + first : kZeros.data();
}

bool ExactTotals::IsPair(int64_t group) const {
  for (int column = 2; column < width(); ++column) {
    if (columns_[column][group] != 0) return false;
  }
  return FindSpill(group) == nullptr;
}

void ExactTotals::Read(Range groups, TermBlock& block) const {
  for (int column = 0; column < width(); ++column) {
    block.columns.push_back(columns_[column] + groups.first);
  }
  if (spilled_ == 0) return;
  for (int64_t i = 0; i < groups.count; ++i) {
    block.room[0][i] = spills_[groups.first + i] != nullptr ? kNan : 0;
  }
  block.columns.push_back(block.room[0].data());
}

Real ExactTotals::Total(int64_t group) const {
  int64_t* words = FindSpill(group);
  Real total = words != nullptr ? Superaccumulator(format_, words).ToReal() : Real();
  for (int column = 0; column < width(); ++column) {
    if (columns_[column][group] != 0) total = total + Real::OfDouble(columns_[column][group]);
  }
  return total;
}

// The number of columns and the columns, then the number of spills, and each one's group and
// digits.
void ExactTotals::Save(std::string& out) const {
  out.push_back(static_cast<char>(width()));
  for (int column = 0; column < width(); ++column) {
    out.append(reinterpret_cast<const char*>(columns_[column]), groups() * sizeof(double));
  }
  const int64_t spilled = spilled_;
  out.append(reinterpret_cast<const char*>(&spilled), sizeof(spilled));
  for (int64_t group = 0; spilled > 0 && group < groups(); ++group) {
    if (spills_[group] == nullptr) continue;
    out.append(reinterpret_cast<const char*>(&group), sizeof(group));
    Superaccumulator(format_, spills_[group]).Save(out);
  }
}

bool ExactTotals::Load(std::string_view& bytes, const LoadLimits& limits) {
  uint8_t columns = 0;
  return TakeBytes(bytes, &columns, 1) && columns >= 1 && columns <= kMaxColumns &&
         LoadColumns(bytes, columns, limits);
}

bool ExactTotals::LoadColumns(std::string_view& bytes, int columns, const LoadLimits& limits) {
  const int top = TopFor(limits);
  const double bound = std::ldexp(1.0, top);
  for (int column = 0; column < columns; ++column) {
    const auto is_valid = [&](double entry) {
      return std::abs(entry) < bound || (column == 0 && !std::isfinite(entry));
    };
    if (!Widen(column + 1) || !TakeBytes(bytes, columns_[column], groups() * sizeof(double)) ||
        !std::all_of(columns_[column], columns_[column] + groups(), is_valid)) {
      return false;
    }
  }
  uint64_t spills = 0;
  if (!TakeBytes(bytes, &spills, sizeof(spills))) return false;
  for (int64_t previous = -1, group = 0; spills > 0; --spills, previous = group) {
    if (!TakeBytes(bytes, &group, sizeof(group)) || group <= previous || group >= groups()) {
      return false;
    }
    int64_t* words = SpillOf(group);
    if (words == nullptr || !Superaccumulator(format_, words).Load(bytes, top)) return false;
  }
  return true;
}

bool ExactTotals::LoadTotal(int64_t group, const Real& total, const LoadLimits& limits) {
  Real rest = total.RoundedAt(format_.low);
  if (rest.sign() != 0 && rest.Top() >= TopFor(limits)) return false;
  for (int column = 0; column < kMaxColumns && rest.sign() != 0; ++column) {
    const double term = rest.ToDouble();
    if (!std::isnormal(term)) break;
    Add(group, term);
    rest = rest - Real::OfDouble(term);
  }
  if (rest.sign() == 0) return true;
  int64_t* words = SpillOf(group);
  if (words != nullptr) Superaccumulator(format_, words).Add(rest);
  return words != nullptr;
}

// An element's slices add up, in magnitude, to less than four times the element.
int ExactTotals::TopFor(const LoadLimits& limits) const {
  return format_.high + static_cast<int>(std::bit_width(static_cast<uint64_t>(limits.elements))) +
         2;
}

int64_t ExactTotals::bytes_per_group() const {
  return kFirstColumns * sizeof(double) + sizeof(int64_t*);
}

MostGrowth ExactTotals::most_growth() const {
  return {(kMaxColumns - kFirstColumns) * int64_t{sizeof(double)}, format_.bytes(),
          format_.bytes()};
}

}  // namespace tenfold::ops
