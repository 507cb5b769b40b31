#include "server/web/exchange.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "server/web/formats.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::web {

using server::Step;

Exchange::Exchange(Query query, server::Resources& resources, server::Memory& memory,
                   const server::Caller& caller, std::function<absl::Status()> check_stop)
    : query_(std::move(query)),
      scope_(
          resources, memory, std::move(check_stop),
          [this](proto::Parcel reply) { return Receive(std::move(reply)); }, &caller),
      handler_(std::ranges::find(server::TenfoldMethods(), query_.method, &server::Method::name)
                   ->make_handler(scope_)) {}

Step Exchange::FirstStep() {
  return {.run = [this] { return handler_->Accept({std::move(query_.request)}); }};
}

absl::StatusOr<Step> Exchange::Run(const Step& step) {
  absl::StatusOr<Step> next = scope_.Run(step);
  if (!next.ok()) return InUrlTerms(next.status());
  if (!next->run) next = NextStage();
  // Room for the body is taken before the work, which is then never done in vain.
  next->memory = SaturatingAdd(next->memory, std::exchange(owed_bytes_, 0));
  return next;
}

Step Exchange::NextStage() {
  if (stage_ == Stage::kWrite) return {};
  if (std::exchange(stage_, Stage::kClose) == Stage::kRequest)
    return {.run = [this] { return handler_->Close(); }};
  stage_ = Stage::kWrite;
  // Never inline, since letting go of the handler may close files.
  const server::Lane lane = std::max(server::LaneFor(body_bytes_), server::Lane::kQuick);
  return {0, lane, [this] { return server::Done(Write()); }};
}

absl::Status Exchange::Receive(proto::Parcel reply) {
  if (query_.method != "Compute") {
    first_reply_ = std::move(reply.message);
    owed_bytes_ = body_bytes_ = MostBodyBytes(*first_reply_);
    return absl::OkStatus();
  }
  const auto& computed = static_cast<const v1::ComputeResponse&>(*reply.message);
  if (computed.has_block()) {
    blocks_.push_back(std::move(reply));
    return absl::OkStatus();
  }
  owed_bytes_ = body_bytes_ = MostBodyBytes(computed, query_.format);
  first_reply_ = std::move(reply.message);
  const int64_t limit = scope_.caller.limits.max_result_bytes;
  if (body_bytes_ <= limit) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("the reply could take ", body_bytes_, " bytes, and the limit is ", limit,
                   "; select or reduce more, or use format=npy or gRPC"));
}

absl::Status Exchange::Write() {
  handler_.reset();
  if (query_.method == "Compute") {
    LabelledResult result;
    TENFOLD_RETURN_IF_ERROR(
        result.Start(static_cast<const v1::ComputeResponse&>(*first_reply_), query_));
    for (const proto::Parcel& reply : blocks_) {
      TENFOLD_RETURN_IF_ERROR(result.Add(
          static_cast<const v1::ComputeResponse&>(*reply.message).block(), reply.payloads));
    }
    TENFOLD_ASSIGN_OR_RETURN(body_, ResultBody(result, query_.format, scope_.check_stop));
  } else {
    body_ = DescriptionBody(*first_reply_);
  }
  first_reply_.reset();
  blocks_.clear();
  body_.Seal();
  return absl::OkStatus();
}

}  // namespace tenfold::web
