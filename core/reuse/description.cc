// Structs are taken apart by structured bindings. So one that gains a member does not compile until
// that is hashed here, and two different ones never pass for equal.
#include "tenfold/core/reuse/description.h"

#include <algorithm>
#include <utility>

#include "absl/hash/hash.h"
#include "tenfold/core/exec/tasks.h"
#include "tenfold/core/graph/evaluation.h"
#include "tenfold/core/graph/evaluator.h"
#include "tenfold/core/graph/key_index.h"
#include "tenfold/core/graph/signature.h"
#include "tenfold/core/graph/window.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::reuse {
namespace {

constexpr size_t kMostDescribedThings = 1 << 17;
constexpr size_t kMostDescribedKeys = 1 << 13;
// Hashing runs at about 1 GB/s. A caller's arrays may always have this much, and 1/256 of what is
// read from the storage.
constexpr int64_t kFreeLocalBytes = 16 << 10;
constexpr int64_t kFreeRemoteBytes = 4 << 20;
constexpr int64_t kStoredPerOwnByte = 256;
constexpr int64_t kStoredPerCheckingByte = 16;

// The chunks that a use's box touches, and their size.
std::pair<int64_t, int64_t> ChunksOfUse(const Description::Use& use) {
  if (!use.box) return {0, 0};
  const graph::Source& source = *use.leaf->window()->source;
  int64_t count = 1;
  int64_t bytes = SizeOf(source.dtype());
  for (size_t axis = 0; axis < use.box->shape.size(); ++axis) {
    const int64_t extent = source.grain().extents[axis];
    count *= use.box->last(axis) / extent - use.box->origin[axis] / extent + 1;
    bytes = SaturatingMultiply(bytes, extent);
  }
  return {count, bytes};
}

// Such an error would only come again, and as slowly, if the call went on to read.
bool EndsTheCall(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsCancelled(status) ||
         absl::IsDeadlineExceeded(status);
}

// Remote storages are asked side by side.
absl::Status AskEach(size_t count, bool is_remote, absl::FunctionRef<absl::Status(size_t)> ask) {
  std::vector<absl::Status> statuses(count);
  const auto run = [&](size_t index) { statuses[index] = ask(index); };
  if (is_remote) engine::AwaitTogether(count, run);
  for (size_t index = 0; index < count; ++index) {
    if (!is_remote) run(index);
    if (EndsTheCall(statuses[index])) return statuses[index];
  }
  return absl::OkStatus();
}

// Without the repeats of a broadcast.
TensorView DistinctPart(TensorView tensor) {
  auto& [dtype, shape, strides, offset] = tensor.layout;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (strides[axis] == 0) shape[axis] = std::min<int64_t>(shape[axis], 1);
  }
  return tensor;
}

// Gives the elements' bytes in row-major order.
absl::Status ForEachPieceOf(const TensorView& tensor,
                            absl::FunctionRef<void(std::span<const std::byte>)> take) {
  std::array<std::byte, 16 << 10> buffer;
  const int64_t size = SizeOf(tensor.layout.dtype);
  const int64_t count = ElementCount(tensor.layout.shape);
  for (int64_t first = 0; first < count; first += std::ssize(buffer) / size) {
    const auto piece =
        std::span(buffer).first(std::min(std::ssize(buffer), (count - first) * size));
    TENFOLD_RETURN_IF_ERROR(CopyElements(tensor, first, piece));
    take(piece);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<cache::Digest> ContentDigests::Of(const TensorView& tensor) {
  const TensorView distinct = DistinctPart(tensor);
  const auto& [dtype, shape, strides, offset] = distinct.layout;
  const auto key = std::tuple(tensor.bytes, dtype, offset, shape, strides);
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
  cache::Hasher hasher;
  TENFOLD_RETURN_IF_ERROR(
      ForEachPieceOf(distinct, [&](std::span<const std::byte> piece) { hasher.AddBytes(piece); }));
  return known_[key] = hasher.Finish();
}

bool Description::IsNew(std::shared_ptr<const void> thing) {
  const auto [found, is_new] = numbers_.try_emplace(std::move(thing), numbers_.size());
  hasher_.Add(found->second);
  is_known_ &= numbers_.size() <= kMostDescribedThings;
  return is_new && numbers_.size() <= kMostDescribedThings;
}

void Description::Add(std::span<const graph::NodePtr> roots) {
  hasher_.Add(roots.size());
  for (const graph::NodePtr& root : roots) AddNode(root);
}

void Description::Add(const BoundReduction& reduction) {
  const auto& [values, mask, second, weights, labels] = reduction.input;
  Add(reduction.plan);
  hasher_.Add(mask.has_value(), second.has_value(), weights.has_value(), labels.has_value());
  Add(graph::Reduced::NodesOf(reduction.input));
}

void Description::Add(const Plan& plan) {
  const auto& [dtype, shape, reduced, group_count, group_size, second, weights, labels, outputs,
               result_shape, batch_rank, result_batch_rank, keepdims, wrap, last, ddof, initial,
               missing, quantiles, bins, top, min_length] = plan;
  hasher_.Add(dtype, shape, reduced.to_ullong(), group_count, group_size, second, weights, labels,
              result_shape, batch_rank, result_batch_rank, keepdims, wrap, last, ddof, initial,
              min_length, outputs.size(), missing.has_value(), quantiles.has_value(),
              bins.has_value(), top.has_value());
  for (const auto& [op, output_dtype, has_index, axis, width] : outputs) {
    hasher_.Add(op, output_dtype, has_index, axis, width);
  }
  if (missing) {
    const auto& [nan, fill_values, valid_min, valid_max, min_count] = *missing;
    hasher_.Add(nan, fill_values, valid_min, valid_max, min_count);
  }
  if (quantiles) {
    const auto& [q, as_list, method] = *quantiles;
    hasher_.Add(q, as_list, method);
  }
  if (bins) {
    const auto& [edges, count, range, edge_dtype, range_dtype] = *bins;
    hasher_.Add(edges, count, range, edge_dtype, range_dtype);
  }
  if (top) {
    const auto& [k, smallest] = *top;
    hasher_.Add(k, smallest);
  }
}

void Description::AddNode(const graph::NodePtr& node) {
  hasher_.Add(node != nullptr);
  if (node == nullptr || !IsNew(node)) return;
  const auto& [dtype, shape, content, is_number] = *node;
  hasher_.Add(dtype, shape, content.index(), is_number);
  if (node->step() != nullptr) return AddStep(*node->step());
  if (node->tensor() != nullptr) return AddTensor(node);
  if (node->window() != nullptr) return AddWindow(node);
  is_known_ = false;
}

void Description::AddStep(const graph::Step& step) {
  const auto& [kind, function, inputs, may_wrap_where, rule, table, index] = step;
  hasher_.Add(kind, function, rule != nullptr, table != nullptr, index != nullptr);
  Add(inputs);
  AddNode(may_wrap_where);
  if (rule != nullptr) {
    is_known_ &= !IsComplex(inputs[0]->dtype);  // Its rule has no patterns.
    hasher_.Add(rule->patterns().size());
    for (const auto& [keep, first, span] : rule->patterns()) hasher_.Add(keep, first, span);
  }
  if (table != nullptr && IsNew(table)) {
    hasher_.Add(table->dtype(), table->shape());
    own_arrays_.push_back(table->view());
  }
  if (index != nullptr && IsNew(index)) {
    const std::optional<std::vector<graph::KeyIndex::Entry>> entries =
        index->Entries(kMostDescribedKeys);
    is_known_ &= entries.has_value();
    hasher_.Add(entries);
  }
}

// A stride along an axis with one index means nothing, and differs with how the view was made.
void Description::AddLayout(const Layout& layout) {
  const auto& [dtype, shape, strides, offset] = layout;
  hasher_.Add(dtype, shape, offset);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    hasher_.Add(shape[axis] > 1 ? strides[axis] : 0);
  }
}

void Description::AddTensor(const graph::NodePtr& leaf) {
  const auto& [layout, bytes] = *leaf->tensor();
  if (bytes == nullptr || !CheckLayout(layout, bytes->size(), "").ok()) {
    is_known_ = false;
    return;
  }
  const auto* storage = dynamic_cast<const cache::Storage*>(bytes.get());
  hasher_.Add(storage != nullptr);
  AddLayout(layout);
  if (storage != nullptr) return AddUse(*storage, leaf, std::nullopt);
  is_known_ &= !bytes->may_block();
  own_arrays_.push_back(*leaf->tensor());
}

const Description::Narrowed& Description::Narrow(const graph::Window& window) {
  const graph::Box box = graph::WithoutSteps(graph::BoxOf(window));
  const auto [found, is_new] = narrowed_.try_emplace(
      {window.source, box.origin, box.shape}, Narrowed{window.source, Dims(box.shape.size(), 0)});
  // A checkpoint has many users, and a copy of its input for each would multiply round by round.
  if (is_new && !graph::IsCheckpoint(*window.source) &&
      (what_ == Of::kRun || box.shape != window.source->shape()) &&
      dynamic_cast<const graph::Signed*>(window.source.get()) != nullptr) {
    if (auto part = window.source->Narrowed(box)) found->second = {part->source, part->origin};
  }
  return found->second;
}

void Description::AddWindow(const graph::NodePtr& leaf) {
  const auto& [whole, coordinates, is_mask] = *leaf->window();
  if (ElementCount(leaf->shape) == 0) {
    is_known_ = false;
    return;
  }
  if (what_ == Of::kCall) {
    const graph::Grain& grain = whole->grain();
    hasher_.Add(whole->shape(), grain.extents, grain.decoded_bytes, grain.held_bytes,
                grain.overhead_bytes, grain.is_remote, grain.overlaps);
  }
  const auto& [source, origin] = Narrow(*leaf->window());
  hasher_.Add(is_mask, coordinates.size());
  for (size_t axis = 0; axis < coordinates.size(); ++axis) {
    Layout coordinate = coordinates[axis];
    coordinate.offset -= origin[axis];
    AddLayout(coordinate);
  }
  const std::shared_ptr<const ChunkedArray> chunks = graph::ChunksIn(*source);
  const auto* storage = dynamic_cast<const cache::Storage*>(chunks.get());
  hasher_.Add(storage != nullptr);
  if (storage == nullptr) return AddSource(source);
  is_remote_ |= chunks->is_remote();
  AddUse(*storage, leaf, graph::WithoutSteps(graph::BoxOf(*leaf->window())));
}

void Description::AddSource(const std::shared_ptr<const graph::Source>& source) {
  if (!IsNew(source)) return;
  hasher_.Add(source->dtype(), source->shape(), source->may_miss());
  if (const auto* reduced = dynamic_cast<const graph::Reduced*>(source.get())) {
    const auto& [output, part] = reduced->tensor;
    hasher_.Add(std::string_view("reduced"), output, part);
    if (IsNew(reduced->reduction)) Add(*reduced->reduction);
    return;
  }
  if (const auto* known = dynamic_cast<const graph::Signed*>(source.get())) {
    const auto [kind, numbers, lists, plan] = known->signature();
    hasher_.Add(kind, numbers, lists.size(), plan != nullptr);
    if (plan != nullptr) Add(*plan);
    for (const std::vector<int64_t>& list : lists) {
      hasher_.Add(list.size());
      own_arrays_.push_back(TensorView::Of(std::span(list), {std::ssize(list)}));
    }
  } else {
    is_known_ = false;
  }
  Add(source->inputs());
}

void Description::AddUse(const cache::Storage& storage, const graph::NodePtr& leaf,
                         const std::optional<graph::Box>& box) {
  const auto [found, is_new] = use_of_.try_emplace(&storage, uses_.size());
  hasher_.Add(found->second);
  if (is_new) {
    hasher_.Add(storage.identity());
    uses_.push_back({&storage, leaf, box});
  } else if (box) {
    std::optional<graph::Box>& known = uses_[found->second].box;
    known = graph::WithoutSteps(graph::Enclosing(*known, *box));
  }
}

bool Description::HasDigest() const {
  if (!is_known_ || what_ == Of::kRun) return is_known_;
  int64_t own_bytes = 0;
  for (const TensorView& tensor : own_arrays_) {
    own_bytes = SaturatingAdd(own_bytes, graph::DistinctBytes(tensor.layout));
  }
  const int64_t most =
      (is_remote_ ? kFreeRemoteBytes : kFreeLocalBytes) + stored_bytes() / kStoredPerOwnByte;
  return own_bytes <= most;
}

size_t Description::ChecksumOfOwnArrays() const {
  size_t sum = 0;
  for (const TensorView& tensor : own_arrays_) {
    // An array that cannot be read gets no digest either.
    ForEachPieceOf(DistinctPart(tensor), [&](std::span<const std::byte> piece) {
      sum = absl::HashOf(
          sum, absl::string_view(reinterpret_cast<const char*>(piece.data()), piece.size()));
    }).IgnoreError();
  }
  return sum;
}

std::optional<cache::Digest> Description::Finish(ContentDigests& contents) const {
  if (!HasDigest()) return std::nullopt;
  cache::Hasher all = hasher_;
  for (const TensorView& tensor : own_arrays_) {
    const absl::StatusOr<cache::Digest> digest = contents.Of(tensor);
    if (!digest.ok()) return std::nullopt;
    all.Add(*digest);
  }
  return all.Finish();
}

cache::Cache* Description::cache() const {
  return uses_.empty() ? nullptr : &uses_[0].storage->cache();
}

int64_t Description::stored_bytes() const {
  int64_t total = 0;
  for (const Use& use : uses_) {
    const auto [count, bytes] = ChunksOfUse(use);
    total = SaturatingAdd(total, use.box ? SaturatingMultiply(count, bytes)
                                         : graph::DistinctBytes(use.leaf->tensor()->layout));
  }
  return total;
}

int64_t Description::chunks() const {
  int64_t total = 0;
  for (const Use& use : uses_) total = SaturatingAdd(total, ChunksOfUse(use).first);
  return total;
}

bool Description::AreVersionsCheap() const {
  int64_t checking = 0;
  for (const auto& [storage, leaf, box] : uses_) {
    if (box) checking = SaturatingAdd(checking, storage->CheckingBytes(box->shape));
  }
  return is_remote_ || checking <= stored_bytes() / kStoredPerCheckingByte;
}

absl::Status Description::Expect() const {
  if (chunks() > cache::kMostDependencies || !AreVersionsCheap()) return absl::OkStatus();
  const int64_t bytes = stored_bytes();
  return AskEach(uses_.size(), is_remote_, [&](size_t index) {
    const auto& [storage, leaf, box] = uses_[index];
    return box ? storage->Expect(box->origin, box->shape, bytes) : absl::OkStatus();
  });
}

bool Description::Has(const cache::Entry& entry) const {
  return std::ranges::equal(uses_, entry.dependencies, [](const Use& use, const auto& objects) {
    return use.storage->Has(objects);
  });
}

bool Description::Uses(const cache::Entry& entry) const {
  return Has(entry) &&
         std::ranges::equal(uses_, entry.dependencies, [](const Use& use, const auto& objects) {
           return use.storage->Use(objects);
         });
}

std::optional<std::vector<cache::Dependencies>> Description::Used() const {
  std::vector<cache::Dependencies> all;
  for (const auto& [storage, leaf, box] : uses_) {
    std::optional<cache::Dependencies> objects =
        box ? storage->UsedIn(box->origin, box->shape) : cache::Dependencies();
    if (!objects) return std::nullopt;
    all.push_back(*std::move(objects));
  }
  return all;
}

absl::Status LookAt(std::span<const Candidate> candidates) {
  std::map<const cache::Storage*, std::vector<std::string>> names;
  bool is_remote = false;
  for (const auto& [description, entry] : candidates) {
    const std::span<const Description::Use> uses = description->uses();
    is_remote |= description->is_remote();
    for (size_t at = 0; at < std::min(uses.size(), entry->dependencies.size()); ++at) {
      for (const cache::Dependency& object : entry->dependencies[at]) {
        names[uses[at].storage].push_back(object.name);
      }
    }
  }
  const std::vector asked(std::move_iterator(names.begin()), std::move_iterator(names.end()));
  return AskEach(asked.size(), is_remote,
                 [&](size_t index) { return asked[index].first->Look(asked[index].second); });
}

}  // namespace tenfold::reuse
