// Batch. Every item is prepared first, so that the whole is admitted by its cost. An item's error
// becomes its outcome, and only the end of the call stops the others.
#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "server/methods/blocking.h"
#include "server/methods/reduction_job.h"
#include "server/methods/typed_handler.h"
#include "tenfold/core/reuse/cached_computation.h"
#include "tenfold/proto/status.h"

namespace tenfold::server {
namespace {

using ItemOutcome = v1::BatchResponse::Item;

// What an item takes as a plan, and then as an outcome, beside its own cost.
constexpr int64_t kItemBytes = 4 * kKiB;
constexpr int64_t kScheduledItemBytes = 8 * kKiB;  // More, for one that is planned with others.
constexpr int64_t kItemWork = 2048;
// What its outcome may add to a message beside its tensors.
constexpr int64_t kItemWireBytes = 2 * kKiB;

struct Item {
  absl::Status status;
  Cost cost;
  std::function<absl::Status(ItemOutcome&, proto::Payloads&)> run;

  // A reduction of a file has no `run`: it is planned and computed with the others.
  ReplyForm form = ReplyForm::kBytes;
  ResultFinish finish;
  std::optional<Result> result;
};

class BatchHandler final : public TypedHandler<v1::BatchRequest> {
 public:
  using TypedHandler::TypedHandler;

 private:
  absl::StatusOr<Step> Handle(const v1::BatchRequest& request,
                              const proto::Payloads& payloads) override {
    if (request.report_progress()) ReportProgressAs<v1::BatchResponse>(scope_);
    const int64_t count = request.items_size();
    return Step{count * kItemBytes, MayBlock(request) ? Lane::kBulk : LaneFor(count * kItemWork),
                [&, this] { return PrepareAll(request, payloads); }};
  }

  absl::StatusOr<Step> PrepareAll(const v1::BatchRequest& request,
                                  const proto::Payloads& payloads) {
    Opener opener(scope_, payloads);
    items_.resize(request.items_size());
    opener.OpenAhead(request);
    for (int i = 0; i < request.items_size(); ++i) {
      opener.NextJob();
      TENFOLD_RETURN_IF_ERROR(Settle(items_[i], Prepare(opener, request.items(i), items_[i])));
    }
    Cost total = {.working_bytes = shared_items_.empty() ? 0 : PlanTogether()};
    for (const Item& item : items_) {
      if (!item.status.ok()) continue;
      total.reply_bytes = SaturatingAdd(total.reply_bytes, item.cost.reply_bytes);
      total.working_bytes = std::max(total.working_bytes, item.cost.working_bytes);
      total.work = SaturatingAdd(total.work, item.cost.work + kItemWork);
    }
    scope_.op = "multiple";
    scope_.dtype = "none";
    return Step{total.memory(), total.lane(), [this] { return Done(RunAll()); }};
  }

  absl::Status Prepare(Opener& opener, const v1::BatchRequest::Item& call, Item& item) {
    switch (call.call_case()) {
      case v1::BatchRequest::Item::kReduce:
        return PrepareReduction(opener, call.reduce(), item);
      case v1::BatchRequest::Item::kJvp:
        return Adopt(MakeJob(opener, call.jvp()), &ItemOutcome::mutable_jvp, item);
      case v1::BatchRequest::Item::kVjp:
        return Adopt(MakeJob(opener, call.vjp()), &ItemOutcome::mutable_vjp, item);
      case v1::BatchRequest::Item::kStat:
        return Adopt(MakeJob(opener, call.stat()), &ItemOutcome::mutable_stat, item);
      case v1::BatchRequest::Item::kInferShapes:
        return Adopt(MakeJob(opener, call.infer_shapes()), &ItemOutcome::mutable_infer_shapes,
                     item);
      case v1::BatchRequest::Item::CALL_NOT_SET:
        break;
    }
    return InvalidField("items", "an item has no call; set reduce, jvp, vjp, stat or infer_shapes");
  }

  absl::Status PrepareReduction(Opener& opener, const v1::ReduceRequest& request, Item& item) {
    TENFOLD_ASSIGN_OR_RETURN(Reduction reduction,
                             PlanReduction(opener, request, UnaryReplyForm(request)));
    if (!opener.names_a_file() || reduction.placement) {
      return Adopt(ReductionJob<v1::ReduceResponse>(opener, std::move(reduction)),
                   &ItemOutcome::mutable_reduce, item);
    }
    TENFOLD_ASSIGN_OR_RETURN(item.cost, ReplyCostOf(opener, reduction));
    TENFOLD_RETURN_IF_ERROR(CheckFits(item.cost));
    TENFOLD_RETURN_IF_ERROR(scope_.memory.GrowNow(kScheduledItemBytes));
    item.form = reduction.form;
    item.finish = reduction.finish;
    shared_items_.push_back(&item);
    shared_reductions_.push_back(std::move(reduction.bound));
    return absl::OkStatus();
  }

  template <typename Response>
  absl::Status Adopt(JobOr<Response> job, Response* (ItemOutcome::*field)(), Item& item) {
    TENFOLD_RETURN_IF_ERROR(job.status());
    item.cost = job->cost;
    item.run = [this, field, job = *std::move(job)](ItemOutcome& outcome,
                                                    proto::Payloads& payloads) {
      if (job.begin) {
        TENFOLD_ASSIGN_OR_RETURN(const int64_t more, job.begin());
        TENFOLD_RETURN_IF_ERROR(scope_.memory.GrowNow(more));
      }
      TENFOLD_ASSIGN_OR_RETURN(Response reply, job.run(payloads));
      *(outcome.*field)() = std::move(reply);
      return absl::OkStatus();
    };
    return CheckFits(item.cost);
  }

  // An item that could never be admitted must not take the batch with it.
  [[nodiscard]] absl::Status CheckFits(const Cost& cost) const {
    const int64_t most = scope_.caller.limits.max_call_bytes;
    if (cost.memory() <= most) return absl::OkStatus();
    return absl::ResourceExhaustedError(
        absl::StrCat("the call needs ", cost.memory(),
                     " bytes of memory, but the server's limit leaves it at most ", most));
  }

  // Plans the reductions of files as one computation, and gives its working memory. If that could
  // never be admitted, the items that need too much even alone are refused.
  int64_t PlanTogether() {
    const Context context = scope_.ContextFor(Lane::kBulk);
    computation_.emplace(shared_reductions_, context);
    int64_t largest_reply = 0;
    for (const Item* item : shared_items_)
      largest_reply = std::max(largest_reply, item->cost.reply_bytes);
    if (!CheckFits({largest_reply, computation_->working_bytes()}).ok()) {
      std::vector<BoundReduction> kept;
      for (size_t i = 0; i < shared_items_.size(); ++i) {
        Item& item = *shared_items_[i];
        const auto& [plan, input] = shared_reductions_[i];
        item.status = CheckFits(
            {item.cost.reply_bytes, WorkingBytes(plan, input, context.threads(), context)});
        if (item.status.ok()) kept.push_back(std::move(shared_reductions_[i]));
      }
      std::erase_if(shared_items_, [](const Item* item) { return !item->status.ok(); });
      computation_.emplace(std::move(kept), context);
    }
    shared_reductions_.clear();
    return computation_->working_bytes();
  }

  // Records how an item fared. The result is an error only if the whole call is to end.
  absl::Status Settle(Item& item, const absl::Status& status) {
    if (status.ok()) return status;
    item.status = scope_.Explain(status);
    return absl::IsCancelled(status) ? status : scope_.check_stop();
  }

  absl::Status ComputeTogether() {
    std::vector<absl::StatusOr<Result>> results = std::move(*computation_).Run();
    for (size_t i = 0; i < results.size(); ++i) {
      Item& item = *shared_items_[i];
      TENFOLD_RETURN_IF_ERROR(Settle(item, results[i].status()));
      if (results[i].ok()) item.finish.Apply(item.result.emplace(*std::move(results[i])));
    }
    return absl::OkStatus();
  }

  absl::Status Run(Item& item, ItemOutcome& outcome, proto::Payloads& payloads) {
    if (item.status.ok() && item.run) {
      TENFOLD_RETURN_IF_ERROR(Settle(item, item.run(outcome, payloads)));
    } else if (item.status.ok() && !item.result) {
      TENFOLD_RETURN_IF_ERROR(ComputeTogether());
    }
    if (item.result)
      *outcome.mutable_reduce() = Encode(*std::move(item.result), item.form, payloads);
    if (!item.status.ok()) *outcome.mutable_error() = proto::EncodeStatus(item.status, &payloads);
    item = {};
    return absl::OkStatus();
  }

  // A message holds about a piece's worth of outcomes, or one that is larger.
  absl::Status RunAll() {
    v1::BatchResponse reply;
    proto::Payloads payloads;
    int64_t bytes = 0;
    for (Item& item : items_) {
      const int64_t more =
          SaturatingAdd(item.status.ok() ? item.cost.reply_bytes : 0, kItemWireBytes);
      if (bytes > 0 && more > proto::kPieceBytes - bytes) {
        TENFOLD_RETURN_IF_ERROR(
            Send(scope_, std::exchange(reply, {}), std::exchange(payloads, {})));
        TENFOLD_RETURN_IF_ERROR(scope_.check_stop());
        bytes = 0;
      }
      bytes += more;
      TENFOLD_RETURN_IF_ERROR(Run(item, *reply.add_items(), payloads));
    }
    return Send(scope_, std::move(reply), std::move(payloads));
  }

  std::vector<Item> items_;
  // The reductions of files, in order.
  std::vector<Item*> shared_items_;
  std::vector<BoundReduction> shared_reductions_;
  std::optional<reuse::CachedComputation> computation_;
};

}  // namespace

std::unique_ptr<Handler> MakeBatchHandler(CallScope& scope) {
  return std::make_unique<BatchHandler>(scope);
}

}  // namespace tenfold::server
