// A gRPC server on one address, and the bounds on its connections. Thread-safe, apart from Close.
#pragma once

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>

#include "server/access/address.h"
#include "server/transport/gate.h"

namespace tenfold::server {

class Port final : public grpc::CallbackGenericService {
 public:
  // The gate must outlive it.
  Port(Gate& gate, bool health_only) : gate_(gate), health_only_(health_only) {}
  ~Port() override { Close({}); }

  // Errors name `flag`.
  absl::Status Listen(const char* flag, Address address, const Limits& limits,
                      std::shared_ptr<grpc::ServerCredentials> credentials);

  // Cancels the calls that are left after `grace`.
  void Close(Duration grace);

  // As bound; empty before Listen.
  [[nodiscard]] const std::string& address() const { return address_; }

  grpc::ServerGenericBidiReactor* CreateReactor(
      grpc::GenericCallbackServerContext* context) override {
    static_cast<void>(listening_.load());
    return gate_.Enter(*context, health_only_);
  }

 private:
  Gate& gate_;
  const bool health_only_;
  // Shows ThreadSanitizer, which cannot see into gRPC, that calls come after start-up.
  std::atomic<bool> listening_ = false;
  std::string address_;
  std::unique_ptr<grpc::Server> server_;
  std::jthread sweeper_;
};

}  // namespace tenfold::server
