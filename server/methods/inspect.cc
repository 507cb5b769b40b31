// Summarize and Compare. Each lists its files, reads their arrays in rounds that are admitted one
// by one, and then sends the report, whose order only the last array settles.
#include <memory>
#include <utility>

#include "server/methods/jobs.h"
#include "server/methods/piecewise_charge.h"
#include "server/methods/typed_handler.h"
#include "tenfold/core/inspect/compare.h"
#include "tenfold/core/inspect/summarize.h"
#include "tenfold/proto/inspection.h"

namespace tenfold::server {
namespace {

template <typename Request, typename Response, typename Inspection>
class InspectionHandler : public TypedHandler<Request> {
 public:
  using TypedHandler<Request>::TypedHandler;

 protected:
  using TypedHandler<Request>::scope_;
  using Made = absl::StatusOr<std::unique_ptr<Inspection>>;

  // `make` may be called again, if it is refused memory.
  Step Inspecting(const Request& request, std::function<Made(Context)> make) {
    if (request.report_progress()) ReportProgressAs<Response>(scope_);
    scope_.op = "multiple";
    const auto attempt = [this, make = std::move(make)]() -> absl::Status {
      TENFOLD_ASSIGN_OR_RETURN(inspection_, make(scope_.ContextFor(Lane::kBulk)));
      scope_.elements = inspection_->elements_to_read();
      return absl::OkStatus();
    };
    return charge_.Trying(attempt, [this] { return NextStep(); });
  }

  MemoryMeter meter() { return charge_.meter(); }

  absl::StatusOr<SourceListing> List(const SourceSpec& spec, std::string_view field) {
    return scope_.caller.sources.List(spec, field, {.meter = meter()});
  }

 private:
  absl::StatusOr<Step> NextStep() {
    std::optional<inspect::Round> round = inspection_->NextRound();
    if (!round) return Done(SendReport());
    return Step{round->working_bytes, Lane::kBulk,
                [this, round = *std::move(round)]() -> absl::StatusOr<Step> {
                  TENFOLD_RETURN_IF_ERROR(round.run());
                  scope_.memory.Release(round.working_bytes);
                  return NextStep();
                }};
  }

  // A message holds about a piece's worth of rows.
  absl::Status SendReport() {
    const auto report = inspection_->Finish();
    inspection_.reset();
    Response reply;
    int64_t bytes = 0;
    const auto add = [&](const auto& row, auto& message) -> absl::Status {
      proto::Encode(row, message);
      bytes += static_cast<int64_t>(message.ByteSizeLong()) + kFramingBytes;
      if (bytes < proto::kPieceBytes) return absl::OkStatus();
      bytes = 0;
      TENFOLD_RETURN_IF_ERROR(Send(scope_, std::exchange(reply, {})));
      return scope_.check_stop();
    };
    for (const auto& row : report.arrays) TENFOLD_RETURN_IF_ERROR(add(row, *reply.add_arrays()));
    for (const auto& row : report.skipped) TENFOLD_RETURN_IF_ERROR(add(row, *reply.add_skipped()));
    proto::Encode(report.summary, *reply.mutable_summary());
    return Send(scope_, std::move(reply));
  }

  static constexpr int64_t kFramingBytes = 8;

  PiecewiseCharge charge_{scope_};  // The arrays hold its meter.
  std::unique_ptr<Inspection> inspection_;
};

class SummarizeHandler final
    : public InspectionHandler<v1::SummarizeRequest, v1::SummarizeResponse, inspect::Summarizer> {
 public:
  using InspectionHandler::InspectionHandler;

 private:
  absl::StatusOr<Step> Handle(const v1::SummarizeRequest& request,
                              const proto::Payloads& /*payloads*/) override {
    TENFOLD_ASSIGN_OR_RETURN(const SourceSpec spec, DecodeFile(request.file(), "file"));
    const StatsOptions options = proto::DecodeOptions(request);
    TENFOLD_RETURN_IF_ERROR(inspect::Summarizer::Check(options));
    return Inspecting(request, [=, this](Context context) -> Made {
      TENFOLD_ASSIGN_OR_RETURN(SourceListing listing, List(spec, "file"));
      return inspect::Summarizer::Create(std::move(listing), spec.paths[0], options,
                                         std::move(context), meter());
    });
  }
};

class CompareHandler final
    : public InspectionHandler<v1::CompareRequest, v1::CompareResponse, inspect::Comparer> {
 public:
  using InspectionHandler::InspectionHandler;

 private:
  absl::StatusOr<Step> Handle(const v1::CompareRequest& request,
                              const proto::Payloads& /*payloads*/) override {
    TENFOLD_ASSIGN_OR_RETURN(const SourceSpec a, DecodeFile(request.a(), "a"));
    TENFOLD_ASSIGN_OR_RETURN(const SourceSpec b, DecodeFile(request.b(), "b"));
    const DiffOptions options = proto::DecodeOptions(request);
    TENFOLD_RETURN_IF_ERROR(inspect::Comparer::Check(options));
    return Inspecting(request, [=, this](Context context) -> Made {
      TENFOLD_ASSIGN_OR_RETURN(SourceListing in_a, List(a, "a"));
      TENFOLD_ASSIGN_OR_RETURN(SourceListing in_b, List(b, "b"));
      return inspect::Comparer::Create({std::move(in_a), a.paths[0]}, {std::move(in_b), b.paths[0]},
                                       options, std::move(context), meter());
    });
  }
};

}  // namespace

std::unique_ptr<Handler> MakeSummarizeHandler(CallScope& scope) {
  return std::make_unique<SummarizeHandler>(scope);
}

std::unique_ptr<Handler> MakeCompareHandler(CallScope& scope) {
  return std::make_unique<CompareHandler>(scope);
}

}  // namespace tenfold::server
