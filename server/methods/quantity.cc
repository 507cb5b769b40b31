#include "server/methods/quantity.h"

#include <algorithm>
#include <array>

#include "tenfold/core/format/json.h"
#include "tenfold/core/save/attributes.h"

namespace tenfold::server {

std::string QuantityOf(const OpenedArray& opened) {
  constexpr size_t kMostTextBytes = 256;
  if (opened.attrs_json.empty()) return "";
  const format::Json attrs = format::ParseJson(opened.attrs_json).value_or(format::Json());
  if (save::IsStillPacked(attrs, opened.array.dtype())) return "";
  format::Json kept;
  for (const char* name : {"units", "long_name"}) {
    const std::string text = format::TextOf(format::Member(attrs, name));
    // A sum or a spread of dates is no date.
    const bool counts_dates = text.find(" since ") != std::string::npos;
    if (!text.empty() && text.size() <= kMostTextBytes && !counts_dates) kept[name] = text;
  }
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
