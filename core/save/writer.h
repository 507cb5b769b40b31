// What each format does to fill a draft. The contents and the draft outlive their writer.
#pragma once

#include "tenfold/core/codec/encoder.h"
#include "tenfold/core/save/contents.h"
#include "tenfold/core/save/draft.h"

namespace tenfold::save {

// Settled, so it is never the default.
struct Compressing {
  Compression compression = Compression::kNone;
  int level = 1;
};

class Writer {
 public:
  virtual ~Writer() = default;

  // What it allocates, apart from its calls of Put.
  [[nodiscard]] virtual int64_t held_bytes() const { return 0; }
  [[nodiscard]] virtual codec::Encoder EncoderOf(size_t /*item*/) const { return {}; }

  virtual absl::Status Begin() = 0;
  // Stores a box of an item, which that encoder has encoded. Called from many threads.
  virtual absl::Status Put(size_t item, const graph::Box& box,
                           std::span<const std::byte> bytes) = 0;
  // Only now is it settled which items declare a fill.
  virtual absl::Status End() { return absl::OkStatus(); }
};

// With `is_joined`, the draft has its metadata, and other processes may be writing the same chunks.
std::unique_ptr<Writer> ZarrWriter(const Contents& contents, Compressing compressing,
                                   const Draft& draft, bool is_joined);
// FAILED_PRECONDITION if the draft lacks a chunk of the item.
absl::Status CheckZarrChunks(const Draft& draft, const Item& item);
// Adds the items' _FillValue to the metadata of a draft that is claimed.
absl::Status DeclareZarrFills(const Draft& draft, std::span<const Item> items);

absl::StatusOr<std::unique_ptr<Writer>> NetcdfWriter(const Contents& contents,
                                                     Compressing compressing, const Draft& draft);

std::unique_ptr<Writer> NpyWriter(const Item& item, const Draft& draft);

}  // namespace tenfold::save
