#include "tenfold/core/format/zarr_chunks.h"

#include <atomic>
#include <deque>
#include <map>
#include <mutex>

#include "tenfold/core/format/names.h"
#include "tenfold/core/format/stored_chunks.h"
#include "tenfold/core/tensor/mutex.h"

namespace tenfold::format {
namespace {

// About the most that one array keeps of its shards' indexes, unless two take more.
constexpr int64_t kShardIndexBytes = int64_t{8} << 20;

class ZarrChunks : public StoredChunks {
 public:
  ZarrChunks(const ZarrPlace& place, const ZarrArray& array, DType dtype)
      : StoredChunks(dtype, array.shape, array.chunk().shape, array.chain.fill,
                     {place.objects->store, place.root}, place.name),
        objects_(place.objects),
        array_(array),
        ledger_(place.ledger) {}

  [[nodiscard]] int64_t decoding_bytes() const override { return array_.chunk().decoding_bytes(); }

  [[nodiscard]] absl::Status CheckUnchanged() const override {
    return About(description(), ledger_->Check());
  }

 protected:
  [[nodiscard]] const ZarrArray& array() const { return array_; }
  [[nodiscard]] VersionLedger& ledger() const { return *ledger_; }
  [[nodiscard]] const ObjectGrid& objects() const { return *objects_; }

 private:
  [[nodiscard]] absl::StatusOr<Place> Locate(const Dims& position) const override {
    return Place{ledger_->ReadOf(position, ByteRange::Whole(array_.chain.stored_bound())),
                 /*may_be_absent=*/true};
  }

  // The chunks in a shard are read at the version of its index.
  [[nodiscard]] absl::Status Note(const Place& place,
                                  const absl::StatusOr<Blob>& read) const final {
    return place.read && place.may_be_absent ? ledger_->Note(*place.read, read) : absl::OkStatus();
  }

  [[nodiscard]] absl::StatusOr<TensorView> Decode(const Dims& /*position*/, const Place& /*place*/,
                                                  Blob stored) const final {
    const codec::Chain& chain = array_.chunk();
    absl::StatusOr<TensorView> chunk = chain.Decode({stored.bytes, stored.owner});
    // An uploader may have given the chunk's own gzip as its Content-Encoding.
    if (!chunk.ok() && stored.was_inflated && !chain.codecs.empty() &&
        chain.codecs.back().name == "gzip" && !stored.text().starts_with("\x1f\x8b")) {
      chunk = chain.Decode({stored.bytes, stored.owner}, 1U << (chain.codecs.size() - 1));
    }
    if (chunk.ok()) chunk->layout.dtype = dtype();
    return chunk;
  }

  [[nodiscard]] std::string ChunkName(const Dims& position) const override {
    return Quoted(objects().NameAt(position));
  }

  std::shared_ptr<const ObjectGrid> objects_;
  ZarrArray array_;
  std::shared_ptr<VersionLedger> ledger_;
};

class ShardedChunks final : public ZarrChunks {
 public:
  using ZarrChunks::ZarrChunks;

  [[nodiscard]] int64_t decoding_bytes() const override {
    return ZarrChunks::decoding_bytes() + 2 * sharding().index.stored_bound();
  }

 private:
  struct Shard {
    ObjectRead asked;
    PendingRead read;
    std::once_flag waited;
    std::atomic<bool> arrived = false;
    absl::StatusOr<TensorView> index;  // NOT_FOUND if the shard is absent.
    ObjectInfo object;
  };

  [[nodiscard]] const codec::Sharding& sharding() const { return *array().chain.sharding; }

  // The shard's position in the array, and the chunk's in the shard.
  [[nodiscard]] std::pair<Dims, Dims> Split(const Dims& position) const {
    std::pair<Dims, Dims> parts;
    for (size_t axis = 0; axis < position.size(); ++axis) {
      const int64_t per_shard = array().chain.shape[axis] / chunk_shape()[axis];
      parts.first.push_back(position[axis] / per_shard);
      parts.second.push_back(position[axis] % per_shard);
    }
    return parts;
  }

  // Starts to read its index, if that is new.
  [[nodiscard]] std::shared_ptr<Shard> ShardAt(const Dims& position) const {
    const Lock lock(mutex_);
    if (const auto found = shards_.find(position); found != shards_.end()) return found->second;
    const int64_t bytes = sharding().index.stored_bound();
    if (std::ssize(arrivals_) > std::max<int64_t>(1, kShardIndexBytes / (bytes + 1024))) {
      shards_.erase(arrivals_.front());
      arrivals_.pop_front();
    }
    const auto shard = std::make_shared<Shard>();
    shard->asked = ledger().ReadOf(
        position, sharding().index_at_start ? ByteRange::First(bytes) : ByteRange::Last(bytes));
    shard->read = std::move(home().store->Start({&shard->asked, 1}).front());
    arrivals_.push_back(position);
    return shards_[position] = shard;
  }

  [[nodiscard]] absl::StatusOr<TensorView> AwaitIndex(Shard& shard) const {
    const absl::StatusOr<Blob> read = std::exchange(shard.read, nullptr)();
    TENFOLD_RETURN_IF_ERROR(ledger().Note(shard.asked, read));
    TENFOLD_RETURN_IF_ERROR(read.status());
    const Blob& stored = *read;
    shard.object = stored.object;
    return About("the shard's index", sharding().index.Decode({stored.bytes, stored.owner}));
  }

  [[nodiscard]] bool Prepare(const Dims& position) const override {
    return ShardAt(Split(position).first)->arrived;
  }

  [[nodiscard]] absl::StatusOr<Place> Locate(const Dims& position) const override {
    const auto [outer, inner] = Split(position);
    const std::shared_ptr<Shard> shard = ShardAt(outer);
    std::call_once(shard->waited, [&] {
      shard->index = AwaitIndex(*shard);
      shard->arrived = true;
    });
    if (absl::IsNotFound(shard->index.status())) return Place{};
    TENFOLD_RETURN_IF_ERROR(shard->index.status());
    TENFOLD_ASSIGN_OR_RETURN(const auto extent,
                             sharding().Find(*shard->index, inner, shard->object.size));
    if (!extent) return Place{};
    return Place{ObjectRead{objects().KeyAt(outer),
                            ByteRange::Exact(extent->offset, extent->length),
                            shard->object.version}};
  }

  [[nodiscard]] std::string ChunkName(const Dims& position) const override {
    const auto [outer, inner] = Split(position);
    return FormatShape(inner) + " of shard " + Quoted(objects().NameAt(outer));
  }

  mutable Mutex mutex_;
  mutable std::map<Dims, std::shared_ptr<Shard>> shards_ ABSL_GUARDED_BY(mutex_);
  mutable std::deque<Dims> arrivals_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

Array ZarrChunkedArray(const ZarrPlace& place, const ZarrArray& array, DType dtype) {
  if (array.is_sharded()) return Array(std::make_shared<const ShardedChunks>(place, array, dtype));
  return Array(std::make_shared<const ZarrChunks>(place, array, dtype));
}

}  // namespace tenfold::format
