#include "tenfold/proto/rpc/status.h"

namespace tenfold::proto {

grpc::Status ToGrpcStatus(const absl::Status& status) {
  if (status.ok()) return grpc::Status::OK;
  const v1::ErrorStatus error = EncodeStatus(status);
  return {static_cast<grpc::StatusCode>(status.code()), error.message(),
          error.details().empty() ? "" : error.SerializeAsString()};
}

absl::Status FromGrpcStatus(const grpc::Status& status) {
  v1::ErrorStatus error;
  if (!error.ParseFromString(status.error_details())) error.Clear();
  error.set_code(status.error_code());
  error.set_message(status.error_message());
  return DecodeStatus(error);
}

}  // namespace tenfold::proto
