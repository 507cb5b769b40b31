// One query, from its request to its body. It gives the request to the method's own handler, as a
// gRPC call would, and turns the replies into a body. Its driver runs the steps, as for a Handler.
#pragma once

#include <memory>

#include "server/methods/handler.h"
#include "server/web/body.h"
#include "server/web/query.h"

namespace tenfold::web {

class Exchange {
 public:
  // The resources, the account and the caller must outlive it.
  Exchange(Query query, server::Resources& resources, server::Memory& memory,
           const server::Caller& caller, std::function<absl::Status()> check_stop);

  [[nodiscard]] server::Step FirstStep();
  // Gives the step that follows, whose memory must be granted first. Errors name parameters.
  absl::StatusOr<server::Step> Run(const server::Step& step);

  [[nodiscard]] server::Work work() const { return scope_.work(); }
  // Precondition: the last step has run.
  [[nodiscard]] Body TakeBody() { return std::move(body_); }

 private:
  enum class Stage : uint8_t { kRequest, kClose, kWrite };

  absl::Status Receive(proto::Parcel reply);
  server::Step NextStage();
  absl::Status Write();

  Query query_;
  server::CallScope scope_;
  std::unique_ptr<server::Handler> handler_;
  Stage stage_ = Stage::kRequest;
  std::unique_ptr<google::protobuf::Message> first_reply_;
  std::vector<proto::Parcel> blocks_;  // The handler has charged the call for them.
  int64_t body_bytes_ = 0;             // The most that writing the body takes.
  int64_t owed_bytes_ = 0;             // What the next step must ask for, beside its own.
  Body body_;
};

}  // namespace tenfold::web
