// Everything that an operator can set, as plain values. docs/operations.md describes each.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "server/store/units.h"
#include "tenfold/core/plan/cost.h"

namespace tenfold::server {

// A limit that follows the memory limit, or the machine.
inline constexpr int64_t kAutomatic = -1;

// What every call is charged for its own bookkeeping and gRPC's.
inline constexpr int64_t kCallOverheadBytes = 32 * kKiB;

inline double Seconds(Clock::duration time) { return std::chrono::duration<double>(time).count(); }

// "64MiB", "1.5 GiB", "2GB", "512Mi" or a plain number.
std::optional<int64_t> ParseSize(const std::string& text);

struct Limits {
  int64_t memory_bytes = kAutomatic;
  int64_t max_message_bytes = kAutomatic;
  int64_t max_metadata_bytes = kAutomatic;
  int64_t max_result_bytes = kAutomatic;
  int64_t max_expanded_elements = CostLimits().max_expanded_elements;
  int64_t max_elements = int64_t{1} << 42;
  int64_t store_bytes = kAutomatic;
  int64_t receive_window_bytes = kAutomatic;
  int64_t max_queued_calls = kAutomatic;
  int64_t max_queued_small_calls = kAutomatic;
  int64_t max_connections = kAutomatic;
  int64_t max_health_calls = 1024;
  int64_t min_upload_bytes_per_second = 64 * kKiB;
  std::string spill_directory;  // Empty if nothing may be spilled.
  int64_t cache_bytes = kAutomatic;
  std::string cache_directory;  // Empty if the cache is only in memory.
  int64_t cache_directory_bytes = int64_t{10} << 30;

  Duration queue_timeout = std::chrono::seconds(10);
  Duration upload_timeout = std::chrono::hours(1);
  Duration reply_timeout = std::chrono::hours(1);
  Duration connection_idle_timeout = std::chrono::minutes(10);
  Duration store_idle_timeout = std::chrono::minutes(10);
  Duration drain_timeout = std::chrono::seconds(25);
  Duration keepalive_interval = std::chrono::seconds(30);
  Duration keepalive_timeout = std::chrono::seconds(20);

  // How the memory limit is divided, once every value is resolved; budget.h says what for.
  [[nodiscard]] int64_t queue_bytes() const {
    return (max_queued_calls + max_queued_small_calls) * receive_window_bytes;
  }
  [[nodiscard]] int64_t reserve_bytes() const { return memory_bytes / 32 + max_message_bytes; }
  [[nodiscard]] int64_t main_pool_bytes() const {
    return memory_bytes - queue_bytes() - reserve_bytes();
  }
  // How many long steps may have begun. Each has a thread, whose stack and whatever it parses
  // before it is charged must fit beside the limit.
  [[nodiscard]] int max_bulk_steps(int threads) const {
    return std::max(8 * threads, static_cast<int>(std::min(memory_bytes / (8 * kMiB), kKiB)));
  }
  // The end of the main pool, which is kept for calls that are already running.
  [[nodiscard]] int64_t growth_headroom_bytes() const {
    return std::max(memory_bytes / 16, 10 * kMiB);
  }
};

// Replaces each kAutomatic, and refuses limits that cannot work together.
absl::StatusOr<Limits> Resolve(Limits limits);

struct Options {
  std::string listen = "127.0.0.1:50051";
  std::string metrics_listen = "127.0.0.1:9464";  // Or "off".
  std::string health_listen = "off";
  std::string http_listen = "off";
  std::vector<std::string> http_origins;
  std::vector<std::string> http_hosts;
  int threads = 0;  // 0 is one per CPU.
  std::string data_root;
  std::vector<std::string> mounts;  // Each is NAME=LOCATION, and its options.
  Duration mount_check_interval = std::chrono::seconds(30);
  Limits limits;

  std::string tls_cert;
  std::string tls_key;
  std::string tls_client_ca;
  std::string token_file;
  Duration reload_interval = std::chrono::seconds(2);
  bool insecure = false;

  std::string log_level = "info";
};

}  // namespace tenfold::server
