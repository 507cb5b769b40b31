// Runs along a kept axis. Each is a reduction of its own, whose result is a slice of the whole one.
#include <algorithm>
#include <utility>

#include "tenfold/core/engine/reduce.h"
#include "tenfold/core/reuse/results.h"
#include "tenfold/core/reuse/runs.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::reuse {
namespace {

// Copies `part` to index `first` of an axis of `whole`, which is made for the first part.
void PasteAlong(size_t axis, int64_t first, int64_t length, const Tensor& part, Tensor& whole) {
  Dims shape = part.shape();
  const int64_t count = std::exchange(shape[axis], length);
  if (first == 0) whole = Tensor(part.dtype(), shape);
  const int64_t index_bytes =
      Layout::RowMajor(part.dtype(), shape).strides[axis] * SizeOf(part.dtype());
  for (int64_t row = 0; row * count * index_bytes < std::ssize(part.bytes()); ++row) {
    std::ranges::copy(part.bytes().subspan(row * count * index_bytes, count * index_bytes),
                      whole.mutable_bytes().begin() + (row * length + first) * index_bytes);
  }
}

class ResultRuns final : public Runs {
 public:
  ResultRuns(std::vector<BoundReduction> reductions, const Context& context, size_t axis)
      : Runs(std::move(reductions), context, axis) {}

 private:
  [[nodiscard]] absl::StatusOr<Plan> WithExtent(const Plan& plan, int64_t extent) const {
    Dims shape = plan.shape;
    shape[axis_] = extent;
    return MakePlan(SpecOf(plan), plan.dtype, shape, RolesOf(plan));
  }

  std::optional<std::vector<Plan>> LastingPlans() override {
    std::vector<Plan> plans;
    for (const auto& [plan, input] : reductions_) {
      const absl::StatusOr<Plan> again = WithExtent(plan, plan.shape[axis_]);
      absl::StatusOr<Plan> of_one = WithExtent(plan, 1);
      if (!again.ok() || *again != plan || !of_one.ok()) return std::nullopt;
      plans.push_back(*std::move(of_one));
    }
    return plans;
  }

  [[nodiscard]] int64_t state_bytes() const override { return 0; }

  absl::Status PlanReads() override {
    std::vector<BoundReduction> parts;
    for (const Piece& piece : pieces_) {
      for (size_t at = 0; piece.is_read() && at < reductions_.size(); ++at) {
        TENFOLD_ASSIGN_OR_RETURN(Plan plan,
                                 WithExtent(reductions_[at].plan, piece.end - piece.first));
        parts.push_back({std::move(plan), InputOf(at, piece.first, piece.end)});
      }
    }
    if (!parts.empty()) computation_.emplace(std::move(parts), context_);
    return absl::OkStatus();
  }

  // The parts, and their copies in the entries.
  [[nodiscard]] int64_t reading_bytes() const override {
    int64_t bytes = computation_ ? computation_->working_bytes() : 0;
    for (const auto& [plan, input] : reductions_) {
      bytes = SaturatingAdd(bytes, SaturatingMultiply(ResultBytes(plan), 2));
    }
    return bytes;
  }

  Results ReadAndJoin(std::vector<NewEntry>& entries) override {
    const Results read = computation_ ? std::move(*computation_).Run() : Results();
    auto next = read.begin();
    Results results(reductions_.size(), Result());
    for (const Piece& piece : pieces_) {
      const std::shared_ptr<cache::Entry> entry = StartEntry(piece, entries);
      absl::StatusOr<std::vector<Result>> cached;
      if (!piece.is_read()) cached = UnpackResults(*piece.cached, results.size(), /*skipped=*/1);
      for (size_t at = 0; at < results.size(); ++at) {
        const absl::StatusOr<Result> part = piece.is_read() ? *next++
                                            : cached.ok()   ? absl::StatusOr<Result>((*cached)[at])
                                                            : cached.status();
        if (results[at].ok() && !part.ok()) results[at] = part.status();
        if (!results[at].ok()) continue;
        if (entry != nullptr) PackResult(*part, *entry);
        Paste(reductions_[at].plan, piece.first, *part, *results[at]);
      }
    }
    return results;
  }

  void Paste(const Plan& plan, int64_t first, const Result& part, Result& whole) const {
    if (first == 0) whole = part;
    const Dims from = InputAxesOf(plan);
    const size_t axis = std::ranges::find(from, static_cast<int64_t>(axis_)) - from.begin();
    const int64_t length = plan.shape[axis_];
    for (size_t at = 0; at < part.outputs.size(); ++at) {
      const size_t own = axis + (plan.outputs[at].axis == OutputPlan::Axis::kFirst ? 1 : 0);
      const Output& output = part.outputs[at];
      PasteAlong(own, first, length, output.values, whole.outputs[at].values);
      if (!output.indices) continue;
      PasteAlong(own, first, length, *output.indices, *whole.outputs[at].indices);
    }
    if (part.counts) PasteAlong(axis, first, length, *part.counts, *whole.counts);
    if (part.missing) PasteAlong(axis, first, length, *part.missing, *whole.missing);
  }

  std::optional<Computation> computation_;
};

}  // namespace

std::unique_ptr<Runs> RunsOfResults(std::vector<BoundReduction> reductions, const Context& context,
                                    size_t axis) {
  return std::make_unique<ResultRuns>(std::move(reductions), context, axis);
}

}  // namespace tenfold::reuse
