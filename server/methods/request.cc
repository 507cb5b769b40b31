#include "server/methods/request.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "tenfold/core/engine/partial.h"
#include "tenfold/core/plan/mask.h"
#include "tenfold/proto/spec.h"
#include "tenfold/proto/tensor.h"

namespace tenfold::server {
namespace {

// Protobuf's own limit on a message, less room for the fields around the result.
constexpr int64_t kMaxUnaryResultBytes = std::numeric_limits<int32_t>::max() - kMiB;
// A one-byte element takes 8 bytes in a list that grows by doubling, and up to 10 when encoded.
constexpr int64_t kTypedListExpansion = 32;
constexpr int64_t kWorkPerGroup = 32;

// Each such reshape adds to the cost of reading every element.
constexpr int kMaxGathers = 2;

// Precondition: the views are valid.
int CountGathers(Layout layout, std::span<const View> views) {
  int gathers = 0;
  for (const View& view : views) {
    const std::optional<Layout> next = *ViewLayout(layout, {&view, 1});
    gathers += next ? 0 : 1;
    layout = next ? *next : Layout::RowMajor(layout.dtype, *ViewShape(layout.shape, view, ""));
  }
  return gathers;
}

// The same error, for a field inside `prefix`.
absl::Status Within(const std::string& prefix, const absl::Status& status) {
  const std::optional<std::string> field = FieldOf(status);
  if (!field) return status;
  return FieldError(status.code(), prefix + *field, CauseOf(status));
}

absl::Status Send(CallScope& scope, proto::Outcome outcome, ReplyForm form) {
  const auto* state = std::get_if<std::string>(&outcome);
  if (state != nullptr) {
    TENFOLD_RETURN_IF_ERROR(
        CheckResultBytes(std::ssize(*state), scope.resources.limits.cost(), "partial"));
  }
  if (form == ReplyForm::kPieces) {
    for (proto::Parcel& piece : proto::EncodePieces(
             std::move(outcome), scope.resources.limits.in_process ? kNoLimit : proto::kPieceBytes))
      TENFOLD_RETURN_IF_ERROR(scope.send(std::move(piece)));
    return absl::OkStatus();
  }
  if (state != nullptr && !scope.resources.limits.in_process &&
      std::ssize(*state) > kMaxUnaryResultBytes) {
    return InvalidField("partial",
                        absl::StrCat("a state of ", state->size(),
                                     " bytes does not fit one message; use ReduceStream"));
  }
  if (state == nullptr && form == ReplyForm::kTypedLists) {
    return scope.send({std::make_unique<v1::ReduceResponse>(
        proto::EncodeTypedResult(std::get<Result>(outcome)))});
  }
  proto::Payloads payloads;
  auto reply =
      std::make_unique<v1::ReduceResponse>(proto::EncodeOutcome(std::move(outcome), &payloads));
  return scope.send({std::move(reply), std::move(payloads)});
}

}  // namespace

absl::StatusOr<Operand::File> DecodeFile(const Resources& resources, const v1::FileTensor& file,
                                         const std::string& field) {
  if (!resources.data_root) {
    return FieldError(absl::StatusCode::kFailedPrecondition, field,
                      "this server reads no files; start it with --data-root");
  }
  Operand::File out{file.path(), {.name = file.name()}};
  if (!file.has_raw()) return out;
  const v1::FileTensor::Raw& raw = file.raw();
  TENFOLD_ASSIGN_OR_RETURN(const DType dtype,
                           proto::DecodeDType(raw.dtype(), field + ".raw.dtype"));
  out.selection.raw = {dtype, proto::DecodeDims(raw.shape()), raw.byte_offset(), raw.big_endian()};
  return out;
}

template <typename Message>
absl::StatusOr<Operand> DecodeOperand(Resources& resources, const Message& message,
                                      const proto::Payloads& payloads, const std::string& prefix) {
  Operand out{.prefix = prefix};
  if (message.has_tensor()) {
    TENFOLD_ASSIGN_OR_RETURN(out.source,
                             proto::DecodeTensor(message.tensor(), &payloads, prefix + "tensor"));
  } else if (message.has_handle()) {
    TENFOLD_ASSIGN_OR_RETURN(out.source, resources.store.Find(message.handle(), prefix + "handle"));
  } else if (message.has_file()) {
    TENFOLD_ASSIGN_OR_RETURN(out.source, DecodeFile(resources, message.file(), prefix + "file"));
  } else {
    return InvalidField(prefix + "tensor", "there is no tensor; set tensor, handle or file");
  }
  TENFOLD_ASSIGN_OR_RETURN(out.views, proto::DecodeViews(message.views(), prefix + "views"));
  return out;
}

template absl::StatusOr<Operand> DecodeOperand(Resources&, const v1::ReduceRequest&,
                                               const proto::Payloads&, const std::string&);
template absl::StatusOr<Operand> DecodeOperand(Resources&, const v1::Operand&,
                                               const proto::Payloads&, const std::string&);

absl::StatusOr<TensorView> Open(const Resources& resources, Operand& operand) {
  TensorView tensor;
  if (const auto* file = std::get_if<Operand::File>(&operand.source)) {
    TENFOLD_ASSIGN_OR_RETURN(tensor, resources.data_root->OpenTensor(file->path, file->selection,
                                                                     operand.prefix + "file"));
  } else {
    tensor = std::get<TensorView>(operand.source);
  }
  absl::StatusOr<TensorView> viewed = ApplyViews(tensor, operand.views);
  if (!viewed.ok()) return Within(operand.prefix, viewed.status());
  const int gathers = CountGathers(tensor.layout, operand.views);
  if (gathers > kMaxGathers) {
    return InvalidField(
        operand.prefix + "views",
        absl::StrCat(gathers, " of them are reshapes that no strides express; the limit is ",
                     kMaxGathers));
  }
  operand.gathers = gathers > 0;
  TENFOLD_RETURN_IF_ERROR(CheckWork(
      tensor.layout.dtype, viewed->layout.shape, tensor.bytes->size(), resources.limits.cost(),
      operand.prefix + (operand.views.empty() ? "tensor.shape" : "views")));
  return viewed;
}

absl::StatusOr<Step> Opening(bool opens_files, std::function<absl::StatusOr<Step>()> next) {
  return opens_files ? Step{0, Lane::kBulk, std::move(next)} : next();
}

absl::StatusOr<Reduction> DecodeReduction(const v1::ReduceRequest& request,
                                          const proto::Payloads& payloads) {
  Reduction out;
  TENFOLD_ASSIGN_OR_RETURN(out.spec, proto::DecodeSpec(request.spec()));
  if (request.has_partial()) out.placement = proto::DecodePlacement(request.partial());
  if (!request.has_mask()) return out;
  TENFOLD_ASSIGN_OR_RETURN(out.mask, proto::DecodeTensor(request.mask(), &payloads, "mask"));
  if (!out.spec.missing) out.spec.missing.emplace(MissingSpec{});
  return out;
}

void Label(CallScope& scope, const Plan& plan) {
  scope.op = plan.outputs.size() == 1 ? NameOf(plan.outputs[0].op) : "multiple";
  scope.dtype = NameOf(plan.dtype);
}

absl::StatusOr<Plan> PlanReduction(CallScope& scope, Reduction& reduction, const Layout& layout) {
  const ReduceSpec& spec = reduction.spec;
  scope.dtype = NameOf(layout.dtype);
  if (!spec.ops.empty()) scope.op = spec.ops.size() == 1 ? NameOf(spec.ops[0]) : "multiple";
  if (reduction.mask) {
    TENFOLD_ASSIGN_OR_RETURN(reduction.mask, BroadcastMask(*reduction.mask, layout.shape));
  }
  if (!reduction.placement) return MakePlan(spec, layout.dtype, layout.shape);
  return Partial::PlanFor(spec, layout.dtype, layout.shape, *reduction.placement);
}

ReplyForm UnaryReplyForm(const v1::ReduceRequest& request) {
  return proto::HasTypedValues(request.tensor()) ? ReplyForm::kTypedLists : ReplyForm::kBytes;
}

absl::StatusOr<int64_t> ReplyOverhead(const MethodLimits& limits, int64_t result_bytes,
                                      ReplyForm form, std::string_view field) {
  CostLimits cost = limits.cost();
  int64_t& most = cost.max_result_bytes;
  if (form != ReplyForm::kPieces && !limits.in_process) most = std::min(most, kMaxUnaryResultBytes);
  if (form == ReplyForm::kTypedLists) most /= kTypedListExpansion;
  TENFOLD_RETURN_IF_ERROR(CheckResultBytes(result_bytes, cost, field));
  return form == ReplyForm::kTypedLists ? result_bytes * kTypedListExpansion : 0;
}

absl::StatusOr<int64_t> OutcomeBytes(const MethodLimits& limits, const Plan& plan, bool partial,
                                     ReplyForm form) {
  if (partial && form == ReplyForm::kTypedLists) form = ReplyForm::kBytes;
  const int64_t result = ResultBytes(plan);
  TENFOLD_ASSIGN_OR_RETURN(const int64_t overhead,
                           ReplyOverhead(limits, result, form, "spec.axes"));
  if (!partial) return result + overhead;
  // A saved state is no larger than a live one, but its string moves as it grows.
  return SaturatingMultiply(Accumulator::MemoryFor(plan), 2);
}

int64_t WorkOf(const Plan& plan, int64_t elements) {
  constexpr int64_t kPlenty = int64_t{1} << 40;
  return (std::min(elements, kPlenty) + std::min(plan.group_count, kPlenty) * kWorkPerGroup) *
         std::ssize(plan.outputs);
}

Step Replying(CallScope& scope, int64_t memory, Lane lane, ReplyForm form,
              std::function<absl::StatusOr<proto::Outcome>()> make) {
  return {memory, lane, [&scope, form, make = std::move(make)]() -> absl::StatusOr<Step> {
            TENFOLD_ASSIGN_OR_RETURN(proto::Outcome outcome, make());
            TENFOLD_RETURN_IF_ERROR(Send(scope, std::move(outcome), form));
            return Step{};
          }};
}

}  // namespace tenfold::server
