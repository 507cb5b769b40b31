#include "server/admission/options.h"

#include <unistd.h>

#include <algorithm>
#include <limits>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "server/methods/machine.h"

namespace tenfold::server {
namespace {

constexpr int64_t kMinMemoryBytes = 64 * kMiB;
constexpr int64_t kMaxMemoryBytes = int64_t{1} << 50;  // Sums of sizes are then far from overflow.
constexpr int64_t kMaxGrpcMessageBytes = std::numeric_limits<int32_t>::max();

absl::Status Settle(const char* flag, int64_t& value, int64_t automatic, int64_t least,
                    int64_t most) {
  if (value == kAutomatic) value = std::clamp(automatic, least, most);
  if (value >= least && value <= most) return absl::OkStatus();
  return InvalidField(flag, absl::StrCat(value, " is out of range; with the other limits as they ",
                                         "are, it must be from ", least, " to ", most));
}

}  // namespace

std::optional<int64_t> ParseSize(const std::string& text) {
  static const std::map<std::string, double> kUnits = {
      {"", 1},        {"k", 1e3},     {"m", 1e6},     {"g", 1e9},    {"t", 1e12},
      {"ki", 0x1p10}, {"mi", 0x1p20}, {"gi", 0x1p30}, {"ti", 0x1p40}};
  const size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  std::string name = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text.substr(digits)));
  if (name.ends_with('b')) name.pop_back();
  const auto unit = kUnits.find(name);
  double number = 0;
  if (unit == kUnits.end() || !absl::SimpleAtod(text.substr(0, digits), &number) ||
      number * unit->second >= 0x1p62) {
    return std::nullopt;
  }
  return static_cast<int64_t>(number * unit->second);
}

absl::StatusOr<Limits> Resolve(Limits limits) {
  TENFOLD_RETURN_IF_ERROR(Settle("--memory-limit", limits.memory_bytes, DefaultMemoryLimit(),
                                 kMinMemoryBytes, kMaxMemoryBytes));
  const int64_t memory = limits.memory_bytes;
  TENFOLD_RETURN_IF_ERROR(Settle("--max-message-size", limits.max_message_bytes, 64 * kMiB, kKiB,
                                 std::min(memory / 4, kMaxGrpcMessageBytes)));
  TENFOLD_RETURN_IF_ERROR(Settle("--max-metadata-size", limits.max_metadata_bytes, kMiB, kKiB,
                                 std::min(memory / 256, kMaxGrpcMessageBytes / 4)));
  TENFOLD_RETURN_IF_ERROR(
      Settle("--max-result-size", limits.max_result_bytes, memory / 4, 1, memory));
  TENFOLD_RETURN_IF_ERROR(Settle("--receive-window", limits.receive_window_bytes,
                                 std::min(memory / 2048, 4 * kMiB), 64 * kKiB,
                                 std::min(memory / 8, 256 * kMiB)));
  TENFOLD_RETURN_IF_ERROR(
      Settle("--min-upload-rate", limits.min_upload_bytes_per_second, 1, 1, kMaxMemoryBytes));
  const int64_t windows = memory / limits.receive_window_bytes;
  TENFOLD_RETURN_IF_ERROR(
      Settle("--max-queued-calls", limits.max_queued_calls, windows / 8, 0, windows / 4));
  TENFOLD_RETURN_IF_ERROR(Settle("--max-queued-small-calls", limits.max_queued_small_calls,
                                 windows / 32, 0,
                                 windows / 32 + windows / 4 - limits.max_queued_calls));
  // A full store must leave room to admit a call with the largest message.
  const int64_t most_stored = limits.main_pool_bytes() - limits.growth_headroom_bytes() -
                              limits.max_message_bytes - kCallOverheadBytes;
  TENFOLD_RETURN_IF_ERROR(Settle("--store-limit", limits.store_bytes, memory / 2, 0, most_stored));
  TENFOLD_RETURN_IF_ERROR(Settle("--cache-size", limits.cache_bytes, memory / 2, 0, memory));
  if (limits.cache_bytes == 0 && !limits.cache_directory.empty()) {
    return InvalidField("--cache-dir",
                        "its entries pass through memory, so --cache-size cannot be 0");
  }
  // Each takes a descriptor, and so do files and the connections that are about to be closed.
  TENFOLD_RETURN_IF_ERROR(
      Settle("--max-connections", limits.max_connections, 4096, 1, sysconf(_SC_OPEN_MAX) / 2));
  return limits;
}

}  // namespace tenfold::server
