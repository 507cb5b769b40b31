// Splits a tensor into groups, and rounds each group's true values as the contract says.
#include <algorithm>
#include <utility>

#include "tests/reference/oracle.h"
#include "tests/reference/request.h"
#include "tests/reference/truth.h"

namespace tenfold::reference {
namespace {

// The elements that are not missing, and their row-major indices within the reduced axes.
struct GatheredGroup {
  Elements elements;
  std::vector<int64_t> indices;
};

Wide WideOf(const Real& value) { return mpfr_get_ld(value.get(), MPFR_RNDN); }

Wide RoundOnce(const Real& value, FloatFormat format) {
  if (!mpfr_regular_p(value.get())) return WideOf(value);
  const mpfr_exp_t exponent = mpfr_get_exp(value.get());
  if (exponent > format.max_exponent) return mpfr_sgn(value.get()) * kInf;
  const int unit = std::max<mpfr_exp_t>(exponent - format.precision, format.least_exponent());
  Real units(0, mpfr_get_prec(value.get()));
  mpfr_mul_2si(units.get(), value.get(), -unit, MPFR_RNDN);
  mpfr_roundeven(units.get(), units.get());
  return format.Round(std::ldexp(mpfr_get_d(units.get(), MPFR_RNDN) * Wide{1}, unit));
}

uint64_t LowBits(const Real& integer) {
  Real remainder;
  mpfr_fmod(remainder.get(), integer.get(), Real(0x1p64L).get(), MPFR_RNDN);
  const Wide value = WideOf(remainder);
  return static_cast<uint64_t>(value < 0 ? value + 0x1p64L : value);
}

Wide Wrap(uint64_t bits, DType dtype) {
  if (dtype == DType::kBool) bits %= 2;
  return Load(dtype, reinterpret_cast<const std::byte*>(&bits)).real;
}

Allowed Exactly(Wide value) { return {value, value, value}; }

class Evaluator {
 public:
  Evaluator(const ReduceSpec& spec, const Request& request, DType dtype, Expectation& out)
      : spec_(spec), request_(request), dtype_(dtype), out_(out) {
    for (size_t i = 0; i < spec.ops.size(); ++i) {
      const std::string name(NameOf(spec.ops[i]));
      const DType result = request.result_dtypes[i];
      out.tensors.push_back({name, result, IsExact(spec.ops[i], dtype, result)});
      if (IsWithIndexOp(spec.ops[i])) out.tensors.push_back({name + " indices"});
    }
    if (!spec.missing) return;
    out.tensors.push_back({"counts"});
    out.tensors.push_back({"missing", DType::kBool});
  }

  void AddGroup(const GatheredGroup& group) {
    const bool marked =
        spec_.missing && std::ssize(group.elements.values) < spec_.missing->min_count;
    auto tensor = out_.tensors.begin();
    for (const Op op : spec_.ops) {
      ExpectedTensor& values = *tensor++;
      const int64_t index =
          marked && op != Op::kCount ? AddPlaceholder(op, values) : AddValue(op, group, values);
      if (IsWithIndexOp(op)) (tensor++)->values.push_back(Exactly(index));
    }
    if (!spec_.missing) return;
    tensor[0].values.push_back(Exactly(group.elements.values.size()));
    tensor[1].values.push_back(Exactly(marked ? 1 : 0));
  }

 private:
  // Both return the index for an index op.
  static int64_t AddPlaceholder(Op op, ExpectedTensor& tensor) {
    const Wide integer = IsArgOp(op) ? Wrap(~uint64_t{0}, tensor.dtype) : 0;
    tensor.values.insert(tensor.values.end(), IsComplex(tensor.dtype) ? 2 : 1,
                         Exactly(IsInteger(tensor.dtype) ? integer : kNan));
    return -1;
  }

  int64_t AddValue(Op op, const GatheredGroup& group, ExpectedTensor& tensor) {
    if (!IsIndexOp(op) && !IsPlainExtreme(op)) {
      const Truth truth = TrueValue(op, dtype_, group.elements, spec_.ddof);
      Wide scale = op == Op::kLogsumexp ? 0x1p-960L : 0;
      if (op == Op::kLogsumexp && mpfr_number_p(truth.real.get())) {
        scale = std::max(scale, std::abs(Extreme(true, group.elements.values).real));
      }
      // A part of a complex product can cancel, so both are judged by the ulp of the larger.
      if (op == Op::kProd && IsComplex(dtype_) && !truth.unspecified) {
        scale = std::max(std::abs(WideOf(truth.real)), std::abs(WideOf(truth.imag)));
      }
      AddTruth(op, truth, scale, tensor);
      return -1;
    }
    const bool greatest = op == Op::kMax || op == Op::kArgmax || op == Op::kMaxWithIndex;
    int64_t index = -1;
    std::vector<Number> candidates;
    if (IsIndexOp(op)) {
      const size_t position = PickedPosition(greatest, spec_.last, group.elements.values);
      index = group.indices[position];
      candidates.push_back(IsArgOp(op) ? Number(index) : group.elements.values[position]);
    } else {
      if (request_.initial) candidates.push_back(*request_.initial);
      if (!group.elements.values.empty())
        candidates.push_back(Extreme(greatest, group.elements.values));
    }
    const Number value = Extreme(greatest, candidates);
    AddTruth(op, {Real(value.real), Real(IsComplex(dtype_) ? value.imag : 0)}, 0, tensor);
    return index;
  }

  // A bounded op's ulp is that of the result's magnitude, or of `scale` if that is larger.
  void AddTruth(Op op, const Truth& truth, Wide scale, ExpectedTensor& tensor) {
    if (IsInteger(tensor.dtype)) {
      tensor.values.push_back(AllowedInteger(truth, tensor));
      return;
    }
    const FloatFormat format = FormatOf(tensor.dtype);
    const int ulps = format.precision == 53 ? 16 : IsLogOp(op) ? 4 : 1;
    for (const Real* part : {&truth.real, &truth.imag}) {
      if (part == &truth.imag && !IsComplex(tensor.dtype)) break;
      Allowed& allowed = tensor.values.emplace_back(Exactly(RoundOnce(*part, format)));
      allowed.unspecified = truth.unspecified || std::isinf(scale);
      if (tensor.exact || allowed.unspecified) continue;
      const Wide center = std::isinf(allowed.value) ? WideOf(*part) : allowed.value;
      if (!std::isfinite(center)) continue;
      const Wide slack = ulps * format.Ulp(std::max(std::abs(center), scale));
      allowed.low = format.Round(center - slack);
      allowed.high = format.Round(center + slack);
    }
  }

  Allowed AllowedInteger(const Truth& truth, const ExpectedTensor& tensor) {
    const auto out_of_range = [&] {
      out_.status = absl::OutOfRangeError(tensor.name + " does not fit its dtype");
      return Allowed{};
    };
    if (!mpfr_number_p(truth.real.get())) return out_of_range();
    Real integer(0, mpfr_get_prec(truth.real.get()));
    mpfr_roundeven(integer.get(), truth.real.get());
    const Wide value = WideOf(integer) + 0;
    if (value >= LowestOf(tensor.dtype) && value <= HighestOf(tensor.dtype)) return Exactly(value);
    if (!spec_.wrap) return out_of_range();
    return Exactly(Wrap(truth.low_bits ? *truth.low_bits : LowBits(integer), tensor.dtype));
  }

  const ReduceSpec& spec_;
  const Request& request_;
  DType dtype_;
  Expectation& out_;
};

// The operand's elements at each element of `shape`, or nothing if it does not broadcast.
std::optional<std::vector<Number>> Broadcast(std::optional<TensorView> operand, const Dims& shape) {
  if (!operand || operand->layout.shape.size() > shape.size()) return std::nullopt;
  Layout& layout = operand->layout;
  layout.strides.insert(layout.strides.begin(), shape.size() - layout.shape.size(), 0);
  layout.shape.insert(layout.shape.begin(), shape.size() - layout.shape.size(), 1);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (layout.shape[axis] == shape[axis]) continue;
    if (layout.shape[axis] != 1) return std::nullopt;
    layout.strides[axis] = 0;
  }
  layout.shape = shape;
  return NumbersOf(*operand);
}

bool IsMissing(const Number& number, const MissingSpec& missing, const Request& request) {
  if (number.is_nan()) {
    return missing.nan || std::ranges::any_of(request.fill_values, &Number::is_nan);
  }
  return number.real < request.valid_min || number.real > request.valid_max ||
         std::ranges::count(request.fill_values, number) > 0;
}

}  // namespace

Roles Companions::roles() const {
  const auto dtype = [](const std::optional<TensorView>& operand) {
    return operand ? std::optional(operand->layout.dtype) : std::nullopt;
  };
  return {dtype(second), dtype(weights), dtype(labels)};
}

bool IsExact(Op op, DType input, DType result) {
  if (IsLogOp(op)) return false;
  if (op == Op::kL1) return !IsComplex(input);
  return op != Op::kProd || (IsInteger(input) && IsInteger(result));
}

Expectation Expect(ReduceSpec spec, const TensorView& tensor, const std::optional<TensorView>& mask,
                   const Companions& companions) {
  if ((mask || companions.labels) && !spec.missing) spec.missing.emplace();
  const Dims& shape = tensor.layout.shape;
  const absl::StatusOr<Request> request =
      ReadRequest(spec, tensor.layout.dtype, shape, companions.roles());
  if (!request.ok()) return {request.status()};
  const auto masked = Broadcast(mask, shape);
  if (mask && (!masked || mask->layout.dtype != DType::kBool)) {
    return {absl::InvalidArgumentError("a mask must be bool, and broadcast")};
  }

  Expectation expected{
      .shape = request->result_shape, .batch_rank = request->result_batch_rank, .ops = spec.ops};
  Evaluator evaluator(spec, *request, tensor.layout.dtype, expected);
  Dims kept = shape;
  Dims reduced = shape;
  Dims strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 0;) {
    (request->reduced[axis] ? kept : reduced)[axis] = 1;
    if (axis > 0) strides[axis - 1] = strides[axis] * shape[axis];
  }
  const std::vector<Number> numbers = NumbersOf(tensor);
  const auto second = Broadcast(companions.second, shape);
  const auto weights = Broadcast(companions.weights, shape);
  const auto labels = Broadcast(companions.labels, shape);
  const auto is_missing = [&](int64_t at) {
    if (!spec.missing) return false;
    const bool has_nan = weights && (*weights)[at].is_nan();
    return (masked && (*masked)[at].real != 0) || (labels && (*labels)[at].real < 0) ||
           (second && IsMissing((*second)[at], *spec.missing, *request)) ||
           (has_nan && IsMissing(kNan, *spec.missing, *request)) ||
           IsMissing(numbers[at], *spec.missing, *request);
  };

  // The axis of the labels lies outside the kept axes that follow the first reduced one.
  const auto first_reduced = std::ranges::find(request->reduced, true) - request->reduced.begin();
  const int64_t inner = labels ? ElementCount({kept.begin() + first_reduced, kept.end()}) : 1;
  std::vector<GatheredGroup> groups(inner * spec.groups.value_or(1));
  int64_t place = 0;
  ForEachAddress(kept, strides, 0, [&](int64_t first) {
    int64_t index = -1;
    ForEachAddress(reduced, strides, first, [&](int64_t at) {
      ++index;
      if (is_missing(at)) return;
      const auto label = static_cast<int64_t>(labels ? (*labels)[at].real : 0);
      GatheredGroup& group = groups.at(label * inner + place);
      group.elements.values.push_back(numbers[at]);
      if (second) group.elements.second.push_back((*second)[at]);
      if (weights) group.elements.weights.push_back((*weights)[at]);
      group.indices.push_back(index);
    });
    if (++place < inner) return;
    place = 0;
    for (GatheredGroup& group : groups) evaluator.AddGroup(std::exchange(group, {}));
  });
  return expected;
}

}  // namespace tenfold::reference
