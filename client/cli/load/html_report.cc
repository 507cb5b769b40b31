#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/html.h"
#include "client/cli/load/chart.h"
#include "client/cli/load/report.h"

namespace tenfold::cli {
namespace {

constexpr char kLoadStyle[] = R"(
.verdict { border-left: 4px solid #2e9e5b; background: #8881; padding: .5em .8em; }
.verdict.Partial { border-color: var(--amber); } .verdict.Failed { border-color: var(--red); }
.scroll { overflow-x: auto; } code { overflow-wrap: anywhere; }
.line { fill: none; stroke-width: 2; stroke-linecap: round; stroke-linejoin: round; }
.blue { stroke: var(--blue); } .amber { stroke: var(--amber); } .red { stroke: var(--red); }
)";

std::string QuantileText(const Tally& tally, double fraction) {
  return tally.ok() == 0 ? "-" : FormatLatency(tally.latency.Quantile(fraction));
}

std::string Figures(const LoadResult& result) {
  const Tally& total = result.total;
  return absl::StrFormat(
      R"(<div class="figures"><div><b>%.1f</b>calls/s</div><div><b>%.3f</b>GB/s</div>)"
      "<div><b>%s</b>p50</div><div><b>%s</b>p99</div><div><b>%.3g%%</b>error rate</div>"
      "<div><b>%d</b>wrong results</div></div>\n",
      result.CallsPerSecond(total), result.GigabytesPerSecond(total), QuantileText(total, 0.5),
      QuantileText(total, 0.99), 100 * result.ErrorRate(), result.wrong_results);
}

std::string Charts(const LoadResult& result) {
  Series ok{"OK", "blue"};
  Series failed{"failed", "red"};
  Series p50{"p50", "blue"};
  Series p99{"p99", "amber"};
  Series max{"max", "red"};
  for (const Tally& tally : result.timeline) {
    const auto quantile = [&](double fraction) {
      return tally.ok() == 0 ? NAN : tally.latency.Quantile(fraction).count();
    };
    ok.values.push_back(static_cast<double>(tally.ok()) / result.interval.count());
    failed.values.push_back(static_cast<double>(tally.calls - tally.ok()) /
                            result.interval.count());
    p50.values.push_back(quantile(0.5));
    p99.values.push_back(quantile(0.99));
    max.values.push_back(quantile(1));
  }
  // Refusals are quick, and on one scale they would flatten the line of completed calls.
  std::string html = absl::StrCat("<h2>Throughput, in calls a second</h2>\n",
                                  TimelineChart({ok}, result.interval, Unit::kCount));
  if (result.total.calls > result.total.ok()) {
    absl::StrAppend(&html, "\n<h2>Failures, in calls a second</h2>\n",
                    TimelineChart({failed}, result.interval, Unit::kCount));
  }
  return absl::StrCat(html, "\n<h2>Latency of the calls that ended OK</h2>\n",
                      TimelineChart({max, p99, p50}, result.interval, Unit::kSeconds),
                      "\n<h2>Calls by latency</h2>\n", HistogramChart(result.total.latency), "\n");
}

std::string WorkloadTable(const LoadConfig& config, const LoadResult& result) {
  std::string html = R"(<h2>Workloads</h2><div class="scroll"><table><tr><th class="text">Workload)"
                     "<th>Calls<th>OK/s";
  for (const NamedQuantile& quantile : kQuantiles) absl::StrAppend(&html, "<th>", quantile.name);
  for (size_t i = 0; i < config.workloads.size(); ++i) {
    const Tally& tally = result.workloads[i];
    absl::StrAppendFormat(&html, "\n<tr><td class=\"text\">%s<td>%d<td>%.1f",
                          Escaped(config.workloads[i].ToString()), tally.calls,
                          result.CallsPerSecond(tally));
    for (const NamedQuantile& quantile : kQuantiles) {
      absl::StrAppend(&html, "<td>", QuantileText(tally, quantile.fraction));
    }
  }
  return html + "</table></div>\n";
}

std::string StatusTable(const LoadResult& result) {
  std::string html = R"(<h2>Status</h2><div class="scroll"><table><tr><th class="text">Code)"
                     R"(<th>Calls<th class="text">First message)";
  const auto add_row = [&](const std::string& code, int64_t count, const std::string& message) {
    absl::StrAppendFormat(&html, "\n<tr><td class=\"text\">%s<td>%d<td class=\"text\">%s", code,
                          count, Escaped(message));
  };
  for (const auto& [code, count] : result.total.status) {
    add_row(code, count, result.first_errors.contains(code) ? result.first_errors.at(code) : "");
  }
  if (result.unsent > 0) add_row("never sent", result.unsent, "every caller was busy");
  return html + "</table></div>\n";
}

}  // namespace

std::string HtmlReport(const std::string& target, const LoadConfig& config,
                       const LoadResult& result) {
  const Verdict verdict = result.Judge(config);
  return absl::StrCat(PageStart("Tenfold load test", kLoadStyle),
                      absl::StrFormat("<p>%s: %s, %.1f s<br>%s<br><code>%s</code></p>\n",
                                      Escaped(target), DescribeLoad(config), result.elapsed.count(),
                                      Escaped(DescribeRun(result)), Escaped(config.command)),
                      absl::StrFormat("<p class=\"verdict %s\"><b>%s:</b> %s.</p>\n", verdict.word,
                                      verdict.word, verdict.reason),
                      Figures(result), Charts(result), WorkloadTable(config, result),
                      StatusTable(result), "</html>\n");
}

}  // namespace tenfold::cli
