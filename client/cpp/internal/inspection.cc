// Summarize and Compare, whose reports are put together from many replies.
#include "tenfold/proto/inspection.h"

#include "client/cpp/internal/operations.h"
#include "client/cpp/internal/streams.h"

namespace tenfold::client_internal {
namespace {

template <typename Report, typename Response, typename Request>
absl::StatusOr<Report> GatherReport(const Call& call, const char* method, Request& request) {
  request.set_report_progress(call.options().work_progress && !call.link().shares_memory());
  Report report;
  bool is_whole = false;
  const auto receive = [&](const proto::Parcel& parcel) {
    const auto& reply = static_cast<const Response&>(*parcel.message);
    if (reply.has_progress()) ReportWork(call, reply.progress());
    is_whole |= reply.has_summary();
    return proto::AddReply(reply, report);
  };
  const Packer no_tensors(call);
  const auto bytes = static_cast<int64_t>(request.ByteSizeLong());
  TENFOLD_RETURN_IF_ERROR(call.Retrying([&] {
    report = {};
    is_whole = false;
    return Upload<Request>{request, no_tensors, bytes}.Send(
        call, {method}, {Response::default_instance(), receive});
  }));
  if (is_whole && report.summary.arrays == std::ssize(report.arrays)) return report;
  return absl::DataLossError("the reply does not have a row for each array");
}

}  // namespace

absl::StatusOr<StatsReport> Summarize(const Call& call, const ServerFile& file,
                                      const StatsOptions& options) {
  v1::SummarizeRequest request;
  EncodeFile(file, *request.mutable_file());
  proto::Encode(options, request);
  return GatherReport<StatsReport, v1::SummarizeResponse>(call, "Summarize", request);
}

absl::StatusOr<DiffReport> Compare(const Call& call, const ServerFile& a, const ServerFile& b,
                                   const DiffOptions& options) {
  v1::CompareRequest request;
  EncodeFile(a, *request.mutable_a());
  EncodeFile(b, *request.mutable_b());
  proto::Encode(options, request);
  return GatherReport<DiffReport, v1::CompareResponse>(call, "Compare", request);
}

}  // namespace tenfold::client_internal
