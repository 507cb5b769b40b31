#include "client/cli/inspect/scale_chart.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/html.h"
#include "tenfold/core/inspect/names.h"

namespace tenfold::cli {
namespace {

constexpr double kPlotLeft = 76;
constexpr double kPlotWidth = 1194;
constexpr double kPlotTop = 76;
constexpr double kPlotBottom = 270;
constexpr double kOffScale = 46;  // The line above the plot, for what has no place on it.

constexpr char kScaleChartStart[] = R"(<h2>Scale of each array, in order of name</h2>
<svg id="chart" viewBox="0 0 1280 282" role="img" aria-label="Scale of each array">
<circle class="peak" cx="82" cy="12" r="4"/><text x="92" y="16">largest magnitude</text>
<circle class="spread" cx="232" cy="12" r="4"/><text x="242" y="16">standard deviation</text>
<circle class="mark outlier" cx="386" cy="12" r="6"/><text x="398" y="16">outlier</text>
<circle class="mark broken" cx="468" cy="12" r="6"/><text x="480" y="16">NaN, infinity or damage</text>)";

// Powers of ten, which are not finite where there is no such figure.
struct Magnitudes {
  explicit Magnitudes(const ArrayStats& array) {
    if (!array.figures || !array.figures->peak) return;
    peak = std::log10(*array.figures->peak);
    spread = std::log10(array.figures->deviation);
  }

  double peak = -HUGE_VAL;
  double spread = -HUGE_VAL;
};

// It reaches only a little past the sound arrays, so that a suspect does not flatten them.
class LogScale {
 public:
  explicit LogScale(std::span<const ArrayStats> arrays) {
    constexpr double kReach = 3;
    double least = HUGE_VAL;
    double greatest_sound = -HUGE_VAL;
    std::vector<double> peaks;
    for (const ArrayStats& array : arrays) {
      const Magnitudes found(array);
      if (!std::isfinite(found.peak)) continue;
      least = std::min(least, std::isfinite(found.spread) ? found.spread : found.peak);
      peaks.push_back(found.peak);
      if (!array.is_suspect()) greatest_sound = std::max(greatest_sound, found.peak);
    }
    if (peaks.empty()) return;
    if (std::isfinite(greatest_sound)) {
      std::erase_if(peaks, [&](double peak) { return peak > greatest_sound + kReach; });
    }
    const double greatest = std::ranges::max(peaks);
    low_ = static_cast<int>(std::floor(least));
    high_ = static_cast<int>(std::floor(greatest)) + 1;
  }

  [[nodiscard]] bool empty() const { return low_ == high_; }

  [[nodiscard]] double HeightOf(double decades) const {
    if (decades > high_) return kOffScale;
    return kPlotBottom - (kPlotBottom - kPlotTop) * (decades - low_) / (high_ - low_);
  }

  [[nodiscard]] std::string Grid() const {
    const auto line = [](double height, const std::string& label) {
      return absl::StrFormat(
          R"(<path class="grid" d="M%g %.1fh%g"/><text x="%g" y="%.1f" text-anchor="end">%s</text>)",
          kPlotLeft, height, kPlotWidth, kPlotLeft - 8, height + 4, label);
    };
    std::string svg = line(kOffScale, "off scale");
    for (int decade = low_; decade <= high_; decade += (high_ - low_) / 8 + 1) {
      svg += line(HeightOf(decade), std::abs(decade) < 4 ? absl::StrCat(std::pow(10.0, decade))
                                                         : absl::StrCat("1e", decade));
    }
    return svg;
  }

 private:
  int low_ = 0;
  int high_ = 0;
};

std::string DotsOf(const ArrayStats& array, double x, int radius, const LogScale& scale) {
  const Magnitudes found(array);
  std::string svg;
  for (const auto& [css_class, decades] :
       {std::pair("spread", found.spread), {"peak", found.peak}}) {
    if (!std::isfinite(decades)) continue;
    absl::StrAppendFormat(&svg, R"(<circle class="%s" cx="%.1f" cy="%.1f" r="%d"/>)", css_class, x,
                          scale.HeightOf(decades), radius);
  }
  return svg;
}

std::string SuspectMark(const ArrayStats& array, double x, bool is_numbered,
                        const LogScale& scale) {
  const bool is_outlier = array.finding == ArrayStats::Finding::kOutlier;
  const double y = is_outlier ? scale.HeightOf(Magnitudes(array).peak) : kOffScale;
  const char* kind = is_outlier ? "outlier" : "broken";
  std::string svg = absl::StrFormat(
      R"(<path class="stem %s" d="M%.1f %.1fV%g"/><circle class="mark %s" cx="%.1f" cy="%.1f" r="%d"/>)",
      kind, x, y, kPlotBottom, kind, x, y, is_numbered ? 10 : 5);
  if (!is_numbered) return svg;
  return svg +
         absl::StrFormat(R"(<text class="rank" x="%.1f" y="%.1f">%d</text>)", x, y + 4, array.rank);
}

}  // namespace

std::string ScaleChart(std::span<const ArrayStats> arrays, int64_t numbered) {
  const LogScale scale(arrays);
  if (scale.empty() || arrays.size() < 2) return "";
  std::vector<size_t> rows(arrays.size());
  std::iota(rows.begin(), rows.end(), 0);
  std::ranges::stable_sort(rows, inspect::NameComesFirst,
                           [&](size_t row) -> const std::string& { return arrays[row].name; });
  std::string sound;
  std::string suspects;  // They are drawn on top.
  for (size_t place = 0; place < rows.size(); ++place) {
    const ArrayStats& array = arrays[rows[place]];
    const double x = kPlotLeft + kPlotWidth * (static_cast<double>(place) + 0.5) /
                                     static_cast<double>(rows.size());
    absl::StrAppendFormat(
        array.is_suspect() ? &suspects : &sound, "\n<a href=\"#row%d\"><title>%s</title>%s%s</a>",
        rows[place], Escaped(array.name), DotsOf(array, x, rows.size() > 200 ? 2 : 4, scale),
        array.is_suspect() ? SuspectMark(array, x, array.rank <= numbered, scale) : "");
  }
  return absl::StrCat(kScaleChartStart, scale.Grid(), sound, suspects, "</svg>\n");
}

}  // namespace tenfold::cli
