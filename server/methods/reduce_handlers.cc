// Reduce and ReduceStream.
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/methods/accumulation.h"
#include "server/methods/handlers.h"
#include "server/methods/request.h"
#include "server/methods/typed_handler.h"
#include "tenfold/core/engine/accumulator.h"
#include "tenfold/core/engine/stream.h"
#include "tenfold/proto/spec.h"
#include "tenfold/proto/tensor.h"

namespace tenfold::server {
namespace {

// The memory for a reduction's work and its reply.
absl::StatusOr<int64_t> MemoryFor(const CallScope& scope, const Plan& plan,
                                  const Reduction& reduction, Lane lane, ReplyForm form) {
  TENFOLD_ASSIGN_OR_RETURN(
      const int64_t outcome,
      OutcomeBytes(scope.resources.limits, plan, reduction.placement.has_value(), form));
  return SaturatingAdd(
      outcome,
      WorkingBytes(plan,
                   {TensorView{{plan.dtype, plan.shape, Dims(plan.shape.size(), 0)},
                               MemorySource({static_cast<const std::byte*>(nullptr), 16})}},
                   scope.ThreadsFor(lane)));
}

// Reduces a tensor that is all there: in the request, in the store or in a file.
class WholeReduction {
 public:
  WholeReduction(CallScope& scope, ReplyForm form) : scope_(scope), form_(form) {}

  absl::Status Decode(const v1::ReduceRequest& request, const proto::Payloads& payloads) {
    TENFOLD_ASSIGN_OR_RETURN(operand_, DecodeOperand(scope_.resources, request, payloads, ""));
    TENFOLD_ASSIGN_OR_RETURN(reduction_, DecodeReduction(request, payloads));
    return absl::OkStatus();
  }

  absl::StatusOr<Step> Start() {
    return Opening(operand_.is_file(), [this] { return Prepare(); });
  }

 private:
  absl::StatusOr<Step> Prepare() {
    TENFOLD_ASSIGN_OR_RETURN(input_.values, Open(scope_.resources, operand_));
    const Layout& layout = input_.values.tensor()->layout;
    TENFOLD_ASSIGN_OR_RETURN(plan_, PlanReduction(scope_, reduction_, layout));
    input_.mask = reduction_.mask;
    const Lane lane =
        operand_.is_slow() ? Lane::kBulk : LaneFor(WorkOf(plan_, ElementCount(layout.shape)));
    TENFOLD_ASSIGN_OR_RETURN(const int64_t memory,
                             MemoryFor(scope_, plan_, reduction_, lane, form_));
    if (reduction_.placement) {
      return Step{SaturatingAdd(memory, Accumulator::MemoryFor(plan_)), lane,
                  [this, lane] { return ComputeState(lane); }};
    }
    return Replying(scope_, memory, lane, form_,
                    [this, lane] { return Reduce(plan_, input_, scope_.ContextFor(lane)); });
  }

  absl::StatusOr<Step> ComputeState(Lane lane) {
    const Layout& layout = input_.values.tensor()->layout;
    TENFOLD_ASSIGN_OR_RETURN(const Accumulation states,
                             Accumulate(scope_, reduction_, layout, plan_, lane, form_));
    TENFOLD_RETURN_IF_ERROR(states.update(input_, Dims(layout.shape.size(), 0)));
    return states.reply();
  }

  CallScope& scope_;
  const ReplyForm form_;
  Operand operand_;
  Reduction reduction_;
  Input input_;
  Plan plan_;
};

// Reduces a tensor as its buffer arrives.
class StreamedReduction {
 public:
  explicit StreamedReduction(CallScope& scope) : scope_(scope) {}

  // Validates the header, and gives the step that allocates the states.
  absl::StatusOr<Step> Start(const v1::ReduceStreamRequest::Header& header,
                             const proto::Payloads& payloads) {
    TENFOLD_ASSIGN_OR_RETURN(reduction_, DecodeReduction(header.request(), payloads));
    if (header.mask_is_streamed() && !reduction_.spec.missing)
      reduction_.spec.missing = MissingSpec{};
    TENFOLD_ASSIGN_OR_RETURN(StreamShape shape, DecodeShape(header));
    layout_ = shape.layout;
    TENFOLD_ASSIGN_OR_RETURN(plan_, PlanReduction(scope_, reduction_, layout_));
    shape.mask = reduction_.mask;
    lane_ = LaneFor(WorkOf(plan_, ElementCount(layout_.shape)));
    TENFOLD_ASSIGN_OR_RETURN(const int64_t memory,
                             MemoryFor(scope_, plan_, reduction_, lane_, ReplyForm::kPieces));
    const int64_t held =
        SaturatingAdd(Accumulator::MemoryFor(plan_), BlockStream::MemoryFor(shape));
    const auto consume = [this](const Input& block, const Dims& origin) {
      return Consume(block, origin);
    };
    TENFOLD_ASSIGN_OR_RETURN(stream_, BlockStream::Create(std::move(shape), consume));
    return Step{SaturatingAdd(memory, held), LaneFor(WorkOf(plan_, 0)),
                [this] { return Allocate(); }};
  }

  absl::StatusOr<Step> Append(SharedBytes data, SharedBytes mask) {
    received_bytes_ += data->size();
    TENFOLD_RETURN_IF_ERROR(stream_->Append(std::move(data), std::move(mask)));
    if (!stream_->ready()) return Step{};
    return Step{0, lane_, [this]() -> absl::StatusOr<Step> {
                  TENFOLD_RETURN_IF_ERROR(stream_->Drain());
                  return Step{};
                }};
  }

  absl::StatusOr<Step> Close() {
    TENFOLD_RETURN_IF_ERROR(stream_->Close());  // Every window is drained, so it only checks.
    return states_.reply();
  }

 private:
  absl::StatusOr<StreamShape> DecodeShape(const v1::ReduceStreamRequest::Header& header) {
    const v1::ReduceRequest& request = header.request();
    const auto declared =
        header.has_buffer_bytes() ? std::optional(header.buffer_bytes()) : std::nullopt;
    TENFOLD_ASSIGN_OR_RETURN(const proto::BufferLayout buffer,
                             proto::DecodeLayout(request.tensor(), declared, "tensor"));
    TENFOLD_ASSIGN_OR_RETURN(const std::vector<View> views, proto::DecodeViews(request.views()));
    TENFOLD_ASSIGN_OR_RETURN(std::optional<Layout> viewed, ViewLayout(buffer.layout, views));
    if (!viewed) {
      return InvalidField("views",
                          "no strides express this reshape, so it cannot be applied as the tensor "
                          "arrives; send the tensor in one message, or store it first");
    }
    expansion_field_ = views.empty() ? "tensor.shape" : "views";
    TENFOLD_RETURN_IF_ERROR(CheckWork(viewed->dtype, viewed->shape, buffer.buffer_bytes,
                                      scope_.resources.limits.cost(), expansion_field_));
    return StreamShape{*std::move(viewed), buffer.buffer_bytes, {}, header.mask_is_streamed()};
  }

  absl::StatusOr<Step> Allocate() {
    TENFOLD_ASSIGN_OR_RETURN(
        states_, Accumulate(scope_, reduction_, layout_, plan_, lane_, ReplyForm::kPieces));
    return Step{};
  }

  absl::Status Consume(const Input& block, const Dims& origin) {
    // The header was judged by the size that it declares, and may declare far more than it sends.
    consumed_elements_ += ElementCount(block.values.tensor()->layout.shape);
    TENFOLD_RETURN_IF_ERROR(CheckWork(layout_.dtype, {consumed_elements_}, received_bytes_,
                                      scope_.resources.limits.cost(), expansion_field_));
    return states_.update(block, origin);
  }

  CallScope& scope_;
  Reduction reduction_;
  Layout layout_;
  Plan plan_;
  Lane lane_ = Lane::kBulk;
  std::string expansion_field_;
  Accumulation states_;
  std::optional<BlockStream> stream_;
  int64_t received_bytes_ = 0;
  int64_t consumed_elements_ = 0;
};

class ReduceHandler final : public TypedHandler<v1::ReduceRequest> {
 public:
  using TypedHandler::TypedHandler;

 private:
  absl::StatusOr<Step> Handle(const v1::ReduceRequest& request,
                              const proto::Payloads& payloads) override {
    reduction_.emplace(scope_, UnaryReplyForm(request));
    TENFOLD_RETURN_IF_ERROR(reduction_->Decode(request, payloads));
    return reduction_->Start();
  }

  std::optional<WholeReduction> reduction_;
};

class ReduceStreamHandler final : public TypedHandler<v1::ReduceStreamRequest> {
 public:
  using TypedHandler::TypedHandler;

  absl::StatusOr<Step> Close() override {
    if (streamed_) return streamed_->Close();
    if (whole_) return whole_->Start();
    return CheckHeaderPlace(false, true);
  }

 private:
  absl::StatusOr<Step> Handle(const v1::ReduceStreamRequest& request,
                              const proto::Payloads& payloads) override {
    TENFOLD_RETURN_IF_ERROR(CheckHeaderPlace(request.has_header(), !streamed_ && !whole_));
    SharedBytes data = payloads.Get(request.data());
    SharedBytes mask = payloads.Get(request.mask_data());
    if (!request.has_header()) {
      // A piece keeps its whole message alive, and only the piece is counted.
      if (message_bytes_ - data->size() - mask->size() > kKiB) {
        return InvalidField("data", "the message repeats it; a piece has it once");
      }
      return Append(std::move(data), std::move(mask));
    }

    const v1::ReduceStreamRequest::Header& header = request.header();
    if (!header.request().has_tensor()) {
      if (header.has_buffer_bytes() || header.mask_is_streamed()) return NothingFollows("header");
      whole_.emplace(scope_, ReplyForm::kPieces);
      TENFOLD_RETURN_IF_ERROR(whole_->Decode(header.request(), payloads));
      return Append(std::move(data), std::move(mask));
    }
    TENFOLD_ASSIGN_OR_RETURN(Step step, streamed_.emplace(scope_).Start(header, payloads));
    step.run = [=, this, allocate = std::move(step.run)]() -> absl::StatusOr<Step> {
      TENFOLD_RETURN_IF_ERROR(allocate().status());
      return Append(data, mask);
    };
    return step;
  }

  absl::StatusOr<Step> Append(SharedBytes data, SharedBytes mask) {
    if (streamed_) return streamed_->Append(std::move(data), std::move(mask));
    if (data->size() > 0) return NothingFollows("data");
    if (mask->size() > 0) return NothingFollows("mask_data");
    return Step{};
  }

  static absl::Status NothingFollows(std::string_view field) {
    return InvalidField(field, "bytes may follow only a header whose request has a `tensor`");
  }

  std::optional<WholeReduction> whole_;
  std::optional<StreamedReduction> streamed_;
};

}  // namespace

std::unique_ptr<Handler> MakeReduceHandler(CallScope& scope) {
  return std::make_unique<ReduceHandler>(scope);
}

std::unique_ptr<Handler> MakeReduceStreamHandler(CallScope& scope) {
  return std::make_unique<ReduceStreamHandler>(scope);
}

}  // namespace tenfold::server
