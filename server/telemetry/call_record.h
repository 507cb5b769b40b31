// What there is to say about a call once it has ended: all that metrics and logs are made from.
#pragma once

#include <string>
#include <string_view>

#include "server/admission/options.h"

namespace tenfold::server {

struct CallRecord {
  std::string request_id;
  // The program's own constants, never a caller's text.
  std::string_view method = "unknown";
  std::string_view op = "none";
  std::string_view dtype = "none";

  absl::Status status;
  std::string peer;
  int64_t received_bytes = 0;
  int64_t sent_bytes = 0;
  Clock::time_point start = Clock::now();
  Clock::duration total = {};
  Clock::duration queued = {};
  Clock::duration compute = {};
};

}  // namespace tenfold::server
