#include "tenfold/core/plan/times.h"

#include <algorithm>

#include "absl/strings/str_format.h"

namespace tenfold {
namespace {

// Whether a NaT anywhere in a group changes the op's result.
bool SpreadsNotATime(Op op) { return op != Op::kCount && FamilyOf(op) != OpFamily::kEnd; }

bool GivesPositions(Op op) {
  return FamilyOf(op) == OpFamily::kIndex || FamilyOf(op) == OpFamily::kExtremeWithIndex;
}

absl::Status CheckTimeOps(const ReduceSpec& spec, const std::string& type) {
  for (size_t index = 0; index < spec.ops.size(); ++index) {
    const Op op = spec.ops[index];
    if (TimeReduction::GivesTimes(op) || GivesPositions(op) || op == Op::kCount) continue;
    return InvalidField(
        absl::StrFormat("spec.ops[%d]", index),
        absl::StrFormat(
            "%s does not take %s; times have min, max, their indices, mean, median, "
            "quantile, mode, first, last and count, and astype int64 gives their counts",
            NameOf(op), type));
  }
  if (spec.dtype) return InvalidField("spec.dtype", "the results of " + type + " keep that type");
  if (spec.initial) return InvalidField("spec.initial", "it is a number, and the input is " + type);
  return absl::OkStatus();
}

}  // namespace

bool TimeReduction::GivesTimes(Op op) {
  const OpFamily family = FamilyOf(op);
  return family == OpFamily::kExtreme || family == OpFamily::kExtremeWithIndex ||
         family == OpFamily::kMean || family == OpFamily::kQuantile || family == OpFamily::kEnd ||
         family == OpFamily::kMode;
}

absl::StatusOr<TimeReduction> TimeReduction::Rewrite(ReduceSpec& spec, const LogicalType& type,
                                                     const Dims& shape) {
  TimeReduction times;
  times.type_name_ = type.name();
  times.asked_ops_ = spec.ops.size();
  TENFOLD_RETURN_IF_ERROR(CheckTimeOps(spec, times.type_name_));
  spec.dtype = DType::kInt64;
  if (spec.missing && spec.missing->nan) {
    spec.missing->nan = false;
    spec.missing->fill_values.emplace_back(kNotATime);
  } else if (ElementCount(shape) == 0) {
    // The mean of nothing is NaT, which no integer dtype has but as a missing result.
    if (!spec.missing && spec.ops == std::vector{Op::kMean}) spec.missing.emplace();
  } else if (std::ranges::any_of(spec.ops, SpreadsNotATime)) {
    const Op minimum = std::ranges::any_of(spec.ops, GivesPositions) ? Op::kMinWithIndex : Op::kMin;
    times.minimum_ = std::ranges::find(spec.ops, minimum) - spec.ops.begin();
    if (times.minimum_ == spec.ops.size()) spec.ops.push_back(minimum);
  }
  return times;
}

void TimeReduction::Finish(Result& result) const {
  if (type_name_.empty()) return;
  const std::optional<Output> least =
      minimum_ ? std::optional(result.outputs[*minimum_]) : std::nullopt;
  result.outputs.resize(asked_ops_);
  const auto holds_nat = [&](int64_t group) {
    return least && least->values.values<int64_t>()[group] == kNotATime;
  };
  const int64_t groups = least ? least->values.size() : result.missing ? result.missing->size() : 0;
  for (Output& output : result.outputs) {
    if (GivesTimes(output.op)) output.logical_type = type_name_;
    // Several quantiles lie one whole result after another.
    for (int64_t at = 0; groups > 0 && at < output.values.size(); ++at) {
      const int64_t group = at % groups;
      const bool is_missing = result.missing && result.missing->values<bool>()[group];
      if (GivesTimes(output.op) &&
          (is_missing || (SpreadsNotATime(output.op) && holds_nat(group)))) {
        output.values.mutable_values<int64_t>()[at] = kNotATime;
      }
      if (GivesPositions(output.op) && !is_missing && holds_nat(group)) {
        Tensor& positions = output.indices ? *output.indices : output.values;
        positions.mutable_values<int64_t>()[at] = least->indices->values<int64_t>()[group];
      }
    }
  }
}

}  // namespace tenfold
