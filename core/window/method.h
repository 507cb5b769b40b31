// How an op's windows are computed: the operands that its panels have, and what moves down them.
#pragma once

#include <memory>
#include <optional>

#include "tenfold/core/aggregate/writer.h"
#include "tenfold/core/tile/operands.h"
#include "tenfold/core/window/panel.h"

namespace tenfold::window {

// An op's state for one panel. It starts with the lines that come before the first row's last one.
class Slider {
 public:
  virtual ~Slider() = default;

  // Precondition: the bands come in order.
  virtual absl::Status Fill(const Band& band) = 0;
  // Adds the state that it starts with to the first lanes' carries, for an op that has those.
  virtual void AddTo(std::span<Carry> /*carries*/) const {}
};

// Immutable.
class Method {
 public:
  enum class Kind : uint8_t { kCounts, kSums, kExtremes, kQuantiles, kLast };

  // Nothing if the op's windows must each be reduced on their own.
  static std::optional<Kind> KindOf(const Plan& plan, Op op);

  // The plan has one op, which has a kind. Its last axis is the window's, and the input lacks it.
  Method(Plan plan, const Input& input);

  [[nodiscard]] const OutputPlan& output() const { return plan.outputs[0]; }
  [[nodiscard]] int64_t min_count() const {
    return plan.missing && kind != Kind::kCounts ? plan.missing->min_count : 0;
  }
  // Whether a Carry can stand for the start of a lane.
  [[nodiscard]] bool has_carries() const;
  [[nodiscard]] DType operand_dtype(size_t role = 0) const { return operands.nodes[role]->dtype; }

  // The method and the panel outlive it.
  [[nodiscard]] std::unique_ptr<Slider> Start(const Panel& panel) const;
  [[nodiscard]] ops::Writer WriterFor(const Band& band, int64_t slot = 0) const {
    return {output(), plan.wrap,          band.size, band.values + slot * band.slot_bytes,
            nullptr,  band.counts.marks()};
  }

  const Plan plan;
  const Kind kind;
  // Each is complex, or of a dtype that arithmetic is done in. The mask has all that is missing.
  engine::Operands operands;
  Op op;                          // What is done to those: l1 is a sum of magnitudes, for instance.
  std::optional<Scalar> initial;  // Of an extreme.
  bool misses_only_nan = false;   // The mask is true just where a value is NaN.
  bool keeps_elements = false;    // The output's dtype holds each of the values as it is.
};

std::unique_ptr<Slider> StartExactSums(const Method& method, const Panel& panel);
// Null if the op or the panel's elements do not suit the kernels.
std::unique_ptr<Slider> StartQuickSums(const Method& method, const Panel& panel);
std::unique_ptr<Slider> StartExtremes(const Method& method, const Panel& panel);
std::unique_ptr<Slider> StartQuantiles(const Method& method, const Panel& panel);
std::unique_ptr<Slider> StartLast(const Method& method, const Panel& panel);

}  // namespace tenfold::window
