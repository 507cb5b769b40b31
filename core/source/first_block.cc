#include "tenfold/core/source/first_block.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "tenfold/core/cache/cache.h"
#include "tenfold/core/store/object_source.h"
#include "tenfold/core/store/version_ledger.h"

namespace tenfold::source {

absl::StatusOr<Store::Object> OpenObjectAt(const Place& place) {
  const Store& store = *place.store;
  if (!store.is_remote()) return store.Open(place.key);
  const cache::Digest key =
      cache::DigestOf(cache::Kind::kMetadata, std::string_view("first block"), place.root,
                      place.login, place.key, place.is_immutable());
  cache::Cache* const cache = place.cache.get();
  if (const cache::SharedEntry entry = cache != nullptr ? cache->FindInMemory(key) : nullptr) {
    const auto& first = *static_cast<const Blob*>(entry->attachment.get());
    TENFOLD_ASSIGN_OR_RETURN(const ObjectInfo now,
                             place.is_immutable() ? first.object : store.Stat(place.key));
    if (now.version == first.object.version) {
      cache->Count(cache::Kind::kMetadata, cache::Cache::kHit);
      return Store::Object{ObjectSource(place.store, place.key, now, &first), now, true};
    }
  }

  TENFOLD_ASSIGN_OR_RETURN(Store::Object object, store.Open(place.key));
  object.version_tells = (cache != nullptr && place.is_immutable()) ||
                         VersionProves(store, object.info, /*is_vouched=*/false);
  if (cache == nullptr) return object;
  cache->Count(cache::Kind::kMetadata, cache::Cache::kMiss);
  if (!object.version_tells) return object;
  const auto bytes =
      std::make_shared<std::vector<std::byte>>(std::min(object.info.size, kObjectBlockBytes));
  TENFOLD_RETURN_IF_ERROR(object.bytes->CopyTo(0, *bytes));
  const auto entry = std::make_shared<cache::Entry>();
  entry->attachment = std::make_shared<const Blob>(Blob{*bytes, bytes, object.info});
  entry->attachment_bytes = std::ssize(*bytes);
  cache->Put(cache::Kind::kMetadata, key, entry, /*to_disk=*/false);
  return object;
}

}  // namespace tenfold::source
