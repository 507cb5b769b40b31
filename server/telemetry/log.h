// The log: one JSON object a line, on stderr. Nothing is logged before StartLogging. Thread-safe.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "server/telemetry/call_record.h"

namespace tenfold::server {

enum class LogLevel : uint8_t { kDebug, kInfo, kWarning, kError };

struct LogField {
  const char* name;
  std::variant<std::string, int64_t, double, bool, std::vector<std::string>> value;
};

// Logs from `level` ("debug", "info", "warning" or "error") up, gRPC's and protobuf's own messages
// included. A thread of its own does the writing, and drops the oldest lines if stderr falls
// behind, so that no call ever waits for it. Call it once, before any other thread starts.
void StartLogging(const std::string& level);

// Text may be anything: it is escaped, and cut short if long.
void Log(LogLevel level, const char* event, const std::vector<LogField>& fields = {});

// At `debug` if `is_routine`, or if it succeeded quickly and named no file or sampled trace.
// Otherwise at `info`.
void LogCall(const CallRecord& record, bool is_routine);

}  // namespace tenfold::server
