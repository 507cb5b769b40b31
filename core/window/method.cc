#include "tenfold/core/window/method.h"

#include "tenfold/core/aggregate/statistic.h"

namespace tenfold::window {
namespace {

using engine::Operands;
using graph::NodePtr;

bool TakesMagnitudes(Op op) { return op == Op::kL1 || op == Op::kAbsMax; }

NodePtr MagnitudesOf(NodePtr values) {
  if (values->dtype == DType::kInt32) values = graph::Cast(values, DType::kInt64);
  return values->dtype == DType::kUint64 ? values : graph::Compute(simd::Function::kAbs, {values});
}

class CountSlider final : public Slider {
 public:
  explicit CountSlider(const Method& method) : method_(method) {}

  absl::Status Fill(const Band& band) override {
    ops::Writer out = method_.WriterFor(band);
    out.PutEachInteger([counts = band.counts.Each()](int64_t i) { return counts[i]; });
    return out.status();
  }

 private:
  const Method& method_;
};

}  // namespace

std::optional<Method::Kind> Method::KindOf(const Plan& plan, Op op) {
  if (op == Op::kCount) return Kind::kCounts;
  if (ops::FormulaOf(op, plan)) return Kind::kSums;
  // No dtype that the kernels take holds the magnitude of the least int64.
  if (IsComplex(plan.dtype) || (TakesMagnitudes(op) && plan.dtype == DType::kInt64)) {
    return std::nullopt;
  }
  if (op == Op::kL1) return Kind::kSums;
  if (op == Op::kLast) return Kind::kLast;
  const OpFamily family = FamilyOf(op);
  if (family == OpFamily::kExtreme || family == OpFamily::kLogical || op == Op::kAbsMax) {
    return Kind::kExtremes;
  }
  if (family == OpFamily::kQuantile && !plan.weights) return Kind::kQuantiles;
  return std::nullopt;
}

Method::Method(Plan of, const Input& input)
    : plan(std::move(of)), kind(*KindOf(plan, output().op)), op(output().op) {
  const engine::Program program(plan, /*only_finishes=*/true);
  operands = *engine::OperandsOf(program, input);
  NodePtr& values = operands.nodes[Operands::kValues];
  if (program.missing != nullptr && engine::KernelsApplyRules(plan)) {
    NodePtr& mask = operands.nodes[Operands::kMask];
    misses_only_nan = mask == nullptr && program.missing->only_nan();
    mask = graph::Either(mask, graph::Match(values, program.missing));
  }
  if (kind != Kind::kSums) operands.nodes[Operands::kWeights] = nullptr;
  const bool is_logical = FamilyOf(op) == OpFamily::kLogical;
  if (is_logical) values = graph::Cast(values, DType::kBool);
  for (const auto role : {Operands::kValues, Operands::kSecond, Operands::kWeights}) {
    NodePtr& node = operands.nodes[role];
    if (node != nullptr && !IsComplex(node->dtype)) {
      node = graph::Cast(node, simd::ComputedIn(node->dtype));
    }
  }
  if (TakesMagnitudes(op)) values = MagnitudesOf(values);
  keeps_elements = output().dtype == values->dtype ||
                   (IsInteger(output().dtype) &&
                    (is_logical || (output().dtype == plan.dtype && !TakesMagnitudes(op))));
  if (plan.initial && FamilyOf(op) == OpFamily::kExtreme) {
    initial = LoadScalar(plan.dtype, plan.initial->data());
  }
  if (is_logical || op == Op::kAbsMax) {
    initial = int64_t{op == Op::kAll ? 1 : 0};
    op = op == Op::kAll ? Op::kMin : Op::kMax;
  }
  if (op == Op::kL1) op = Op::kSum;
}

bool Method::has_carries() const {
  return kind == Kind::kCounts || kind == Kind::kExtremes ||
         (op == Op::kSum && !IsComplex(plan.dtype));
}

std::unique_ptr<Slider> Method::Start(const Panel& panel) const {
  if (kind == Kind::kCounts) return std::make_unique<CountSlider>(*this);
  if (kind == Kind::kExtremes) return StartExtremes(*this, panel);
  if (kind == Kind::kLast) return StartLast(*this, panel);
  if (kind == Kind::kQuantiles) return StartQuantiles(*this, panel);
  std::unique_ptr<Slider> quick = StartQuickSums(*this, panel);
  return quick != nullptr ? std::move(quick) : StartExactSums(*this, panel);
}

}  // namespace tenfold::window
