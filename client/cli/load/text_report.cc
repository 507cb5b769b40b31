#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/load/report.h"
#include "client/cli/terminal.h"

namespace tenfold::cli {
namespace {

std::string Counted(int count, const char* noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

std::string QuantileLine(const Histogram& latency) {
  if (latency.count() == 0) return "  no call ended OK";
  std::string text;
  for (const auto& [name, fraction] : kQuantiles) {
    absl::StrAppend(&text, "  ", name, " ", FormatLatency(latency.Quantile(fraction)));
  }
  return text;
}

std::string Bars(const Histogram& latency) {
  constexpr int64_t kWidth = 44;
  const std::vector<Histogram::Bin> bins = latency.Bins(12);
  std::string text;
  for (const Histogram::Bin& bin : bins) {
    const int64_t tallest = std::ranges::max(bins, {}, &Histogram::Bin::count).count;
    const std::string bar((bin.count * kWidth + tallest - 1) / tallest, '#');
    absl::StrAppendFormat(&text, "  %8s to %-8s %9d%s\n", FormatLatency(bin.from),
                          FormatLatency(bin.to), bin.count, bar.empty() ? "" : " " + bar);
  }
  return text;
}

}  // namespace

std::string DescribeLoad(const LoadConfig& config) {
  const int pools = config.replay_order.empty() ? static_cast<int>(config.workloads.size()) : 1;
  return absl::StrCat(
      config.rate ? absl::StrCat("open loop at ", *config.rate, " calls/s") : "closed loop", ", ",
      Counted(config.concurrency, "caller"), ", ",
      config.fresh_connections ? "a connection for each call"
                               : Counted(config.connections * pools, "connection"));
}

std::string DescribeRun(const LoadResult& result) {
  return absl::StrCat(result.date, ", tenfold " TENFOLD_VERSION ", server ",
                      result.server_version.empty() ? "unknown" : Printable(result.server_version));
}

std::string ProgressText(const LoadConfig& config, const LoadResult& so_far) {
  if (so_far.elapsed < Seconds(0)) return "warming up";
  const Tally& total = so_far.total;
  return absl::StrFormat("%.0f/%g s  %.0f calls/s  %.2f GB/s  p99 %s  %d failed  %d wrong",
                         so_far.elapsed.count(), config.duration.count(),
                         so_far.CallsPerSecond(total), so_far.GigabytesPerSecond(total),
                         total.ok() > 0 ? FormatLatency(total.latency.Quantile(0.99)) : "-",
                         total.calls - total.ok(), so_far.wrong_results);
}

std::string TextReport(const std::string& target, const LoadConfig& config,
                       const LoadResult& result) {
  std::string text =
      absl::StrFormat("%s: %s, %.1f s\n", target, DescribeLoad(config), result.elapsed.count());
  absl::StrAppend(&text, "run         ", DescribeRun(result), "\ncommand     ",
                  Printable(config.command), "\n");
  for (size_t i = 0; i < config.workloads.size(); ++i) {
    absl::StrAppend(&text, "workload    ", config.workloads[i].ToString(), "\n");
    if (config.workloads.size() == 1) break;
    const Tally& tally = result.workloads[i];
    absl::StrAppendFormat(&text, "            %d of %d calls OK, %.1f calls/s\n          %s\n",
                          tally.ok(), tally.calls, result.CallsPerSecond(tally),
                          QuantileLine(tally.latency));
  }
  absl::StrAppendFormat(&text, "throughput  %.1f calls/s, %.3f GB/s\n",
                        result.CallsPerSecond(result.total),
                        result.GigabytesPerSecond(result.total));
  absl::StrAppendFormat(&text,
                        "calls       %d, with %d wrong results and an error rate of %.3g%%\n",
                        result.total.calls, result.wrong_results, 100 * result.ErrorRate());
  for (const auto& [code, count] : result.total.status) {
    const auto error = result.first_errors.find(code);
    absl::StrAppendFormat(
        &text, "  %9d %s%s\n", count, code,
        error == result.first_errors.end() ? "" : ": " + Printable(error->second));
  }
  if (result.unsent > 0) {
    absl::StrAppendFormat(&text, "  %9d more were due but never sent: every caller was busy\n",
                          result.unsent);
  }
  absl::StrAppend(&text, "latency   ", QuantileLine(result.total.latency), "\n",
                  Bars(result.total.latency));
  const Verdict verdict = result.Judge(config);
  return absl::StrCat(text, "verdict     ", verdict.word, ": ", verdict.reason, "\n");
}

}  // namespace tenfold::cli
