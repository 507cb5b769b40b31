// Gathers the tensors that a ReduceStream, a Compute or a Save sends ahead of its header. One
// thread at a time may use it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "server/methods/opener.h"
#include "server/methods/typed_handler.h"
#include "server/methods/upload.h"

namespace tenfold::server {

class Attachments {
 public:
  // Whether the message starts or continues an attachment.
  template <typename Request>
  [[nodiscard]] bool Takes(const Request& request) const {
    return request.has_attachment() || (upload_ && !request.has_header());
  }

  // For such a message, which must last as long as the step.
  template <typename Request>
  absl::StatusOr<Step> Receive(const Request& request, const proto::Payloads& payloads);

  // For any other message of a Compute or a Save, which must be the one header and have no data.
  template <typename Request>
  absl::Status EndWithHeader(const Request& request, const proto::Payloads& payloads) {
    TENFOLD_RETURN_IF_ERROR(
        CheckHeaderPlace(request.has_header(), !std::exchange(has_header_, true)));
    if (payloads.Get(request.data())->size() == 0) return absl::OkStatus();
    return InvalidField("data", "only an attachment has it, in a message before the header's");
  }

  [[nodiscard]] bool has_header() const { return has_header_; }

  // Once the header has come: lets its operands name the attachments.
  absl::Status HandTo(Opener& opener);

 private:
  struct Attached {
    TensorView view;
    LogicalType type;
  };

  absl::Status FinishLatest();

  std::map<std::string, Attached> tensors_;
  Attached* latest_ = nullptr;
  std::optional<Upload> upload_;  // Of the latest.
  bool has_header_ = false;
};

}  // namespace tenfold::server
