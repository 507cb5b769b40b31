// Decodes, opens, plans and costs a reduction. Every method that holds a ReduceRequest goes through
// here, so all of them refuse the same requests.
#pragma once

#include <atomic>
#include <optional>
#include <string_view>
#include <utility>

#include "server/methods/jobs.h"
#include "server/methods/reply.h"
#include "tenfold/core/engine/partial.h"
#include "tenfold/core/plan/times.h"

namespace tenfold::server {

// What a result still needs when the engine has given it.
struct ResultFinish {
  TimeReduction times;           // For an input of times.
  std::optional<Tensor> labels;  // Sparse ones, which become a last output.

  void Apply(Result& result) const {
    times.Finish(result);
    if (labels) result.outputs.push_back({Op::kNone, *labels});
  }
};

struct Reduction {
  ReduceSpec spec;
  std::optional<Placement> placement;  // Set if a partial state is wanted.
  ReplyForm form = ReplyForm::kBytes;
  std::string_view shape_field = "tensor.shape";  // What gave the input its shape.
  Dims shape;  // Of the input, its second and the weights. A partial state's plan has another.
  Axes axes;   // Of that shape.
  bool is_widened = false;     // That is not the shape of the input alone.
  std::optional<Axis> groups;  // That of the labels in the result, if `group_by` made them.
  BoundReduction bound;
  ResultFinish finish;

  [[nodiscard]] int64_t elements() const { return ElementCount(shape); }
};

// By role. Those that are absent are null.
struct OpenedOperands {
  const OpenedArray* values = nullptr;
  const OpenedArray* second = nullptr;
  const OpenedArray* mask = nullptr;
  const OpenedArray* weights = nullptr;
  const OpenedArray* labels = nullptr;
  const char* mask_field = "mask_operand";
};

// The two halves of OpenReduction. The first sets the spec, and the second the input and its axes.
absl::Status DecodeReduction(const v1::ReduceSpec& spec, const OpenedArray& values,
                             Reduction& reduction);
absl::Status PairOperands(const Opener& opener, const v1::ReduceSpec& spec,
                          const OpenedOperands& operands, Reduction& reduction);

// Opens the operands beside `values`, and labels the call. There is no plan yet.
absl::StatusOr<Reduction> OpenReduction(Opener& opener, const v1::ReduceRequest& request,
                                        const OpenedArray& values, ReplyForm form);

// Gives it its plan. That reads the input if the spec leaves something to it.
absl::Status MakePlanFor(const Opener& opener, Reduction& reduction);

// Both of those, for the request's own tensor.
absl::StatusOr<Reduction> PlanReduction(Opener& opener, const v1::ReduceRequest& request,
                                        ReplyForm form);

// Apart from working memory.
absl::StatusOr<Cost> ReplyCostOf(const Opener& opener, const Reduction& reduction);
// For one whose input goes into States, a block at a time.
absl::StatusOr<Cost> StatesCostOf(const Opener& opener, const Reduction& reduction);

// What it costs to turn the states of `plan` into a result or a saved state, and send that.
absl::StatusOr<Cost> OutcomeCost(const MethodLimits& limits, const Plan& plan, bool partial,
                                 ReplyForm form);

// Roughly what a plan costs, in LaneFor's units, where reading its input costs `reading`.
int64_t WorkOf(const Plan& plan, int64_t reading);

// For an input that is all there. The reply is an Outcome, to go in pieces, or a ReduceResponse.
template <typename Reply>
JobOr<Reply> ReductionJob(const Opener& opener, Reduction planned);

// Refuses a state that is over the result limit. The call holds OutcomeCost, and as much again as
// the states have grown by.
absl::StatusOr<proto::Outcome> SaveState(const MethodLimits& limits, const Partial& partial,
                                         ReplyForm form);

// A planned reduction that takes its input in blocks. The call holds Accumulator::MemoryFor it.
class States {
 public:
  States(CallScope& scope, Reduction planned) : scope_(scope), reduction_(std::move(planned)) {}

  [[nodiscard]] const Reduction& reduction() const { return reduction_; }

  absl::Status Allocate(Lane lane);
  absl::Status Update(const Input& block, const Dims& origin);
  // What Finish needs beyond OutcomeCost.
  [[nodiscard]] int64_t finishing_bytes() const { return partial_ ? grown_bytes_.load() : 0; }
  absl::StatusOr<proto::Outcome> Finish();

 private:
  CallScope& scope_;
  const Reduction reduction_;
  std::atomic<int64_t> grown_bytes_ = 0;
  std::optional<Accumulator> whole_;
  std::optional<Partial> partial_;
};

// A tensor of zeros, which stands for one whose elements have not arrived.
Array Placeholder(DType dtype, const Dims& shape, bool may_miss = false);

// Reads all of an array into memory. Errors name `field`.
JobOr<Result> ReadingJob(const Opener& opener, Array array, std::string_view field);

}  // namespace tenfold::server
