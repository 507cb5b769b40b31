#include "tenfold/core/tile/contraction.h"

#include <algorithm>

#include "tenfold/core/aggregate/count.h"
#include "tenfold/core/aggregate/product_sums.h"

namespace tenfold::engine {
namespace {

using graph::NodePtr;

// Below any of these, packing the operands costs more than the matrix product saves.
constexpr int64_t kLeastSideLanes = 3;
constexpr int64_t kLeastMatrixGroups = 24;
constexpr int64_t kLeastContractedDepth = 8;
constexpr int64_t kLeastMatrixProducts = 1 << 14;

constexpr unsigned kRealSums = 1U << simd::kOne | 1U << simd::kX | 1U << simd::kY |
                               1U << simd::kXX | 1U << simd::kYY | 1U << simd::kXY;

bool HasOnlyProductSums(const Program& program) {
  const unsigned sums = KeptSums(program);
  return sums != 0 && (sums & ~kRealSums) == 0 &&
         std::ranges::all_of(program.states, [](const ops::StateSpec& spec) {
           return spec.make == ops::MakeState<ops::ProductSums> ||
                  spec.make == ops::MakeState<ops::Counts>;
         });
}

int64_t PointsAlong(const Dims& shape, AxisSet axes) {
  int64_t points = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) points *= axes[axis] ? shape[axis] : 1;
  return points;
}

// Gives each side the parts of the mask that it can have. False if one varies along both.
bool ShareMask(const NodePtr& mask, Contraction& contraction, int depth = 0) {
  constexpr int kDeepest = 8;  // A graph that shares its parts has very many paths.
  if (mask == nullptr) return true;
  const AxisSet varying = VaryingAxes(mask);
  bool is_taken = false;
  for (const auto& [side, other] : {std::pair(&contraction.rows, &contraction.columns),
                                    std::pair(&contraction.columns, &contraction.rows)}) {
    if ((varying & other->axes).any()) continue;
    NodePtr& own = side->operands.nodes[Operands::kMask];
    own = graph::Either(own, mask);
    is_taken = true;
  }
  if (is_taken) return true;
  const graph::Step* step = mask->step();
  return depth < kDeepest && step != nullptr && step->kind == graph::Step::Kind::kFunction &&
         step->function == simd::Function::kOr &&
         ShareMask(step->inputs[0], contraction, depth + 1) &&
         ShareMask(step->inputs[1], contraction, depth + 1);
}

std::optional<Contraction> WithAxes(const Plan& plan, const Operands& operands, AxisSet rows,
                                    AxisSet columns) {
  const Dims& shape = operands.shape();
  Contraction found = {{rows, PointsAlong(shape, rows)},
                       {columns, PointsAlong(shape, columns)},
                       PointsAlong(shape, plan.reduced)};
  const int64_t groups = found.rows.lanes * found.columns.lanes;
  if (std::min(found.rows.lanes, found.columns.lanes) < kLeastSideLanes ||
      groups < kLeastMatrixGroups || found.depth < kLeastContractedDepth ||
      groups * found.depth < kLeastMatrixProducts) {
    return std::nullopt;
  }
  for (size_t role = 0; role < ops::kRoles; ++role) {
    const NodePtr& operand = operands.nodes[role];
    if (operand == nullptr) continue;
    const AxisSet varying = VaryingAxes(operand);
    const bool is_of_rows = (varying & rows).any();
    const bool is_of_columns = (varying & columns).any();
    if (is_of_rows && is_of_columns) return std::nullopt;
    const bool goes_to_columns = is_of_columns || (!is_of_rows && role == Operands::kWeights);
    (goes_to_columns ? found.columns : found.rows).operands.nodes[role] = operand;
  }
  const bool has_columns = std::ranges::any_of(
      found.columns.operands.nodes, [](const NodePtr& operand) { return operand != nullptr; });
  if (!has_columns || !ShareMask(operands.nodes[Operands::kMask], found)) return std::nullopt;
  return found;
}

}  // namespace

AxisSet VaryingAxes(const NodePtr& root) {
  AxisSet varying;
  const auto add = [&](const Layout& layout) {
    for (size_t axis = 0; axis < layout.shape.size(); ++axis) {
      if (layout.shape[axis] > 1 && layout.strides[axis] != 0) varying.set(axis);
    }
  };
  graph::ForEachNode({&root, 1}, [&](const NodePtr& node) {
    if (const TensorView* tensor = node->tensor()) add(tensor->layout);
    if (const graph::Window* window = node->window())
      std::ranges::for_each(window->coordinates, add);
  });
  return varying;
}

unsigned KeptSums(const Program& program) {
  unsigned sums = 0;
  for (const ops::StateSpec& spec : program.states) {
    if (spec.make == ops::MakeState<ops::ProductSums>) sums |= spec.flags;
  }
  return sums;
}

Powers PowersOf(simd::Sum sum, const Plan& plan) {
  const auto power = [sum](simd::Sum alone, simd::Sum squared) -> uint8_t {
    if (sum == squared) return 2;
    return sum == alone || sum == simd::kXY ? 1 : 0;
  };
  return {power(simd::kX, simd::kXX), power(simd::kY, simd::kYY),
          static_cast<uint8_t>(plan.weights ? 1 : 0)};
}

Powers PowersOf(simd::Sum sum, const Plan& plan, const Contraction::Side& side) {
  Powers powers = PowersOf(sum, plan);
  for (size_t role = 0; role < ops::kRoles; ++role) {
    if (side.operands.nodes[role] == nullptr) powers[role] = 0;
  }
  return powers;
}

// The rows are the kept axes along which the weights, or the second input, do not vary. The columns
// are those along which only that varies.
std::optional<Contraction> ContractionOf(const Program& program, const Operands& operands) {
  const Plan& plan = program.plan;
  if ((!plan.second && !plan.weights) || plan.labels || IsComplex(plan.dtype) ||
      ElementCount(operands.shape()) < kLeastMatrixProducts || !HasOnlyProductSums(program)) {
    return std::nullopt;
  }
  AxisSet kept;
  for (size_t axis = 0; axis < plan.shape.size(); ++axis) {
    kept[axis] = !plan.reduced[axis] && operands.shape()[axis] > 1;
  }
  const AxisSet of_values = VaryingAxes(operands.nodes[Operands::kValues]);
  for (const Operands::Index role : {Operands::kWeights, Operands::kSecond}) {
    if (operands.nodes[role] == nullptr) continue;
    const AxisSet of_other = VaryingAxes(operands.nodes[role]);
    AxisSet rows = kept & ~of_other;
    AxisSet columns = kept & of_other & ~of_values;
    // Vectors run along the rows, so of a pair those are the longer side.
    if (role == Operands::kSecond &&
        PointsAlong(operands.shape(), rows) < PointsAlong(operands.shape(), columns)) {
      std::swap(rows, columns);
    }
    if (auto found = WithAxes(plan, operands, rows, columns)) return found;
  }
  return std::nullopt;
}

}  // namespace tenfold::engine
