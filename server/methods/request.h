// Decodes and validates a reduction, and holds it to the server's limits. Every method that takes
// a ReduceRequest goes through here, so all of them refuse the same requests. Thread-safe.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "server/methods/handler.h"
#include "tenfold/core/engine/reduce.h"
#include "tenfold/core/plan/views.h"
#include "tenfold/core/tensor/saturating.h"
#include "tenfold/proto/result.h"

namespace tenfold::server {

// A tensor that a request holds or names. A file is opened later, because that may block.
struct Operand {
  struct File {
    std::string path;
    FileSelection selection;
  };

  std::variant<TensorView, File> source;
  std::vector<View> views;
  std::string prefix;  // Of its fields in errors: "" or "tangent.".

  bool gathers = false;  // Set by Open: no strides express its views.

  [[nodiscard]] bool is_slow() const { return is_file() || gathers; }
  [[nodiscard]] bool is_file() const { return std::holds_alternative<File>(source); }
};

// For ReduceRequest and v1::Operand.
template <typename Message>
absl::StatusOr<Operand> DecodeOperand(Resources& resources, const Message& message,
                                      const proto::Payloads& payloads, const std::string& prefix);

absl::StatusOr<Operand::File> DecodeFile(const Resources& resources, const v1::FileTensor& file,
                                         const std::string& field);

// The tensor after its views.
absl::StatusOr<TensorView> Open(const Resources& resources, Operand& operand);

// Runs `next` now or, if it opens files, as a step on a thread that may block.
absl::StatusOr<Step> Opening(bool opens_files, std::function<absl::StatusOr<Step>()> next);

// A ReduceRequest, apart from its tensor.
struct Reduction {
  ReduceSpec spec;
  std::optional<TensorView> mask;
  std::optional<Placement> placement;  // Set if a partial state is wanted.
};

absl::StatusOr<Reduction> DecodeReduction(const v1::ReduceRequest& request,
                                          const proto::Payloads& payloads);

// Validates the reduction of a tensor with this layout, and broadcasts its mask to it. It also
// labels the call.
absl::StatusOr<Plan> PlanReduction(CallScope& scope, Reduction& reduction, const Layout& layout);
void Label(CallScope& scope, const Plan& plan);

enum class ReplyForm : uint8_t { kBytes, kTypedLists, kPieces };

ReplyForm UnaryReplyForm(const v1::ReduceRequest& request);

// The memory that it takes to send `result_bytes` in that form, beyond the result itself, or an
// error if the result is over the limit.
absl::StatusOr<int64_t> ReplyOverhead(const MethodLimits& limits, int64_t result_bytes,
                                      ReplyForm form, std::string_view field);

// The memory to turn an accumulator into a result or state, and send it. Saving a state also takes
// as much again as the accumulator has grown by.
absl::StatusOr<int64_t> OutcomeBytes(const MethodLimits& limits, const Plan& plan, bool partial,
                                     ReplyForm form);

// Roughly what reducing `elements` costs, in LaneFor's units.
int64_t WorkOf(const Plan& plan, int64_t elements);

// The step that sends what `make` gives. A state over the result limit is refused.
Step Replying(CallScope& scope, int64_t memory, Lane lane, ReplyForm form,
              std::function<absl::StatusOr<proto::Outcome>()> make);

}  // namespace tenfold::server
