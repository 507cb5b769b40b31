#include "client/cli/load/chart.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace tenfold::cli {
namespace {

// The plot's edges, within a canvas of 900 by 260.
constexpr double kLeft = 64;
constexpr double kRight = 872;
constexpr double kTop = 26;
constexpr double kBottom = 232;

constexpr char kNothing[] = "<p>There is nothing to plot.</p>";

// The least of 1, 2 or 5 times a power of ten that is at least `value`.
double RoundUp(double value) {
  const double power = std::pow(10.0, std::floor(std::log10(value)));
  for (const double factor : {1, 2, 5}) {
    if (value <= factor * power * (1 + 1e-9)) return factor * power;
  }
  return 10 * power;
}

struct Axis {
  Unit unit;
  double low;
  double high;

  // From 0 to 1 along the axis.
  [[nodiscard]] double Fraction(double value) const {
    return unit == Unit::kCount ? value / high : std::log(value / low) / std::log(high / low);
  }

  [[nodiscard]] std::vector<double> Ticks() const {
    std::vector<double> ticks;
    if (unit == Unit::kCount || high / low < 5) {
      const double step = RoundUp((high - low) / 7);
      for (auto i = static_cast<int64_t>(std::ceil(low / step)); i * step <= high * (1 + 1e-9);
           ++i) {
        ticks.push_back(i * step);
      }
      return ticks;
    }
    const bool decades = high / low > 1000;
    double tick = decades ? std::pow(10.0, std::ceil(std::log10(low))) : RoundUp(low);
    while (tick <= high) tick = RoundUp(ticks.emplace_back(tick) * (decades ? 10 : 1.5));
    return ticks;
  }

  [[nodiscard]] std::string Label(double value) const {
    return unit == Unit::kCount ? absl::StrFormat("%g", value) : FormatLatency(Seconds(value));
  }
};

class Plot {
 public:
  Plot(Axis x, Axis y, const char* x_suffix) : x_(x), y_(y) {
    for (const double tick : y.Ticks()) {
      absl::StrAppendFormat(&svg_,
                            R"(<path class="grid" d="M%g %.1fH%g"/>)"
                            R"(<text x="%g" y="%.1f" text-anchor="end">%s</text>)",
                            kLeft, Y(tick), kRight, kLeft - 8, Y(tick) + 4, y.Label(tick));
    }
    for (const double tick : x.Ticks()) {
      absl::StrAppendFormat(&svg_,
                            R"(<path class="grid" d="M%.1f %gv5"/>)"
                            R"(<text x="%.1f" y="%g" text-anchor="middle">%s%s</text>)",
                            X(tick), kBottom, X(tick), kBottom + 20, x.Label(tick), x_suffix);
    }
  }

  [[nodiscard]] double X(double value) const {
    return kLeft + x_.Fraction(value) * (kRight - kLeft);
  }
  [[nodiscard]] double Y(double value) const {
    return kBottom - y_.Fraction(value) * (kBottom - kTop);
  }

  void Add(const std::string& element) { svg_ += element; }

  [[nodiscard]] std::string Svg() const {
    return absl::StrCat(R"(<svg viewBox="0 0 900 260" role="img">)", svg_, "</svg>");
  }

 private:
  Axis x_;
  Axis y_;
  std::string svg_;
};

}  // namespace

std::string TimelineChart(const std::vector<Series>& series, Seconds interval, Unit unit) {
  double least = INFINITY;
  double greatest = 0;
  for (const Series& line : series) {
    for (const double value : line.values) {
      least = std::fmin(least, value);
      greatest = std::fmax(greatest, value);
    }
  }
  if (greatest == 0) return kNothing;

  Plot plot({Unit::kCount, 0, interval.count() * static_cast<double>(series[0].values.size())},
            {unit, unit == Unit::kCount ? 0 : least / 1.3, greatest * 1.15}, " s");
  double legend_x = kLeft;
  for (const Series& line : series) {
    std::string path = absl::StrFormat("M%g 9h18", legend_x);
    bool drawing = false;
    for (size_t i = 0; i < line.values.size(); ++i) {
      const double value = line.values[i];
      // "h0" gives a point between two gaps a length to draw.
      if (!std::isnan(value)) {
        absl::StrAppendFormat(&path, "%c%.1f %.1fh0", drawing ? 'L' : 'M',
                              plot.X((static_cast<double>(i) + 0.5) * interval.count()),
                              plot.Y(value));
      }
      drawing = !std::isnan(value);
    }
    plot.Add(absl::StrFormat(R"(<path class="line %s" d="%s"/><text x="%g" y="13">%s</text>)",
                             line.css_class, path, legend_x + 24, line.name));
    legend_x += 90;
  }
  return plot.Svg();
}

std::string HistogramChart(const Histogram& latency) {
  const std::vector<Histogram::Bin> bins = latency.Bins(60);
  if (bins.empty()) return kNothing;
  const int64_t tallest = std::ranges::max(bins, {}, &Histogram::Bin::count).count;
  Plot plot({Unit::kSeconds, bins.front().from.count(), bins.back().to.count()},
            {Unit::kCount, 0, std::max(static_cast<double>(tallest) * 1.1, 5.0)}, "");
  for (const auto& [from, to, count] : bins) {
    if (count == 0) continue;
    const double top = std::min(plot.Y(static_cast<double>(count)), kBottom - 1);
    plot.Add(absl::StrFormat(
        R"(<path class="bar" d="M%.1f %gV%.1fH%.1fV%gz"><title>%s to %s: %d</title></path>)",
        plot.X(from.count()), kBottom, top, plot.X(to.count()) - 1, kBottom, FormatLatency(from),
        FormatLatency(to), count));
  }
  return plot.Svg();
}

}  // namespace tenfold::cli
