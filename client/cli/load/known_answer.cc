#include "client/cli/load/known_answer.h"

#include <algorithm>
#include <array>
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
  for (int64_t i = 0; i < tensor.size(); ++i) {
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

Tensor AlongPositions(const Plan& plan, DType dtype, const auto& generate) {
  Dims shape = plan.shape;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    shape[axis] = plan.reduced[axis] ? shape[axis] : 1;
  Tensor tensor(dtype, shape);
  for (int64_t i = 0; i < plan.group_size; ++i) SetElement(tensor, i, generate(i));
  return tensor;
}

// The elements behind one place in the result. Each label has a stretch of positions.
struct Stretch {
  int64_t group;
  int64_t first;
  int64_t end;
};

Stretch StretchAt(const Plan& plan, int64_t place) {
  int64_t inner = 1;  // The labels' axis is where the first reduced one was.
  bool is_inner = false;
  for (size_t axis = 0; axis < plan.shape.size(); ++axis) {
    is_inner |= plan.reduced[axis];
    if (is_inner && !plan.reduced[axis]) inner *= plan.shape[axis];
  }
  const int64_t labels = plan.labels.value_or(1);
  const auto start = [&](int64_t label) { return (label * plan.group_size + labels - 1) / labels; };
  const int64_t label = place / inner % labels;
  return {place / inner / labels * inner + place % inner, start(label), start(label + 1)};
}

// The sums that weighted ops read are weighted, and the other ops refuse weights.
struct Group {
  int64_t size = 0;
  Wide count = 0;
  WideComplex sum;
  Wide product = 1;
  Wide magnitudes = 0;
  Wide squares = 0;
  Wide exponentials = 0;  // Of the elements less the greatest.
  Wide second_sum = 0;
  Wide second_squares = 0;
  Wide products = 0;              // Of the first and the second.
  std::array<Wide, 3> central{};  // The second, third and fourth central moments.
  int64_t nonzero = 0;
  std::complex<double> first;
  std::complex<double> last;
  std::complex<double> least;
  std::complex<double> greatest;
  int64_t least_at = 0;
  int64_t greatest_at = 0;
};

Group Summarize(const Plan& plan, const Generator& generate, const Stretch& stretch) {
  const int64_t index = stretch.group;
  const auto less = [](std::complex<double> a, std::complex<double> b) {
    return std::pair(a.real(), a.imag()) < std::pair(b.real(), b.imag());
  };
  const bool wants_product = Has(plan, Op::kProd);
  Group group{
      .size = stretch.end - stretch.first, .least_at = stretch.first, .greatest_at = stretch.first};
  group.first = group.least = group.greatest = generate(index, stretch.first);
  group.last = generate(index, stretch.end - 1);
  for (int64_t position = stretch.first; position < stretch.end; ++position) {
    const double weight = WeightAt(plan, position);
    const std::complex<double> value = generate(index, position);
    const Wide square = value.real() * value.real() + value.imag() * value.imag();
    group.count += weight;
    group.sum += weight * value;
    group.squares += weight * square;
    group.magnitudes += value.imag() == 0 ? std::abs(value.real()) : std::sqrt(square);
    group.nonzero += square != 0 ? 1 : 0;
    if (wants_product) group.product *= value.real();
    if (plan.second) {
      const Wide second = generate.Second(index, position);
      group.second_sum += weight * second;
      group.second_squares += weight * second * second;
      group.products += weight * second * value.real();
    }
    if (less(value, group.least))
      std::tie(group.least, group.least_at) = std::pair(value, position);
    if (less(group.greatest, value))
      std::tie(group.greatest, group.greatest_at) = std::pair(value, position);
  }
  if (Has(plan, Op::kLogsumexp)) {
    for (int64_t position = stretch.first; position < stretch.end; ++position) {
      group.exponentials += std::exp(generate(index, position).real() - group.greatest.real());
    }
  }
  if (Has(plan, Op::kSkew) || Has(plan, Op::kKurtosis)) {
    for (int64_t position = stretch.first; position < stretch.end; ++position) {
      // Scaled by the count, which keeps it exact and changes neither ratio.
      const Wide deviation = group.count * generate(index, position).real() - group.sum.real();
      Wide power = deviation / group.count;
      for (Wide& moment : group.central) moment += power *= deviation;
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
    case Op::kAll: return group.nonzero == group.size ? 1 : 0;
    case Op::kAbsMax: return std::max(std::abs(group.least), std::abs(group.greatest));
    case Op::kDot: return group.products;
    case Op::kCov: return joint_spread / (group.count * group.count);
    case Op::kCorr: return Correlation(joint_spread, spread, second_spread);
    case Op::kCosine: return Correlation(group.products, group.squares, group.second_squares);
    case Op::kSlope: return joint_spread / second_spread;
    case Op::kSkew: return group.central[1] / std::pow(group.central[0], Wide{1.5});
    case Op::kKurtosis: return group.central[2] / (group.central[0] * group.central[0]) - 3;
    case Op::kFirst: return group.first;
    case Op::kLast: return group.last;
    default: break;
  }
  // clang-format on
  return static_cast<Wide>(group.size);
}

bool IsBounded(const OutputPlan& output, DType input) {
  constexpr std::array kBounded = {Op::kVar,   Op::kStd,    Op::kL2,        Op::kSumSquare,
                                   Op::kProd,  Op::kLogSum, Op::kLogsumexp, Op::kRms,
                                   Op::kDot,   Op::kCov,    Op::kCorr,      Op::kCosine,
                                   Op::kSlope, Op::kSkew,   Op::kKurtosis};
  if (output.op == Op::kL1) return IsComplex(input);
  return !IsInteger(output.dtype) && std::ranges::find(kBounded, output.op) != kBounded.end();
}

double Tolerance(const OutputPlan& output, const Group& group, double magnitude) {
  const DType dtype = RealPartOf(output.dtype);
  const bool is_log = output.op == Op::kLogSum || output.op == Op::kLogsumexp;
  // The moments that are summed here for a skew or a kurtosis may nearly cancel.
  const bool is_shape = output.op == Op::kSkew || output.op == Op::kKurtosis;
  if (is_log || is_shape) magnitude = std::max(magnitude, 1.0);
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
  if (plan.weights) weights_ = AlongPositions(plan, *plan.weights, std::bind_front(WeightAt, plan));
  if (plan.labels) {
    labels_ = AlongPositions(plan, DType::kInt32, [&](int64_t position) {
      return position * *plan.labels / plan.group_size;
    });
    counts_.emplace(DType::kInt64, plan.result_shape);
  }
  for (const OutputPlan& output : plan.outputs) {
    const Dims shape = ShapeOf(plan, output);
    expected_.push_back({.output = {output.op, Tensor(output.dtype, shape)}});
    if (output.has_index) expected_.back().output.indices.emplace(DType::kInt64, shape);
  }

  const bool orders = std::ranges::any_of(plan.outputs, IsOrderStatistic, &OutputPlan::op);
  std::vector<double> elements;
  for (int64_t index = 0; index < plan.group_count; ++index) {
    const Stretch stretch = StretchAt(plan, index);
    const Group group = Summarize(plan, generate, stretch);
    if (counts_) SetElement(*counts_, index, group.size);
    elements.resize(orders ? group.size : 0);
    for (int64_t i = 0; i < std::ssize(elements); ++i)
      elements[i] = generate(stretch.group, stretch.first + i).real();
    for (size_t i = 0; i < expected_.size(); ++i) {
      auto& [output, tolerances] = expected_[i];
      if (IsOrderStatistic(output.op)) {
        SetOrderStatistic(plan, index, stretch.first, elements, output);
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
  const auto is_set = [](std::byte mark) { return mark != std::byte{0}; };
  if (result.missing && std::ranges::any_of(result.missing->bytes(), is_set)) return false;
  return Identical(result.counts, counts_) &&
         std::ranges::equal(result.outputs, expected_, matches);
}

}  // namespace tenfold::cli
