// What there is to say about a call once it has ended: all that metrics and logs are made from.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "server/admission/options.h"
#include "server/methods/handler.h"

namespace tenfold::server {

// What metrics and logs call the method of every HTTP request.
inline constexpr std::string_view kHttpMethodName = "Http";

struct CallRecord {
  // These two need a caller. The text is the figures so far, in the form that the caller gets.
  [[nodiscard]] std::string caller_name() const;
  [[nodiscard]] std::string UsageText() const;

  std::string request_id;
  // The program's own constants, never a caller's text.
  std::string_view method = "unknown";
  std::string_view op = "none";
  std::string_view dtype = "none";

  absl::Status status;
  std::string peer;
  std::shared_ptr<const Caller> caller;  // Null for health, and if its credentials were refused.
  std::string trace_id;                  // Both are from its `traceparent`, or empty.
  std::string parent_span_id;
  bool is_sampled = false;  // Whether the caller records that trace.
  int64_t received_bytes = 0;
  int64_t sent_bytes = 0;
  Clock::time_point start = Clock::now();
  Clock::duration total = {};
  Clock::duration queued = {};  // Waiting for memory, for its caller's quota, or for a thread.
  bool met_quota = false;
  Work work;
};

}  // namespace tenfold::server
