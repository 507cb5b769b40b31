#include "tenfold/proto/status.h"

#include <algorithm>
#include <string>

#include "tenfold/proto/tensor.h"

namespace tenfold::proto {
namespace {

constexpr char kBadRequestUrl[] = "type.googleapis.com/google.rpc.BadRequest";
constexpr char kRetryInfoUrl[] = "type.googleapis.com/google.rpc.RetryInfo";

// The text travels three times, once percent-encoded at up to three times its size.
constexpr size_t kMaxMessageBytes = 900;
constexpr int64_t kMaxRetrySeconds = 3600;

std::string Shortened(std::string text) {
  if (text.size() <= kMaxMessageBytes) return text;
  size_t end = kMaxMessageBytes;
  while (end > 0 && (text[end] & 0xc0) == 0x80) --end;  // Not inside a UTF-8 character.
  text.resize(end);
  return text + "...";
}

// Takes "<field>: " off the front of a FieldError's message.
std::optional<std::string> CauseOf(const std::string& message, const std::string& field) {
  if (!message.starts_with(field + ": ")) return std::nullopt;
  return message.substr(field.size() + 2);
}

void Pack(const char* url, const google::protobuf::Message& detail, v1::ErrorStatus& error,
          Payloads* payloads) {
  v1::ErrorStatus::Detail& packed = *error.add_details();
  packed.set_type_url(url);
  packed.set_value(*EncodeBytes(ShareText(detail.SerializeAsString()), payloads));
}

bool Unpack(const char* url, const v1::ErrorStatus& error, const Payloads* payloads,
            google::protobuf::Message& detail) {
  return std::ranges::any_of(error.details(), [&](const v1::ErrorStatus::Detail& packed) {
    if (packed.type_url() != url) return false;
    const SharedBytes bytes = DecodeBytes(packed.value(), payloads);
    std::string value(bytes->size(), '\0');
    return bytes->CopyTo(0, std::as_writable_bytes(std::span(value))).ok() &&
           detail.ParseFromString(value);
  });
}

}  // namespace

v1::ErrorStatus EncodeStatus(const absl::Status& status, Payloads* payloads) {
  v1::ErrorStatus error;
  error.set_code(static_cast<int>(status.code()));
  error.set_message(Shortened(std::string(status.message())));
  if (const std::optional<std::string> field = FieldOf(status)) {
    v1::BadRequest detail;
    v1::BadRequest::FieldViolation& violation = *detail.add_field_violations();
    violation.set_field(Shortened(*field));
    violation.set_description(CauseOf(error.message(), *field).value_or(error.message()));
    Pack(kBadRequestUrl, detail, error, payloads);
  }
  if (const auto delay = RetryDelayOf(status)) {
    v1::RetryInfo detail;
    detail.mutable_retry_delay()->set_seconds(delay->count() / 1000);
    detail.mutable_retry_delay()->set_nanos(static_cast<int>(delay->count() % 1000 * 1'000'000));
    Pack(kRetryInfoUrl, detail, error, payloads);
  }
  return error;
}

absl::Status DecodeStatus(const v1::ErrorStatus& error, const Payloads* payloads) {
  const auto code = static_cast<absl::StatusCode>(error.code());
  absl::Status result(code, error.message());
  if (result.ok()) return result;

  if (v1::BadRequest bad;
      Unpack(kBadRequestUrl, error, payloads, bad) && !bad.field_violations().empty()) {
    const std::string& field = bad.field_violations(0).field();
    if (const auto cause = CauseOf(error.message(), field)) {
      result = FieldError(code, field, *cause);
    }
  }
  if (v1::RetryInfo retry; Unpack(kRetryInfoUrl, error, payloads, retry)) {
    const int64_t seconds = std::clamp<int64_t>(retry.retry_delay().seconds(), 0, kMaxRetrySeconds);
    const std::chrono::milliseconds delay(seconds * 1000 + retry.retry_delay().nanos() / 1'000'000);
    result = WithRetryDelay(std::move(result), delay);
  }
  return result;
}

}  // namespace tenfold::proto
