// Decodes, opens and plans a reduction. Every method that holds a ReduceRequest goes through
// here, so all of them refuse the same requests.
#pragma once

#include <optional>
#include <string_view>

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
  bool is_widened = false;     // Whether other operands have made the shape larger.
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

// OpenReduction and MakePlanFor, for the request's own tensor.
absl::StatusOr<Reduction> PlanReduction(Opener& opener, const v1::ReduceRequest& request,
                                        ReplyForm form);

// A tensor of zeros, which stands for one whose elements have not arrived.
Array Placeholder(DType dtype, const Dims& shape, bool may_miss = false);

}  // namespace tenfold::server
