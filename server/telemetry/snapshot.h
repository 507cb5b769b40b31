// Builds the series whose values are kept elsewhere, and are only read when they are scraped.
#pragma once

#include <prometheus/client_metric.h>
#include <prometheus/metric_family.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

namespace tenfold::server {

struct MetricsSnapshot {
  using Labels = std::vector<prometheus::ClientMetric::Label>;

  prometheus::ClientMetric& Add(prometheus::MetricType type, const char* name, const char* help,
                                Labels labels) {
    auto family = std::ranges::find(families, std::string(name), &prometheus::MetricFamily::name);
    if (family == families.end()) family = families.insert(family, {name, help, type});
    prometheus::ClientMetric& metric = family->metric.emplace_back();
    metric.label = std::move(labels);
    return metric;
  }
  void AddGauge(const char* name, const char* help, Labels labels, double value) {
    Add(prometheus::MetricType::Gauge, name, help, std::move(labels)).gauge.value = value;
  }
  void AddCounter(const char* name, const char* help, Labels labels, double value) {
    Add(prometheus::MetricType::Counter, name, help, std::move(labels)).counter.value = value;
  }

  std::vector<prometheus::MetricFamily> families;
};

}  // namespace tenfold::server
