#include "tenfold/core/ops/exact_sums.h"

#include <utility>

#include "tenfold/core/simd/convert.h"
#include "tenfold/core/simd/transpose.h"

namespace tenfold::ops {
namespace {

using simd::BitRange;
using simd::Levels;

constexpr int64_t kSpillsPerChunk = 64;

Tile Magnitudes(const Tile& tile, int64_t size, Buffer& buffer) {
  const auto clear_sign = []<typename T>(T bits, int64_t) { return bits & (T(~T{0}) >> 1); };
  if (size == 2) return simd::MapTile<uint16_t, uint16_t>(tile, buffer, clear_sign);
  if (size == 4) return simd::MapTile<uint32_t, uint32_t>(tile, buffer, clear_sign);
  return simd::MapTile<uint64_t, uint64_t>(tile, buffer, clear_sign);
}

// Widens the expected range to take in a tile's, unless that makes it much dearer than the tile
// needs. Now and then it starts again, so that one odd tile does not slow all later ones.
void UpdateExpectation(BitRange range, int64_t depth, Workspace& workspace) {
  constexpr int kTilesPerNarrowing = 256;
  if (range.low > range.high) return;
  BitRange& expected = workspace.expected_range;
  const BitRange both = {std::min(expected.low, range.low), std::max(expected.high, range.high)};
  const auto for_both = Levels::For(both, depth);
  const auto for_tile = Levels::For(range, depth);
  const bool widen = ++workspace.tiles_since_narrowed < kTilesPerNarrowing &&
                     expected.low <= expected.high && for_both && for_tile &&
                     for_both->count <= for_tile->count + (range.high > expected.high ? 1 : 0);
  if (!widen) workspace.tiles_since_narrowed = 0;
  expected = widen ? both : range;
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
  DType dtype = spec().dtype;
  Tile tile = batch.Values(spec().part, 0);
  if (Has(kMagnitudes)) tile = Magnitudes(tile, SizeOf(dtype), workspace.converted[0]);
  only_high_.store(false, std::memory_order_relaxed);
  if (restart) ReleaseSpills();

  if (dtype != DType::kFloat64) {
    // After failures in a row, the direct sum is tried less and less often.
    if (--workspace.direct_sum_pause < 0) {
      const Summary<double> sums(tile, 1, workspace.summary);
      if (simd::TrySumDirectly(dtype, tile, sums)) {
        workspace.direct_sum_failures = workspace.direct_sum_pause = 0;
        return AddTerms(sums, 1, tile.groups(), restart);
      }
      workspace.direct_sum_pause = (1 << workspace.direct_sum_failures) - 1;
      workspace.direct_sum_failures = std::min(workspace.direct_sum_failures + 1, 6);
    }
    tile = simd::Convert(tile, dtype, DType::kFloat32, workspace.converted[1]);
    dtype = DType::kFloat32;
  }
  if (AddByLevels(dtype, tile, workspace, restart)) return;
  // Only float64 has a range that the levels cannot hold.
  if (restart) Clear(tile.groups());

  AddOneByOne(tile, workspace.converted[1]);
}

// Guesses the levels from earlier tiles, and repeats the work if this one proves them wrong.
bool ExactSums::AddByLevels(DType dtype, const Tile& tile, Workspace& workspace, bool restart) {
  const Summary<double> sums(tile, simd::kMaxLevels, workspace.summary);
  auto levels = Levels::For(workspace.expected_range, tile.depth());
  BitRange range = {.finite = false};
  if (levels) range = simd::SumByLevels(dtype, tile, *levels, sums);
  const bool guessed_right = levels && levels->Hold(range);
  const bool maybe_infinite = !range.finite;
  if (maybe_infinite) range = simd::FiniteRange(dtype, tile, sums);
  UpdateExpectation(range, tile.depth(), workspace);
  if (!guessed_right) {
    levels = Levels::For(range, tile.depth());
    if (!levels) return false;
    simd::SumByLevels(dtype, tile, *levels, sums);
  }
  for (int64_t group = 0; maybe_infinite && group < tile.groups(); ++group) {
    if (std::isfinite(sums[0][group])) continue;
    for (int level = 1; level < levels->count; ++level) sums[level][group] = 0;
  }
  AddTerms(sums, levels->count, tile.groups(), restart);
  return true;
}

// Columns are turned into rows a few at a time, to keep their superaccumulators in the cache.
void ExactSums::AddOneByOne(const Tile& tile, Buffer& buffer) {
  constexpr int64_t kGroupsAtATime = 16;
  for (int64_t first = 0; first < tile.groups(); first += kGroupsAtATime) {
    const int64_t count = std::min(kGroupsAtATime, tile.groups() - first);
    Tile rows = {nullptr, tile.pitch, count, tile.depth(), true};
    if (tile.by_rows) {
      rows.data = tile.data + first * tile.pitch;
    } else {
      const simd::StagedTile staged(rows, sizeof(double), buffer);
      simd::Transpose({tile.data + first * sizeof(double), tile.pitch, tile.lines, count},
                      sizeof(double), staged.data, staged.tile.pitch);
      rows = staged.tile;
    }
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

void ExactSums::AddTerms(const Summary<double>& terms, int fields, int64_t groups, bool restart) {
  int field = 0;
  if (restart) {
    std::copy_n(terms[field++], groups, high_);
    fields == 1 ? std::fill_n(low_, groups, 0) : std::copy_n(terms[field++], groups, low_);
    only_high_.store(fields == 1, std::memory_order_relaxed);
  }
  for (; field < fields; ++field) {
    if (!AddToPairs(terms[field], groups, high_, low_)) continue;
    for (int64_t group = 0; group < groups; ++group) Spill(group, terms[field][group]);
  }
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
    if (growth_.refused ||
        (growth_.reserve && !growth_.reserve(chunk_spills * growth_per_group()))) {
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
  for (int64_t i = 0; i < range.count; ++i) {
    const int64_t from = range.from + i;
    const int64_t to = range.to + i * range.to_step;
    AddTerm(to, sums.high_[from]);
    if (sums.low_[from] != 0) AddTerm(to, sums.low_[from]);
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

int64_t ExactSums::growth_per_group() const { return format_.words() * int64_t{sizeof(int64_t)}; }

}  // namespace tenfold::ops
