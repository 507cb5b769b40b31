// What one would write first: generated stubs with gRPC's defaults, and a loop that sums float32.
// It logs its address as tenfold-server does.
#include <grpcpp/grpcpp.h>

#include <climits>
#include <cstring>
#include <iostream>

#include "tenfold/v1/tenfold.grpc.pb.h"

namespace tenfold {
namespace {

class Baseline final : public v1::TenfoldService::Service {
  grpc::Status Reduce(grpc::ServerContext* /*context*/, const v1::ReduceRequest* request,
                      v1::ReduceResponse* response) override {
    const std::string& data = request->tensor().data();
    double sum = 0;
    for (size_t i = 0; i + sizeof(float) <= data.size(); i += sizeof(float)) {
      float value = 0;
      std::memcpy(&value, &data[i], sizeof value);
      sum += value;
    }
    v1::Tensor& values = *response->add_outputs()->mutable_values();
    values.set_dtype(v1::DTYPE_FLOAT32);
    values.add_float_values(static_cast<float>(sum));
    return grpc::Status::OK;
  }
};

}  // namespace
}  // namespace tenfold

int main() {
  tenfold::Baseline service;
  int port = 0;
  const auto server = grpc::ServerBuilder()
                          .AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port)
                          .SetMaxReceiveMessageSize(INT_MAX)
                          .RegisterService(&service)
                          .BuildAndStart();
  if (server == nullptr) return 1;
  std::cerr << R"({"event":"listening","address":"127.0.0.1:)" << port << R"("})" << "\n";
  server->Wait();
}
