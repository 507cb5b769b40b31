#include "server/methods/method.h"

#include "server/methods/blocking.h"
#include "server/methods/jobs.h"
#include "server/methods/typed_handler.h"
#include "tenfold/core/engine/stream.h"

namespace tenfold::server {
namespace {

using enum MethodKind;

static_assert(kStreamWindowBytes == BlockStream::kWindowBytes);

template <typename Request>
class JobHandler final : public TypedHandler<Request> {
 public:
  using TypedHandler<Request>::TypedHandler;

 private:
  absl::StatusOr<Step> Handle(const Request& request, const proto::Payloads& payloads) override {
    return Preparing(MayBlock(request), [&request, &payloads, &scope = this->scope_] {
      Opener opener(scope, payloads);
      return StepFor(scope, MakeJob(opener, request));
    });
  }
};

template <typename Request>
std::unique_ptr<Handler> MakeJobHandler(CallScope& scope) {
  return std::make_unique<JobHandler<Request>>(scope);
}

// clang-format off
constexpr Method kMethods[] = {
    // path, name, kind, takes tensors, needs credentials, handler
    {"/tenfold.v1.TenfoldService/Reduce", "Reduce", kUnary, true, true, MakeJobHandler<v1::ReduceRequest>},
    {"/tenfold.v1.TenfoldService/ReduceStream", "ReduceStream", kUpload, true, true, MakeReduceStreamHandler},
    {"/tenfold.v1.TenfoldService/Compute", "Compute", kUpload, true, true, MakeComputeHandler},
    {"/tenfold.v1.TenfoldService/Save", "Save", kUpload, true, true, MakeSaveHandler},
    {"/tenfold.v1.TenfoldService/Merge", "Merge", kUpload, true, true, MakeMergeHandler},
    {"/tenfold.v1.TenfoldService/Jvp", "Jvp", kUnary, true, true, MakeJobHandler<v1::JvpRequest>},
    {"/tenfold.v1.TenfoldService/Vjp", "Vjp", kUnary, true, true, MakeJobHandler<v1::VjpRequest>},
    {"/tenfold.v1.TenfoldService/Put", "Put", kUpload, true, true, MakePutHandler},
    {"/tenfold.v1.TenfoldService/Stat", "Stat", kUnary, false, true, MakeJobHandler<v1::StatRequest>},
    {"/tenfold.v1.TenfoldService/List", "List", kUnary, false, true, MakeListHandler},
    {"/tenfold.v1.TenfoldService/Summarize", "Summarize", kUnary, false, true, MakeSummarizeHandler},
    {"/tenfold.v1.TenfoldService/Compare", "Compare", kUnary, false, true, MakeCompareHandler},
    {"/tenfold.v1.TenfoldService/Browse", "Browse", kUnary, false, true, MakeJobHandler<v1::BrowseRequest>},
    {"/tenfold.v1.TenfoldService/Read", "Read", kUnary, false, true, MakeJobHandler<v1::ReadRequest>},
    {"/tenfold.v1.TenfoldService/Batch", "Batch", kUnary, true, true, MakeBatchHandler},
    {"/tenfold.v1.TenfoldService/Explain", "Explain", kUnary, true, true, MakeJobHandler<v1::ExplainRequest>},
    {"/tenfold.v1.TenfoldService/Delete", "Delete", kUnary, false, true, MakeJobHandler<v1::DeleteRequest>},
    {"/tenfold.v1.TenfoldService/Describe", "Describe", kUnary, false, true, MakeJobHandler<v1::DescribeRequest>},
    {"/tenfold.v1.TenfoldService/InferShapes", "InferShapes", kUnary, false, true, MakeJobHandler<v1::InferShapesRequest>},
};
// clang-format on

}  // namespace

std::span<const Method> TenfoldMethods() { return kMethods; }

}  // namespace tenfold::server
