// The transport under a Client: it carries the API's messages to a server or to an engine in this
// process. Each function but CheckHealth makes one attempt. Thread-safe.
#pragma once

#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "tenfold/client/options.h"
#include "tenfold/proto/wire.h"

namespace tenfold::client_internal {

class Call;

struct Method {
  const char* name;
  bool pinned = false;  // Whether it goes to the replica that holds this client's tensors.
};

// The requests of a stream.
struct Requests {
  // Gives a parcel without a message after the last.
  absl::FunctionRef<absl::StatusOr<proto::Parcel>()> next;
  int64_t max_bytes = 0;  // No message is larger.
};

struct Replies {
  const google::protobuf::Message& prototype;
  absl::FunctionRef<absl::Status(const proto::Parcel&)> receive;
};

class Link {
 public:
  virtual ~Link() = default;

  // Whether payloads are read where they lie, whatever their size and strides.
  [[nodiscard]] virtual bool shares_memory() const = 0;

  // Gives the reply's payloads.
  virtual absl::StatusOr<proto::Payloads> Unary(const Call& call, const Method& method,
                                                const google::protobuf::Message& request,
                                                const proto::Payloads& payloads,
                                                google::protobuf::Message& reply) = 0;
  // Sends every request, then reads every reply.
  virtual absl::Status Stream(const Call& call, const Method& method, const Requests& requests,
                              const Replies& replies) = 0;
  virtual absl::Status CheckHealth(const Call& call) = 0;
};

absl::StatusOr<std::unique_ptr<Link>> OpenGrpcLink(const std::string& target,
                                                   const ClientOptions& options);

}  // namespace tenfold::client_internal
