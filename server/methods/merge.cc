// Merge. It holds the merged state and one incoming state, however many there are.
#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/methods/reduction_job.h"
#include "server/methods/typed_handler.h"
#include "tenfold/core/engine/partial.h"

namespace tenfold::server {
namespace {

constexpr int64_t kWorkPerStateByte = 32;

class MergeHandler final : public TypedHandler<v1::MergeRequest> {
 public:
  using TypedHandler::TypedHandler;

  absl::StatusOr<Step> Close() override {
    TENFOLD_RETURN_IF_ERROR(CheckStateIsWhole());
    if (!merged_) return InvalidField("state_bytes", "the stream has no state; send at least one");
    TENFOLD_ASSIGN_OR_RETURN(Cost cost, OutcomeCost(scope_.resources.limits, merged_->plan(),
                                                    partial_, ReplyForm::kPieces));
    if (partial_) {
      const int64_t grown = merged_reserved_ - Accumulator::MemoryFor(merged_->plan());
      cost.working_bytes = std::max<int64_t>(grown, 0) + region_bytes_;
    }
    return StepFor<proto::Outcome>(
        scope_, Job<proto::Outcome>{cost, [this](proto::Payloads&) { return Finish(); }});
  }

 private:
  absl::StatusOr<Step> Handle(const v1::MergeRequest& request,
                              const proto::Payloads& payloads) override {
    if (std::exchange(is_first_, false)) {
      partial_ = request.partial();
      appends_ = request.append();
    } else if ((request.partial() && !partial_) || (request.append() && !appends_)) {
      return InvalidField(request.append() && !appends_ ? "append" : "partial",
                          "only the stream's first message may set it");
    }
    if (request.has_state_bytes()) {
      TENFOLD_RETURN_IF_ERROR(CheckStateIsWhole());
      if (request.state_bytes() <= 0) {
        return InvalidField("state_bytes",
                            absl::StrCat("it is ", request.state_bytes(), "; it must be positive"));
      }
      if (const int64_t most = scope_.caller.limits.max_call_bytes; request.state_bytes() > most) {
        return FieldError(absl::StatusCode::kResourceExhausted, "state_bytes",
                          absl::StrCat("it is ", request.state_bytes(),
                                       "; the memory limit allows at most ", most));
      }
      declared_ = request.state_bytes();
    }
    const SharedBytes data = payloads.Get(request.data());
    if (data->size() > declared_ - std::ssize(incoming_)) {
      return InvalidField("data", absl::StrCat("state ", states_, " is longer than the ", declared_,
                                               " bytes that state_bytes declares"));
    }
    // Only bytes that have come are charged, or touched: declaring them costs a caller nothing.
    return Step{data->size(), LaneFor(data->size() / 4), [this, data] { return Append(*data); }};
  }

  absl::StatusOr<Step> Append(const ByteSource& data) {
    if (data.size() == 0) return Step{};
    incoming_.reserve(declared_);
    incoming_.resize(incoming_.size() + data.size());
    TENFOLD_RETURN_IF_ERROR(
        data.CopyTo(0, std::as_writable_bytes(std::span(incoming_).last(data.size()))));
    if (std::ssize(incoming_) < declared_) return Step{};
    const Lane lane = LaneFor(SaturatingMultiply(declared_, kWorkPerStateByte));
    return Step{
        0, lane, [this, lane]() -> absl::StatusOr<Step> {
          if (const absl::Status status = MergeIncoming(lane); !status.ok())
            return Numbered(status);
          std::string().swap(incoming_);
          scope_.memory.Release(std::exchange(declared_, 0) + incoming_reserved_.exchange(0));
          ++states_;
          return Step{};
        }};
  }

  absl::Status MergeIncoming(Lane lane) {
    if (merged_) {
      const Context context = scope_.ContextFor(lane, &incoming_reserved_);
      TENFOLD_ASSIGN_OR_RETURN(Partial other, Partial::Parse(incoming_, context));
      const int64_t regions = RegionSet::BytesFor(merged_->region_count() + other.region_count(),
                                                  other.plan().reduced.count());
      if (regions > region_bytes_) {
        TENFOLD_RETURN_IF_ERROR(scope_.memory.GrowNow(regions - region_bytes_));
        region_bytes_ = regions;
      }
      return appends_ ? merged_->Append(std::move(other)) : merged_->Merge(other);
    }
    TENFOLD_ASSIGN_OR_RETURN(merged_,
                             Partial::Parse(incoming_, scope_.ContextFor(lane, &merged_reserved_)));
    scope_.Label(SpecOf(merged_->plan()).ops, merged_->plan().dtype);
    return absl::OkStatus();
  }

  // Says which state an error is about.
  [[nodiscard]] absl::Status Numbered(const absl::Status& status) const {
    const std::optional<std::string> field = FieldOf(status);
    if (!field) return status;
    return FieldError(
        status.code(), *field,
        absl::StrCat(CauseOf(status), " (state ", states_, " of the stream, counting from 0)"));
  }

  [[nodiscard]] absl::Status CheckStateIsWhole() const {
    if (declared_ == 0) return absl::OkStatus();
    return InvalidField(
        "data", absl::StrCat("state ", states_, " ended after ", incoming_.size(), " of the ",
                             declared_, " bytes that state_bytes declares"));
  }

  [[nodiscard]] absl::StatusOr<proto::Outcome> Finish() const {
    if (!partial_) return merged_->Finish();
    return SaveState(scope_.resources.limits, *merged_, ReplyForm::kPieces);
  }

  bool is_first_ = true;
  bool partial_ = false;
  bool appends_ = false;
  int64_t states_ = 0;
  int64_t region_bytes_ = 0;  // Held for the regions that merging adds.
  int64_t declared_ = 0;      // The incoming state's size; 0 between states.
  std::string incoming_;
  std::atomic<int64_t> incoming_reserved_ = 0;
  std::atomic<int64_t> merged_reserved_ = 0;
  std::optional<Partial> merged_;
};

}  // namespace

std::unique_ptr<Handler> MakeMergeHandler(CallScope& scope) {
  return std::make_unique<MergeHandler>(scope);
}

}  // namespace tenfold::server
