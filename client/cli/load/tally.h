// What a load test measured. Plain values, whose size does not grow with the number of calls.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "client/cli/load/config.h"

namespace tenfold::cli {

// Latencies, in buckets about 1% wide.
class Histogram {
 public:
  struct Bin {
    Seconds from;
    Seconds to;
    int64_t count = 0;
  };

  void Add(Seconds latency);

  [[nodiscard]] int64_t count() const { return count_; }
  // Never below the true quantile. Precondition: there is a latency.
  [[nodiscard]] Seconds Quantile(double fraction) const;
  // At most `max_bins`, of equal width on a log scale, from the least latency to the greatest.
  [[nodiscard]] std::vector<Bin> Bins(int max_bins) const;

 private:
  std::map<int, int64_t> buckets_;
  int64_t count_ = 0;
  Seconds greatest_{0};
};

struct NamedQuantile {
  const char* name;
  double fraction;
};
inline constexpr std::array<NamedQuantile, 6> kQuantiles = {
    {{"p50", 0.5}, {"p90", 0.9}, {"p95", 0.95}, {"p99", 0.99}, {"p99.9", 0.999}, {"max", 1}}};

struct Tally {
  int64_t calls = 0;
  std::map<std::string, int64_t> status;  // By gRPC code name.
  int64_t bytes = 0;                      // The input of the calls that ended OK.
  Histogram latency;                      // Of the calls that ended OK.

  void Add(absl::StatusCode code, int64_t input_bytes, Seconds call_latency);
  [[nodiscard]] int64_t ok() const { return latency.count(); }
};

struct Verdict {
  const char* word;  // "Passed" only if every call ended OK; otherwise "Partial" or "Failed".
  std::string reason;
};

struct LoadResult {
  std::string date;  // When the run began, in RFC 3339 and UTC.
  std::string server_version;
  Seconds elapsed{0};  // From the end of the warm-up to the end of the last call.
  Tally total;
  std::vector<Tally> workloads;
  Seconds interval{1};
  std::vector<Tally> timeline;  // By when the calls ended, over the configured duration.
  int64_t wrong_results = 0;    // The warm-up's too.
  int64_t unsent = 0;           // Open-loop calls that were due, but found no free caller in time.
  std::map<std::string, std::string> first_errors;  // By gRPC code name.

  [[nodiscard]] double CallsPerSecond(const Tally& tally) const;
  [[nodiscard]] double GigabytesPerSecond(const Tally& tally) const;
  [[nodiscard]] double ErrorRate() const;
  // Why the run fails, if it does.
  [[nodiscard]] std::vector<std::string> Failures(const LoadConfig& config) const;
  [[nodiscard]] Verdict Judge(const LoadConfig& config) const;
};

// Three significant digits: "412 us", "1.25 ms", "30 s".
std::string FormatLatency(Seconds latency);

}  // namespace tenfold::cli
