#include "tenfold/core/planner/held_result.h"

#include "tenfold/core/planner/result_slicer.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::planner {
namespace {

// Labels turn missing data on, but if nothing is missing and each label occurs, no group is marked.
// What reads the result then needs no mask.
bool MayMark(const std::shared_ptr<const BoundReduction>& reduction) {
  const Plan& plan = reduction->plan;
  if (plan.missing != MissingPlan{} || MayMiss(reduction->input)) return true;
  const ResultSlicer slicer(reduction);
  return slicer.labels() == nullptr || std::ssize(slicer.labels()->present()) != plan.labels;
}

}  // namespace

HeldResult::HeldResult(std::shared_ptr<const BoundReduction> reduction)
    : reduction_(std::move(reduction)), program_(reduction_->plan, /*only_finishes=*/true) {
  const Plan& plan = reduction_->plan;
  const auto deferred = [&](DType dtype, int64_t width) {
    return std::make_shared<DeferredBytes>(
        SaturatingMultiply(plan.group_count, width * SizeOf(dtype)));
  };
  for (const OutputPlan& output : plan.outputs) {
    values_.push_back(deferred(output.dtype, output.width));
    indices_.push_back(deferred(DType::kInt64, output.width));
  }
  counts_ = deferred(DType::kInt64, 1);
  if (MayMark(reduction_)) missing_ = deferred(DType::kBool, 1);
}

absl::Status HeldResult::Open() {
  const Result& result = finisher_.emplace(program_).result();
  for (size_t i = 0; i < values_.size(); ++i) {
    values_[i]->tensor = result.outputs[i].values;
    indices_[i]->tensor = result.outputs[i].indices.value_or(Tensor());
  }
  counts_->tensor = result.counts.value_or(Tensor());
  if (missing_ != nullptr) missing_->tensor = result.missing.value_or(Tensor());
  return absl::OkStatus();
}

void HeldResult::Close() {
  finisher_.reset();
  for (size_t i = 0; i < values_.size(); ++i) values_[i]->tensor = indices_[i]->tensor = {};
  counts_->tensor = {};
  if (missing_ != nullptr) missing_->tensor = {};
}

graph::NodePtr HeldResult::ArrayFor(graph::ResultTensor tensor) const {
  const Bytes& values = tensor.part == ResultPart::kValues    ? values_[tensor.output]
                        : tensor.part == ResultPart::kIndices ? indices_[tensor.output]
                                                              : counts_;
  return tensor.ArrayOn(reduction_->plan, values, missing_);
}

}  // namespace tenfold::planner
