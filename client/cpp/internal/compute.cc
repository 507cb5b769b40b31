// Compute, whose reply is put together from blocks, and Explain.
#include "client/cpp/internal/operations.h"
#include "client/cpp/internal/streams.h"
#include "tenfold/proto/spec.h"
#include "tenfold/proto/tensor.h"

namespace tenfold::client_internal {
namespace {

// Copies a row-major block to its place, a run of adjacent elements at a time.
absl::Status Paste(const v1::Tensor& block, const proto::Payloads& payloads, const Dims& origin,
                   Tensor& whole) {
  TENFOLD_ASSIGN_OR_RETURN(const TensorView view, proto::DecodeTensor(block, &payloads, "block"));
  const Dims& shape = view.layout.shape;
  bool fits = view.layout.dtype == whole.dtype() && shape.size() == whole.shape().size() &&
              origin.size() == shape.size();
  for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
    fits = origin[axis] >= 0 && shape[axis] <= whole.shape()[axis] - origin[axis];
  }
  if (!fits) return absl::DataLossError("a block of the reply does not fit its output");
  const Dims strides = Layout::RowMajor(whole.dtype(), whole.shape()).strides;
  int64_t run = 1;
  for (int axis = static_cast<int>(shape.size()) - 1; axis >= 0 && run == strides[axis]; --axis) {
    run *= shape[axis];
  }
  const int64_t size = SizeOf(whole.dtype());
  for (int64_t first = 0; first < ElementCount(shape); first += run) {
    int64_t place = 0;
    int64_t rest = first;
    for (size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) {
      place += (origin[axis] + rest % shape[axis]) * strides[axis];
    }
    TENFOLD_RETURN_IF_ERROR(
        CopyElements(view, first, whole.mutable_bytes().subspan(place * size, run * size)));
  }
  return absl::OkStatus();
}

class BlockCollector {
 public:
  absl::Status Add(const v1::ComputeResponse& reply, const proto::Payloads& payloads) {
    for (const v1::StatResponse& described : reply.outputs()) {
      TENFOLD_ASSIGN_OR_RETURN(const TensorInfo info, DecodeInfo(described));
      TENFOLD_RETURN_IF_ERROR(proto::DenseBytes(info.dtype, info.shape, "outputs").status());
      Elements& output =
          outputs_.emplace_back(Elements{Tensor(info.dtype, info.shape), {}, info.logical_type});
      if (info.may_miss)
        std::ranges::fill(output.missing.emplace(DType::kBool, info.shape).mutable_bytes(),
                          std::byte{0});
      unfilled_ += output.values.size();
    }
    if (!reply.has_block()) return absl::OkStatus();
    const v1::ComputeResponse::Block& block = reply.block();
    if (block.output() < 0 || block.output() >= std::ssize(outputs_)) {
      return absl::DataLossError("a block of the reply belongs to no output");
    }
    Elements& output = outputs_[block.output()];
    const Dims origin = proto::DecodeDims(block.origin());
    TENFOLD_RETURN_IF_ERROR(Paste(block.values(), payloads, origin, output.values));
    unfilled_ -= ElementCount(proto::DecodeDims(block.values().shape()));
    if (!block.has_missing() || !output.missing) return absl::OkStatus();
    return Paste(block.missing(), payloads, origin, *output.missing);
  }

  absl::StatusOr<std::vector<Elements>> Finish(size_t count) && {
    if (outputs_.size() != count || unfilled_ != 0)
      return absl::DataLossError("the reply ended early");
    return std::move(outputs_);
  }

 private:
  std::vector<Elements> outputs_;
  int64_t unfilled_ = 0;
};

absl::StatusOr<std::vector<Elements>> ComputeWithin(const Call& call,
                                                    std::span<const Source> outputs,
                                                    int64_t limit) {
  v1::ComputeRequest request;
  Packer packer(call);
  TENFOLD_RETURN_IF_ERROR(packer.Describe(outputs, *request.mutable_header()));
  request.mutable_header()->set_report_progress(call.options().work_progress != nullptr);
  TENFOLD_ASSIGN_OR_RETURN(const int64_t bytes, packer.Attach(request, limit));
  const Upload<v1::ComputeRequest> upload{request, packer, bytes, nullptr, nullptr, limit};
  BlockCollector collector;
  const auto add = [&](const proto::Parcel& parcel) {
    const auto& reply = static_cast<const v1::ComputeResponse&>(*parcel.message);
    if (reply.has_progress()) ReportWork(call, reply.progress());
    return collector.Add(reply, parcel.payloads);
  };
  TENFOLD_RETURN_IF_ERROR(call.Retrying([&] {
    collector = {};
    return upload.Send(call, {"Compute", packer.pinned()},
                       {v1::ComputeResponse::default_instance(), add});
  }));
  TENFOLD_RETURN_IF_ERROR(packer.CheckUnchanged());
  return std::move(collector).Finish(outputs.size());
}

absl::StatusOr<Explanation> ExplainWithin(const Call& call, std::span<const Source> outputs,
                                          int64_t limit) {
  v1::ExplainRequest request;
  Packer packer(call);
  TENFOLD_RETURN_IF_ERROR(packer.Describe(outputs, *request.mutable_compute()));
  TENFOLD_RETURN_IF_ERROR(packer.Attach(request, limit).status());
  v1::ExplainResponse plan;
  TENFOLD_RETURN_IF_ERROR(
      call.Unary({"Explain", packer.pinned()}, request, packer.payloads(), plan).status());
  Explanation out;
  out.stages = plan.stages();
  out.reads = plan.reads();
  out.chunks = plan.chunks();
  out.decoded_bytes = plan.decoded_bytes();
  out.held_bytes = plan.held_bytes();
  out.spilled_bytes = plan.spilled_bytes();
  out.working_bytes = plan.working_bytes();
  out.text = plan.text();
  return out;
}

}  // namespace

absl::StatusOr<std::vector<Elements>> Compute(const Call& call, std::span<const Source> outputs) {
  return WithinMessageLimit(call,
                            [&](int64_t limit) { return ComputeWithin(call, outputs, limit); });
}

absl::StatusOr<Explanation> Explain(const Call& call, std::span<const Source> outputs) {
  return WithinMessageLimit(call,
                            [&](int64_t limit) { return ExplainWithin(call, outputs, limit); });
}

}  // namespace tenfold::client_internal
