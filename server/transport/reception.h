// What is done for every call, whatever protocol brings it: it is named, its caller is identified,
// and at its end it goes into the metrics and the log. It knows none of gRPC's types. Thread-safe.
//
// In between, a transport gives the record's caller to a MemoryAccount and a CallScope, and so the
// call is admitted, limited and confined as any other of that caller's.
#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "server/access/tokens.h"
#include "server/telemetry/metrics.h"

namespace tenfold::server {

// The value of a request's header, by its name in lower case.
using Headers = absl::FunctionRef<std::optional<std::string>(const char* name)>;

class Reception {
 public:
  // The arguments must outlive it. `tokens` is null if none is needed.
  Reception(const Backend& backend, Metrics& metrics, const Tokens* tokens, bool needs_certificate);

  // End must follow. `method` is one that the metrics know.
  CallRecord Begin(std::string_view method, std::string peer, Headers headers);

  // UNAUTHENTICATED, or else it sets the record's caller. `has_certificate` says whether the
  // connection showed one that the handshake accepted.
  absl::Status Identify(Headers headers, absl::FunctionRef<bool()> has_certificate,
                        CallRecord& record) const;

  // A routine call is logged only at `debug`, however it ended.
  void End(const CallRecord& record, bool is_routine);

 private:
  const Backend& backend_;
  Metrics& metrics_;
  const Tokens* const tokens_;
  const bool needs_certificate_;
  const std::string id_prefix_ = RandomHex(4) + "-";
  std::atomic<uint64_t> next_id_ = 1;
};

}  // namespace tenfold::server
