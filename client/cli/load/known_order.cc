#include "client/cli/load/known_order.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "client/cli/number_text.h"

namespace tenfold::cli {
namespace {

void SetReal(Tensor& tensor, int64_t index, double value) {
  SetElement(tensor, index,
             IsInteger(tensor.dtype()) ? Scalar(static_cast<int64_t>(value)) : Scalar(value));
}

void SetQuantiles(const Plan& plan, int64_t group, std::span<const double> elements,
                  Output& output) {
  std::vector<double> sorted(elements.begin(), elements.end());
  std::ranges::sort(sorted);
  const std::vector<double> q = output.op == Op::kMedian ? std::vector{0.5} : plan.quantiles->q;
  for (int64_t i = 0; i < std::ssize(q); ++i) {
    const double position = q[i] * static_cast<double>(sorted.size() - 1);
    const double below = sorted[static_cast<size_t>(position)];
    const double above = sorted[static_cast<size_t>(std::ceil(position))];
    SetReal(output.values, i * plan.group_count + group,
            below + (position - std::floor(position)) * (above - below));
  }
}

double MedianOf(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

double MadOf(std::vector<double> values) {
  const double median = MedianOf(values);
  for (double& value : values) value = std::abs(value - median);
  return MedianOf(std::move(values));
}

double ModeOf(std::span<const double> elements) {
  std::map<double, int64_t> counts;
  for (const double element : elements) ++counts[element];
  return std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })
      ->first;
}

double RunsOf(Op op, std::span<const double> elements) {
  double run = 0;
  double longest = 0;
  double count = 0;
  for (const double element : elements) {
    run = element != 0 ? run + 1 : 0;
    longest = std::max(longest, run);
    count += run == 1 ? 1 : 0;
  }
  return op == Op::kLongestRun ? longest : count;
}

void SetHistogram(const Plan& plan, int64_t group, int64_t first, std::span<const double> elements,
                  Output& output) {
  const std::vector<double>& edges = plan.bins->edges;
  const int64_t bins = std::ssize(edges) - 1;
  for (int64_t bin = 0; bin < bins; ++bin) {
    double total = 0;
    for (int64_t i = 0; i < std::ssize(elements); ++i) {
      if (edges[bin] <= elements[i] && elements[i] < edges[bin + 1])
        total += WeightAt(plan, first + i);
    }
    SetReal(output.values, group * bins + bin, total);
  }
  if (output.edges) return;
  output.edges.emplace(DType::kFloat64, Dims{bins + 1});
  for (int64_t i = 0; i <= bins; ++i) SetReal(*output.edges, i, edges[i]);
}

void SetTop(const Plan& plan, int64_t group, int64_t first, std::span<const double> elements,
            Output& output) {
  const int64_t k = plan.top->k;
  std::vector<int64_t> order(elements.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::partial_sort(order, order.begin() + k, {},
                            [&](int64_t i) { return std::pair(-elements[i], i); });
  for (int64_t i = 0; i < k; ++i) {
    SetReal(output.values, group * k + i, elements[order[i]]);
    SetElement(*output.indices, group * k + i, first + order[i]);
  }
}

}  // namespace

bool IsOrderStatistic(Op op) {
  return HasTrait(op, kWholeGroups) || FamilyOf(op) == OpFamily::kRun || op == Op::kHistogram ||
         op == Op::kTopk;
}

void ChooseOrderParameters(ReduceSpec& spec) {
  for (const Op op : spec.ops) {
    if (op == Op::kQuantile) spec.quantiles = Quantiles{.q = {0.125, 0.5, 0.875}, .as_list = true};
    if (op == Op::kTopk) spec.top = Top{.k = 3};
    // Generated floats are within 1 and integers within 2^14, so none is on the last edge.
    if (op == Op::kHistogram) {
      spec.bins = Bins{.edges = {-0x1p15, -1024, -32, -1, -0.5, 0, 0.5, 1, 32, 1024, 0x1p15}};
    }
  }
}

void SetOrderStatistic(const Plan& plan, int64_t group, int64_t first,
                       std::span<const double> elements, Output& output) {
  if (output.op == Op::kHistogram) {
    SetHistogram(plan, group, first, elements, output);
  } else if (output.op == Op::kTopk) {
    SetTop(plan, group, first, elements, output);
  } else if (output.op == Op::kMode) {
    SetReal(output.values, group, ModeOf(elements));
  } else if (output.op == Op::kMad) {
    SetReal(output.values, group, MadOf({elements.begin(), elements.end()}));
  } else if (FamilyOf(output.op) == OpFamily::kRun) {
    SetReal(output.values, group, RunsOf(output.op, elements));
  } else {
    SetQuantiles(plan, group, elements, output);
  }
}

}  // namespace tenfold::cli
