#include "tenfold/core/plan/named_ops.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace tenfold {
namespace {

struct Operands {
  std::span<const InferredNode* const> inputs;
  int axis;  // Of the first input, for the ops that take one.
  const std::string& field;

  const Dims& operator[](size_t index) const { return inputs[index]->shape; }

  // Shows at most three shapes, from `first` on, to keep the message short.
  [[nodiscard]] absl::Status Mismatch(const char* rule, size_t first = 0) const {
    std::string shapes = FormatShape((*this)[0]);
    const size_t end = first == 0 ? std::min<size_t>(inputs.size(), 3) : first + 1;
    for (size_t index = std::max<size_t>(first, 1); index < end; ++index) {
      shapes += " and " + FormatShape((*this)[index]);
    }
    return InvalidField(field + ".inputs", absl::StrFormat("got %s; %s", shapes, rule));
  }

  [[nodiscard]] bool AllMatrices() const {
    return std::ranges::all_of(inputs, [](const auto* input) { return input->shape.size() == 2; });
  }
};

absl::StatusOr<Dims> Unchanged(const Operands& in) { return in[0]; }

absl::StatusOr<Dims> Broadcast(const Operands& in) {
  return CommonShape(in[0], in[1], in.field + ".inputs");
}

absl::StatusOr<Dims> Matrix(const Operands& in) {
  if (!in.AllMatrices()) return in.Mismatch("the input must have rank 2");
  return in[0];
}

absl::StatusOr<Dims> SameShapes(const Operands& in) {
  if (in[0] != in[1]) return in.Mismatch("the inputs must have one shape");
  return in[0];
}

absl::StatusOr<Dims> Matmul(const Operands& in) {
  if (!in.AllMatrices() || in[0][1] != in[1][0]) {
    return in.Mismatch("the inputs must be (M, K) and (K, N)");
  }
  return Dims{in[0][0], in[1][1]};
}

absl::StatusOr<Dims> Attention(const Operands& in) {
  if (!in.AllMatrices() || in[0][1] != in[1][1] || in[1] != in[2]) {
    return in.Mismatch("the inputs must be Q (Tq, D), K (Tk, D) and V (Tk, D)");
  }
  return in[0];
}

absl::StatusOr<Dims> Embedding(const Operands& in) {
  if (in[0].size() != 2 || in[1].size() != 1) {
    return in.Mismatch("the inputs must be a table (V, D) and indices (S,)");
  }
  return Dims{in[1][0], in[0][1]};
}

absl::StatusOr<Dims> Concatenate(const Operands& in) {
  Dims shape = in[0];
  for (size_t index = 1; index < in.inputs.size(); ++index) {
    Dims others = in[index];
    if (others.size() == shape.size()) others[in.axis] = shape[in.axis];
    if (others != shape) {
      return in.Mismatch("the ranks, and the extents of the other axes, must be equal", index);
    }
    if (__builtin_add_overflow(shape[in.axis], in[index][in.axis], &shape[in.axis])) {
      return in.Mismatch("the joined extent overflows, and must be below 2^63", index);
    }
  }
  return shape;
}

// When the inputs' dtypes settle the result's. Frameworks differ on promotion, so mixed dtypes
// settle nothing, and nor does an integer given to an op that makes fractions.
enum class Typing : uint8_t { kCommon, kCommonFloat, kFirst };

constexpr size_t kAnyCount = 0;

struct Rule {
  std::string_view name;
  size_t input_count;
  absl::StatusOr<Dims> (*shape)(const Operands&);
  Typing typing;
  bool takes_axis = false;
};

constexpr auto kRules = std::to_array<Rule>({
    {"add", 2, Broadcast, Typing::kCommon},
    {"sub", 2, Broadcast, Typing::kCommon},
    {"mul", 2, Broadcast, Typing::kCommon},
    {"div", 2, Broadcast, Typing::kCommonFloat},
    {"neg", 1, Unchanged, Typing::kCommon},
    {"exp", 1, Unchanged, Typing::kCommonFloat},
    {"log", 1, Unchanged, Typing::kCommonFloat},
    {"sqrt", 1, Unchanged, Typing::kCommonFloat},
    {"silu", 1, Unchanged, Typing::kCommonFloat},
    {"gelu", 1, Unchanged, Typing::kCommonFloat},
    {"rope", 1, Unchanged, Typing::kCommonFloat},
    {"layer_norm", 1, Unchanged, Typing::kCommonFloat},
    {"rms_norm", 1, Unchanged, Typing::kCommonFloat},
    {"constant", 1, Unchanged, Typing::kCommon},
    {"parameter", 1, Unchanged, Typing::kCommon},
    {"softmax", 1, Unchanged, Typing::kCommonFloat, true},
    {"scaled_masked_softmax", 1, Matrix, Typing::kCommonFloat},
    {"layer_norm_vjp", 2, SameShapes, Typing::kCommonFloat},
    {"rms_norm_vjp", 2, SameShapes, Typing::kCommonFloat},
    {"softmax_vjp", 2, SameShapes, Typing::kCommonFloat},
    {"silu_vjp", 2, SameShapes, Typing::kCommonFloat},
    {"gelu_vjp", 2, SameShapes, Typing::kCommonFloat},
    {"matmul", 2, Matmul, Typing::kCommon},
    {"attention", 3, Attention, Typing::kCommonFloat},
    {"embedding", 2, Embedding, Typing::kFirst},
    {"concatenate", kAnyCount, Concatenate, Typing::kCommon, true},
});

std::vector<DType> ResultDTypes(Typing typing, std::span<const InferredNode* const> inputs) {
  if (inputs[0]->dtypes.empty()) return {};
  const DType dtype = inputs[0]->dtypes[0];
  const bool common = std::ranges::all_of(inputs, [dtype](const auto* input) {
    return !input->dtypes.empty() && input->dtypes[0] == dtype;
  });
  if (typing != Typing::kFirst && !common) return {};
  if (typing == Typing::kCommonFloat && IsInteger(dtype)) return {};
  return {dtype};
}

}  // namespace

absl::StatusOr<InferredNode> InferNamedOp(const NamedOp& op,
                                          std::span<const InferredNode* const> inputs,
                                          const std::string& field) {
  const auto rule = std::ranges::find(kRules, op.name, &Rule::name);
  if (rule == kRules.end()) {
    const auto add_name = [](std::string* out, const Rule& known) { out->append(known.name); };
    return InvalidField(field + ".named.op",
                        Quoted(op.name) + " is unknown; besides views and reductions there are " +
                            absl::StrJoin(kRules, ", ", add_name));
  }
  if (rule->input_count == kAnyCount ? inputs.empty() : inputs.size() != rule->input_count) {
    const std::string wanted =
        rule->input_count == kAnyCount ? "1 or more" : std::to_string(rule->input_count);
    return InvalidField(field + ".inputs", absl::StrFormat("got %d inputs; %s takes %s",
                                                           inputs.size(), op.name, wanted));
  }
  Operands operands{inputs, 0, field};
  if (op.axis.has_value() != rule->takes_axis) {
    return InvalidField(field + ".named.axis",
                        op.name + (rule->takes_axis ? " needs an axis" : " takes no axis"));
  }
  if (op.axis) {
    TENFOLD_ASSIGN_OR_RETURN(
        operands.axis, NormalizeAxis(*op.axis, std::ssize(operands[0]), field + ".named.axis"));
  }
  TENFOLD_ASSIGN_OR_RETURN(Dims shape, rule->shape(operands));
  TENFOLD_RETURN_IF_ERROR(CheckShape(shape, field));
  return InferredNode{.shape = std::move(shape), .dtypes = ResultDTypes(rule->typing, inputs)};
}

}  // namespace tenfold
