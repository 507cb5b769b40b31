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

ReadCharge::ReadCharge(const Limits& limits, const Method& method, std::optional<int64_t> promised)
    : unary_(method.kind == MethodKind::kUnary),
      takes_tensors_(method.takes_tensors),
      anonymous_(!method.needs_credentials),
      promised_(promised.has_value()),
      window_(limits.receive_window_bytes) {
  int64_t assumed = unary_ ? limits.max_message_bytes : kUsualPieceBytes;
  if (!takes_tensors_) assumed = kUsualQueryBytes;
  // A caller with no credentials may not set aside more than a query needs.
  const int64_t most = method.needs_credentials ? limits.max_message_bytes : kUsualQueryBytes;
  expected_ = std::min(promised.value_or(assumed), most);
  // Senders cut long streams into large pieces, so one that promises small ones is probably short.
  is_short_ = !unary_ && takes_tensors_ && promised_ && expected_ <= kMaxShortPieceBytes;
}

int64_t ReadCharge::read_ahead_bytes() const {
  return takes_tensors_ && !is_short_ ? kStreamWindowBytes : 1;
}

int64_t ReadCharge::bytes() const {
  if (unary_) return kCallOverheadBytes + expected_;
  return kCallOverheadBytes + (is_short_ ? short_stream_bytes() : long_stream_bytes());
}

// One message is being read while the end of an earlier one is still in use.
int64_t ReadCharge::long_stream_bytes() const {
  return 2 * expected_ + (takes_tensors_ ? kStreamWindowBytes + window_ : 0);
}

int64_t ReadCharge::owed_bytes() const {
  const bool has_outgrown = is_short_ && received_ > short_stream_bytes();
  return has_outgrown ? long_stream_bytes() - short_stream_bytes() : 0;
}

absl::Status ReadCharge::Settle(int64_t message_bytes, MemoryAccount& account) {
  received_ += message_bytes;
  if (message_bytes <= expected_) {
    if (unary_) account.ShrinkTo(kCallOverheadBytes + message_bytes);
    return absl::OkStatus();
  }
  if (anonymous_ && message_bytes > kUsualQueryBytes) {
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
  const int64_t before = bytes();
  expected_ = message_bytes;
  return account.GrowNow(bytes() - before);
}

}  // namespace tenfold::server
