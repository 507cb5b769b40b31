#include "server/telemetry/call_record.h"

#include "absl/strings/str_cat.h"
#include "server/access/grant.h"

namespace tenfold::server {
namespace {

// To the microsecond, with no arithmetic on floats: every call pays for this.
void AppendTime(const char* name, Clock::duration time, std::string& text) {
  const int64_t microseconds = time / std::chrono::microseconds(1);
  absl::StrAppend(&text, name, microseconds / 1000, ".",
                  absl::Dec(microseconds % 1000, absl::kZeroPad3));
}

}  // namespace

std::string CallRecord::caller_name() const {
  return caller->name.empty() ? kUnnamedCaller : caller->name;
}

std::string CallRecord::UsageText() const {
  std::string text;
  text.reserve(256);
  absl::StrAppend(&text, "caller=", caller_name());
  AppendTime(",total_ms=", Clock::now() - start, text);
  AppendTime(",queued_ms=", queued, text);
  AppendTime(",storage_ms=", work.storage.waited, text);
  AppendTime(",compute_ms=", work.compute, text);
  absl::StrAppend(&text, ",storage_requests=", work.storage.requests,
                  ",storage_bytes=", work.storage.bytes, ",received_bytes=", received_bytes,
                  ",sent_bytes=", sent_bytes);
  return text;
}

}  // namespace tenfold::server
