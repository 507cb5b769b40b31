// ReduceStream.
#include <algorithm>
#include <utility>

#include "server/methods/attachments.h"
#include "server/methods/blocking.h"
#include "server/methods/reduction_job.h"
#include "server/methods/typed_handler.h"
#include "server/methods/upload.h"
#include "tenfold/core/engine/stream.h"
#include "tenfold/proto/spec.h"
#include "tenfold/proto/tensor.h"

namespace tenfold::server {
namespace {

using Header = v1::ReduceStreamRequest::Header;

absl::Status NothingFollows(std::string_view field) {
  return InvalidField(field, "bytes may follow only a header whose request has a `tensor`");
}

absl::StatusOr<StreamShape> DecodeShape(const Header& header) {
  const v1::ReduceRequest& request = header.request();
  if (header.mask_is_streamed() && request.has_mask_operand()) {
    return InvalidField("mask_operand",
                        "the header has a mask and says that one is streamed; give only one");
  }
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
  return StreamShape{.layout = *std::move(viewed),
                     .buffer_bytes = buffer.buffer_bytes,
                     .mask_is_streamed = header.mask_is_streamed()};
}

// Whether the elements are read more than once. A partial state refuses such ops.
bool ReadsAgain(const Reduction& reduction) {
  const ReduceSpec& spec = reduction.spec;
  const auto needs_groups = [](Op op) { return HasTrait(op, kWholeGroups); };
  const bool finds_range = spec.bins && spec.bins->edges.empty() && !spec.bins->range;
  return !reduction.placement && (finds_range || std::ranges::any_of(spec.ops, needs_groups));
}

// A tensor that follows the header is reduced as it arrives or, if one pass will not do, kept until
// it is all there. Any other source is all there from the start.
class ReduceStreamHandler final : public TypedHandler<v1::ReduceStreamRequest> {
 public:
  using TypedHandler::TypedHandler;

  absl::StatusOr<Step> Close() override {
    if (!opener_) return CheckHeaderPlace(false, true);
    if (blocks_) {
      TENFOLD_RETURN_IF_ERROR(blocks_->Close());  // Every window is drained, so it only checks.
      const Cost cost{.reply_bytes = states_->finishing_bytes(),
                      .work = WorkOf(reduction_.bound.plan, 0)};
      return StepFor<proto::Outcome>(scope_, Job<proto::Outcome>{cost, [this](proto::Payloads&) {
                                                                   return states_->Finish();
                                                                 }});
    }
    if (!kept_) return ReduceWhole();
    return Preparing(true, [this]() -> absl::StatusOr<Step> {
      TENFOLD_RETURN_IF_ERROR(UseKeptTensor());
      return ReduceWhole();
    });
  }

 private:
  absl::StatusOr<Step> Handle(const v1::ReduceStreamRequest& request,
                              const proto::Payloads& payloads) override {
    if (attachments_.Takes(request)) return attachments_.Receive(request, payloads);
    TENFOLD_RETURN_IF_ERROR(CheckHeaderPlace(request.has_header(), !opener_));
    const SharedBytes data = payloads.Get(request.data());
    const SharedBytes mask = payloads.Get(request.mask_data());
    if (!request.has_header()) {
      // A piece keeps its whole message alive, and only the piece is counted.
      if (message_bytes_ - data->size() - mask->size() > kKiB) {
        return InvalidField("data", "the message repeats it; a piece has it once");
      }
      return Append(data, mask);
    }
    TENFOLD_RETURN_IF_ERROR(attachments_.HandTo(opener_.emplace(scope_, payloads)));
    return Preparing(MayBlock(request.header().request()),
                     [=, this, &request]() -> absl::StatusOr<Step> {
                       TENFOLD_ASSIGN_OR_RETURN(const Cost cost, Start(request.header()));
                       return Step{cost.memory(), cost.lane(), [=, this]() -> absl::StatusOr<Step> {
                                     TENFOLD_RETURN_IF_ERROR(Allocate());
                                     return Append(data, mask);
                                   }};
                     });
  }

  // Validates the header, and gives the cost of Allocate.
  absl::StatusOr<Cost> Start(const Header& header) {
    const v1::ReduceRequest& request = header.request();
    if (request.typed_results()) {
      return InvalidField("typed_results", "a stream's reply is bytes; use Reduce or Batch");
    }
    if (!request.has_tensor()) {
      if (header.has_buffer_bytes() || header.mask_is_streamed()) return NothingFollows("header");
      if (header.report_progress()) ReportProgressAs<v1::ReduceStreamResponse>(scope_);
      TENFOLD_ASSIGN_OR_RETURN(reduction_, PlanReduction(*opener_, request, ReplyForm::kPieces));
      return Cost{};
    }
    TENFOLD_ASSIGN_OR_RETURN(shape_, DecodeShape(header));
    opener_->Hold(buffer_elements());
    OpenedArray values{Placeholder(shape_->layout.dtype, shape_->layout.shape)};
    TENFOLD_ASSIGN_OR_RETURN(values.logical_type,
                             proto::DecodeLogicalType(request.tensor(), "tensor"));
    Axes sent;
    for (const int64_t extent : request.tensor().shape()) sent.push_back({extent});
    TENFOLD_ASSIGN_OR_RETURN(sent, opener_->AxesAfter(sent, request.views(), "views"));
    SetAxes(sent, values);
    TENFOLD_ASSIGN_OR_RETURN(reduction_,
                             OpenReduction(*opener_, request, values, ReplyForm::kPieces));
    scope_.elements = reduction_.elements();
    if (shape_->mask_is_streamed && !reduction_.spec.missing)
      reduction_.spec.missing = MissingSpec{};

    keeps_ = ReadsAgain(reduction_) || reduction_.shape != shape_->layout.shape;
    if (keeps_) {
      // The plan waits for the elements, but a bad spec need not.
      Reduction trial = reduction_;
      if (auto& bins = trial.spec.bins; bins && bins->edges.empty() && !bins->range)
        bins->range = {0, 1};
      TENFOLD_RETURN_IF_ERROR(MakePlanFor(*opener_, trial));
      return Cost{.working_bytes = SaturatingAdd(shape_->buffer_bytes,
                                                 shape_->mask_is_streamed ? buffer_elements() : 0)};
    }
    TENFOLD_RETURN_IF_ERROR(MakePlanFor(*opener_, reduction_));
    TENFOLD_ASSIGN_OR_RETURN(Cost cost, StatesCostOf(*opener_, reduction_));
    lane_ = cost.lane();
    const auto& [plan, input] = reduction_.bound;
    shape_->mask = input.mask;
    shape_->second = input.second;
    shape_->weights = input.weights;
    shape_->labels = input.labels;
    TENFOLD_ASSIGN_OR_RETURN(
        blocks_,
        BlockStream::Create(*shape_, std::bind_front(&ReduceStreamHandler::Consume, this)));
    const int64_t states = reduction_.placement ? 0 : Accumulator::MemoryFor(plan);
    return Cost{cost.memory(), SaturatingAdd(states, BlockStream::MemoryFor(*shape_)),
                WorkOf(plan, 0)};
  }

  absl::Status Allocate() {
    if (keeps_) {
      kept_.emplace(shape_->buffer_bytes, "data");
      kept_mask_.emplace(shape_->mask_is_streamed ? buffer_elements() : 0, "mask_data");
    }
    return blocks_ ? states_.emplace(scope_, reduction_).Allocate(lane_) : absl::OkStatus();
  }

  absl::StatusOr<Step> Append(const SharedBytes& data, const SharedBytes& mask) {
    received_bytes_ += data->size();
    if (blocks_) {
      TENFOLD_RETURN_IF_ERROR(blocks_->Append(data, mask));
      if (!blocks_->ready()) return Step{};
      return Step{0, lane_, [this] { return Done(blocks_->Drain()); }};
    }
    if (kept_) {
      return Step{0, Upload::LaneToCopy(data->size() + mask->size()),
                  [=, this]() -> absl::StatusOr<Step> {
                    TENFOLD_RETURN_IF_ERROR(kept_->Append(*data));
                    return Done(kept_mask_->Append(*mask));
                  }};
    }
    if (data->size() > 0) return NothingFollows("data");
    return Done(mask->size() > 0 ? NothingFollows("mask_data") : absl::OkStatus());
  }

  absl::Status Consume(const Input& block, const Dims& origin) {
    // The header was judged by the size that it declares, and may declare far more than it sends.
    consumed_elements_ += ElementCount(block.values.shape());
    const DType dtype = shape_->layout.dtype;
    const CostLimits limits =
        opener_->CostLimitsFor(received_bytes_ / SizeOf(dtype), block.second || block.weights);
    TENFOLD_RETURN_IF_ERROR(
        CheckWork(dtype, {consumed_elements_}, received_bytes_, limits, reduction_.shape_field));
    return states_->Update(block, origin);
  }

  absl::Status UseKeptTensor() {
    Input& input = reduction_.bound.input;
    TensorView view{shape_->layout};
    // Pairing may have added axes of extent 1 at the end, for those that only other operands have.
    const Dims& paired = input.values.shape();
    if (std::ranges::mismatch(view.layout.shape, paired).in1 == view.layout.shape.end()) {
      view.layout.shape = paired;
      view.layout.strides.resize(paired.size());
    }
    TENFOLD_ASSIGN_OR_RETURN(view.bytes, kept_->Finish());
    input.values = view;
    view.layout.dtype = DType::kBool;
    TENFOLD_ASSIGN_OR_RETURN(view.bytes, kept_mask_->Finish());
    if (shape_->mask_is_streamed) input.mask = view;
    return MakePlanFor(*opener_, reduction_);
  }

  absl::StatusOr<Step> ReduceWhole() {
    return StepFor<proto::Outcome>(scope_, ReductionJob<proto::Outcome>(*opener_, reduction_));
  }

  [[nodiscard]] int64_t buffer_elements() const {
    return shape_->buffer_bytes / SizeOf(shape_->layout.dtype);
  }

  Attachments attachments_;
  std::optional<Opener> opener_;  // It opens nothing after the header.
  Reduction reduction_;
  std::optional<StreamShape> shape_;  // Set if a tensor follows.

  bool keeps_ = false;
  std::optional<Upload> kept_;
  std::optional<Upload> kept_mask_;

  Lane lane_ = Lane::kBulk;
  std::optional<States> states_;
  std::optional<BlockStream> blocks_;
  int64_t received_bytes_ = 0;
  int64_t consumed_elements_ = 0;
};

}  // namespace

std::unique_ptr<Handler> MakeReduceStreamHandler(CallScope& scope) {
  return std::make_unique<ReduceStreamHandler>(scope);
}

}  // namespace tenfold::server
