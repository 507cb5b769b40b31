#include "tenfold/core/source/immutable_store.h"

#include <algorithm>
#include <utility>

#include "tenfold/core/cache/cache.h"

namespace tenfold::source {
namespace {

class ImmutableStore final : public Store {
 public:
  explicit ImmutableStore(const Place& place)
      : store_(place.store), cache_(place.cache), root_(cache::DigestOf(place.root, place.login)) {}

  [[nodiscard]] std::vector<PendingRead> Start(std::span<const ObjectRead> reads) const override {
    if (std::ranges::none_of(reads, IsMetadata)) return store_->Start(reads);
    std::vector<PendingRead> pending;
    for (const ObjectRead& read : reads) {
      pending.push_back(IsMetadata(read) ? StartKept(read) : store_->Start({&read, 1}).front());
    }
    return pending;
  }

  [[nodiscard]] absl::StatusOr<Object> Open(const std::string& key) const override {
    return store_->Open(key);
  }
  [[nodiscard]] absl::StatusOr<ObjectInfo> Stat(const std::string& key) const override {
    return store_->Stat(key);
  }
  [[nodiscard]] absl::StatusOr<ObjectInfos> StatAll(
      std::span<const std::string> keys) const override {
    return store_->StatAll(keys);
  }
  [[nodiscard]] absl::StatusOr<std::vector<StoreEntry>> List(
      const std::string& directory) const override {
    return store_->List(directory);
  }
  [[nodiscard]] absl::Status Check() const override { return store_->Check(); }
  [[nodiscard]] bool is_remote() const override { return true; }

 private:
  static std::string_view NameIn(std::string_view key) { return key.substr(key.rfind('/') + 1); }

  static bool IsMetadata(const ObjectRead& read) {
    const std::string_view name = NameIn(read.key);
    return read.range.kind == ByteRange::Kind::kWhole &&
           (name == "zarr.json" || name.starts_with(".z"));
  }

  [[nodiscard]] cache::Digest KeyOf(const ObjectRead& read) const {
    return cache::DigestOf(cache::Kind::kMetadata, root_, read.key);
  }

  // An object that is absent may come later, unless it would belong to an array that is there.
  [[nodiscard]] bool IsInKnownArray(ObjectRead read) const {
    read.key.resize(read.key.size() - NameIn(read.key).size());
    read.key += ".zarray";
    const cache::SharedEntry entry = cache_->FindInMemory(KeyOf(read));
    return entry != nullptr && entry->attachment != nullptr;
  }

  [[nodiscard]] PendingRead StartKept(const ObjectRead& read) const {
    const cache::SharedEntry entry = cache_->FindInMemory(KeyOf(read));
    const bool is_hit = entry != nullptr && (entry->attachment != nullptr || IsInKnownArray(read));
    cache_->Count(cache::Kind::kMetadata, is_hit ? cache::Cache::kHit : cache::Cache::kMiss);
    if (is_hit) {
      return [entry]() -> absl::StatusOr<Blob> {
        if (entry->attachment == nullptr) return absl::NotFoundError("there is no such object");
        return *static_cast<const Blob*>(entry->attachment.get());
      };
    }
    return [this, read, pending = store_->Start({&read, 1}).front()] {
      absl::StatusOr<Blob> blob = pending();
      Keep(read, blob);
      return blob;
    };
  }

  void Keep(const ObjectRead& read, const absl::StatusOr<Blob>& blob) const {
    const auto entry = std::make_shared<cache::Entry>();
    if (blob.ok()) {
      entry->attachment = std::make_shared<const Blob>(*blob);
      entry->attachment_bytes = std::ssize(blob->bytes);
    } else if (!absl::IsNotFound(blob.status()) ||
               // A zarr.json is asked for before the .zarray, and never joins one later.
               (NameIn(read.key) != "zarr.json" && !IsInKnownArray(read))) {
      return;
    }
    cache_->Put(cache::Kind::kMetadata, KeyOf(read), entry, /*to_disk=*/false);
  }

  SharedStore store_;
  std::shared_ptr<cache::Cache> cache_;
  cache::Digest root_;
};

}  // namespace

SharedStore ImmutableStoreAt(const Place& place) { return std::make_shared<ImmutableStore>(place); }

}  // namespace tenfold::source
