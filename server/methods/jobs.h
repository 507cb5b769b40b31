// The job of each method that takes one request, and the handler of each that takes more, or
// several steps.
#pragma once

#include <memory>

#include "server/methods/job.h"
#include "server/methods/opener.h"
#include "tenfold/proto/result.h"

namespace tenfold::server {

template <typename Reply>
using JobOr = absl::StatusOr<Job<Reply>>;

JobOr<v1::ReduceResponse> MakeJob(Opener& opener, const v1::ReduceRequest& request);
JobOr<v1::JvpResponse> MakeJob(Opener& opener, const v1::JvpRequest& request);
JobOr<v1::VjpResponse> MakeJob(Opener& opener, const v1::VjpRequest& request);
JobOr<proto::Outcome> MakeJob(Opener& opener, const v1::ReadRequest& request);
JobOr<v1::StatResponse> MakeJob(Opener& opener, const v1::StatRequest& request);
JobOr<v1::BrowseResponse> MakeJob(Opener& opener, const v1::BrowseRequest& request);
JobOr<v1::ExplainResponse> MakeJob(Opener& opener, const v1::ExplainRequest& request);
JobOr<v1::DeleteResponse> MakeJob(Opener& opener, const v1::DeleteRequest& request);
JobOr<v1::DescribeResponse> MakeJob(Opener& opener, const v1::DescribeRequest& request);
JobOr<v1::InferShapesResponse> MakeJob(Opener& opener, const v1::InferShapesRequest& request);

// The nodes that a Compute wants. `prefix` is that of the header's fields in errors.
absl::StatusOr<std::vector<OpenedArray>> OpenOutputs(Opener& opener,
                                                     const v1::ComputeRequest::Header& header,
                                                     const std::string& prefix);

// What Stat and List say of an array.
v1::StatResponse EncodeStat(const OpenedArray& opened);

std::unique_ptr<Handler> MakeReduceStreamHandler(CallScope& scope);
std::unique_ptr<Handler> MakeComputeHandler(CallScope& scope);
std::unique_ptr<Handler> MakeSaveHandler(CallScope& scope);
std::unique_ptr<Handler> MakeMergeHandler(CallScope& scope);
std::unique_ptr<Handler> MakePutHandler(CallScope& scope);
std::unique_ptr<Handler> MakeListHandler(CallScope& scope);
std::unique_ptr<Handler> MakeSummarizeHandler(CallScope& scope);
std::unique_ptr<Handler> MakeCompareHandler(CallScope& scope);
std::unique_ptr<Handler> MakeBatchHandler(CallScope& scope);

}  // namespace tenfold::server
