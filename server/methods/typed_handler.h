// A Handler whose requests and replies have their own types.
#pragma once

#include <utility>

#include "server/methods/reply.h"

namespace tenfold::server {

template <typename Request>
class TypedHandler : public Handler {
 public:
  explicit TypedHandler(CallScope& scope) : Handler(scope, Request::default_instance()) {}

 protected:
  // The arguments last as long as the steps that follow from it.
  virtual absl::StatusOr<Step> Handle(const Request& request, const proto::Payloads& payloads) = 0;

  template <typename Response>
  absl::StatusOr<Step> Reply(Response reply, proto::Payloads payloads = {}) {
    return Done(Send(scope_, std::move(reply), std::move(payloads)));
  }

 private:
  absl::StatusOr<Step> HandleParcel(const proto::Parcel& request) final {
    return Handle(static_cast<const Request&>(*request.message), request.payloads);
  }
};

// Streams have a header in their first message, and in no other.
inline absl::Status CheckHeaderPlace(bool has_header, bool is_first) {
  if (has_header == is_first) return absl::OkStatus();
  return InvalidField("header", is_first ? "the stream must begin with a message that has one"
                                         : "only the stream's first message may have one");
}

}  // namespace tenfold::server
