#include "tenfold/core/tile/labelled_update.h"

#include <numeric>

#include "absl/strings/str_cat.h"
#include "tenfold/core/simd/convert.h"
#include "tenfold/core/tile/scatter_update.h"

namespace tenfold::engine {
namespace {

using ops::Tiles;
using simd::Tile;

// A run costs about 100 ns to start and merge, and more for each row. Runs that are shorter on
// average than these, in positions and in elements, are not reduced where they lie.
constexpr int64_t kLongRowRun = 24;
constexpr int64_t kLongColumnRun = 12;
constexpr int64_t kLongRunElements = 256;
// Sorting pays if enough rows share the cost of the sort, and the runs that it makes are this long.
constexpr int64_t kLeastRowsToSortFor = 8;
constexpr int64_t kLeastSortedRowRun = 8;
constexpr int64_t kLeastSortedRunElements = 128;  // Only where a scatter update is the other way.
// A counting sort visits every label, so comparisons are quicker if labels far outnumber positions.
constexpr int64_t kMostLabelsPerPosition = 4;
// The table is copied for each tile, so it has no more entries than a long row has elements.
constexpr int64_t kMostTableEntries = simd::kMaxRowDepth;
constexpr int64_t kFirstTableCredit = 4;  // Two inexact tiles in a row end its use.
// Buckets beat a scatter update while they are few, and each gets enough elements for a long run.
constexpr int64_t kMostQuickBuckets = 512;
constexpr int64_t kLeastQuickBucketElements = 256;

bool CanScatter(const StateSet& states) {
  return std::ranges::all_of(states.states(), &ops::State::can_scatter);
}

bool SuitsTable(const Strip& strip, const LabelLayout& layout, const StateSet& states) {
  const ops::TileFormat& format = strip.format;
  return IsFloat(format.dtypes[0]) && SizeOf(format.dtypes[0]) <= 4 &&
         (format.patterns.empty() || format.only_nan) && layout.size() <= kMostTableEntries &&
         layout.labels.count == strip.program.plan.labels &&
         std::ranges::all_of(states.states(), &ops::State::takes_sums);
}

bool SuitsBuckets(const Strip& strip, const LabelLayout& layout) {
  return layout.size() <= kMostQuickBuckets &&
         strip.tiling.positions.total >= layout.labels.count * kLeastQuickBucketElements;
}

// The tile's positions in this order. `positions` count from `first`.
Tile Permuted(const Tile tile, int64_t size, std::span<const int64_t> positions, int64_t first,
              simd::Buffer& buffer) {
  Tile shape = tile;
  (tile.by_rows ? shape.length : shape.lines) = std::ssize(positions);
  const simd::StagedTile permuted(shape, size, buffer);
  VisitSize(size, [&]<typename T>(std::type_identity<T>) {
    for (int64_t line = 0; line < shape.lines; ++line) {
      T* __restrict out = permuted.Line<T>(line);
      if (!tile.by_rows) {
        std::memcpy(out, tile.data + (positions[line] - first) * tile.pitch, tile.length * size);
        continue;
      }
      const size_t count = positions.size();
#pragma GCC unroll 4
      for (size_t i = 0; i < count; ++i) out[i] = tile.Cell<T>(line, positions[i] - first);
    }
  });
  return permuted.tile;
}

struct CodeSurvey {
  int32_t largest = -1;
  int32_t runs = 0;  // Of equal codes, along the lines.
};

TENFOLD_VECTORIZED CodeSurvey Survey(const Tile codes) {
  CodeSurvey survey;
  for (int64_t line = 0; line < codes.lines; ++line) {
    int32_t largest = std::max(survey.largest, codes.Cell<int32_t>(line, 0));
    int32_t runs = survey.runs + 1;
    for (int64_t i = 1; i < codes.length; ++i) {
      largest = std::max(largest, codes.Cell<int32_t>(line, i));
      runs += codes.Cell<int32_t>(line, i) != codes.Cell<int32_t>(line, i - 1) ? 1 : 0;
    }
    survey = {largest, runs};
  }
  return survey;
}

// A row's labels within the range, and -1 for other codes. They will be used as indices, so they
// are a copy, which stays valid if the caller's memory changes.
std::vector<int32_t> LabelsOf(const Tile codes, Range range) {
  std::vector<int32_t> labels(codes.length);
  for (int64_t i = 0; i < codes.length; ++i) {
    const uint32_t label = codes.Cell<uint32_t>(0, i) - static_cast<uint32_t>(range.first);
    labels[i] = label < static_cast<uint32_t>(range.count) ? static_cast<int32_t>(label) : -1;
  }
  return labels;
}

}  // namespace

int64_t LabelledUpdate::MemoryFor(const Program& program, int64_t size) {
  constexpr int64_t kSortAndTableBytes = 2 << 20;
  const Plan& plan = program.plan;
  const auto size_of = [](std::optional<DType> dtype) { return dtype ? SizeOf(*dtype) : 0; };
  const int64_t bytes_per_element = SizeOf(plan.dtype) + size_of(plan.second) +
                                    size_of(plan.weights) +
                                    (program.needs_indices ? SizeOf(DType::kInt64) : 0);
  ops::Growth growth;
  if (CanScatter(StateSet(program, 0, growth))) size = std::min(size, kMostQuickBuckets);
  return kSortAndTableBytes + LabelBuckets::MemoryFor(size, bytes_per_element);
}

LabelledUpdate::LabelledUpdate(const Strip& strip, LabelLayout layout, StateSet& states,
                               ops::Growth& growth)
    : to_(strip, layout, states, growth),
      strip_(strip),
      scatters_(CanScatter(states) && !SuitsBuckets(strip, layout)),
      table_credit_(SuitsTable(strip, layout, states) ? kFirstTableCredit : 0) {}

absl::Status LabelledUpdate::Add(const Tiles& tiles, const Tile& codes, int64_t first_position) {
  const CodeSurvey survey = Survey(codes);
  if (const int64_t labels = *strip_.program.plan.labels; survey.largest >= labels) {
    return InvalidField("labels", absl::StrCat("a label is too large for ", labels,
                                               " groups; each must be less than that"));
  }
  if (survey.largest < layout_.labels.first) return absl::OkStatus();
  const Tile& values = tiles.operands[0];
  const bool is_shared = codes.by_rows && codes.lines == 1;
  const int64_t run = codes.length / survey.runs;
  if (is_shared && run >= (values.by_rows ? kLongRowRun : kLongColumnRun) &&
      run * layout_.groups >= kLongRunElements) {
    AddRuns(tiles, LabelsOf(codes, layout_.labels).data(),
            {&strip_.tiling.indices, first_position});
    return absl::OkStatus();
  }
  // The table and the buckets want codes for each line. Shared codes reach those two only in tiles
  // by rows.
  const Tile spread = is_shared ? Tile{codes.data, 0, values.lines, values.length, true} : codes;
  if (TryTable(tiles, spread)) return absl::OkStatus();
  if (is_shared && may_sort_ && (!values.by_rows || layout_.groups >= kLeastRowsToSortFor)) {
    if (TryToSort(tiles, LabelsOf(codes, layout_.labels).data(), first_position)) {
      return absl::OkStatus();
    }
    may_sort_ = !scatters_;  // The strip's other tiles are likely to have runs as short.
  }
  if (scatters_) {
    ScatterTiles(to_, tiles, codes, first_position);
  } else {
    (buckets_ ? *buckets_ : buckets_.emplace(to_, tiles)).Add(tiles, spread, first_position);
  }
  return absl::OkStatus();
}

// A tile that the table cannot add exactly is undone. The table's sums may just have grown too
// long, so they are handed to the states, and the tile is tried once more.
bool LabelledUpdate::TryTable(const Tiles& tiles, const Tile& codes) {
  if (table_credit_ <= 0 || !tiles.operands[0].by_rows || tiles.mask.data != nullptr) return false;
  const Tile rows = simd::Convert(tiles.operands[0], strip_.format.dtypes[0], DType::kFloat32,
                                  strip_.scratch.workspace.converted[0]);
  const int64_t labels = layout_.labels.count;
  table_.resize(layout_.groups * (labels + 1));
  for (int attempt = 0; attempt < 2; ++attempt) {
    table_before_ = table_;
    if (simd::TrySumByLabel(rows, codes, labels, strip_.format.only_nan, table_.data())) {
      ++table_credit_;
      return true;
    }
    table_.swap(table_before_);
    FlushTable();
  }
  table_credit_ -= 2;
  return false;
}

void LabelledUpdate::FlushTable() {
  const int64_t labels = layout_.labels.count;
  for (int64_t entry = 0; entry < std::ssize(table_); ++entry) {
    const simd::SumAndCount found = std::exchange(table_[entry], simd::SumAndCount{});
    const int64_t label = entry % (labels + 1);
    if (found[1] == 0 || label == labels) continue;
    for (const auto& state : to_.states().states()) {
      state->AddSum(layout_.At(label, entry / (labels + 1)), found[0],
                    static_cast<int64_t>(found[1]));
    }
  }
}

void LabelledUpdate::AddRuns(const Tiles& tiles, const int32_t* labels,
                             const ops::Indices& indices) {
  if (buckets_ && strip_.program.is_sequential) {  // Their elements come before these.
    buckets_->Flush();
    buckets_.reset();
  }
  const int64_t depth = tiles.operands[0].depth();
  for (int64_t first = 0, end = 0; first < depth; first = end) {
    while (end < depth && labels[end] == labels[first]) ++end;
    if (labels[first] < 0) continue;
    ops::Indices of_run = indices;
    of_run.first += first;
    if (of_run.listed != nullptr) of_run.listed += first;
    to_.AddRun(SlicePositions(strip_, tiles, {first, end - first}), of_run, labels[first],
               {0, layout_.groups});
  }
}

// The sort is stable, so that indices still rise within each run. False, with nothing added, if the
// runs turn out too short.
bool LabelledUpdate::TryToSort(const Tiles& tiles, const int32_t* labels, int64_t first_position) {
  const Tile& values = tiles.operands[0];
  const int64_t depth = values.depth();
  std::vector<int64_t>& order = strip_.scratch.positions;
  order.clear();
  for (int64_t i = 0; i < depth; ++i) {
    if (labels[i] >= 0) order.push_back(first_position + i);
  }
  if (order.empty()) return true;
  const auto label_at = [&](int64_t position) { return labels[position - first_position]; };
  if (layout_.labels.count > kMostLabelsPerPosition * depth) {
    std::ranges::stable_sort(order, {}, label_at);
  } else {
    std::vector<int32_t> starts(layout_.labels.count + 1);
    for (const int64_t position : order) ++starts[label_at(position) + 1];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (int64_t i = 0; i < depth; ++i) {
      if (labels[i] >= 0) order[starts[labels[i]]++] = first_position + i;
    }
  }
  std::vector<int32_t> sorted_labels(order.size());
  std::ranges::transform(order, sorted_labels.begin(), label_at);
  const int64_t count = std::ssize(order);
  const int64_t run =
      count / Survey({reinterpret_cast<const std::byte*>(sorted_labels.data()), 0, 1, count}).runs;
  if ((values.by_rows && run < kLeastSortedRowRun) ||
      (scatters_ && run * layout_.groups < kLeastSortedRunElements)) {
    return false;
  }
  const Tiles sorted =
      TransformTiles(tiles, strip_.format, [&](const Tile& tile, int64_t size, size_t i) {
        return Permuted(tile, size, order, first_position, strip_.scratch.gathered[i]);
      });
  AddRuns(sorted, sorted_labels.data(),
          {.walk = &strip_.tiling.indices, .first = 0, .listed = order.data()});
  return true;
}

void LabelledUpdate::Finish() {
  FlushTable();
  if (buckets_) buckets_->Flush();
}

}  // namespace tenfold::engine
