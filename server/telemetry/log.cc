#include "server/telemetry/log.h"

#include <spdlog/async.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <nlohmann/json.hpp>

// gRPC and protobuf log through Abseil wherever it has a logging library.
#if __has_include("absl/log/log_sink.h")
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log_sink.h"
#include "absl/log/log_sink_registry.h"
#else
#include <google/protobuf/stubs/logging.h>
#include <grpc/support/log.h>
#endif

namespace tenfold::server {
namespace {

constexpr size_t kMaxTextBytes = 1024;
constexpr size_t kQueuedLines = 4096;

// Never destroyed, because libraries' threads may log during exit.
spdlog::logger* logger = nullptr;

spdlog::level::level_enum SpdlogLevel(LogLevel level) {
  return static_cast<spdlog::level::level_enum>(spdlog::level::debug + static_cast<int>(level));
}

bool IsLogged(LogLevel level) {
  return logger != nullptr && logger->should_log(SpdlogLevel(level));
}

// An error about a request may quote the caller's data, or a result. Those that are only about the
// server, a connection or a place are listed, so that no new message can leak a value.
bool HoldsNoValues(const absl::Status& status) {
  return absl::IsCancelled(status) || absl::IsDeadlineExceeded(status) ||
         absl::IsUnavailable(status) || absl::IsUnauthenticated(status) ||
         absl::IsPermissionDenied(status) || absl::IsNotFound(status) ||
         absl::IsUnimplemented(status) || (absl::IsResourceExhausted(status) && !FieldOf(status));
}

double Milliseconds(Clock::duration duration) {
  return static_cast<double>(duration / std::chrono::microseconds(1)) / 1000;
}

void LogLibraryMessage(bool is_problem, std::string text) {
  Log(is_problem ? LogLevel::kWarning : LogLevel::kDebug, "library",
      {{"message", std::move(text)}});
}

#if __has_include("absl/log/log_sink.h")
class LibrarySink final : public absl::LogSink {
  void Send(const absl::LogEntry& entry) override {
    LogLibraryMessage(entry.log_severity() >= absl::LogSeverity::kWarning,
                      std::string(entry.text_message()));
  }
};

void CaptureLibraryMessages() {
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  absl::AddLogSink(new LibrarySink);
}
#else
void CaptureLibraryMessages() {
  gpr_set_log_function([](gpr_log_func_args* entry) {
    LogLibraryMessage(entry->severity == GPR_LOG_SEVERITY_ERROR, entry->message);
  });
  google::protobuf::SetLogHandler([](google::protobuf::LogLevel, const char*, int,
                                     const std::string& text) { LogLibraryMessage(true, text); });
}
#endif

}  // namespace

void StartLogging(const std::string& level) {
  // The pool's destructor writes what is left at exit.
  static const auto pool = std::make_shared<spdlog::details::thread_pool>(kQueuedLines, 1);
  static const auto* const owner = new std::shared_ptr(
      std::make_shared<spdlog::async_logger>("", std::make_shared<spdlog::sinks::stderr_sink_mt>(),
                                             pool, spdlog::async_overflow_policy::overrun_oldest));
  logger = owner->get();
  logger->set_pattern(R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l",%v)",
                      spdlog::pattern_time_type::utc);
  logger->set_level(spdlog::level::from_str(level));
  CaptureLibraryMessages();
}

void Log(LogLevel level, const char* event, const std::vector<LogField>& fields) {
  if (!IsLogged(level)) return;
  nlohmann::ordered_json line = {{"event", event}};
  for (const LogField& field : fields) {
    std::visit([&](const auto& value) { line[field.name] = value; }, field.value);
    const auto* text = std::get_if<std::string>(&field.value);
    if (text != nullptr && text->size() > kMaxTextBytes)
      line[field.name] = text->substr(0, kMaxTextBytes);
  }
  const std::string json =
      line.dump(-1, ' ', true, nlohmann::ordered_json::error_handler_t::replace);
  // The pattern has opened the object.
  logger->log(SpdlogLevel(level), spdlog::string_view_t(json.data() + 1, json.size() - 1));
}

void LogCall(const CallRecord& record, bool is_routine) {
  const absl::Status& status = record.status;
  const StorageUse& storage = record.work.storage;
  const bool notable = !is_routine && (!status.ok() || record.total >= std::chrono::seconds(1) ||
                                       !storage.sources.empty() || record.is_sampled);
  const LogLevel level = notable ? LogLevel::kInfo : LogLevel::kDebug;
  if (!IsLogged(level)) return;
  std::vector<LogField> fields = {{"request_id", record.request_id},
                                  {"method", std::string(record.method)},
                                  {"op", std::string(record.op)},
                                  {"dtype", std::string(record.dtype)},
                                  {"status", absl::StatusCodeToString(status.code())},
                                  {"received_bytes", record.received_bytes},
                                  {"sent_bytes", record.sent_bytes},
                                  {"total_ms", Milliseconds(record.total)},
                                  {"queued_ms", Milliseconds(record.queued)},
                                  {"storage_ms", Milliseconds(storage.waited)},
                                  {"compute_ms", Milliseconds(record.work.compute)},
                                  {"storage_requests", storage.requests},
                                  {"storage_bytes", storage.bytes},
                                  {"peer", record.peer}};
  if (record.caller != nullptr) fields.push_back({"caller", record.caller_name()});
  if (!storage.sources.empty()) fields.push_back({"sources", storage.sources});
  if (storage.has_more_sources) fields.push_back({"more_sources", true});
  if (!record.trace_id.empty()) {
    fields.push_back({"trace_id", record.trace_id});
    fields.push_back({"parent_span_id", record.parent_span_id});
  }
  if (const auto field = FieldOf(status)) fields.push_back({"field", *field});
  if (!status.ok() && (HoldsNoValues(status) || IsLogged(LogLevel::kDebug)))
    fields.push_back({"error", std::string(status.message())});
  Log(level, "call", fields);
}

}  // namespace tenfold::server
