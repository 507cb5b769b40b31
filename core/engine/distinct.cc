// Each thread collects the keys of its blocks in a set of its own. The sets are then sorted side by
// side, and merged.
#include "tenfold/core/engine/distinct.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <list>
#include <mutex>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_format.h"
#include "tenfold/core/engine/executor.h"
#include "tenfold/core/exec/tasks.h"
#include "tenfold/core/graph/evaluator.h"

namespace tenfold {
namespace {

absl::Status TooManyDistinct(std::string_view field) {
  return InvalidField(
      field, absl::StrFormat("it has over %d distinct elements, which is the limit", kMaxLabels));
}

// A key is an element widened to 64 bits. Small ones are marked in a table, and others hashed.
class KeySet {
 public:
  static constexpr int64_t kTileElements = 4096;

  [[nodiscard]] int64_t hashed_count() const { return std::ssize(hashed_); }

  // Makes sure of the memory for another tile.
  bool Reserve(const Context& context) {
    // A key has up to 31 bytes of hash table while that grows, and is then in three sorted lists.
    constexpr int64_t kBytesPerKey = 56;
    if (hashed_count() + kTileElements <= reserved_keys_) return true;
    const int64_t more = std::max(2 * kTileElements, reserved_keys_ / 4);
    const int64_t fixed =
        reserved_keys_ == 0 ? int64_t{sizeof(KeySet)} + int64_t{24} * kSmallKeys : 0;
    if (context.reserve_memory && !context.reserve_memory(fixed + more * kBytesPerKey))
      return false;
    reserved_keys_ += more;
    return true;
  }

  // The tiles are one line each, and `missing` may have no data. An object's pixels come in runs,
  // so a first loop, which has no branch on the data, drops each element that repeats the last.
  template <typename T>
  void Add(const simd::Tile values, const simd::Tile missing) {
    int64_t count = 0;
    T before = ~values.Cell<T>(0, 0);
    bool follows_gap = false;
    for (int64_t i = 0; i < values.length; ++i) {
      const T key = values.Cell<T>(0, i);
      const bool is_gap = missing.data != nullptr && missing.Cell<uint8_t>(0, i) != 0;
      fresh_[count] = static_cast<uint64_t>(key);
      const bool is_new = follows_gap | (key != before);
      count += static_cast<int64_t>(is_new) & static_cast<int64_t>(!is_gap);
      before = key;
      follows_gap = is_gap;
    }
    for (const uint64_t key : std::span(fresh_).first(count)) {
      if (key < kSmallKeys) {
        has_small_[key] = true;
      } else {
        hashed_.insert(key);
      }
    }
  }

  // Each key is given with the bits of `flip` inverted, and they rise as such.
  [[nodiscard]] std::vector<uint64_t> Sorted(uint64_t flip) const {
    std::vector<uint64_t> keys;
    keys.reserve(hashed_.size() + std::ranges::count(has_small_, true));
    for (uint64_t key = 0; key < kSmallKeys; ++key) {
      if (has_small_[key]) keys.push_back(key ^ flip);
    }
    for (const uint64_t key : hashed_) keys.push_back(key ^ flip);
    std::ranges::sort(keys);
    return keys;
  }

 private:
  static constexpr uint32_t kSmallKeys = 1 << 14;

  int64_t reserved_keys_ = 0;
  std::array<uint64_t, kTileElements> fresh_;
  std::array<bool, kSmallKeys> has_small_ = {};
  absl::flat_hash_set<uint64_t> hashed_;
};

class KeyCollector final : public planner::ElementSink {
 public:
  KeyCollector(const Context& context, std::string_view field) : context_(context), field_(field) {}

  // A task borrows a set that no other is using.
  absl::Status Write(const graph::Box& /*box*/, const graph::NodePtr& block, bool wrap) override {
    std::list<Worker> borrowed;
    {
      const std::lock_guard lock(mutex_);
      if (!idle_.empty()) borrowed.splice(borrowed.end(), idle_, idle_.begin());
    }
    if (borrowed.empty()) borrowed.emplace_back();
    absl::Status status = Collect(block, wrap, borrowed.front());
    const std::lock_guard lock(mutex_);
    idle_.splice(idle_.begin(), borrowed);
    return status;
  }

  // As KeySet::Sorted, once every block has been written.
  absl::StatusOr<std::vector<uint64_t>> Merged(uint64_t flip) const {
    std::vector<std::vector<uint64_t>> lists(idle_.size());
    engine::Tasks tasks(context_);
    tasks.ForEach(std::ssize(lists), [&](int64_t task) {
      lists[task] = std::next(idle_.begin(), task)->keys.Sorted(flip);
      return absl::OkStatus();
    });
    TENFOLD_RETURN_IF_ERROR(tasks.status());
    std::vector<uint64_t> all;
    for (const std::vector<uint64_t>& list : lists) {
      std::vector<uint64_t> both(all.size() + list.size());
      both.erase(std::ranges::set_union(all, list, both.begin()).out, both.end());
      if (std::ssize(both) > kMaxLabels) return TooManyDistinct(field_);
      all = std::move(both);
    }
    return all;
  }

 private:
  struct Worker {
    KeySet keys;
    graph::Evaluator::Scratch scratch;
  };

  // The order of elements does not matter, so the block is one line, in the order of its memory.
  absl::Status Collect(const graph::NodePtr& block, bool wrap, Worker& worker) const {
    const DType dtype = simd::ComputedIn(block->dtype);
    const std::array roots = {graph::Cast(graph::ValuesOf(block), dtype), graph::MissingOf(block)};
    const graph::Evaluator evaluator(roots, wrap);
    const auto tensors = evaluator.tensors();
    const Dims order = graph::AxesByStride(tensors[graph::LeadOf(tensors)]->layout);
    std::vector<graph::Addressing> addressing;
    for (const TensorView* tensor : tensors) {
      Walk& line =
          addressing.emplace_back(graph::Addressing{Walk(tensor->layout.offset)}).positions;
      for (const int64_t axis : order)
        line.AddAxis(block->shape[axis], tensor->layout.strides[axis]);
    }
    const int64_t count = ElementCount(block->shape);
    for (int64_t first = 0; first < count; first += KeySet::kTileElements) {
      if (!worker.keys.Reserve(context_)) {
        return absl::ResourceExhaustedError(
            "so many distinct labels need more memory than is free");
      }
      const Range positions = {first, std::min(KeySet::kTileElements, count - first)};
      TENFOLD_RETURN_IF_ERROR(evaluator.Run(addressing, {{0, 1}, positions, true}, worker.scratch));
      const simd::Tile values = evaluator.TileOf(0, worker.scratch);
      const simd::Tile missing = evaluator.TileOf(1, worker.scratch);
      SizeOf(dtype) == 4 ? worker.keys.Add<int32_t>(values, missing)
                         : worker.keys.Add<int64_t>(values, missing);
      if (worker.keys.hashed_count() > kMaxLabels) return TooManyDistinct(field_);
    }
    return absl::OkStatus();
  }

  const Context& context_;
  const std::string_view field_;
  std::mutex mutex_;
  std::list<Worker> idle_;
};

}  // namespace

absl::StatusOr<Tensor> Distinct(const Array& array, std::string_view field, const Context& context,
                                bool wrap) {
  TENFOLD_RETURN_IF_ERROR(CheckArray(array, field));
  const DType dtype = array.dtype();
  if (!IsInteger(dtype)) {
    return InvalidField(
        field, absl::StrFormat("it is %s, and labels are integers; use astype", NameOf(dtype)));
  }
  const auto collector = std::make_shared<KeyCollector>(context, field);
  TENFOLD_RETURN_IF_ERROR(
      engine::Execute(planner::Reader::Copying(array.node(), wrap, collector), {}, context));
  // With the sign bit inverted, signed integers sort as unsigned ones do.
  const uint64_t flip = dtype == DType::kUint64 ? 0 : uint64_t{1} << 63;
  TENFOLD_ASSIGN_OR_RETURN(const std::vector<uint64_t> keys, collector->Merged(flip));
  Tensor distinct(dtype, {std::ssize(keys)});
  std::byte* next = distinct.mutable_bytes().data();
  for (const uint64_t flipped : keys) {
    const uint64_t key = flipped ^ flip;
    std::memcpy(next, &key, SizeOf(dtype));
    next += SizeOf(dtype);
  }
  return distinct;
}

}  // namespace tenfold
