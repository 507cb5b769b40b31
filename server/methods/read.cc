#include "server/methods/read.h"

#include <utility>

#include "server/methods/distinct_labels.h"
#include "server/methods/reply.h"
#include "tenfold/core/graph/logical_array.h"
#include "tenfold/core/reuse/cached_computation.h"

namespace tenfold::server {

JobOr<Result> ReadingJob(const Opener& opener, Array array, std::string_view field) {
  CallScope& scope = opener.scope();
  TENFOLD_RETURN_IF_ERROR(opener.CheckWork(array.shape(), field));
  const int64_t elements = ElementCount(array.shape());
  scope.elements = SaturatingAdd(scope.elements, elements);
  Cost cost{.reply_bytes =
                SaturatingMultiply(elements, SizeOf(array.dtype()) + (array.may_miss() ? 1 : 0)),
            .work = opener.WorkOf(elements)};
  const Context context = scope.ContextFor(cost.lane());
  cost.working_bytes = WorkingBytes(array, context.threads(), context);
  return Job<Result>{
      cost, [context, array = std::move(array)](proto::Payloads&) -> absl::StatusOr<Result> {
        TENFOLD_RETURN_IF_ERROR(reuse::ExpectReads({&array, 1}));
        return Read(array, context);
      }};
}

JobOr<proto::Outcome> MakeJob(Opener& opener, const v1::ReadRequest& request) {
  TENFOLD_ASSIGN_OR_RETURN(const OpenedArray opened, opener.Open(request.operand(), "operand."));
  opener.scope().Label({}, opened.array.dtype());
  if (request.distinct()) return DistinctJob(opener, opened);
  TENFOLD_ASSIGN_OR_RETURN(Job<Result> job, ReadingJob(opener, opened.array, "operand"));
  TENFOLD_RETURN_IF_ERROR(ReplyBytes(opener.scope().resources.limits, job.cost.reply_bytes,
                                     ReplyForm::kPieces, "operand")
                              .status());
  const LogicalType& type = opened.logical_type;
  job.cost.working_bytes += LogicalReadingBytes(type, ElementCount(opened.array.shape()));
  return Job<proto::Outcome>{job.cost,
                             [type, read = std::move(job.run)](
                                 proto::Payloads& payloads) -> absl::StatusOr<proto::Outcome> {
                               TENFOLD_ASSIGN_OR_RETURN(Result result, read(payloads));
                               return WithLogicalType(std::move(result), type);
                             }};
}

}  // namespace tenfold::server
