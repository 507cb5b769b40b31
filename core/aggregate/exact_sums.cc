#include "tenfold/core/aggregate/exact_sums.h"

#include <utility>

#include "tenfold/core/simd/condense.h"
#include "tenfold/core/simd/convert.h"
#include "tenfold/core/simd/transpose.h"

namespace tenfold::ops {
namespace {

constexpr int64_t kSpillsPerChunk = 64;
constexpr size_t kSpareTerms = simd::kMaxLevels;

Tile Magnitudes(const Tile& tile, int64_t size, Buffer& buffer) {
  const auto clear_sign = []<typename T>(T bits, int64_t) { return bits & (T(~T{0}) >> 1); };
  if (size == 2) return simd::MapTile<uint16_t, uint16_t>(tile, buffer, clear_sign);
  if (size == 4) return simd::MapTile<uint32_t, uint32_t>(tile, buffer, clear_sign);
  return simd::MapTile<uint64_t, uint64_t>(tile, buffer, clear_sign);
}

// Lines become columns, and columns lines, so each group keeps its elements.
Tile Transposed(const Tile& doubles, Buffer& buffer) {
  const simd::StagedTile out({nullptr, 0, doubles.length, doubles.lines, !doubles.by_rows},
                             sizeof(double), buffer);
  simd::Transpose(doubles, sizeof(double), out.data, out.tile.pitch);
  return out.tile;
}

// Returns 0 if the pair could take the term exactly, and otherwise the term.
inline double AddToPair(double term, double& high, double& low) {
  const Pair upper = TwoSum(high, term);
  const Pair lower = TwoSum(low, upper.low);
  const bool is_exact = lower.low == 0;
  high = is_exact ? upper.high : high;
  low = is_exact ? lower.high : low;
  return is_exact ? 0 : term;
}

// Returns whether any term is left.
TENFOLD_VECTORIZED bool AddToPairs(double* __restrict terms, int64_t count, double* __restrict high,
                                   double* __restrict low) {
  uint64_t left = 0;
  for (int64_t i = 0; i < count; ++i) {
    terms[i] = AddToPair(terms[i], high[i], low[i]);
    left |= std::bit_cast<uint64_t>(terms[i]);
  }
  return left != 0;
}

}  // namespace

ExactSums::ExactSums(const StateSpec& spec, int64_t groups, Growth& growth)
    : State(spec, groups),
      format_(spec.dtype == DType::kFloat64 ? kFloat64Format : kFloat32Format),
      spills_(groups),
      growth_(growth) {}

void ExactSums::Update(Batch& batch, bool restart) {
  Workspace& workspace = batch.workspace();
  const int64_t groups = batch.groups();
  DType dtype = spec().dtype;
  if (restart) ReleaseSpills();

  const bool skip_nan = spec().skips_nan && batch.misses_only_nan();
  Tile tile = skip_nan ? batch.unfilled() : batch.Values(spec().part, 0);
  if (Has(kMagnitudes)) tile = Magnitudes(tile, SizeOf(dtype), workspace.converted[0]);
  if (const auto terms = DirectTerms(dtype, tile, skip_nan, workspace)) {
    if (skip_nan) batch.SetCounts(terms->fields[1]);
    return AddTerms(*terms, groups, restart);
  }
  if (skip_nan) tile = batch.Values(spec().part, 0);
  if (dtype != DType::kFloat64) {
    tile = simd::Convert(tile, dtype, DType::kFloat32, workspace.converted[1]);
    dtype = DType::kFloat32;
  }

  // Groups that are about to be rounded need no spills, which would cost more than their elements.
  const bool is_whole = batch.is_whole();
  if (is_whole && !tile.by_rows && tile.lines <= 3) return Condense(dtype, tile, workspace);
  if (const auto terms = LevelTerms(dtype, tile, workspace)) {
    if (!is_whole || terms->count <= 2) return AddTerms(*terms, groups, restart);
    return Condense(DType::kFloat64, terms->fields.AsTile(terms->count, groups), workspace);
  }
  if (is_whole && tile.depth() <= simd::kMaxColumnDepth) {
    return Condense(dtype, tile.by_rows ? Transposed(tile, workspace.converted[1]) : tile,
                    workspace);
  }
  if (restart) Clear(groups);
  AddOneByOne(tile, workspace.converted[1]);
}

void ExactSums::Condense(DType dtype, const Tile& columns, Workspace& workspace) {
  const Summary<double> pairs(columns, 2, workspace.parameters);
  const bool all_settled = simd::Condense(dtype, columns, pairs);
  AddTerms({pairs, 2}, columns.length, /*restart=*/true);
  for (int64_t group = 0; !all_settled && group < columns.length; ++group) {
    if (!std::isnan(low_[group])) continue;
    high_[group] = low_[group] = 0;
    std::array<double, simd::kMaxColumnDepth> terms;
    for (int64_t i = 0; i < columns.lines; ++i) {
      terms[i] =
          dtype == DType::kFloat32 ? columns.Cell<float>(i, group) : columns.Cell<double>(i, group);
    }
    AddRow(group, {reinterpret_cast<const std::byte*>(terms.data()), 0, 1, columns.lines, true}, 0);
  }
}

// Columns are turned into rows a few at a time, to keep their superaccumulators in the cache.
void ExactSums::AddOneByOne(const Tile& tile, Buffer& buffer) {
  only_high_.store(false, std::memory_order_relaxed);
  const int64_t at_a_time = tile.by_rows ? tile.groups() : 16;
  for (int64_t first = 0; first < tile.groups(); first += at_a_time) {
    const int64_t count = std::min(at_a_time, tile.groups() - first);
    const Tile rows =
        tile.by_rows
            ? tile
            : Transposed({tile.data + first * sizeof(double), tile.pitch, tile.lines, count},
                         buffer);
    for (int64_t row = 0; row < count; ++row) AddRow(first + row, rows, row);
  }
}

void ExactSums::AddRow(int64_t group, const Tile rows, int64_t row) {
  constexpr int64_t kWorthASpill = 8;
  if (rows.length < kWorthASpill) {
    for (int64_t i = 0; i < rows.length; ++i) AddTerm(group, rows.Cell<double>(row, i));
  } else if (int64_t* words = SpillOf(group)) {
    Superaccumulator spill(format_, words);
    spill.Expect(rows.length);
    for (int64_t i = 0; i < rows.length; ++i) {
      const auto term = rows.Cell<double>(row, i);
      std::isfinite(term) ? spill.Add(term) : Spill(group, term);
    }
  }
}

void ExactSums::AddTerms(const Terms& added, int64_t groups, bool restart) {
  const auto& [terms, fields] = added;
  const bool only_high = restart && fields == 1;
  if (only_high && !only_high_.load(std::memory_order_relaxed)) {
    std::fill_n(low_, this->groups(), 0);
  }
  only_high_.store(only_high, std::memory_order_relaxed);
  int field = 0;
  if (restart) std::copy_n(terms[field++], groups, high_);
  if (restart && fields > 1) std::copy_n(terms[field++], groups, low_);
  for (; field < fields; ++field) AddToEach(terms[field], {0, groups});
}

void ExactSums::AddToEach(double* terms, Range groups) {
  const auto [first, count] = groups;
  if (!AddToPairs(terms, count, high_ + first, low_ + first)) return;
  for (size_t spare = 0; spare < kSpareTerms; spare += 2) {
    if (spare == spares_.size()) spares_.resize(spare + 2, std::vector<double>(this->groups()));
    if (!AddToPairs(terms, count, &spares_[spare][first], &spares_[spare + 1][first])) return;
  }
  for (int64_t i = 0; i < count; ++i) Spill(first + i, terms[i]);
}

void ExactSums::Flush(int64_t groups) {
  for (int64_t group = 0; !spares_.empty() && group < groups; ++group) {
    for (const std::vector<double>& spare : spares_) Spill(group, spare[group]);
  }
  spares_.clear();
}

void ExactSums::AddTerm(int64_t group, double term) {
  if (AddToPair(term, high_[group], low_[group]) != 0) Spill(group, term);
}

void ExactSums::Spill(int64_t group, double term) {
  if (!std::isfinite(term)) {
    high_[group] += term;
    low_[group] = 0;
  } else if (term != 0 && IsFinite(group)) {
    int64_t* words = SpillOf(group);
    if (words == nullptr) return;
    Superaccumulator spill(format_, words);
    spill.Expect(1);
    spill.Add(term);
  }
}

int64_t* ExactSums::SpillOf(int64_t group) {
  if (spills_[group] != nullptr) return spills_[group];
  const std::scoped_lock lock(pool_mutex_);
  const int64_t chunk_spills = std::min(kSpillsPerChunk, groups());
  if (spilled_ == std::ssize(pool_) * chunk_spills) {
    if (growth_.refused || (growth_.reserve && !growth_.reserve(chunk_spills * format_.bytes()))) {
      growth_.refused = true;
      return nullptr;
    }
    pool_.emplace_back(chunk_spills * format_.words());
  }
  int64_t* words = &pool_[spilled_ / chunk_spills][spilled_ % chunk_spills * format_.words()];
  std::fill_n(words, format_.words(), 0);
  ++spilled_;
  return spills_[group] = words;
}

void ExactSums::ReleaseSpills() {
  if (std::exchange(spilled_, 0) > 0) std::ranges::fill(spills_, nullptr);
}

void ExactSums::Clear(int64_t groups) {
  State::Clear(groups);
  ReleaseSpills();
}

void ExactSums::Merge(const State& other, MergeRange range) {
  const auto& sums = static_cast<const ExactSums&>(other);
  only_high_.store(false, std::memory_order_relaxed);
  const bool has_spares = !sums.spares_.empty();
  if (has_spares) {
    std::vector<const double*> columns = {sums.high_, sums.low_};
    for (const std::vector<double>& spare : sums.spares_) columns.push_back(spare.data());
    for (const double* column : columns) {
      std::vector<double> terms(column + range.from, column + range.from + range.count);
      AddToEach(terms.data(), {range.to, range.count});
    }
  }
  for (int64_t i = 0; i < range.count; ++i) {
    const int64_t from = range.from + i;
    const int64_t to = range.to + i * range.to_step;
    if (!has_spares) {
      AddTerm(to, sums.high_[from]);
      if (sums.low_[from] != 0) AddTerm(to, sums.low_[from]);
    }
    if (!sums.HasSpilled(from)) continue;
    if (int64_t* words = SpillOf(to)) {
      Superaccumulator(format_, words).Add(Superaccumulator(format_, sums.spills_[from]));
    }
  }
}

Real ExactSums::Total(int64_t group) const {
  std::array<int64_t, kFloat64Format.words()> words;
  if (spills_[group] != nullptr) {
    std::copy_n(spills_[group], format_.words(), words.begin());
  } else {
    std::fill_n(words.begin(), format_.words(), 0);
  }
  Superaccumulator total(format_, words.data());
  total.Add(high_[group]);
  total.Add(low_[group]);
  return total.ToReal();
}

// The pairs are followed by the number of spills, and then each spill's group and digits.
void ExactSums::Save(std::string& out) const {
  State::Save(out);
  out.append(reinterpret_cast<const char*>(&spilled_), sizeof(spilled_));
  for (int64_t group = 0; group < groups(); ++group) {
    if (spills_[group] == nullptr) continue;
    out.append(reinterpret_cast<const char*>(&group), sizeof(group));
    Superaccumulator(format_, spills_[group]).Save(out);
  }
}

bool ExactSums::Load(std::string_view& bytes, const LoadLimits& limits) {
  uint64_t spills = 0;
  if (!State::Load(bytes, limits) || !TakeBytes(bytes, &spills, sizeof(spills))) return false;
  for (int64_t previous = -1, group = 0; spills > 0; --spills, previous = group) {
    if (!TakeBytes(bytes, &group, sizeof(group)) || group <= previous || group >= groups()) {
      return false;
    }
    int64_t* words = SpillOf(group);
    if (words == nullptr || !Superaccumulator(format_, words).Load(bytes, TopFor(limits))) {
      return false;
    }
  }
  return true;
}

// An element's slices add up, in magnitude, to less than four times the element.
int ExactSums::TopFor(const LoadLimits& limits) const {
  return format_.high + static_cast<int>(std::bit_width(static_cast<uint64_t>(limits.elements))) +
         2;
}

bool ExactSums::IsValid(int64_t group, const LoadLimits& limits) const {
  const auto fits = [&](double term) {
    return term == 0 || (std::isfinite(term) && std::ilogb(term) < TopFor(limits));
  };
  return IsFinite(group) ? fits(high_[group]) && fits(low_[group]) : low_[group] == 0;
}

int64_t ExactSums::bytes_per_group() const { return State::bytes_per_group() + sizeof(int64_t*); }

int64_t ExactSums::growth_per_group() const {
  return format_.bytes() + int64_t{kSpareTerms * sizeof(double)};
}

}  // namespace tenfold::ops
