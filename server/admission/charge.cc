#include "server/admission/charge.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "tenfold/proto/metadata.h"

namespace tenfold::server {
namespace {

constexpr int64_t kUsualPieceBytes = 4 * kMiB;  // gRPC's default limit, which senders keep under.
constexpr int64_t kUsualQueryBytes = 16 * kKiB;
constexpr int64_t kMaxShortPieceBytes = 256 * kKiB;

}  // namespace

ReadCharge::ReadCharge(const Limits& limits, const Caller& caller, const Method& method,
                       std::optional<int64_t> promised)
    : method_(method), promised_(promised.has_value()), window_(limits.receive_window_bytes) {
  int64_t assumed =
      method.kind == MethodKind::kUnary ? caller.limits.max_message_bytes : kUsualPieceBytes;
  if (!method.takes_tensors) assumed = kUsualQueryBytes;
  // A caller with no credentials may not set aside more than a query needs.
  const int64_t most = method.needs_credentials ? limits.max_message_bytes : kUsualQueryBytes;
  expected_ = std::min(promised.value_or(assumed), most);
}

// Senders cut long streams into large pieces, so one that promises small ones is probably short.
bool ReadCharge::is_long() const {
  if (method_.kind == MethodKind::kUnary || !method_.takes_tensors) return false;
  return !promised_ || expected_ > kMaxShortPieceBytes ||
         received_ > 2 * expected_ + kSmallMessageBytes;
}

int64_t ReadCharge::bytes() const {
  if (method_.kind == MethodKind::kUnary) return kCallOverheadBytes + expected_;
  // One message is being read while the end of an earlier one is still in use.
  return kCallOverheadBytes + 2 * expected_ +
         (is_long() ? kStreamWindowBytes + window_ : kSmallMessageBytes);
}

absl::Status ReadCharge::Settle(int64_t message_bytes, MemoryAccount& account) {
  received_ += message_bytes;
  if (message_bytes <= expected_) {
    if (method_.kind == MethodKind::kUnary) account.Release(expected_ - message_bytes);
    return absl::OkStatus();
  }
  if (!method_.needs_credentials && message_bytes > kUsualQueryBytes) {
    return FieldError(absl::StatusCode::kResourceExhausted, "message",
                      absl::StrCat("it has ", message_bytes, " bytes; the limit for health is ",
                                   kUsualQueryBytes));
  }
  if (promised_) {
    return InvalidField(
        proto::kMessageBytesKey,
        absl::StrCat("a message has ", message_bytes,
                     " bytes, but the call's metadata promised at most ", expected_));
  }
  expected_ = message_bytes;
  const int64_t owed = owed_bytes();
  Paid(owed);
  return account.GrowNow(owed);  // The message is here already, so it cannot wait.
}

}  // namespace tenfold::server
