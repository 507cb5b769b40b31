#include "server/methods/attachments.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "tenfold/core/tensor/saturating.h"
#include "tenfold/proto/tensor.h"

namespace tenfold::server {
namespace {

constexpr size_t kMaxAttachmentHandleBytes = 64;
// What each is charged beyond its buffer, so that many empty ones are not free.
constexpr int64_t kAttachmentEntryBytes = 2 * kKiB;

}  // namespace

template <typename Request>
absl::StatusOr<Step> Attachments::Receive(const Request& request, const proto::Payloads& payloads) {
  if (has_header_ || request.has_header()) {
    return InvalidField("attachment", "it must come in a message before the header's");
  }
  if constexpr (requires { request.mask_data(); }) {
    if (payloads.Get(request.mask_data())->size() > 0)
      return InvalidField("mask_data", "an attachment has no mask");
  }
  const SharedBytes data = payloads.Get(request.data());
  const Lane lane = Upload::LaneToCopy(data->size());
  if (!request.has_attachment()) {
    return Step{0, lane, [this, data] { return Done(upload_->Append(*data)); }};
  }

  TENFOLD_RETURN_IF_ERROR(FinishLatest());
  const v1::ReduceStreamRequest::Attachment& attachment = request.attachment();
  const std::string& handle = attachment.handle();
  if (handle.empty() || handle.size() > kMaxAttachmentHandleBytes || tensors_.contains(handle)) {
    return InvalidField("attachment.handle",
                        absl::StrCat("each attachment needs one of its own, of 1 to ",
                                     kMaxAttachmentHandleBytes, " bytes"));
  }
  const auto declared =
      attachment.has_buffer_bytes() ? std::optional(attachment.buffer_bytes()) : std::nullopt;
  TENFOLD_ASSIGN_OR_RETURN(const proto::BufferLayout buffer,
                           proto::DecodeLayout(attachment.tensor(), declared, "attachment.tensor"));
  latest_ = &tensors_[handle];
  latest_->view.layout = buffer.layout;
  TENFOLD_ASSIGN_OR_RETURN(latest_->type,
                           proto::DecodeLogicalType(attachment.tensor(), "attachment.tensor"));
  const int64_t bytes = buffer.buffer_bytes;
  return Step{SaturatingAdd(bytes, kAttachmentEntryBytes), lane,
              [this, bytes, data] { return Done(upload_.emplace(bytes, "data").Append(*data)); }};
}

template absl::StatusOr<Step> Attachments::Receive(const v1::ReduceStreamRequest&,
                                                   const proto::Payloads&);
template absl::StatusOr<Step> Attachments::Receive(const v1::ComputeRequest&,
                                                   const proto::Payloads&);
template absl::StatusOr<Step> Attachments::Receive(const v1::SaveRequest&, const proto::Payloads&);

absl::Status Attachments::HandTo(Opener& opener) {
  has_header_ = true;
  TENFOLD_RETURN_IF_ERROR(FinishLatest());
  for (const auto& [handle, tensor] : tensors_) {
    opener.Attach(handle, {.array = tensor.view, .logical_type = tensor.type});
  }
  return absl::OkStatus();
}

absl::Status Attachments::FinishLatest() {
  if (!upload_) return absl::OkStatus();
  TENFOLD_ASSIGN_OR_RETURN(latest_->view.bytes, upload_->Finish());
  upload_.reset();
  return absl::OkStatus();
}

}  // namespace tenfold::server
