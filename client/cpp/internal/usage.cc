#include "client/cpp/internal/usage.h"

#include <map>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace tenfold::client_internal {

CallUsage ParseUsage(std::string request_id, const std::string& trailer) {
  std::map<std::string, std::string> figures = absl::StrSplit(trailer, absl::ByAnyChar(",="));
  const auto milliseconds = [&](const char* name) {
    double value = 0;
    return absl::SimpleAtod(figures[name], &value) ? value : 0;
  };
  const auto count = [&](const char* name) {
    int64_t value = 0;
    return absl::SimpleAtoi(figures[name], &value) ? value : 0;
  };
  return {.request_id = std::move(request_id),
          .caller = figures["caller"],
          .total_ms = milliseconds("total_ms"),
          .queued_ms = milliseconds("queued_ms"),
          .storage_ms = milliseconds("storage_ms"),
          .compute_ms = milliseconds("compute_ms"),
          .storage_requests = count("storage_requests"),
          .storage_bytes = count("storage_bytes"),
          .received_bytes = count("received_bytes"),
          .sent_bytes = count("sent_bytes")};
}

}  // namespace tenfold::client_internal
