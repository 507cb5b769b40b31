// What a ChunkedArray or a ByteSource may also be: stored elements with an identity, so that what
// is computed from them can be cached. It serves one call. Thread-safe.
//
// A file's identity has its version, so nothing more need be checked. That of a Zarr array leaves
// out its shape and its chunks, which may change one by one: each chunk or shard that an entry was
// made from is a Dependency.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "tenfold/core/cache/cache.h"

namespace tenfold::cache {

class Storage {
 public:
  Storage(std::shared_ptr<Cache> cache, const Digest& identity)
      : cache_(std::move(cache)), identity_(identity) {}
  virtual ~Storage() = default;

  [[nodiscard]] Cache& cache() const { return *cache_; }
  // It has the caller and the credentials, so no entry serves another's call.
  [[nodiscard]] const Digest& identity() const { return identity_; }

  // Says that this box of elements is about to be read, by a call that decodes `scan_bytes` in all.
  // It may wait, to check the chunks that are cached. Precondition: it has at most
  // kMostDependencies.
  [[nodiscard]] virtual absl::Status Expect(const Dims& /*origin*/, const Dims& /*shape*/,
                                            int64_t /*scan_bytes*/) const {
    return absl::OkStatus();
  }

  // What keeping and checking the versions of a box costs, as the bytes that could be read in that
  // time. It is 0 where that does not count, as beside a network's round trips.
  [[nodiscard]] virtual int64_t CheckingBytes(const Dims& /*shape*/) const { return 0; }

  // Asks for the versions that this call has yet to see of these objects.
  [[nodiscard]] virtual absl::Status Look(std::span<const std::string> /*names*/) const {
    return absl::OkStatus();
  }
  // Whether this call has seen each at that version. It asks for nothing.
  [[nodiscard]] virtual bool Has(std::span<const Dependency> objects) const {
    return objects.empty();
  }
  // The same, for objects whose entry will be mixed with what the call reads. They then count as
  // read, so the call still proves that all were there at one moment.
  [[nodiscard]] virtual bool Use(std::span<const Dependency> objects) const {
    return objects.empty();
  }

  // The objects in a box that were read or used since Expect. Nothing unless all their versions
  // prove their bytes.
  [[nodiscard]] virtual std::optional<Dependencies> UsedIn(const Dims& /*origin*/,
                                                           const Dims& /*shape*/) const {
    return Dependencies();
  }

 private:
  std::shared_ptr<Cache> cache_;
  Digest identity_;
};

}  // namespace tenfold::cache
