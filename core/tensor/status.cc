#include "tenfold/core/tensor/status.h"

#include "absl/strings/cord.h"
#include "absl/strings/escaping.h"

namespace tenfold {
namespace {

constexpr char kFieldPayload[] = "tenfold/field";

}  // namespace

absl::Status FieldError(absl::StatusCode code, std::string_view field, std::string_view cause) {
  absl::Status status(code, std::string(field).append(": ").append(cause));
  status.SetPayload(kFieldPayload, absl::Cord(absl::string_view(field.data(), field.size())));
  return status;
}

std::optional<std::string> FieldOf(const absl::Status& status) {
  const auto payload = status.GetPayload(kFieldPayload);
  if (!payload) return std::nullopt;
  return std::string(*payload);
}

std::string CauseOf(const absl::Status& status) {
  const std::optional<std::string> field = FieldOf(status);
  return std::string(status.message().substr(field ? field->size() + 2 : 0));
}

std::string Quoted(std::string_view text) {
  constexpr size_t kMaxBytes = 120;
  const std::string escaped = absl::CHexEscape(std::string(text.substr(0, kMaxBytes)));
  return "'" + escaped + (text.size() > kMaxBytes ? "...'" : "'");
}

}  // namespace tenfold
