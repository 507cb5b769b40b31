// A Link to an engine in this process.
#include "client/cpp/internal/call.h"
#include "server/embedded/engine.h"

// The linker is told to look for this, and so finds OpenEmbeddedLink, which only a weak reference
// asks for.
extern "C" const int tenfold_embedded_client = 1;

namespace tenfold::client_internal {
namespace {

embedded::Hooks HooksOf(const Call& call) {
  return {[&call] { return call.CheckAlive(); }, call.options().work_progress};
}

class EmbeddedLink final : public Link {
 public:
  explicit EmbeddedLink(std::unique_ptr<embedded::Engine> engine) : engine_(std::move(engine)) {}

  [[nodiscard]] bool shares_memory() const override { return true; }

  absl::StatusOr<proto::Payloads> Unary(const Call& call, const Method& method,
                                        const google::protobuf::Message& request,
                                        const proto::Payloads& payloads,
                                        google::protobuf::Message& reply) override {
    proto::Parcel parcel{std::unique_ptr<google::protobuf::Message>(request.New()), payloads};
    parcel.message->CopyFrom(request);
    TENFOLD_ASSIGN_OR_RETURN(embedded::Replies replies,
                             engine_->Run(method.name, std::move(parcel), HooksOf(call)));
    reply.CopyFrom(*replies[0].message);
    return std::move(replies[0].payloads);
  }

  absl::Status Stream(const Call& call, const Method& method, const Requests& requests,
                      const Replies& replies) override {
    TENFOLD_ASSIGN_OR_RETURN(embedded::Call running, engine_->Start(method.name, HooksOf(call)));
    while (true) {
      TENFOLD_RETURN_IF_ERROR(call.CheckAlive());
      TENFOLD_ASSIGN_OR_RETURN(proto::Parcel request, requests.next());
      if (request.message == nullptr) break;
      TENFOLD_RETURN_IF_ERROR(running.Send(std::move(request)));
    }
    TENFOLD_ASSIGN_OR_RETURN(const embedded::Replies parcels, running.Finish());
    for (const proto::Parcel& parcel : parcels) TENFOLD_RETURN_IF_ERROR(replies.receive(parcel));
    return absl::OkStatus();
  }

  absl::Status CheckHealth(const Call& call) override { return call.CheckAlive(); }

 private:
  const std::unique_ptr<embedded::Engine> engine_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Link>> OpenEmbeddedLink(const ClientOptions& options) {
  TENFOLD_ASSIGN_OR_RETURN(auto engine,
                           embedded::Engine::Create({.threads = options.engine_threads}));
  return std::make_unique<EmbeddedLink>(std::move(engine));
}

}  // namespace tenfold::client_internal
