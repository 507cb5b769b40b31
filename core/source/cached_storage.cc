#include "tenfold/core/source/cached_storage.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <utility>

#include "tenfold/core/cache/storage.h"
#include "tenfold/core/graph/signature.h"
#include "tenfold/core/graph/source.h"
#include "tenfold/core/tensor/prefetch.h"
#include "tenfold/core/tensor/saturating.h"
#include "tenfold/core/tensor/wait_scope.h"

namespace tenfold::source {
namespace {

// Checking a local object's version takes about 4 µs, as does reading or decoding so many bytes.
constexpr int64_t kPlainBytesPerVersion = 32 << 10;
constexpr int64_t kCompressedBytesPerVersion = 4 << 10;
constexpr int64_t kFreeVersions = 16;

// A local file's bytes. The page cache holds those, so it only lends them an identity.
class IdentifiedBytes final : public ByteSource, public Prefetchable, public cache::Storage {
 public:
  IdentifiedBytes(SharedBytes bytes, const Place& place, const cache::Digest& identity)
      : Storage(place.cache, identity), bytes_(std::move(bytes)) {}

  [[nodiscard]] int64_t size() const override { return bytes_->size(); }
  [[nodiscard]] const std::byte* InPlace(int64_t offset, int64_t length) const override {
    return bytes_->InPlace(offset, length);
  }
  absl::Status CopyTo(int64_t offset, std::span<std::byte> out) const override {
    return bytes_->CopyTo(offset, out);
  }
  [[nodiscard]] int64_t cheap_gap_bytes() const override { return bytes_->cheap_gap_bytes(); }
  [[nodiscard]] bool may_block() const override { return true; }
  [[nodiscard]] absl::Status CheckUnchanged() const override { return bytes_->CheckUnchanged(); }

  [[nodiscard]] bool IsCached(int64_t offset) const override {
    return file_ == nullptr || file_->IsCached(offset);
  }
  void Prefetch(int64_t offset, int64_t length) const override {
    if (file_ != nullptr) file_->Prefetch(offset, length);
  }

 private:
  SharedBytes bytes_;
  const Prefetchable* file_ = dynamic_cast<const Prefetchable*>(bytes_.get());
};

// Chunks are kept only for a scan that fits half of the cache, so a larger one neither pushes out
// what is there nor pays for copies that it would push out itself. Local chunks are kept only if
// they are compressed, and only at their second reading, since copying a chunk into the cache costs
// a good part of what decoding it again would.
class CachedChunks final : public ChunkedArray, public cache::Storage {
 public:
  CachedChunks(std::shared_ptr<const ChunkedArray> stored, const Place& place,
               const cache::Digest& identity, std::shared_ptr<VersionLedger> ledger)
      : ChunkedArray(stored->dtype(), stored->shape(), stored->chunk_shape()),
        Storage(place.cache, identity),
        stored_(std::move(stored)),
        ledger_(std::move(ledger)) {}

  [[nodiscard]] int64_t decoding_bytes() const override { return stored_->decoding_bytes(); }
  [[nodiscard]] bool is_remote() const override { return stored_->is_remote(); }
  [[nodiscard]] absl::Status CheckUnchanged() const override { return stored_->CheckUnchanged(); }

  [[nodiscard]] std::vector<PendingChunk> Fetch(std::span<const Dims> positions) const override {
    if (!is_expected_) return stored_->Fetch(positions);
    std::vector<PendingChunk> pending(positions.size());
    std::vector<Dims> missed;
    std::vector<cache::Digest> keys;
    for (size_t at = 0; at < positions.size(); ++at) {
      const cache::Digest key = KeyOf(positions[at]);
      const cache::SharedEntry entry = cache().FindInMemory(key);
      const bool is_hit = entry != nullptr && Use(entry->dependencies.at(0));
      cache().Count(cache::Kind::kChunk, is_hit ? cache::Cache::kHit : cache::Cache::kMiss);
      if (is_hit) {
        pending[at].decode = [chunk = entry->tensors.at(0)] { return chunk; };
      } else {
        missed.push_back(positions[at]);
        keys.push_back(key);
      }
    }
    std::vector<PendingChunk> fetched = stored_->Fetch(missed);
    size_t next = 0;
    for (PendingChunk& chunk : pending) {
      if (chunk.decode) continue;
      chunk = std::move(fetched[next]);
      if (keeps_ && (is_remote() || cache().HasSeen(keys[next]))) {
        chunk.decode = [this, decode = std::move(chunk.decode), key = keys[next],
                        position = missed[next]] {
          absl::StatusOr<TensorView> decoded = decode();
          if (decoded.ok()) Keep(key, position, *decoded);
          return decoded;
        };
      }
      ++next;
    }
    return pending;
  }

  [[nodiscard]] absl::Status Expect(const Dims& origin, const Dims& extents,
                                    int64_t scan_bytes) const override {
    Dims first;
    Dims counts;
    for (size_t axis = 0; axis < origin.size(); ++axis) {
      first.push_back(origin[axis] / chunk_shape()[axis]);
      counts.push_back((origin[axis] + extents[axis] - 1) / chunk_shape()[axis] - first.back() + 1);
    }
    const int64_t count = ElementCount(counts);
    keeps_ = scan_bytes <= cache().capacity() / 2;
    if (ledger_ != nullptr) ledger_->Open();
    if (!is_remote() && is_plain()) return absl::OkStatus();
    is_expected_ = true;
    // What is on the disk is brought in now, since Fetch may not wait.
    const bool loads = keeps_ && is_remote() && cache().disk() != nullptr;
    if (!loads && (ledger_ == nullptr || cache().counts(cache::Kind::kChunk).bytes == 0)) {
      return absl::OkStatus();
    }
    const WaitScope::Check check_stop = WaitScope::Current();
    std::vector<std::string> names;
    for (int64_t number = 0; number < count; ++number) {
      Dims position = first;
      int64_t rest = number;
      for (size_t axis = position.size(); axis-- > 0; rest /= counts[axis]) {
        position[axis] += rest % counts[axis];
      }
      if (loads && check_stop) TENFOLD_RETURN_IF_ERROR(check_stop());
      const cache::Digest key = KeyOf(position);
      const cache::SharedEntry entry =
          loads ? cache().Find(cache::Kind::kChunk, key) : cache().FindInMemory(key);
      if (entry == nullptr) continue;
      for (const cache::Dependency& object : entry->dependencies.at(0)) {
        names.push_back(object.name);
      }
    }
    return Look(names);
  }

  [[nodiscard]] int64_t CheckingBytes(const Dims& extents) const override {
    if (ledger_ == nullptr || is_remote()) return 0;
    int64_t objects = 1;
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      objects *= (extents[axis] - 1) / ledger_->grid().object_shape[axis] + 1;
    }
    if (objects <= kFreeVersions) return 0;
    return SaturatingMultiply(objects,
                              is_plain() ? kPlainBytesPerVersion : kCompressedBytesPerVersion);
  }

  [[nodiscard]] absl::Status Look(std::span<const std::string> names) const override {
    return ledger_ != nullptr && !names.empty() ? ledger_->Look(names) : absl::OkStatus();
  }
  [[nodiscard]] bool Has(std::span<const cache::Dependency> objects) const override {
    return std::ranges::all_of(objects, [&](const cache::Dependency& object) {
      return ledger_ != nullptr && ledger_->Has(object);
    });
  }
  [[nodiscard]] bool Use(std::span<const cache::Dependency> objects) const override {
    return std::ranges::all_of(objects, [&](const cache::Dependency& object) {
      return ledger_ != nullptr && ledger_->Use(object);
    });
  }
  [[nodiscard]] std::optional<cache::Dependencies> UsedIn(const Dims& origin,
                                                          const Dims& extents) const override {
    return ledger_ != nullptr ? ledger_->UsedIn(origin, extents) : cache::Dependencies();
  }

 private:
  // A codec needs room for more than the chunk.
  [[nodiscard]] bool is_plain() const {
    return decoding_bytes() / SizeOf(dtype()) <= ElementCount(chunk_shape());
  }

  [[nodiscard]] cache::Digest KeyOf(const Dims& position) const {
    return cache::DigestOf(cache::Kind::kChunk, identity(), position);
  }

  // The chunk is copied, since it may lie in a pooled buffer or in a much larger response.
  void Keep(const cache::Digest& key, Dims position, const TensorView& chunk) const {
    if (chunk.bytes->size() > std::min(cache().largest_entry_bytes(), cache().room())) return;
    for (size_t axis = 0; axis < position.size(); ++axis) position[axis] *= chunk_shape()[axis];
    std::optional<cache::Dependencies> objects = UsedIn(position, Dims(position.size(), 1));
    if (!objects || (ledger_ != nullptr && objects->empty())) return;
    Tensor copy(DType::kUint8, {chunk.bytes->size()});
    if (!chunk.bytes->CopyTo(0, copy.mutable_bytes()).ok()) return;
    const auto entry = std::make_shared<cache::Entry>();
    entry->dependencies = {*std::move(objects)};
    entry->tensors = {{chunk.layout, copy.view().bytes}};
    cache().Put(cache::Kind::kChunk, key, entry, /*to_disk=*/is_remote());
  }

  std::shared_ptr<const ChunkedArray> stored_;
  std::shared_ptr<VersionLedger> ledger_;  // Null if the identity proves every chunk.
  // Whether Expect has been called, or need not be. Until then, Fetch bypasses the cache.
  mutable std::atomic<bool> is_expected_ = ledger_ == nullptr && stored_->is_remote();
  mutable std::atomic<bool> keeps_ = false;
};

}  // namespace

Array WithCache(const Array& array, const Place& place, const cache::Digest& content,
                const std::shared_ptr<VersionLedger>& ledger) {
  if (place.cache == nullptr) return array;
  std::map<const graph::Source*, std::shared_ptr<const graph::Source>> sources;
  std::map<const ByteSource*, SharedBytes> buffers;
  // The leaves of one array are told apart by their order. Attributes may change a chunk's dtype.
  const auto next_identity = [&](const auto&... form) {
    return cache::DigestOf(place.root, place.login, place.key, place.is_immutable(), content,
                           sources.size(), buffers.size(), form...);
  };
  const auto identify = [&](const graph::NodePtr& leaf) -> graph::NodePtr {
    graph::Node node = *leaf;
    if (auto* tensor = std::get_if<TensorView>(&node.content)) {
      if (tensor->bytes == nullptr || !tensor->bytes->may_block()) return leaf;
      SharedBytes& known = buffers[tensor->bytes.get()];
      if (!known) known = std::make_shared<IdentifiedBytes>(tensor->bytes, place, next_identity());
      tensor->bytes = known;
    } else {
      std::shared_ptr<const graph::Source>& source = std::get<graph::Window>(node.content).source;
      const std::shared_ptr<const ChunkedArray> chunks = graph::ChunksIn(*source);
      if (chunks == nullptr) return leaf;
      std::shared_ptr<const graph::Source>& known = sources[source.get()];
      if (!known) {
        const cache::Digest identity = next_identity(chunks->dtype(), chunks->chunk_shape());
        known = graph::ChunksOf(std::make_shared<CachedChunks>(chunks, place, identity, ledger));
      }
      source = known;
    }
    return std::make_shared<const graph::Node>(std::move(node));
  };
  return Array(graph::Rewrite({&array.node(), 1}, array.shape(), identify)[0]);
}

}  // namespace tenfold::source
