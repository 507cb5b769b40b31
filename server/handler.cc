#include "server/handler.h"

#include <algorithm>

#include "server/handlers.h"

namespace tenfold::server {
namespace {

using enum MethodKind;

// clang-format off
constexpr Method kMethods[] = {
    // path, name, kind, takes tensors, needs credentials, handler
    {"/tenfold.v1.TenfoldService/Reduce", "Reduce", kUnary, true, true, MakeReduceHandler},
    {"/tenfold.v1.TenfoldService/ReduceStream", "ReduceStream", kUpload, true, true, MakeReduceStreamHandler},
    {"/tenfold.v1.TenfoldService/Merge", "Merge", kUpload, true, true, MakeMergeHandler},
    {"/tenfold.v1.TenfoldService/Jvp", "Jvp", kUnary, true, true, MakeJvpHandler},
    {"/tenfold.v1.TenfoldService/Vjp", "Vjp", kUnary, true, true, MakeVjpHandler},
    {"/tenfold.v1.TenfoldService/Put", "Put", kUpload, true, true, MakePutHandler},
    {"/tenfold.v1.TenfoldService/Stat", "Stat", kUnary, false, true, MakeStatHandler},
    {"/tenfold.v1.TenfoldService/Delete", "Delete", kUnary, false, true, MakeDeleteHandler},
    {"/tenfold.v1.TenfoldService/Describe", "Describe", kUnary, false, true, MakeDescribeHandler},
    {"/tenfold.v1.TenfoldService/InferShapes", "InferShapes", kUnary, false, true, MakeInferShapesHandler},
    {"/grpc.health.v1.Health/Check", "HealthCheck", kUnary, false, false, MakeHealthCheckHandler},
    {"/grpc.health.v1.Health/Watch", "HealthWatch", kWatch, false, false, MakeHealthWatchHandler},
    {"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", "Reflection", kDialogue, false, true, MakeReflectionHandler},
    {"/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", "Reflection", kDialogue, false, true, MakeReflectionHandler},
};
// clang-format on

}  // namespace

std::span<const Method> AllMethods() { return kMethods; }

const Method* FindMethod(std::string_view path) {
  const Method* found = std::ranges::find(kMethods, path, &Method::path);
  return found == std::end(kMethods) ? nullptr : found;
}

Context CallScope::ContextFor(Lane lane, std::atomic<int64_t>* reserved) {
  const auto reserve = [this, reserved](int64_t bytes) {
    if (absl::Status status = memory.GrowNow(bytes); !status.ok()) {
      const std::lock_guard lock(refusal_mutex_);
      refusal_ = std::move(status);
      return false;
    }
    if (reserved != nullptr) *reserved += bytes;
    return true;
  };
  return {lane == Lane::kBulk ? &backend.pool : nullptr, check_stop, reserve};
}

int CallScope::ThreadsFor(Lane lane) const {
  return lane == Lane::kBulk ? backend.pool.threads() : 1;
}

absl::StatusOr<Step> CallScope::Run(const Step& step) {
  TENFOLD_RETURN_IF_ERROR(check_stop());
  absl::StatusOr<Step> next = step.run();
  if (absl::IsResourceExhausted(next.status()) && !refusal_.ok()) return refusal_;
  return next;
}

}  // namespace tenfold::server
