// The methods that touch no tensor's data: Describe, InferShapes, health and reflection.
#include <set>

#include "absl/strings/str_cat.h"
#include "google/protobuf/descriptor.pb.h"
#include "grpc/health/v1/health.pb.h"
#include "grpc/reflection/v1/reflection.pb.h"
#include "server/handlers.h"
#include "server/typed_handler.h"
#include "tenfold/core/simd/target.h"
#include "tenfold/proto/inference.h"

namespace tenfold::server {
namespace {

using google::protobuf::DescriptorPool;
using google::protobuf::FileDescriptor;
using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;
using grpc::reflection::v1::ServerReflectionRequest;
using grpc::reflection::v1::ServerReflectionResponse;

constexpr char kService[] = "tenfold.v1.TenfoldService";

class DescribeHandler final : public TypedHandler<v1::DescribeRequest> {
 public:
  using TypedHandler::TypedHandler;

 private:
  absl::StatusOr<Step> Handle(const v1::DescribeRequest&, const proto::Payloads&) override {
    const Backend& backend = scope_.backend;
    v1::DescribeResponse reply;
    reply.set_version(TENFOLD_VERSION);
    reply.set_simd_target(std::string(SimdTarget()));
    reply.set_threads(backend.pool.threads());
    reply.set_files_enabled(backend.data_root.has_value());
    v1::Limits& limits = *reply.mutable_limits();
    limits.set_max_message_bytes(backend.limits.max_message_bytes);
    limits.set_max_metadata_bytes(backend.limits.max_metadata_bytes);
    limits.set_max_result_bytes(backend.limits.max_result_bytes);
    limits.set_max_expanded_elements(backend.limits.max_expanded_elements);
    limits.set_max_rank(kMaxRank);
    limits.set_max_inference_nodes(kMaxInferenceNodes);
    limits.set_memory_limit_bytes(backend.limits.memory_bytes);
    limits.set_store_idle_seconds(backend.limits.store_idle_timeout / std::chrono::seconds(1));
    return Reply(reply);
  }
};

class InferShapesHandler final : public TypedHandler<v1::InferShapesRequest> {
 public:
  using TypedHandler::TypedHandler;

 private:
  static constexpr int64_t kBytesPerNode = 2 * kKiB;
  static constexpr int64_t kWorkPerNode = 1024;

  absl::StatusOr<Step> Handle(const v1::InferShapesRequest& request,
                              const proto::Payloads&) override {
    TENFOLD_ASSIGN_OR_RETURN(graph_, proto::DecodeGraph(request));
    const int64_t size = std::ssize(graph_.inputs) + std::ssize(graph_.nodes);
    return Step{size * kBytesPerNode, LaneFor(size * kWorkPerNode),
                [this]() -> absl::StatusOr<Step> {
                  TENFOLD_ASSIGN_OR_RETURN(const std::vector<InferredNode> inferred,
                                           InferShapes(graph_.inputs, graph_.nodes));
                  return Reply(proto::EncodeInferred(inferred));
                }};
  }

  proto::Graph graph_;
};

HealthCheckResponse HealthOf(const Backend& backend, const std::string& service) {
  HealthCheckResponse health;
  health.set_status(backend.draining ? HealthCheckResponse::NOT_SERVING
                                     : HealthCheckResponse::SERVING);
  if (!service.empty() && service != kService)
    health.set_status(HealthCheckResponse::SERVICE_UNKNOWN);
  return health;
}

class HealthCheckHandler final : public TypedHandler<HealthCheckRequest> {
 public:
  using TypedHandler::TypedHandler;

 private:
  absl::StatusOr<Step> Handle(const HealthCheckRequest& request, const proto::Payloads&) override {
    const HealthCheckResponse health = HealthOf(scope_.backend, request.service());
    if (health.status() != HealthCheckResponse::SERVICE_UNKNOWN) return Reply(health);
    return FieldError(absl::StatusCode::kNotFound, "service",
                      absl::StrCat(Quoted(request.service()), " is not served here; ask about '",
                                   kService, "' or ''"));
  }
};

class HealthWatchHandler final : public TypedHandler<HealthCheckRequest> {
 public:
  using TypedHandler::TypedHandler;

  absl::StatusOr<Step> Close() override {
    if (!health_) return InvalidField("message", "the call has no request");
    return Reply(*health_);
  }

  Step Drain() override {
    if (!health_ || health_->status() != HealthCheckResponse::SERVING) return {};
    health_->set_status(HealthCheckResponse::NOT_SERVING);
    return Reply(*health_);
  }

 private:
  absl::StatusOr<Step> Handle(const HealthCheckRequest& request, const proto::Payloads&) override {
    if (health_) return InvalidField("message", "Watch takes one request");
    health_ = HealthOf(scope_.backend, request.service());
    return Step{};
  }

  std::optional<HealthCheckResponse> health_;
};

// gRPC's own reflection service would run outside the gate: without credentials or admission, and
// on a thread for each stream.
class ReflectionHandler final : public TypedHandler<ServerReflectionRequest> {
 public:
  using TypedHandler::TypedHandler;

 private:
  absl::StatusOr<Step> Handle(const ServerReflectionRequest& request,
                              const proto::Payloads&) override {
    return Step{0, Lane::kQuick, [this, request] { return Reply(Answer(request)); }};
  }

  static ServerReflectionResponse Answer(const ServerReflectionRequest& request) {
    const DescriptorPool& pool = *DescriptorPool::generated_pool();
    ServerReflectionResponse reply;
    reply.set_valid_host(request.host());
    *reply.mutable_original_request() = request;
    const FileDescriptor* file = nullptr;
    if (request.has_file_by_filename()) file = pool.FindFileByName(request.file_by_filename());
    if (request.has_file_containing_symbol())
      file = pool.FindFileContainingSymbol(request.file_containing_symbol());

    if (file != nullptr) {
      std::set<const FileDescriptor*> sent;
      AddWithImports(*file, sent, reply);
    } else if (request.has_list_services()) {
      for (const char* name :
           {kService, "grpc.health.v1.Health", "grpc.reflection.v1.ServerReflection"}) {
        reply.mutable_list_services_response()->add_service()->set_name(name);
      }
    } else if (const std::string& type = request.all_extension_numbers_of_type();
               pool.FindMessageTypeByName(type) != nullptr) {
      reply.mutable_all_extension_numbers_response()->set_base_type_name(type);  // There are none.
    } else {
      reply.mutable_error_response()->set_error_code(grpc::StatusCode::NOT_FOUND);
      reply.mutable_error_response()->set_error_message(
          "there is no such file, symbol or extension");
    }
    return reply;
  }

  static void AddWithImports(const FileDescriptor& file, std::set<const FileDescriptor*>& sent,
                             ServerReflectionResponse& reply) {
    if (!sent.insert(&file).second) return;
    google::protobuf::FileDescriptorProto encoded;
    file.CopyTo(&encoded);
    file.CopyJsonNameTo(&encoded);
    reply.mutable_file_descriptor_response()->add_file_descriptor_proto(
        encoded.SerializeAsString());
    for (int i = 0; i < file.dependency_count(); ++i)
      AddWithImports(*file.dependency(i), sent, reply);
  }
};

}  // namespace

std::unique_ptr<Handler> MakeDescribeHandler(CallScope& scope) {
  return std::make_unique<DescribeHandler>(scope);
}

std::unique_ptr<Handler> MakeInferShapesHandler(CallScope& scope) {
  return std::make_unique<InferShapesHandler>(scope);
}

std::unique_ptr<Handler> MakeHealthCheckHandler(CallScope& scope) {
  return std::make_unique<HealthCheckHandler>(scope);
}

std::unique_ptr<Handler> MakeHealthWatchHandler(CallScope& scope) {
  return std::make_unique<HealthWatchHandler>(scope);
}

std::unique_ptr<Handler> MakeReflectionHandler(CallScope& scope) {
  return std::make_unique<ReflectionHandler>(scope);
}

}  // namespace tenfold::server
