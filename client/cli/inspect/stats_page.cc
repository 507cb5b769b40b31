#include "client/cli/inspect/stats_page.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "client/cli/html.h"
#include "client/cli/inspect/report_text.h"
#include "client/cli/inspect/scale_chart.h"

namespace tenfold::cli {
namespace {

constexpr char kStatsStyle[] = R"(
body { max-width: 1400px; } h1 { margin-bottom: .6em; font-size: 1.6em; }
td { font-variant-numeric: tabular-nums; } td.text { min-width: 9em; overflow-wrap: anywhere; } .dtype { text-align: left; }
th { position: sticky; top: 0; background: Canvas; }
th button { all: unset; cursor: pointer; } th button:focus-visible { outline: 2px solid var(--blue); }
th[aria-sort=ascending] button::after { content: " \25B4"; }
th[aria-sort=descending] button::after { content: " \25BE"; }
tr { scroll-margin-top: 3em; } tr.suspect { background: #d9453d14; } tr:target { background: #2f7bd930; }
td svg { display: block; width: 140px; height: 28px; margin-left: auto; }
.bad { color: var(--red); font-weight: bold; } .none, .note { opacity: .6; }
a { color: inherit; } .spread { fill: var(--blue); } .peak { fill: #8a8f98; } .wide { fill: var(--amber); }
.outlier { fill: var(--amber); stroke: var(--amber); } .broken { fill: var(--red); stroke: var(--red); }
.stem { opacity: .45; } svg .rank { fill: #fff; font-weight: bold; text-anchor: middle; }
#chart .hidden { opacity: .12; pointer-events: none; }
#suspects { margin: 0; overflow-wrap: anywhere; } #suspects a { font-weight: bold; }
#controls { display: flex; flex-wrap: wrap; gap: 1.2em; align-items: center; margin-bottom: .5em; }
#filter { font: inherit; padding: .3em .5em; width: 22em; max-width: 90%; }
)";

// It only moves and hides rows, and takes names as text.
constexpr char kStatsScript[] = R"(
const body = document.querySelector("tbody");
const rows = [...body.rows];
const headers = [...document.querySelectorAll("th")];
const filter = document.getElementById("filter");
const onlySuspects = document.getElementById("only-suspects");
const marks = new Map([...document.querySelectorAll("#chart a")].map(a => [a.getAttribute("href"), a]));
const collator = new Intl.Collator("en", {numeric: true});

function show() {
  const words = filter.value.toLowerCase().split(" ").filter(word => word);
  for (const row of rows) {
    const text = (row.cells[1].textContent + " " + (row.cells[3]?.textContent ?? "")).toLowerCase();
    row.hidden = !words.every(word => text.includes(word)) ||
                 (onlySuspects.checked && !row.classList.contains("suspect"));
    marks.get("#" + row.id)?.classList.toggle("hidden", row.hidden);
  }
  document.getElementById("shown").textContent =
      `${rows.filter(row => !row.hidden).length} of ${rows.length}`;
}

// Rows without a figure come last, either way.
function sortBy(header) {
  const isText = header.classList.contains("text");
  const was = header.getAttribute("aria-sort");
  const ascends = was ? was === "descending" : isText || header.cellIndex === 0;
  const keyed = rows.map(row => {
    const cell = row.cells[header.cellIndex];
    if (!cell || cell.colSpan > 1) return {row, isAbsent: true};
    const key = isText ? cell.textContent : parseFloat(cell.dataset.key ?? cell.textContent.replace("inf", "Infinity"));
    return {row, key, isAbsent: Number.isNaN(key)};
  });
  const compare = isText ? collator.compare : (a, b) => (a > b) - (a < b);
  keyed.sort((a, b) => a.isAbsent || b.isAbsent ? a.isAbsent - b.isAbsent
                                                : compare(a.key, b.key) * (ascends ? 1 : -1));
  body.replaceChildren();
  for (const {row} of keyed) body.append(row);
  for (const other of headers) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", ascends ? "ascending" : "descending");
}

for (const header of headers) header.firstElementChild?.addEventListener("click", () => sortBy(header));
filter.addEventListener("input", show);
onlySuspects.addEventListener("change", show);
document.getElementById("suspects")?.addEventListener("click", () => { filter.value = ""; show(); });
show();
)";

constexpr char kStatsTableStart[] = R"(<h2>Arrays</h2>
<div id="controls"><input id="filter" type="search" placeholder="Filter by name or dtype" aria-label="Filter">
<label><input id="only-suspects" type="checkbox"> Only suspects</label><span id="shown" class="note"></span></div>
<table><thead><tr><th><button>Rank</button><th class="text"><button>Name</button><th><button>Shape</button>
<th class="text"><button>Dtype</button><th><button>Outlier</button><th><button>Min</button><th><button>Max</button>
<th><button>Mean</button><th><button>Std</button><th><button>NaN</button><th><button>Inf</button>
<th><button>Zero</button><th><button>Missing</button><th>Histogram<tbody>
)";

constexpr char kStatsNote[] =
    R"(<p class="note">Figures are those of the finite elements that are not
missing. <i>Outlier</i> is the largest magnitude over the root mean square of the other nonzero elements,
and counts from %.3g here. A histogram's amber end holds all that lies far from the bulk.</p>
)";

// A long one wraps after its dots.
std::string BreakableName(const std::string& name) {
  return absl::StrReplaceAll(Escaped(name), {{".", ".<wbr>"}});
}

std::string WithCommas(int64_t count) {
  std::string digits = std::to_string(count);
  for (int64_t at = std::ssize(digits) - 3; at > 0; at -= 3) digits.insert(at, ",");
  return digits;
}

std::string Totals(const StatsSummary& all) {
  const auto alert = [](int64_t count) {
    return absl::StrCat(count > 0 ? R"(<b class="bad">)" : "<b>", count, "</b>");
  };
  return absl::StrFormat(
      R"(<div class="figures"><div><b>%s</b>arrays</div><div><b>%s</b>elements</div>)"
      "<div>%swith NaN or infinity</div><div>%swith an outlier</div><div>%sunread</div></div>\n",
      WithCommas(all.arrays), WithCommas(all.elements), alert(all.nonfinite), alert(all.outliers),
      alert(all.unread + all.damaged));
}

std::string SuspectList(const StatsReport& report) {
  std::string items;
  for (const ArrayStats* array : NamedSuspects(report)) {
    absl::StrAppendFormat(&items, "<li><a href=\"#row%d\">%s</a> %s\n",
                          array - report.arrays.data(), Escaped(array->name), WhatIsWrong(*array));
  }
  return items.empty() ? "" : "<h2>Suspects</h2>\n<ol id=\"suspects\">" + items + "</ol>\n";
}

// A bin with anything in it is never too low to see.
std::string HistogramPlot(const ArrayStats::Histogram& histogram) {
  const std::span<const int64_t> counts = histogram.counts;
  const auto tallest = static_cast<double>(std::max<int64_t>(1, std::ranges::max(counts)));
  std::string bars = "M0 30";
  std::string wide_bars;
  for (size_t bin = 0; bin < counts.size(); ++bin) {
    const double height = std::ceil(30 * static_cast<double>(counts[bin]) / tallest);
    const bool is_wide =
        (bin == 0 && histogram.wide_first) || (bin + 1 == counts.size() && histogram.wide_last);
    absl::StrAppend(&bars, "V", is_wide ? 30 : 30 - height, "h1");
    if (is_wide) absl::StrAppend(&wide_bars, "M", bin, " 30v-", std::max(height, 6.0), "h1V30z");
  }
  return absl::StrFormat(
      R"(<svg viewBox="0 0 %d 30" preserveAspectRatio="none"><title>%s to %s</title>)"
      R"(<path class="bar" d="%sV30z"/><path class="wide" d="%s"/></svg>)",
      counts.size(), Brief(histogram.edges[histogram.wide_first ? 1 : 0]),
      Brief(histogram.edges[counts.size() - (histogram.wide_last ? 1 : 0)]), bars, wide_bars);
}

std::string TableRow(const ArrayStats& array, size_t row) {
  std::string html = absl::StrFormat(R"(<tr id="row%d"%s><td class="none">%d<td class="text">%s)",
                                     row, array.is_suspect() ? R"( class="suspect")" : "",
                                     array.rank, BreakableName(array.name));
  if (!array.was_read()) {
    return absl::StrCat(html, R"(<td class="text bad" colspan="12">cannot be read: )",
                        Escaped(array.error));
  }
  absl::StrAppendFormat(&html, R"(<td data-key="%d">%s<td class="dtype">%s)",
                        ElementCount(array.type->shape), FormatShape(array.type->shape),
                        Escaped(array.type->stored_dtype));
  constexpr size_t kNanCell = 5;
  const Row cells = FigureCells(array, /*digits=*/4);
  for (size_t i = 0; i < cells.size(); ++i) {
    const bool is_none = cells[i] == "-" || (i >= kNanCell && cells[i] == "0");
    const bool is_bad = i == 0 ? array.finding == ArrayStats::Finding::kOutlier
                               : i == kNanCell || i == kNanCell + 1;
    absl::StrAppend(&html,
                    is_none  ? R"(<td class="none">)"
                    : is_bad ? R"(<td class="bad">)"
                             : "<td>",
                    cells[i]);
  }
  return absl::StrCat(html, "<td>", array.histogram ? HistogramPlot(*array.histogram) : "-");
}

std::string SkippedList(std::span<const SkippedObject> skipped) {
  std::string items;
  for (const auto& [name, type] : skipped) {
    absl::StrAppend(&items, "<li>", Escaped(name), ": ", Escaped(type), "\n");
  }
  return items.empty() ? "" : "<h2>Objects that were skipped</h2>\n<ul>" + items + "</ul>\n";
}

}  // namespace

std::string StatsPage(const std::string& path, const StatsReport& report) {
  std::string html = absl::StrCat(
      PageStart(path, kStatsStyle, kStatsScript), Totals(report.summary), SuspectList(report),
      ScaleChart(report.arrays, std::ssize(report.summary.suspects)), kStatsTableStart);
  for (size_t row = 0; row < report.arrays.size(); ++row) {
    absl::StrAppend(&html, TableRow(report.arrays[row], row), "\n");
  }
  return absl::StrCat(
      html, "</table>\n", absl::StrFormat(kStatsNote, report.summary.outlier_threshold),
      SkippedList(report.skipped), "<script>", kStatsScript, "</script>\n</html>\n");
}

}  // namespace tenfold::cli
