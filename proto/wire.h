// Messages to and from their encoding, without copying their payloads.
//
// A payload is the content of a `bytes` field. In a message that SplitMessage filled or JoinPieces
// will encode, such a field holds only a short reference into a Payloads table. Protobuf therefore
// never sees the bulk, and its own rules for repeated, merged and oneof fields still apply.
// The functions are thread-safe.
#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "google/protobuf/message.h"
#include "tenfold/core/tensor/byte_source.h"
#include "tenfold/core/tensor/status.h"

namespace tenfold::proto {

class Payloads {
 public:
  // Returns what to set the `bytes` field to: the payload's place in the table, as four
  // little-endian bytes. An empty payload takes no place, and its reference is empty.
  std::string Add(SharedBytes bytes);

  // What a `bytes` field refers to; never null. A reference to nothing gives no bytes.
  [[nodiscard]] SharedBytes Get(const std::string& reference) const;

  [[nodiscard]] std::span<const SharedBytes> all() const { return sources_; }

 private:
  absl::InlinedVector<SharedBytes, 2> sources_;
};

// A message, with the payloads that its `bytes` fields refer to.
struct Parcel {
  std::unique_ptr<google::protobuf::Message> message;
  Payloads payloads;
};

// An encoded message, in the pieces that it arrived in.
struct WireBytes {
  absl::InlinedVector<std::span<const std::byte>, 2> pieces;
  std::shared_ptr<const void> owner;

  [[nodiscard]] int64_t size() const;
};

// Encodes `message`, whose `bytes` fields all refer to `payloads`, as pieces that are each in
// place. A payload that is one piece of memory is shared. Others are copied, and only that can
// fail.
absl::StatusOr<std::vector<SharedBytes>> JoinPieces(const google::protobuf::Message& message,
                                                    const Payloads& payloads);

SharedBytes ShareText(std::string text);

// The error for a request that is not of this type.
absl::Status Malformed(const google::protobuf::Descriptor& type);

// Protobuf's own limit on how deeply messages nest.
inline constexpr int kMaxMessageDepth = 100;

struct SplitOptions {
  // The most that the message may hold besides its payloads.
  int64_t max_metadata_bytes = std::numeric_limits<int32_t>::max();
  // Otherwise they are dropped.
  bool refuse_unknown_fields = false;
};

// Parses `bytes` into `message`. The payloads are read in place and keep their owner
// alive. A malformed message is INVALID_ARGUMENT. Too much metadata is RESOURCE_EXHAUSTED, and is
// found before any is parsed.
absl::StatusOr<Payloads> SplitMessage(const WireBytes& bytes, google::protobuf::Message& message,
                                      const SplitOptions& options = {});

}  // namespace tenfold::proto
