#include "client/cpp/internal/encode.h"

#include "absl/strings/str_format.h"
#include "tenfold/core/plan/mask.h"

namespace tenfold::client_internal {
namespace {

absl::Status CheckTensor(const TensorView& tensor, const std::string& field) {
  if (tensor.bytes == nullptr) return InvalidField(field, "it has no buffer");
  return CheckLayout(tensor.layout, tensor.bytes->size(), field);
}

}  // namespace

absl::StatusOr<std::optional<TensorView>> LocalView(const Source& source,
                                                    const std::vector<View>& views,
                                                    const std::string& field) {
  const auto* tensor = std::get_if<TensorView>(&source);
  if (tensor == nullptr) return std::nullopt;
  TENFOLD_RETURN_IF_ERROR(CheckTensor(*tensor, field));
  TENFOLD_ASSIGN_OR_RETURN(TensorView viewed, ApplyViews(*tensor, views));
  return std::optional(std::move(viewed));
}

absl::StatusOr<std::optional<TensorView>> MaskOf(const Reduction& reduction,
                                                 const std::optional<TensorView>& input) {
  if (!reduction.mask) return std::nullopt;
  const TensorView& mask = *reduction.mask;
  TENFOLD_RETURN_IF_ERROR(CheckTensor(mask, "mask"));
  TENFOLD_ASSIGN_OR_RETURN(TensorView broadcast,
                           BroadcastMask(mask, input.value_or(mask).layout.shape));
  return std::optional(std::move(broadcast));
}

void EncodeFile(const ServerFile& file, v1::FileTensor& out) {
  out.set_path(file.path);
  out.set_name(file.name);
  if (!file.raw) return;
  v1::FileTensor::Raw& raw = *out.mutable_raw();
  raw.set_dtype(proto::EncodeDType(file.raw->dtype));
  proto::EncodeDims(file.raw->shape, *raw.mutable_shape());
  raw.set_byte_offset(file.raw->byte_offset);
  raw.set_big_endian(file.raw->big_endian);
}

absl::Status Attach(const Payload& payload, const Loan& loan, v1::Tensor& tensor,
                    proto::Payloads& payloads) {
  TENFOLD_ASSIGN_OR_RETURN(SharedBytes bytes, loan.Lend(payload));
  tensor.set_data(payloads.Add(std::move(bytes)));
  return absl::OkStatus();
}

absl::Status MaskTooLarge(const Payload& mask, int64_t limit) {
  return FieldError(absl::StatusCode::kResourceExhausted, "mask",
                    absl::StrFormat("its %d bytes must fit in one message of at most %d; only the "
                                    "mask of a local tensor's reduction can be streamed",
                                    mask.byte_count(), limit));
}

}  // namespace tenfold::client_internal
