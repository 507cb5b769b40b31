#include <optional>

#include "absl/strings/str_cat.h"
#include "grpc/health/v1/health.pb.h"
#include "server/catalog/standard_handlers.h"
#include "server/methods/typed_handler.h"

namespace tenfold::server {
namespace {

using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;

HealthCheckResponse HealthOf(const Resources& resources, const std::string& service) {
  HealthCheckResponse health;
  health.set_status(resources.draining ? HealthCheckResponse::NOT_SERVING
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
    const HealthCheckResponse health = HealthOf(scope_.resources, request.service());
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

  absl::StatusOr<Step> Drain() override {
    if (!health_ || health_->status() != HealthCheckResponse::SERVING) return Step{};
    health_->set_status(HealthCheckResponse::NOT_SERVING);
    return Reply(*health_);
  }

 private:
  absl::StatusOr<Step> Handle(const HealthCheckRequest& request, const proto::Payloads&) override {
    if (health_) return InvalidField("message", "Watch takes one request");
    health_ = HealthOf(scope_.resources, request.service());
    return Step{};
  }

  std::optional<HealthCheckResponse> health_;
};

}  // namespace

std::unique_ptr<Handler> MakeHealthCheckHandler(CallScope& scope) {
  return std::make_unique<HealthCheckHandler>(scope);
}

std::unique_ptr<Handler> MakeHealthWatchHandler(CallScope& scope) {
  return std::make_unique<HealthWatchHandler>(scope);
}

}  // namespace tenfold::server
