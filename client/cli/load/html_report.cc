#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "client/cli/load/chart.h"
#include "client/cli/load/report.h"
#include "client/cli/terminal.h"

namespace tenfold::cli {
namespace {

constexpr char kHead[] = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Tenfold load test</title>
<style>
:root { color-scheme: light dark; --rule: #8884; --blue: #2f7bd9; --amber: #d98a00; --red: #d9453d; }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 920px; margin: 2em auto; padding: 0 1em; }
h1 { margin-bottom: 0; } h2 { font-size: 1.1em; margin: 1.8em 0 .4em; }
.verdict { border-left: 4px solid #2e9e5b; background: #8881; padding: .5em .8em; }
.verdict.failed { border-color: var(--red); }
.figures { display: flex; flex-wrap: wrap; gap: .7em; }
.figures div { flex: 1 1 7em; border: 1px solid var(--rule); border-radius: 6px; padding: .6em .8em; }
.figures b { display: block; font-size: 1.35em; white-space: nowrap; }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; width: 100%; font-size: .9em; }
th, td { border-bottom: 1px solid var(--rule); padding: .35em .5em; text-align: right; white-space: nowrap; }
.text { text-align: left; white-space: normal; }
svg text { font-size: 12px; fill: currentColor; }
.grid { stroke: var(--rule); } .bar { fill: var(--blue); }
.line { fill: none; stroke-width: 2; stroke-linecap: round; stroke-linejoin: round; }
.blue { stroke: var(--blue); } .amber { stroke: var(--amber); } .red { stroke: var(--red); }
</style>
<h1>Tenfold load test</h1>
)";

std::string Escaped(const std::string& text) {
  return absl::StrReplaceAll(Printable(text), {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}});
}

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
                          config.workloads[i].ToString(), tally.calls,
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
  const std::vector<std::string> failures = result.Failures(config);
  const std::string verdict =
      failures.empty()
          ? R"(<p class="verdict"><b>Passed.</b> Every reply matched its known answer.</p>)"
          : absl::StrCat(R"(<p class="verdict failed"><b>Failed:</b> )",
                         absl::StrJoin(failures, "; "), ".</p>");
  return absl::StrCat(kHead,
                      absl::StrFormat("<p>%s: %s, %.1f s</p>\n", Escaped(target),
                                      DescribeLoad(config), result.elapsed.count()),
                      verdict, "\n", Figures(result), Charts(result), WorkloadTable(config, result),
                      StatusTable(result), "</html>\n");
}

}  // namespace tenfold::cli
