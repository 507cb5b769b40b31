// Settings for a Client, and for one of its calls. Plain values.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>

namespace tenfold {

// The target that runs calls in this process. The program must link tenfold::embedded_client.
inline constexpr char kEmbedded[] = "embedded";

// Paths of PEM files. They are read again every second, for the connections made after that.
struct TlsOptions {
  std::string ca_file;    // Empty: the system's roots.
  std::string cert_file;  // With key_file, for mutual TLS.
  std::string key_file;
  std::string server_name;  // The name to verify, if it is not the target's host.
};

struct ClientOptions {
  std::optional<TlsOptions> tls;
  std::string token;
  // Lets the token travel without TLS to a target that is not loopback.
  bool allow_insecure_token = false;
  // Tries again when a replica is unavailable, and when a busy server says how long to wait.
  bool retry = true;
  // How many times one call is sent to a busy server.
  int max_attempts = 20;
  // How many asynchronous calls run at once. Others wait their turn.
  int async_threads = 16;
  // How many threads an embedded engine computes on; 0 is one for each CPU.
  int engine_threads = 0;
};

enum class Transport : uint8_t { kAuto, kUnary, kStream };

// The server's figures for one request, as its log has them.
struct CallUsage {
  std::string request_id;
  std::string caller;
  double total_ms = 0;    // Until the server began to send its last message.
  double queued_ms = 0;   // Waiting for memory, for the caller's own limits, or for a thread.
  double storage_ms = 0;  // Waiting for storage, with nothing to compute meanwhile.
  double compute_ms = 0;
  int64_t storage_requests = 0;
  int64_t storage_bytes = 0;
  int64_t received_bytes = 0;
  int64_t sent_bytes = 0;
};

struct CallOptions {
  // For the whole call, with its retries and any wait for an asynchronous thread.
  std::optional<std::chrono::nanoseconds> timeout;
  // A stop request ends the call with CANCELLED.
  std::stop_token stop;
  // Runs on the call's thread after each piece of a streamed upload. A retry starts again from 0.
  std::function<void(int64_t sent_bytes, int64_t total_bytes)> progress;
  // How a reduction travels to a server.
  Transport transport = Transport::kAuto;
  // Hears how far the engine has read in a long reduction or batch. Embedded, it may run on
  // several threads at once.
  std::function<void(int64_t elements_done, int64_t elements)> work_progress;
  // A W3C Trace Context header, whose IDs go into the server's log.
  std::string traceparent;
  // Runs on the call's thread for each request that it makes of a server, failed ones and retries
  // included. An embedded call makes none.
  std::function<void(const CallUsage&)> on_usage;
};

}  // namespace tenfold
