// What the chunked arrays of all formats share: reading chunks from a store, and naming the one at
// fault. A format says where a chunk is and how to decode it. Thread-safe.
#pragma once

#include <optional>

#include "tenfold/core/format/container.h"

namespace tenfold::format {

class StoredChunks : public ChunkedArray {
 public:
  [[nodiscard]] std::vector<PendingChunk> Fetch(std::span<const Dims> positions) const final;
  [[nodiscard]] bool is_remote() const final { return home_.store->is_remote(); }
  [[nodiscard]] absl::Status CheckUnchanged() const override;

 protected:
  // `home` is the file, or for Zarr the store's directory, without an object.
  StoredChunks(DType dtype, Dims shape, Dims chunk_shape, const Element& fill, StoredFile home,
               std::string_view name);

  struct Place {
    std::optional<ObjectRead> read;  // Nothing for a chunk of fill.
    bool may_be_absent = false;      // If the object is, the chunk is fill.
    uint32_t skipped_codecs = 0;
  };
  [[nodiscard]] virtual absl::StatusOr<Place> Locate(const Dims& position) const = 0;
  // For a remote store: whether Locate would not wait. It may start what Locate would wait for.
  [[nodiscard]] virtual bool Prepare(const Dims& /*position*/) const { return true; }
  [[nodiscard]] virtual absl::StatusOr<TensorView> Decode(const Dims& position, const Place& place,
                                                          Blob stored) const = 0;
  // Hears what reading a place gave, and may refuse it.
  [[nodiscard]] virtual absl::Status Note(const Place& /*place*/,
                                          const absl::StatusOr<Blob>& /*read*/) const {
    return absl::OkStatus();
  }
  [[nodiscard]] virtual std::string ChunkName(const Dims& position) const;

  [[nodiscard]] const StoredFile& home() const { return home_; }
  [[nodiscard]] const std::string& description() const { return description_; }
  // A range of the file, or DATA_LOSS if the file is too short for it.
  [[nodiscard]] absl::StatusOr<Place> InFile(uint64_t offset, uint64_t length) const;

 private:
  struct Slot;
  void Start(std::span<const std::weak_ptr<Slot>> slots) const;
  [[nodiscard]] absl::StatusOr<TensorView> Finish(Slot& slot) const;

  Element fill_;
  StoredFile home_;
  std::string description_;
};

}  // namespace tenfold::format
