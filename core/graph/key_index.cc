#include "tenfold/core/graph/key_index.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "tenfold/core/graph/evaluator.h"
#include "tenfold/core/graph/key_runs.h"
#include "tenfold/core/plan/spec.h"

namespace tenfold::graph {
namespace {

constexpr size_t kMostComparedKeys = 8;
// A table is used if it has no more slots than this: some for nothing, and some for each key.
constexpr int64_t kFreeSlots = 1 << 14;
constexpr int64_t kSlotsPerKey = 10;

template <typename Key>
TENFOLD_VECTORIZED void CompareInTurn(std::span<const KeyIndex::Entry> entries,
                                      const simd::Tile keys, const simd::StagedTile& out) {
  for (int64_t line = 0; line < keys.lines; ++line) {
    int32_t* __restrict found = out.Line<int32_t>(line);
    std::fill_n(found, keys.length, -1);
    for (const auto& [wide, position] : entries) {
      const auto key = static_cast<Key>(wide);
      if (key != wide) continue;
      for (int64_t i = 0; i < keys.length; ++i) {
        found[i] = keys.Cell<Key>(line, i) == key ? position : found[i];
      }
    }
  }
}

template <typename Key>
TENFOLD_VECTORIZED void ReadFromTable(std::span<const int32_t> table, uint64_t least,
                                      const simd::Tile keys, const simd::StagedTile& out) {
  const uint64_t last = table.size() - 1;
  for (int64_t line = 0; line < keys.lines; ++line) {
    int32_t* __restrict found = out.Line<int32_t>(line);
    for (int64_t i = 0; i < keys.length; ++i) {
      found[i] = table[std::min(static_cast<uint64_t>(keys.Cell<Key>(line, i)) - least, last)];
    }
  }
}

// Equal numbers get equal bits, since -0 + 0 is +0.
NodePtr AsKeys(const NodePtr& values, DType dtype) {
  NodePtr wide = Cast(values, dtype);
  if (!IsFloat(dtype)) return wide;
  return Compute(simd::Function::kAdd, {wide, Filled(0.0, dtype, wide->shape)});
}

}  // namespace

absl::StatusOr<NodePtr> PositionsIn(const NodePtr& values, const NodePtr& list,
                                    std::string_view field) {
  const int64_t count = ElementCount(list->shape);
  if (count > kMaxLabels) {
    return InvalidField(
        field, absl::StrFormat("the list has %d entries; the limit is %d", count, kMaxLabels));
  }
  bool is_in_memory = true;
  ForEachNode({&list, 1}, [&](const NodePtr& node) { is_in_memory &= node->window() == nullptr; });
  if (!is_in_memory) {
    return InvalidField(field, "the list must be in memory; read it, or store it with Put");
  }
  const bool are_integers = IsInteger(values->dtype) && IsInteger(list->dtype);
  const DType dtype =
      simd::ComputedIn(are_integers ? values->dtype : Promote(values->dtype, list->dtype));
  const DType listed = !are_integers                   ? dtype
                       : list->dtype == DType::kUint64 ? DType::kUint64
                                                       : DType::kInt64;
  // Between int64 and uint64, equal bits are equal numbers only without the top one.
  const bool signs_differ = are_integers && (dtype == DType::kUint64) != (listed == DType::kUint64);

  const NodePtr keys = AsKeys(ValuesOf(list), listed);
  const NodePtr nan =
      are_integers ? nullptr
                   : Compute(simd::Function::kNot, {Compute(simd::Function::kEqual, {keys, keys})});
  Tensor read(listed, list->shape);
  Tensor absent(DType::kBool, list->shape);
  TENFOLD_RETURN_IF_ERROR(Evaluate(Masked(keys, Either(MissingOf(list), nan)), /*wrap=*/false,
                                   Layout::RowMajor(listed, list->shape).strides,
                                   read.mutable_bytes().data(), absent.mutable_bytes().data()));
  std::vector<KeyIndex::Entry> entries;
  entries.reserve(count);
  const simd::Tile line = {read.bytes().data()};
  for (int32_t at = 0; at < count; ++at) {
    const int64_t key = SizeOf(listed) == 8 ? line.Cell<int64_t>(0, at) : line.Cell<int32_t>(0, at);
    if (absent.bytes()[at] == std::byte{0} && (key >= 0 || !signs_differ))
      entries.emplace_back(key, at);
  }
  return MakeStep(DType::kInt32,
                  {.kind = Step::Kind::kFind,
                   .inputs = {AsKeys(values, dtype)},
                   .index = std::make_shared<const KeyIndex>(std::move(entries), SizeOf(dtype))});
}

// An entry is read with its mark, and listed. Then it has its share of the table, or at worst 16/7
// slots of 17 bytes in the hash map. A list that is too long is refused first.
int64_t KeyIndex::BytesFor(int64_t entries) {
  return entries > kMaxLabels ? 0 : 4 * kFreeSlots + entries * (9 + 16 + 4 * kSlotsPerKey);
}

KeyIndex::KeyIndex(std::vector<Entry> entries, int64_t key_size) : key_size_(key_size) {
  std::ranges::reverse(entries);  // So the first of equal keys is written last.
  if (entries.size() <= kMostComparedKeys) {
    few_ = std::move(entries);
    return;
  }
  const auto [least, greatest] = std::ranges::minmax(entries);
  const uint64_t span = static_cast<uint64_t>(greatest.first) - static_cast<uint64_t>(least.first);
  if (span < kFreeSlots + kSlotsPerKey * entries.size()) {
    least_ = least.first;
    table_.assign(span + 2, -1);
    for (const auto& [key, position] : entries) table_[key - least_] = position;
    return;
  }
  hashed_.reserve(entries.size());
  for (const auto& [key, position] : entries) hashed_[key] = position;
}

std::optional<std::vector<KeyIndex::Entry>> KeyIndex::Entries(size_t most) const {
  if (hashed_.size() > most || table_.size() > kFreeSlots + kSlotsPerKey * most) return {};
  std::vector<Entry> entries = few_;
  entries.insert(entries.end(), hashed_.begin(), hashed_.end());
  for (int64_t slot = 0; slot < std::ssize(table_); ++slot) {
    if (table_[slot] >= 0) entries.emplace_back(least_ + slot, table_[slot]);
  }
  std::ranges::sort(entries);
  return entries;
}

void KeyIndex::Find(const simd::Tile& keys, const simd::StagedTile& out) const {
  key_size_ == 8 ? FindAs<int64_t>(keys, out) : FindAs<int32_t>(keys, out);
}

template <typename Key>
void KeyIndex::FindAs(const simd::Tile& keys, const simd::StagedTile& out) const {
  if (!table_.empty()) return ReadFromTable<Key>(table_, least_, keys, out);
  if (hashed_.empty()) return CompareInTurn<Key>(few_, keys, out);
  std::array<int32_t, KeyRuns::kMostElements> positions;
  for (int64_t line = 0; line < keys.lines; ++line) {
    for (int64_t column = 0; column < keys.length; column += KeyRuns::kMostElements) {
      const KeyRuns stretch(std::type_identity<Key>(), keys, line, column);
      for (int64_t run = 0; run < stretch.runs; ++run) {
        const auto entry = hashed_.find(stretch.keys[run]);
        positions[run] = entry != hashed_.end() ? entry->second : -1;
      }
      int32_t* __restrict found = out.Line<int32_t>(line) + column;
      for (int64_t i = 0; i < stretch.elements; ++i) found[i] = positions[stretch.run_of[i]];
    }
  }
}

}  // namespace tenfold::graph
