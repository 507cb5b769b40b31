#include "server/methods/quantity.h"

#include <algorithm>
#include <array>

#include "tenfold/core/format/json.h"
#include "tenfold/core/save/attributes.h"

namespace tenfold::server {
namespace {

format::Json QuantityAttributes(const format::Json& attrs, bool keeps_dates) {
  constexpr size_t kMostTextBytes = 256;
  format::Json kept;
  for (const std::string name : {"units", "calendar", "long_name"}) {
    const std::string text = format::TextOf(format::Member(attrs, name.c_str()));
    const bool is_of_dates =
        name == "calendar" || (name == "units" && text.find(" since ") != std::string::npos);
    if (!text.empty() && text.size() <= kMostTextBytes && (keeps_dates || !is_of_dates))
      kept[name] = text;
  }
  return kept;
}

}  // namespace

std::string QuantityOf(const OpenedArray& opened) {
  constexpr size_t kMostBytes = 8 << 10;
  if (opened.attrs_json.empty()) return "";
  const format::Json attrs =
      save::AttributesThatHold(opened.attrs_json, opened.array.dtype(), opened.array.may_miss(),
                               opened.logical_type.is_number());
  format::Json kept = QuantityAttributes(attrs, /*keeps_dates=*/true);
  for (const auto& entry : attrs.items()) {
    if (save::DecodesValues(entry.key())) kept[entry.key()] = entry.value();
  }
  const std::string text = kept.is_null() ? "" : format::DumpJson(kept);
  return text.size() <= kMostBytes ? text : "";
}

std::string QuantityOfStatistic(const OpenedArray& opened) {
  if (opened.attrs_json.empty()) return "";
  const format::Json attrs = format::ParseJson(opened.attrs_json).value_or(format::Json());
  if (save::IsStillPacked(attrs, opened.array.dtype())) return "";
  const format::Json kept = QuantityAttributes(attrs, /*keeps_dates=*/false);
  return kept.is_null() ? "" : format::DumpJson(kept);
}

bool KeepsQuantity(const BoundReduction& reduction) {
  constexpr auto kOps = std::to_array<std::string_view>(
      {"mean", "min", "max", "min_with_index", "max_with_index", "topk", "abs_max", "median",
       "quantile", "mode", "first", "last", "std", "rms", "mad"});
  const Op op = reduction.plan.outputs[0].op;
  return op == Op::kSum ? !reduction.input.weights : std::ranges::count(kOps, NameOf(op)) > 0;
}

}  // namespace tenfold::server
