#include "client/cli/load/tally.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace tenfold::cli {
namespace {

constexpr double kBucketsPerOctave = 64;

Seconds StartOf(int bucket) { return Seconds(std::exp2(bucket / kBucketsPerOctave)); }

}  // namespace

void Histogram::Add(Seconds latency) {
  const double octaves = std::log2(std::max(latency.count(), 1e-9));
  ++buckets_[static_cast<int>(std::floor(octaves * kBucketsPerOctave))];
  ++count_;
  greatest_ = std::max(greatest_, latency);
}

Seconds Histogram::Quantile(double fraction) const {
  int64_t seen = 0;
  for (const auto& [bucket, count] : buckets_) {
    seen += count;
    if (static_cast<double>(seen) / static_cast<double>(count_) >= fraction) {
      return std::min(StartOf(bucket + 1), greatest_);
    }
  }
  return greatest_;
}

std::vector<Histogram::Bin> Histogram::Bins(int max_bins) const {
  if (buckets_.empty()) return {};
  const int first = buckets_.begin()->first;
  const int last = buckets_.rbegin()->first;
  const int width = (last - first) / max_bins + 1;
  std::vector<Bin> bins;
  for (int i = first; i <= last; i += width) bins.push_back({StartOf(i), StartOf(i + width)});
  for (const auto& [bucket, count] : buckets_) bins[(bucket - first) / width].count += count;
  return bins;
}

void Tally::Add(absl::StatusCode code, int64_t input_bytes, Seconds call_latency) {
  ++calls;
  ++status[absl::StatusCodeToString(code)];
  if (code != absl::StatusCode::kOk) return;
  bytes += input_bytes;
  latency.Add(call_latency);
}

double LoadResult::CallsPerSecond(const Tally& tally) const {
  return tally.ok() == 0 ? 0 : static_cast<double>(tally.ok()) / elapsed.count();
}

double LoadResult::GigabytesPerSecond(const Tally& tally) const {
  return tally.ok() == 0 ? 0 : static_cast<double>(tally.bytes) / 1e9 / elapsed.count();
}

double LoadResult::ErrorRate() const {
  const int64_t due = total.calls + unsent;
  return due == 0 ? 0 : static_cast<double>(due - total.ok()) / static_cast<double>(due);
}

std::vector<std::string> LoadResult::Failures(const LoadConfig& config) const {
  std::vector<std::string> failures;
  if (wrong_results > 0)
    failures.push_back(absl::StrFormat("%d results were wrong", wrong_results));
  if (total.ok() == 0) {
    failures.emplace_back("no call ended OK");
  } else if (config.max_p99) {
    // A call that timed out or was never sent ranks behind all that were answered.
    const auto expired = total.status.find("DEADLINE_EXCEEDED");
    const int64_t unanswered = unsent + (expired == total.status.end() ? 0 : expired->second);
    const double fraction =
        0.99 * (1 + static_cast<double>(unanswered) / static_cast<double>(total.ok()));
    if (fraction > 1) {
      failures.emplace_back("p99 has no bound: over 1% of the calls timed out or were never sent");
    } else if (const Seconds p99 = total.latency.Quantile(fraction); p99 > *config.max_p99) {
      failures.push_back(absl::StrFormat("p99 is %s, over the limit of %s", FormatLatency(p99),
                                         FormatLatency(*config.max_p99)));
    }
  }
  for (size_t i = 0; total.ok() > 0 && i < workloads.size(); ++i) {
    const Tally& part = workloads[i];
    const bool gave_up = config.workloads[i].has_own_timeout && part.status.size() == 1 &&
                         part.status.contains("DEADLINE_EXCEEDED");
    if (part.calls == 0 || part.ok() > 0 || gave_up) continue;
    failures.push_back(
        absl::StrFormat("none of the %d calls of workload %d ended OK", part.calls, i + 1));
  }
  if (config.max_error_rate && ErrorRate() > *config.max_error_rate) {
    failures.push_back(absl::StrFormat("the error rate is %.3g%%, over the limit of %.3g%%",
                                       100 * ErrorRate(), 100 * *config.max_error_rate));
  }
  return failures;
}

Verdict LoadResult::Judge(const LoadConfig& config) const {
  const std::vector<std::string> failures = Failures(config);
  if (!failures.empty()) return {"Failed", absl::StrJoin(failures, "; ")};
  const int64_t due = total.calls + unsent;
  const bool is_replay = !config.replay_order.empty();
  const char* answer = is_replay ? "the first answer to their query" : "their known answer";
  std::string reason = total.ok() == due
                           ? absl::StrFormat("all %d calls gave %s", due, answer)
                           : absl::StrFormat("%d of %d calls gave %s, and the others gave none",
                                             total.ok(), due, answer);
  if (const auto idle = std::ranges::count(workloads, 0, &Tally::calls); is_replay && idle > 0) {
    absl::StrAppendFormat(&reason, "; %d of the %d queries were not measured", idle,
                          workloads.size());
    return {"Partial", reason};
  }
  if (total.ok() == due) return {"Passed", reason};
  for (size_t i = 0; i < workloads.size(); ++i) {
    if (workloads[i].ok() == 0) absl::StrAppendFormat(&reason, "; workload %d is unchecked", i + 1);
  }
  return {"Partial", reason};
}

std::string FormatLatency(Seconds latency) {
  const double seconds = latency.count();
  if (seconds < 999.5e-6) return absl::StrFormat("%.3g us", seconds * 1e6);
  if (seconds < 999.5e-3) return absl::StrFormat("%.3g ms", seconds * 1e3);
  return absl::StrFormat("%.3g s", seconds);
}

}  // namespace tenfold::cli
