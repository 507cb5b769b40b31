#include "client/cli/load/known_answer.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>

#include "client/cli/load/known_order.h"
#include "client/cli/number_text.h"

namespace tenfold::cli {
namespace {

using Wide = long double;
using WideComplex = std::complex<Wide>;

bool Has(const Plan& plan, Op op) {
  return std::ranges::find(plan.outputs, op, &OutputPlan::op) != plan.outputs.end();
}

// Gives each element from its group and its position in the group.
class Generator {
 public:
  explicit Generator(const Plan& plan)
      : dtype_(plan.dtype),
        for_product_(Has(plan, Op::kProd)),
        positive_(Has(plan, Op::kLogSum) || KindOf(dtype_) == DTypeKind::kUnsigned) {
    if (SizeOf(dtype_) == 1 || dtype_ == DType::kBfloat16) levels_ = 1 << 6;
    if (dtype_ == DType::kFloat16) levels_ = 1 << 10;
    if (!IsInteger(dtype_) && !for_product_) scale_ = 1.0 / static_cast<double>(levels_);
  }

  std::complex<double> operator()(int64_t group, int64_t position) const {
    uint64_t bits = (static_cast<uint64_t>(group) * 0x9e3779b97f4a7c15) ^ position;
    for (int round = 0; round < 2; ++round) bits = (bits ^ (bits >> 29)) * 0xd6e8feb86659fd93 + 1;
    if (dtype_ == DType::kBool) return static_cast<double>(bits >> 63);
    return {Part(bits >> 44, position),
            IsComplex(dtype_) && !for_product_ ? Part(bits >> 24, position) : 0};
  }

  // Of a pair. It shares every other element with the first, so that no covariance nearly cancels.
  [[nodiscard]] double Second(int64_t group, int64_t position) const {
    return (*this)(position % 2 == 0 ? group : ~group, position).real();
  }

 private:
  [[nodiscard]] double Part(uint64_t bits, int64_t position) const {
    // A product stays in range if all but a few factors have magnitude 1.
    const uint64_t levels = !for_product_ ? levels_ : position < 3 ? 4 : 1;
    const double magnitude = static_cast<double>(1 + ((bits >> 1) & (levels - 1))) * scale_;
    return positive_ || (bits & 1) == 0 ? magnitude : -magnitude;
  }

  DType dtype_;
  bool for_product_;
  bool positive_;
  uint64_t levels_ = 1 << 14;
  double scale_ = 1;
};

Tensor Generate(const Plan& plan, const auto& generate) {
  // How far a step along each axis moves in the groups, or in the positions.
  const size_t rank = plan.shape.size();
  Dims steps(rank);
  int64_t group = 1;
  int64_t position = 1;
  for (size_t axis = rank; axis-- > 0;) {
    int64_t& counter = plan.reduced[axis] ? position : group;
    steps[axis] = counter;
    counter *= plan.shape[axis];
  }

  Tensor tensor(plan.dtype, plan.shape);
  Dims index(rank, 0);
  group = position = 0;
  for (int64_t i = 0; i < plan.group_count * plan.group_size; ++i) {
    SetElement(tensor, i, generate(group, position));
    for (size_t axis = rank; axis-- > 0;) {
      int64_t& counter = plan.reduced[axis] ? position : group;
      counter += steps[axis];
      if (++index[axis] < plan.shape[axis]) break;
      counter -= steps[axis] * std::exchange(index[axis], 0);
    }
  }
  return tensor;
}

struct Group {
  Wide count = 0;
  WideComplex sum;
  Wide product = 1;
  Wide magnitudes = 0;
  Wide squares = 0;
  Wide exponentials = 0;  // Of the elements less the greatest.
  Wide second_sum = 0;
  Wide second_squares = 0;
  Wide products = 0;  // Of the first and the second.
  int64_t nonzero = 0;
  std::complex<double> least;
  std::complex<double> greatest;
  int64_t least_at = 0;
  int64_t greatest_at = 0;
};

Group Summarize(const Plan& plan, const Generator& generate, int64_t index) {
  const auto less = [](std::complex<double> a, std::complex<double> b) {
    return std::pair(a.real(), a.imag()) < std::pair(b.real(), b.imag());
  };
  const bool wants_product = Has(plan, Op::kProd);
  Group group{.count = static_cast<Wide>(plan.group_size)};
  group.least = group.greatest = generate(index, 0);
  for (int64_t position = 0; position < plan.group_size; ++position) {
    const std::complex<double> value = generate(index, position);
    const Wide square = value.real() * value.real() + value.imag() * value.imag();
    group.sum += value;
    group.squares += square;
    group.magnitudes += value.imag() == 0 ? std::abs(value.real()) : std::sqrt(square);
    group.nonzero += square != 0 ? 1 : 0;
    if (wants_product) group.product *= value.real();
    if (plan.second) {
      const Wide second = generate.Second(index, position);
      group.second_sum += second;
      group.second_squares += second * second;
      group.products += second * value.real();
    }
    if (less(value, group.least))
      std::tie(group.least, group.least_at) = std::pair(value, position);
    if (less(group.greatest, value))
      std::tie(group.greatest, group.greatest_at) = std::pair(value, position);
  }
  if (Has(plan, Op::kLogsumexp)) {
    for (int64_t position = 0; position < plan.group_size; ++position) {
      group.exponentials += std::exp(generate(index, position).real() - group.greatest.real());
    }
  }
  return group;
}

Wide Correlation(Wide products, Wide squares, Wide second_squares) {
  const Wide scale = std::sqrt(squares * second_squares);
  return scale == 0 ? std::numeric_limits<Wide>::quiet_NaN() : products / scale;
}

WideComplex ValueOf(Op op, const Group& group) {
  const Wide sum_squared =
      group.sum.real() * group.sum.real() + group.sum.imag() * group.sum.imag();
  // These three are the count squared times the variances and the covariance.
  const Wide spread = group.count * group.squares - sum_squared;
  const Wide second_spread =
      group.count * group.second_squares - group.second_sum * group.second_sum;
  const Wide joint_spread = group.count * group.products - group.sum.real() * group.second_sum;
  const Wide variance = spread / (group.count * group.count);
  // clang-format off
  switch (op) {
    case Op::kSum: return group.sum;
    // The sum is exact in double, so that a float64 mean is rounded only once.
    case Op::kMean: return std::complex<double>(group.sum) / static_cast<double>(group.count);
    case Op::kProd: return group.product;
    case Op::kMin: case Op::kMinWithIndex: return group.least;
    case Op::kMax: case Op::kMaxWithIndex: return group.greatest;
    case Op::kArgmin: return static_cast<Wide>(group.least_at);
    case Op::kArgmax: return static_cast<Wide>(group.greatest_at);
    case Op::kVar: return variance;
    case Op::kStd: return std::sqrt(variance);
    case Op::kL1: return group.magnitudes;
    case Op::kL2: return std::sqrt(group.squares);
    case Op::kRms: return std::sqrt(group.squares / group.count);
    case Op::kSumSquare: return group.squares;
    case Op::kLogSum: return std::log(group.sum.real());
    case Op::kLogsumexp: return group.greatest.real() + std::log(group.exponentials);
    case Op::kAny: return group.nonzero > 0 ? 1 : 0;
    case Op::kAll: return static_cast<Wide>(group.nonzero) == group.count ? 1 : 0;
    case Op::kAbsMax: return std::max(std::abs(group.least), std::abs(group.greatest));
    case Op::kDot: return group.products;
    case Op::kCov: return joint_spread / (group.count * group.count);
    case Op::kCorr: return Correlation(joint_spread, spread, second_spread);
    case Op::kCosine: return Correlation(group.products, group.squares, group.second_squares);
    default: break;
  }
  // clang-format on
  return group.count;
}

bool IsBounded(const OutputPlan& output, DType input) {
  constexpr std::array kBounded = {Op::kVar,  Op::kStd,    Op::kL2,        Op::kSumSquare,
                                   Op::kProd, Op::kLogSum, Op::kLogsumexp, Op::kRms,
                                   Op::kDot,  Op::kCov,    Op::kCorr,      Op::kCosine};
  if (output.op == Op::kL1) return IsComplex(input);
  return !IsInteger(output.dtype) && std::ranges::find(kBounded, output.op) != kBounded.end();
}

double Tolerance(const OutputPlan& output, const Group& group, double magnitude) {
  const DType dtype = RealPartOf(output.dtype);
  const bool is_log = output.op == Op::kLogSum || output.op == Op::kLogsumexp;
  if (is_log) magnitude = std::max(magnitude, 1.0);
  if (output.op == Op::kLogsumexp) magnitude = std::max(magnitude, std::abs(group.greatest));
  if (!std::isfinite(magnitude)) return 0;
  // No other float dtype's subnormals are within reach of this data.
  if (dtype == DType::kFloat16) magnitude = std::max(magnitude, 0x1p-14);

  int fraction_bits = dtype == DType::kFloat16 ? 10 : 7;
  if (SizeOf(dtype) > 2) fraction_bits = dtype == DType::kFloat32 ? 23 : 52;
  const double ulps = dtype == DType::kFloat64 ? 16 : is_log ? 4 : 1;
  return ulps * std::exp2(std::logb(magnitude) - fraction_bits);
}

bool SameType(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.shape() == b.shape();
}

bool Identical(const Tensor& a, const Tensor& b) {
  return SameType(a, b) && std::memcmp(a.bytes().data(), b.bytes().data(), a.bytes().size()) == 0;
}

bool Identical(const std::optional<Tensor>& a, const std::optional<Tensor>& b) {
  return a && b ? Identical(*a, *b) : !a && !b;
}

bool Within(const Tensor& actual, const Tensor& expected, const std::vector<double>& tolerances) {
  if (tolerances.empty() || !SameType(actual, expected)) return false;
  for (int64_t i = 0; i < std::ssize(tolerances); ++i) {
    const std::complex<double> a = AsComplex(actual.ScalarAt(i));
    const std::complex<double> b = AsComplex(expected.ScalarAt(i));
    if (std::isnan(a.real()) && std::isnan(b.real())) continue;
    if (a != b && !(std::abs(a - b) <= tolerances[i])) return false;
  }
  return true;
}

}  // namespace

KnownAnswer::KnownAnswer(const Plan& plan) {
  const Generator generate(plan);
  input_ = Generate(plan, generate);
  if (plan.second) second_ = Generate(plan, std::bind_front(&Generator::Second, generate));
  for (const OutputPlan& output : plan.outputs) {
    const Dims shape = ShapeOf(plan, output);
    expected_.push_back({.output = {output.op, Tensor(output.dtype, shape)}});
    if (output.has_index) expected_.back().output.indices.emplace(DType::kInt64, shape);
  }

  const bool orders = std::ranges::any_of(plan.outputs, IsOrderStatistic, &OutputPlan::op);
  std::vector<double> elements(orders ? plan.group_size : 0);
  for (int64_t index = 0; index < plan.group_count; ++index) {
    for (int64_t i = 0; i < std::ssize(elements); ++i) elements[i] = generate(index, i).real();
    const Group group = Summarize(plan, generate, index);
    for (size_t i = 0; i < expected_.size(); ++i) {
      auto& [output, tolerances] = expected_[i];
      if (IsOrderStatistic(output.op)) {
        SetOrderStatistic(plan, index, elements, output);
        continue;
      }
      const WideComplex value = ValueOf(output.op, group);
      SetElement(output.values, index,
                 IsInteger(output.values.dtype()) ? Scalar(static_cast<int64_t>(value.real()))
                                                  : Scalar(std::complex<double>(value)));
      if (output.indices) {
        SetElement(*output.indices, index,
                   output.op == Op::kMinWithIndex ? group.least_at : group.greatest_at);
      }
      if (IsBounded(plan.outputs[i], plan.dtype)) {
        const double magnitude = std::abs(AsComplex(output.values.ScalarAt(index)));
        tolerances.push_back(Tolerance(plan.outputs[i], group, magnitude));
      }
    }
  }
}

bool KnownAnswer::Matches(const Result& result) const {
  const auto matches = [](const Output& actual, const Expected& expected) {
    const auto& [output, tolerances] = expected;
    return actual.op == output.op && Identical(actual.indices, output.indices) &&
           Identical(actual.edges, output.edges) &&
           (Identical(actual.values, output.values) ||
            Within(actual.values, output.values, tolerances));
  };
  return !result.missing && std::ranges::equal(result.outputs, expected_, matches);
}

}  // namespace tenfold::cli
