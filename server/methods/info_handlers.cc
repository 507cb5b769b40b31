// The methods that touch no tensor's data: Describe and InferShapes.
#include "server/methods/handlers.h"
#include "server/methods/typed_handler.h"
#include "tenfold/core/simd/target.h"
#include "tenfold/proto/inference.h"

namespace tenfold::server {
namespace {

class DescribeHandler final : public TypedHandler<v1::DescribeRequest> {
 public:
  using TypedHandler::TypedHandler;

 private:
  absl::StatusOr<Step> Handle(const v1::DescribeRequest&, const proto::Payloads&) override {
    const Resources& resources = scope_.resources;
    v1::DescribeResponse reply;
    reply.set_version(TENFOLD_VERSION);
    reply.set_simd_target(std::string(SimdTarget()));
    reply.set_threads(resources.pool.threads());
    reply.set_files_enabled(resources.data_root.has_value());
    v1::Limits& limits = *reply.mutable_limits();
    limits.set_max_message_bytes(resources.limits.max_message_bytes);
    limits.set_max_metadata_bytes(resources.limits.max_metadata_bytes);
    limits.set_max_result_bytes(resources.limits.max_result_bytes);
    limits.set_max_expanded_elements(resources.limits.max_expanded_elements);
    limits.set_max_rank(kMaxRank);
    limits.set_max_inference_nodes(kMaxInferenceNodes);
    limits.set_memory_limit_bytes(resources.limits.memory_bytes);
    limits.set_store_idle_seconds(resources.limits.store_idle_timeout / std::chrono::seconds(1));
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

}  // namespace

std::unique_ptr<Handler> MakeDescribeHandler(CallScope& scope) {
  return std::make_unique<DescribeHandler>(scope);
}

std::unique_ptr<Handler> MakeInferShapesHandler(CallScope& scope) {
  return std::make_unique<InferShapesHandler>(scope);
}

}  // namespace tenfold::server
