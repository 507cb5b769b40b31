// Merge. It holds the merged state and one incoming state, however many there are.
#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/methods/handlers.h"
#include "server/methods/request.h"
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
    TENFOLD_ASSIGN_OR_RETURN(
        const int64_t memory,
        OutcomeBytes(scope_.resources.limits, merged_->plan(), partial_, ReplyForm::kPieces));
    const Plan& plan = merged_->plan();
    const int64_t grown = partial_ ? merged_reserved_ - Accumulator::MemoryFor(plan) : 0;
    return Replying(scope_, SaturatingAdd(memory, grown), LaneFor(WorkOf(plan, 0)),
                    ReplyForm::kPieces, [this] { return Finish(); });
  }

 private:
  absl::StatusOr<Step> Handle(const v1::MergeRequest& request,
                              const proto::Payloads& payloads) override {
    if (std::exchange(is_first_, false)) {
      partial_ = request.partial();
    } else if (request.partial() && !partial_) {
      return InvalidField("partial", "only the stream's first message may set it");
    }
    if (request.has_state_bytes()) {
      TENFOLD_RETURN_IF_ERROR(CheckStateIsWhole());
      if (request.state_bytes() <= 0) {
        return InvalidField("state_bytes",
                            absl::StrCat("it is ", request.state_bytes(), "; it must be positive"));
      }
      if (const int64_t most = scope_.resources.limits.max_call_bytes;
          request.state_bytes() > most) {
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
    total_bytes_ += declared_;
    // Every group takes a byte or more. A region takes two, and is compared with every other.
    const int64_t regions = std::min(total_bytes_ / 2, RegionSet::kMaxRegions);
    const Lane lane = LaneFor(SaturatingMultiply(declared_, kWorkPerStateByte + regions));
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
      TENFOLD_ASSIGN_OR_RETURN(const Partial other, Partial::Parse(incoming_, context));
      return merged_->Merge(other);
    }
    TENFOLD_ASSIGN_OR_RETURN(merged_,
                             Partial::Parse(incoming_, scope_.ContextFor(lane, &merged_reserved_)));
    Label(scope_, merged_->plan());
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
    if (partial_) return proto::Outcome(merged_->Serialize());
    return merged_->Finish();
  }

  bool is_first_ = true;
  bool partial_ = false;
  int64_t states_ = 0;
  int64_t total_bytes_ = 0;  // Of the states that have arrived whole.
  int64_t declared_ = 0;     // The incoming state's size; 0 between states.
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
