// The page that `tenfold stats --html` writes.
#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/html.h"
#include "client/cli/inspect/stats.h"
#include "client/cli/inspect/table.h"

namespace tenfold::cli {
namespace {

constexpr char kStatsStyle[] = R"(
body { max-width: 1280px; } h1 { margin-bottom: .6em; }
td { font-variant-numeric: tabular-nums; } td.text { min-width: 9em; overflow-wrap: anywhere; }
th { position: sticky; top: 0; background: Canvas; }
tr { scroll-margin-top: 3em; } tr:target { background: #2f7bd930; }
td svg { display: block; width: 160px; height: 30px; margin-left: auto; }
.bad { color: var(--red); font-weight: bold; } .none { opacity: .45; }
a { color: inherit; } .spread { fill: var(--blue); } .peak { fill: var(--amber); }
)";

bool HasNonFinite(const ArrayStats& array) { return array.nan + array.infinite > 0; }

std::string Totals(std::span<const ArrayStats> arrays) {
  double elements = 0;
  for (const ArrayStats& array : arrays)
    elements += array.info ? static_cast<double>(ElementCount(array.info->shape)) : 0;
  const auto alert = [](int64_t count) {
    return absl::StrCat(count > 0 ? R"(<b class="bad">)" : "<b>", count, "</b>");
  };
  const auto is_unread = [](const ArrayStats& array) { return !array.error.ok(); };
  return absl::StrFormat(
      R"(<div class="figures"><div><b>%d</b>arrays</div><div><b>%.0f</b>elements</div>)"
      "<div>%swith NaN or infinity</div><div>%sunread</div></div>\n",
      arrays.size(), elements, alert(std::ranges::count_if(arrays, HasNonFinite)),
      alert(std::ranges::count_if(arrays, is_unread)));
}

struct Dot {
  size_t row;
  const char* css_class;
  double decades;
};

std::vector<Dot> DotsOf(std::span<const ArrayStats> arrays) {
  std::vector<Dot> dots;
  for (size_t row = 0; row < arrays.size(); ++row) {
    const auto& figures = arrays[row].figures;
    if (!figures || IsComplex(figures->min.dtype())) continue;
    const double peak = std::max(-figures->min.DoubleAt(0), figures->max.DoubleAt(0));
    dots.push_back({row, "peak", std::log10(peak)});
    dots.push_back({row, "spread", std::log10(figures->deviation.DoubleAt(0))});
  }
  std::erase_if(dots, [](const Dot& dot) { return !std::isfinite(dot.decades); });
  return dots;
}

// Arrays that are out of scale with the others stand out here. Each dot leads to its row.
std::string ScaleChart(std::span<const ArrayStats> arrays) {
  constexpr double kLeft = 60;
  constexpr double kWidth = 1210;
  constexpr double kBottom = 225;
  constexpr double kHeight = 190;
  const std::vector<Dot> dots = DotsOf(arrays);
  if (dots.empty() || arrays.size() < 2) return "";
  const auto [least, greatest] = std::ranges::minmax(dots, {}, &Dot::decades);
  const int low = static_cast<int>(std::floor(least.decades));
  const int high = static_cast<int>(std::floor(greatest.decades)) + 1;
  const auto height = [&](double decades) {
    return kBottom - kHeight * (decades - low) / (high - low);
  };

  std::string svg = R"(<h2>Scale of each array, in the table's order</h2>
<svg viewBox="0 0 1280 240" role="img" aria-label="Scale of each array">
<circle class="peak" cx="66" cy="12" r="4"/><text x="76" y="16">largest magnitude</text>
<circle class="spread" cx="216" cy="12" r="4"/><text x="226" y="16">standard deviation</text>)";
  for (int decade = low; decade <= high; decade += (high - low) / 8 + 1) {
    absl::StrAppendFormat(
        &svg,
        R"(<path class="grid" d="M%g %.1fh%g"/>)"
        R"(<text x="%g" y="%.1f" text-anchor="end">%s</text>)",
        kLeft, height(decade), kWidth, kLeft - 8, height(decade) + 4,
        std::abs(decade) < 4 ? absl::StrCat(std::pow(10.0, decade)) : absl::StrCat("1e", decade));
  }
  for (const auto& [row, css_class, decades] : dots) {
    const double across = (static_cast<double>(row) + 0.5) / static_cast<double>(arrays.size());
    absl::StrAppendFormat(
        &svg,
        "\n"
        R"(<a href="#row%d"><circle class="%s" cx="%.1f" cy="%.1f" r="%d"/><title>%s</title></a>)",
        row, css_class, kLeft + kWidth * across, height(decades), arrays.size() > 200 ? 2 : 4,
        Escaped(arrays[row].name));
  }
  return svg + "</svg>\n";
}

// A bin with anything in it is never too low to see.
std::string HistogramPlot(const Tensor& histogram) {
  const std::span<const int64_t> counts = histogram.values<int64_t>();
  const auto tallest = static_cast<double>(std::max<int64_t>(1, std::ranges::max(counts)));
  std::string path = "M0 30";
  for (const int64_t count : counts)
    absl::StrAppend(&path, "V", 30 - std::ceil(30 * static_cast<double>(count) / tallest), "h1");
  return absl::StrFormat(
      R"(<svg viewBox="0 0 %d 30" preserveAspectRatio="none"><path class="bar" d="%sV30z"/></svg>)",
      counts.size(), path);
}

std::string TableRow(const ArrayStats& array, size_t row) {
  std::string html =
      absl::StrFormat(R"(<tr id="row%d"><td class="text">%s)", row, Escaped(array.name));
  if (!array.error.ok()) {
    return absl::StrCat(html, R"(<td class="text bad" colspan="11">cannot be read: )",
                        Escaped(CauseOf(array.error)), "\n");
  }
  absl::StrAppend(&html, "<td>", FormatShape(array.info->shape), "<td>",
                  std::string(NameOf(array.info->dtype)));
  const Row cells = FigureCells(array);
  for (size_t i = 0; i < cells.size(); ++i) {
    const bool is_none = i >= 4 && (cells[i] == "0" || cells[i] == "-");
    const bool is_bad = !is_none && (i == 4 || i == 5);  // NaN and infinity.
    absl::StrAppend(&html,
                    is_none  ? R"(<td class="none">)"
                    : is_bad ? R"(<td class="bad">)"
                             : "<td>",
                    cells[i]);
  }
  return absl::StrCat(html, "<td>", array.histogram ? HistogramPlot(array.histogram->values) : "-",
                      "\n");
}

}  // namespace

std::string StatsPage(const std::string& path, std::span<const ArrayStats> arrays) {
  std::string html = absl::StrCat(
      PageStart(path, kStatsStyle), Totals(arrays), ScaleChart(arrays),
      "<h2>Arrays</h2>\n<p>The figures and the histogram, which runs from min to max, are those of "
      "the finite elements that are not missing.</p>\n"
      R"(<table><tr><th class="text">Name<th>Shape<th>Dtype<th>Min<th>Max<th>Mean<th>Std)"
      "<th>NaN<th>Inf<th>Zero<th>Missing<th>Histogram\n");
  for (size_t row = 0; row < arrays.size(); ++row) html += TableRow(arrays[row], row);
  return html + "</table>\n</html>\n";
}

}  // namespace tenfold::cli
