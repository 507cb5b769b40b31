// prod and l1 of complex numbers.

#include <limits>

#include "tenfold/core/aggregate/complex.h"
#include "tenfold/core/ops/recipes.h"

namespace tenfold::ops {
namespace {

// mantissa * 2^exponent: twice a double's precision, and a range without practical end. The
// exponent only moves when the mantissa strays far from 1, so most arithmetic is on pairs alone.
struct Extended {
  Pair mantissa;
  int64_t exponent = 0;

  static Extended Of(Pair mantissa, int64_t exponent = 0) {
    const double size = std::abs(mantissa.high);
    if (size == 0 || !std::isfinite(size)) return {{mantissa.high, 0}, 0};
    const int shift = size > 0x1p-200 && size < 0x1p200 ? 0 : std::ilogb(size);
    return {Scaled(mantissa, -shift), std::clamp(exponent + shift, -kMaxExponent, kMaxExponent)};
  }
  static Pair Scaled(Pair pair, int64_t exponent) {
    if (exponent == 0) return pair;
    return {std::scalbln(pair.high, exponent), std::scalbln(pair.low, exponent)};
  }

  [[nodiscard]] double ToDouble() const {
    return std::scalbln(mantissa.high + mantissa.low, exponent);
  }
  [[nodiscard]] bool IsValid() const {
    return exponent >= -kMaxExponent && exponent <= kMaxExponent;
  }

  Extended operator-() const { return {{-mantissa.high, -mantissa.low}, exponent}; }
  Extended operator*(const Extended& other) const {
    return Of(mantissa * other.mantissa, exponent + other.exponent);
  }
  Extended operator+(const Extended& other) const {
    const double plain = mantissa.high + other.mantissa.high;
    if (!std::isfinite(plain)) return {{plain, 0}, 0};
    if (other.mantissa.high == 0) return mantissa.high == 0 ? Extended{{plain, 0}, 0} : *this;
    if (mantissa.high == 0) return other;
    const int64_t larger = std::max(exponent, other.exponent);
    return Of(Scaled(mantissa, exponent - larger) + Scaled(other.mantissa, other.exponent - larger),
              larger);
  }
};

// A factor that is not finite makes both parts NaN, whatever the order of the factors.
class ComplexProducts final : public GroupwiseState<ComplexProducts> {
 public:
  ComplexProducts(const StateSpec& spec, int64_t groups) : GroupwiseState(spec, groups) {}

  void Update(Batch& batch, bool restart) override {
    if (restart) Clear(batch.groups());
    ForEachComplex(batch, spec().dtype, [&](int64_t group, int64_t, double real, double imag) {
      MultiplyBy(group, Extended::Of({real, 0}), Extended::Of({imag, 0}));
    });
  }
  void MergeGroup(int64_t to, const ComplexProducts& other, int64_t from) {
    MultiplyBy(to, other.real_[from], other.imag_[from]);
  }

  static void Finish(const Finished& groups, Writer& out) {
    const auto& products = groups.state<ComplexProducts>();
    out.PutEach([&](int64_t i) { return products.real_[groups.first + i].ToDouble(); });
    out.SetPart(Part::kImag);
    out.PutEach([&](int64_t i) { return products.imag_[groups.first + i].ToDouble(); });
  }

 private:
  // A pair's product with an infinity is NaN, since its rounding error is.
  void MultiplyBy(int64_t group, const Extended& real, const Extended& imag) {
    const Extended next_real = real_[group] * real + -(imag_[group] * imag);
    imag_[group] = real_[group] * imag + imag_[group] * real;
    real_[group] = next_real;
  }
  [[nodiscard]] bool IsValid(int64_t group, const LoadLimits& /*limits*/) const override {
    return real_[group].IsValid() && imag_[group].IsValid();
  }

  Extended* real_ = AddColumn<Extended>({{1, 0}});
  Extended* imag_ = AddColumn<Extended>();
};

class ComplexMagnitudes final : public GroupwiseState<ComplexMagnitudes> {
 public:
  ComplexMagnitudes(const StateSpec& spec, int64_t groups) : GroupwiseState(spec, groups) {}

  void Update(Batch& batch, bool restart) override {
    if (restart) Clear(batch.groups());
    ForEachComplex(batch, spec().dtype, [&](int64_t group, int64_t, double real, double imag) {
      // Scaling keeps the squares in range, and a subnormal magnitude's precision.
      const double size = std::max(std::abs(real), std::abs(imag));
      const int shift = size > 0x1p400 ? 600 : size < 0x1p-400 ? -600 : 0;
      const auto [x, y] = Extended::Scaled({real, imag}, -shift);
      sums_[group] = sums_[group] + Extended::Of({std::sqrt(x * x + y * y), 0}, shift);
    });
  }
  void MergeGroup(int64_t to, const ComplexMagnitudes& other, int64_t from) {
    sums_[to] = sums_[to] + other.sums_[from];
  }

  static void Finish(const Finished& groups, Writer& out) {
    const Extended* sums = groups.state<ComplexMagnitudes>().sums_ + groups.first;
    out.PutEach([&](int64_t i) { return sums[i].ToDouble(); });
  }

 private:
  [[nodiscard]] bool IsValid(int64_t group, const LoadLimits& /*limits*/) const override {
    return sums_[group].IsValid();
  }

  Extended* sums_ = AddColumn<Extended>();
};

}  // namespace

Recipe ComplexArithmeticRecipe(const Plan& plan, const OutputPlan& output) {
  const bool is_product = output.op == Op::kProd;
  return {{{.make = is_product ? MakeState<ComplexProducts> : MakeState<ComplexMagnitudes>,
            .dtype = WorkingDType(plan.dtype)}},
          is_product ? ComplexProducts::Finish : ComplexMagnitudes::Finish};
}

}  // namespace tenfold::ops
