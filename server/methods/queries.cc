// The methods that touch no tensor's elements: Describe, InferShapes, Stat, Explain and Delete.
#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/methods/coordinates.h"
#include "server/methods/jobs.h"
#include "server/methods/reduction.h"
#include "tenfold/core/simd/target.h"
#include "tenfold/proto/inference.h"
#include "tenfold/proto/spec.h"

namespace tenfold::server {
namespace {

constexpr int64_t kBytesPerNode = 2 * kKiB;
constexpr int64_t kWorkPerNode = 1024;
// A reply is held parsed, and twice while it is encoded.
constexpr int64_t kAnswerExpansion = 8;

// The job of a request that preparing has answered.
template <typename Reply>
Job<Reply> Answered(Reply reply) {
  const auto bytes = static_cast<int64_t>(reply.ByteSizeLong());
  return {{.reply_bytes = bytes * kAnswerExpansion, .work = bytes},
          [reply = std::move(reply)](proto::Payloads&) mutable { return std::move(reply); }};
}

JobOr<v1::StatResponse> SnapshotJob(Opener& opener, const v1::StatRequest& request) {
  constexpr int64_t kSnapshotBytes = int64_t{16} << 20;  // For the keys that it has in hand.
  opener.StartSurvey();
  const absl::StatusOr<OpenedArray> opened = opener.Open(request.operand(), "");
  std::vector<source::SnapshotPart> parts = opener.EndSurvey();
  TENFOLD_RETURN_IF_ERROR(opened.status());
  TENFOLD_RETURN_IF_ERROR(opener.ChargeDescription(*opened));
  Job<v1::StatResponse> job = Answered(EncodeStat(*opened));
  job.cost.work = kSlowWork;
  job.cost.working_bytes = kSnapshotBytes;
  job.run = [&request, parts = std::move(parts), describe = std::move(job.run)](
                proto::Payloads& payloads) -> absl::StatusOr<v1::StatResponse> {
    absl::StatusOr<std::string> snapshot = source::TakeSnapshot(parts, request.snapshot());
    if (!snapshot.ok()) {
      return FieldError(snapshot.status().code(), "snapshot", CauseOf(snapshot.status()));
    }
    TENFOLD_ASSIGN_OR_RETURN(v1::StatResponse reply, describe(payloads));
    reply.set_snapshot(*std::move(snapshot));
    return reply;
  };
  return job;
}

absl::StatusOr<Explanation> ExplainReductions(Opener& opener, const v1::ExplainRequest& request) {
  constexpr int64_t kBytesPerReduction = 12 * kKiB;  // Its plan, and its lines of the reply.
  CallScope& scope = opener.scope();
  TENFOLD_RETURN_IF_ERROR(scope.memory.GrowNow(request.reductions_size() * kBytesPerReduction));
  std::vector<BoundReduction> reductions;
  for (const v1::ReduceRequest& each : request.reductions()) {
    const std::string prefix = absl::StrCat("reductions[", reductions.size(), "].");
    if (each.has_partial())
      return InvalidField(prefix + "partial", "only whole reductions are explained");
    opener.NextJob();
    absl::StatusOr<Reduction> planned = PlanReduction(opener, each, ReplyForm::kBytes);
    if (!planned.ok()) return Within(prefix, planned.status());
    reductions.push_back(std::move(planned->bound));
  }
  scope.op = "multiple";
  scope.dtype = "none";
  return Computation(std::move(reductions), scope.ContextFor(Lane::kBulk)).Explain();
}

absl::StatusOr<Explanation> ExplainGraph(Opener& opener, const v1::ExplainRequest& request) {
  if (!request.reductions().empty())
    return InvalidField("compute", "there are reductions too; give only one");
  TENFOLD_ASSIGN_OR_RETURN(const std::vector<OpenedArray> outputs,
                           OpenOutputs(opener, request.compute(), "compute."));
  std::vector<Array> arrays;
  arrays.reserve(outputs.size());
  for (const OpenedArray& output : outputs) arrays.push_back(output.array);
  return Computation(arrays, opener.scope().ContextFor(Lane::kBulk), request.compute().wrap())
      .Explain();
}

}  // namespace

v1::StatResponse EncodeStat(const OpenedArray& opened) {
  v1::StatResponse out;
  out.set_dtype(proto::EncodeDType(opened.array.dtype()));
  proto::EncodeDims(opened.array.shape(), *out.mutable_shape());
  out.mutable_dims()->Assign(opened.dims.begin(), opened.dims.end());
  out.set_attrs_json(opened.attrs_json);
  proto::EncodeDims(opened.chunks, *out.mutable_chunks());
  out.set_may_miss(opened.array.may_miss());
  out.set_version(opened.version);
  out.set_logical_type(opened.logical_type.name());
  out.set_stored_dtype(opened.stored_dtype);
  return out;
}

JobOr<v1::DescribeResponse> MakeJob(Opener& opener, const v1::DescribeRequest& /*request*/) {
  const Resources& resources = opener.scope().resources;
  const Caller& caller = opener.scope().caller;
  v1::DescribeResponse reply;
  reply.set_version(TENFOLD_VERSION);
  reply.set_simd_target(std::string(SimdTarget()));
  reply.set_threads(resources.pool.threads());
  reply.set_files_enabled(caller.sources.enabled());
  v1::Limits& limits = *reply.mutable_limits();
  limits.set_max_message_bytes(caller.limits.max_message_bytes);
  limits.set_max_metadata_bytes(resources.limits.max_metadata_bytes);
  limits.set_max_result_bytes(resources.limits.max_result_bytes);
  limits.set_max_expanded_elements(resources.limits.max_expanded_elements);
  limits.set_max_rank(kMaxRank);
  limits.set_max_inference_nodes(kMaxInferenceNodes);
  limits.set_memory_limit_bytes(caller.limits.memory_bytes);
  limits.set_store_idle_seconds(resources.limits.store_idle_timeout / std::chrono::seconds(1));
  return Answered(std::move(reply));
}

JobOr<v1::InferShapesResponse> MakeJob(Opener& /*opener*/, const v1::InferShapesRequest& request) {
  const int64_t size = std::min(request.inputs_size(), kMaxInferenceNodes) +
                       std::min(request.nodes_size(), kMaxInferenceNodes);
  return Job<v1::InferShapesResponse>{
      {.reply_bytes = size * kBytesPerNode, .work = size * kWorkPerNode},
      [&request](proto::Payloads&) -> absl::StatusOr<v1::InferShapesResponse> {
        TENFOLD_ASSIGN_OR_RETURN(const proto::Graph graph, proto::DecodeGraph(request));
        TENFOLD_ASSIGN_OR_RETURN(const std::vector<InferredNode> inferred,
                                 InferShapes(graph.inputs, graph.nodes));
        return proto::EncodeInferred(inferred);
      }};
}

JobOr<v1::StatResponse> MakeJob(Opener& opener, const v1::StatRequest& request) {
  // The coordinate of a take's axis depends on its indices, which must then be read.
  const bool reads_coordinates = request.with_coordinates() || !request.locate().empty();
  reads_coordinates ? opener.ExpectCoordinates() : opener.OnlyDescribe();
  if (request.has_snapshot()) {
    if (!reads_coordinates) return SnapshotJob(opener, request);
    return InvalidField("snapshot", "ask for it and for coordinates in separate calls");
  }
  TENFOLD_ASSIGN_OR_RETURN(const OpenedArray opened, opener.Open(request.operand(), ""));
  TENFOLD_RETURN_IF_ERROR(opener.ChargeDescription(opened));
  v1::StatResponse reply = EncodeStat(opened);
  if (!reads_coordinates) return Answered(std::move(reply));
  Memory& memory = opener.scope().memory;
  const Axes axes = AxesOf(opened);
  if (request.with_coordinates()) TENFOLD_RETURN_IF_ERROR(AddCoordinates(axes, memory, reply));
  TENFOLD_ASSIGN_OR_RETURN(*reply.mutable_located(),
                           Locate(axes, request.locate(), memory, "locate"));
  return Answered(std::move(reply));
}

JobOr<v1::ExplainResponse> MakeJob(Opener& opener, const v1::ExplainRequest& request) {
  TENFOLD_ASSIGN_OR_RETURN(const Explanation plan, request.has_compute()
                                                       ? ExplainGraph(opener, request)
                                                       : ExplainReductions(opener, request));
  v1::ExplainResponse reply;
  reply.set_stages(plan.stages);
  reply.set_reads(plan.reads);
  reply.set_chunks(plan.chunks);
  reply.set_decoded_bytes(plan.decoded_bytes);
  reply.set_held_bytes(plan.held_bytes);
  reply.set_spilled_bytes(plan.spilled_bytes);
  reply.set_working_bytes(plan.working_bytes);
  reply.set_text(plan.text);
  return Answered(std::move(reply));
}

JobOr<v1::DeleteResponse> MakeJob(Opener& opener, const v1::DeleteRequest& request) {
  constexpr int64_t kFreeingWork = 100'000;  // Giving a large buffer back to the system takes time.
  return Job<v1::DeleteResponse>{
      {.work = kFreeingWork},
      [&request, &scope = opener.scope()](proto::Payloads&) -> absl::StatusOr<v1::DeleteResponse> {
        TENFOLD_RETURN_IF_ERROR(
            scope.resources.store.Delete(scope.caller.name, request.handle(), "handle"));
        return v1::DeleteResponse();
      }};
}

}  // namespace tenfold::server
