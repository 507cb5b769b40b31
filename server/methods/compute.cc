// Compute: some nodes of a graph, with one plan.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "server/methods/attachments.h"
#include "server/methods/reduction.h"
#include "server/methods/typed_handler.h"
#include "tenfold/proto/spec.h"
#include "tenfold/proto/tensor.h"

namespace tenfold::server {
namespace {

constexpr int64_t kBytesPerOutput = 12 * kKiB;  // Its plan, and its description in the reply.

// Sends the output in row-major runs of at most `most` elements, each of which is a box.
absl::Status SendBlocks(CallScope& scope, int output, const Result& result, int64_t most) {
  const Tensor& values = result.outputs[0].values;
  const Dims& shape = values.shape();
  const Dims strides = Layout::RowMajor(values.dtype(), shape).strides;
  const auto cut = static_cast<size_t>(
      std::ranges::count_if(strides, [&](int64_t stride) { return stride > most; }));
  for (int64_t first = 0; first < values.size();) {
    v1::ComputeResponse reply;
    v1::ComputeResponse::Block& block = *reply.mutable_block();
    block.set_output(output);
    Dims extents = shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const int64_t index = first / strides[axis] % shape[axis];
      block.add_origin(index);
      if (axis <= cut)
        extents[axis] = axis < cut ? 1 : std::min(most / strides[axis], shape[axis] - index);
    }
    const int64_t count = ElementCount(extents);
    proto::Payloads payloads;
    const auto encode = [&](const Tensor& whole, v1::Tensor& out) {
      const int64_t size = SizeOf(whole.dtype());
      out = proto::EncodeLayout(Layout::RowMajor(whole.dtype(), extents), count * size);
      out.set_data(payloads.Add(
          MemorySource(whole.bytes().subspan(first * size, count * size), whole.view().bytes)));
    };
    encode(values, *block.mutable_values());
    if (result.missing &&
        std::ranges::count(result.missing->values<bool>().subspan(first, count), true) > 0) {
      encode(*result.missing, *block.mutable_missing());
    }
    TENFOLD_RETURN_IF_ERROR(Send(scope, std::move(reply), std::move(payloads)));
    first += count;
  }
  return absl::OkStatus();
}

class ComputeHandler final : public TypedHandler<v1::ComputeRequest> {
 public:
  using TypedHandler::TypedHandler;

  absl::StatusOr<Step> Close() override { return Done(CheckHeaderPlace(has_header_, true)); }

 private:
  absl::StatusOr<Step> Handle(const v1::ComputeRequest& request,
                              const proto::Payloads& payloads) override {
    if (attachments_.Takes(request)) return attachments_.Receive(request, payloads);
    TENFOLD_RETURN_IF_ERROR(
        CheckHeaderPlace(request.has_header(), !std::exchange(has_header_, true)));
    if (payloads.Get(request.data())->size() > 0) {
      return InvalidField("data", "only an attachment has it, in a message before the header's");
    }
    if (request.header().report_progress()) ReportProgressAs<v1::ComputeResponse>(scope_);
    return Step{0, Lane::kBulk, [&, this] { return Prepare(request.header(), payloads); }};
  }

  absl::StatusOr<Step> Prepare(const v1::ComputeRequest::Header& header,
                               const proto::Payloads& payloads) {
    Opener opener(scope_, payloads);
    TENFOLD_RETURN_IF_ERROR(attachments_.HandTo(opener));
    TENFOLD_ASSIGN_OR_RETURN(const std::vector<OpenedArray> outputs,
                             OpenOutputs(opener, header, ""));
    v1::ComputeResponse first;
    std::vector<Array> arrays;
    int64_t bytes = 0;
    for (const OpenedArray& output : outputs) {
      const Array& array = arrays.emplace_back(output.array);
      const int64_t elements = ElementCount(array.shape());
      scope_.elements = SaturatingAdd(scope_.elements, elements);
      bytes = SaturatingAdd(
          bytes, SaturatingMultiply(elements, SizeOf(array.dtype()) + (array.may_miss() ? 1 : 0)));
      *first.add_outputs() = EncodeStat(output);
    }
    TENFOLD_RETURN_IF_ERROR(
        ReplyBytes(scope_.resources.limits, bytes, ReplyForm::kPieces, "outputs").status());
    computation_.emplace(arrays, scope_.ContextFor(Lane::kBulk), header.wrap());
    return Step{SaturatingAdd(bytes, computation_->working_bytes()), Lane::kBulk,
                [this, first = std::move(first)] { return Done(Run(first)); }};
  }

  absl::Status Run(const v1::ComputeResponse& first) {
    const std::vector<absl::StatusOr<Result>> results = std::move(*computation_).Run();
    for (const absl::StatusOr<Result>& result : results) TENFOLD_RETURN_IF_ERROR(result.status());
    TENFOLD_RETURN_IF_ERROR(Send(scope_, first));
    const int64_t piece_bytes = scope_.resources.limits.in_process ? kNoLimit : proto::kPieceBytes;
    for (int output = 0; output < std::ssize(results); ++output) {
      const Result& result = *results[output];
      TENFOLD_RETURN_IF_ERROR(SendBlocks(scope_, output, result,
                                         piece_bytes / SizeOf(result.outputs[0].values.dtype())));
    }
    return absl::OkStatus();
  }

  Attachments attachments_;
  bool has_header_ = false;
  std::optional<Computation> computation_;
};

}  // namespace

absl::StatusOr<std::vector<OpenedArray>> OpenOutputs(Opener& opener,
                                                     const v1::ComputeRequest::Header& header,
                                                     const std::string& prefix) {
  TENFOLD_RETURN_IF_ERROR(CheckCount(header.outputs_size(), kMaxGraphNodes, prefix + "outputs"));
  TENFOLD_RETURN_IF_ERROR(opener.scope().memory.GrowNow(header.outputs_size() * kBytesPerOutput));
  const auto field_of = [&](size_t output) {
    return absl::StrCat(prefix, "outputs[", output, "].node");
  };
  std::vector<int> positions;
  for (const v1::ComputeRequest::Output& output : header.outputs()) {
    if (output.node() < 0 || output.node() >= header.graph().nodes_size()) {
      return InvalidField(field_of(positions.size()),
                          absl::StrCat(output.node(), " is not the position of a node"));
    }
    positions.push_back(output.node());
  }
  TENFOLD_ASSIGN_OR_RETURN(std::vector<OpenedArray> outputs,
                           opener.OpenGraph(header.graph(), prefix + "graph", positions));
  for (size_t output = 0; output < outputs.size(); ++output) {
    if (outputs[output].logical_type.is_text())
      return InvalidField(field_of(output), "it holds text, which only Read gives");
    TENFOLD_RETURN_IF_ERROR(opener.CheckWork(outputs[output].array.shape(), field_of(output)));
  }
  opener.scope().op = "multiple";
  return outputs;
}

std::unique_ptr<Handler> MakeComputeHandler(CallScope& scope) {
  return std::make_unique<ComputeHandler>(scope);
}

}  // namespace tenfold::server
