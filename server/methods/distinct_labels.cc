#include "server/methods/distinct_labels.h"

#include <array>
#include <atomic>
#include <utility>

#include "server/methods/read.h"
#include "tenfold/core/engine/distinct.h"
#include "tenfold/core/graph/key_index.h"
#include "tenfold/core/graph/logical_array.h"
#include "tenfold/core/reuse/cached_computation.h"

namespace tenfold::server {

absl::Status RankLabels(const Opener& opener, Reduction& reduction) {
  CallScope& scope = opener.scope();
  std::optional<Array>& labels = reduction.bound.input.labels;
  if (!labels) return InvalidField("sparse_labels", "the request has no labels");
  if (reduction.spec.groups) {
    return InvalidField("spec.groups", "sparse labels count their own; leave it out");
  }
  if (reduction.placement) {
    return InvalidField("sparse_labels",
                        "each part would find its own; list the labels, and use the step index_in");
  }
  TENFOLD_RETURN_IF_ERROR(opener.CheckWork(labels->shape(), "labels"));
  TENFOLD_RETURN_IF_ERROR(reuse::ExpectReads({&*labels, 1}));
  std::atomic<int64_t> held = 0;
  Context context = scope.ContextFor(LaneFor(opener.WorkOf(ElementCount(labels->shape()))), &held);
  context.on_progress = nullptr;
  if (!context.reserve_memory(WorkingBytes(*labels, context.threads(), context))) {
    return absl::ResourceExhaustedError("reading the labels needs more memory than is free");
  }
  absl::StatusOr<Tensor> distinct = Distinct(*labels, "labels", context, reduction.spec.wrap);
  scope.memory.Release(held);
  TENFOLD_ASSIGN_OR_RETURN(const Tensor found, std::move(distinct));

  // The labels and their index stay until the call ends.
  TENFOLD_RETURN_IF_ERROR(
      scope.memory.GrowNow(std::ssize(found.bytes()) + graph::KeyIndex::BytesFor(found.size())));
  TENFOLD_ASSIGN_OR_RETURN(labels, ApplyStep("index_in", std::array{*labels, Array(found.view())},
                                             std::nullopt, "labels"));
  reduction.spec.groups = found.size();
  reduction.finish.labels = found;
  return absl::OkStatus();
}

JobOr<proto::Outcome> DistinctJob(const Opener& opener, const OpenedArray& opened) {
  CallScope& scope = opener.scope();
  if (opened.logical_type.is_text()) return CheckIsNumber(opened.logical_type, "operand");
  TENFOLD_ASSIGN_OR_RETURN(const Job<Result> reading, ReadingJob(opener, opened.array, "operand"));
  Cost cost = reading.cost;
  cost.reply_bytes = 0;  // Distinct asks for its result's memory.
  return Job<proto::Outcome>{
      cost,
      [&scope, lane = cost.lane(), array = opened.array,
       type = opened.logical_type](proto::Payloads&) -> absl::StatusOr<proto::Outcome> {
        TENFOLD_RETURN_IF_ERROR(reuse::ExpectReads({&array, 1}));
        TENFOLD_ASSIGN_OR_RETURN(Tensor found, Distinct(array, "operand", scope.ContextFor(lane)));
        TENFOLD_RETURN_IF_ERROR(ReplyBytes(scope.resources.limits, std::ssize(found.bytes()),
                                           ReplyForm::kPieces, "operand")
                                    .status());
        return WithLogicalType({.outputs = {{Op::kNone, std::move(found)}}}, type);
      }};
}

}  // namespace tenfold::server
