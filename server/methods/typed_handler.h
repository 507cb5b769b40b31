// A Handler that is given each message parsed, with its payloads in place.
#pragma once

#include <algorithm>

#include "server/methods/handler.h"
#include "tenfold/proto/wire.h"

namespace tenfold::server {

template <typename Request>
class TypedHandler : public Handler {
 public:
  explicit TypedHandler(CallScope& scope) : scope_(scope) {}

  // Nearly every message has little metadata and is parsed at once. One that has more is parsed in
  // a step, because protobuf's objects can take many times the room of their encoding.
  absl::StatusOr<Step> Receive(const proto::WireBytes& message) final {
    message_bytes_ = message.size();
    const int64_t limit = scope_.resources.limits.max_metadata_bytes;
    Request request;
    const absl::StatusOr<proto::Payloads> payloads =
        proto::SplitMessage(message, request, {std::min(limit, kInlineMetadataBytes), true});
    if (payloads.ok()) return Handle(request, *payloads);
    if (!absl::IsResourceExhausted(payloads.status())) return payloads.status();

    const int64_t bytes = std::min(limit, message_bytes_);
    return Step{bytes * kParsedExpansion, LaneFor(bytes * 8), [=, this] {
                  absl::StatusOr<Step> next = ParseAndHandle(message, limit);
                  scope_.memory.Release(bytes * (kParsedExpansion - kDecodedExpansion));
                  return next;
                }};
  }

 protected:
  // Neither argument outlives the call, so steps keep what they need of them.
  virtual absl::StatusOr<Step> Handle(const Request& request, const proto::Payloads& payloads) = 0;

  template <typename Response>
  absl::StatusOr<Step> Reply(Response reply, proto::Payloads payloads = {}) {
    TENFOLD_RETURN_IF_ERROR(
        scope_.send({std::make_unique<Response>(std::move(reply)), std::move(payloads)}));
    return Step{};
  }

  CallScope& scope_;
  int64_t message_bytes_ = 0;  // Of the latest message.

 private:
  static constexpr int64_t kInlineMetadataBytes = 2 * kKiB;
  static constexpr int64_t kParsedExpansion = 64;  // Empty submessages come nearest.
  static constexpr int64_t kDecodedExpansion = 8;  // A typed list of one-byte integers.

  absl::StatusOr<Step> ParseAndHandle(const proto::WireBytes& message, int64_t limit) {
    Request request;
    TENFOLD_ASSIGN_OR_RETURN(const proto::Payloads payloads,
                             proto::SplitMessage(message, request, {limit, true}));
    return Handle(request, payloads);
  }
};

// Streams have a header in their first message, and in no other.
inline absl::Status CheckHeaderPlace(bool has_header, bool is_first) {
  if (has_header == is_first) return absl::OkStatus();
  return InvalidField("header", is_first ? "the stream must begin with a message that has one"
                                         : "only the stream's first message may have one");
}

}  // namespace tenfold::server
