// prod of floats and integers.

#include "tenfold/core/simd/product.h"

#include "tenfold/core/ops/recipes.h"
#include "tenfold/core/simd/convert.h"

namespace tenfold::ops {
namespace {

double PowerOfTwo(int64_t exponent) { return std::bit_cast<double>((exponent + 1023) << 52); }

// Each product is (high + low) * 2^exponent, with `high` in [1, 4) unless it is the whole product:
// zero, infinite or NaN.
class Products final : public GroupwiseState<Products> {
 public:
  static constexpr unsigned kNarrow = 1;

  Products(const StateSpec& spec, int64_t groups) : GroupwiseState(spec, groups) {}

  void Update(Batch& batch, bool restart) override {
    Workspace& workspace = batch.workspace();
    const Tile factors = batch.Values(Part::kReal, one_);
    const Tile tile =
        simd::Convert(factors, spec().dtype, Has(kNarrow) ? DType::kFloat32 : DType::kFloat64,
                      workspace.converted[0]);
    const int64_t groups = tile.groups();
    const Summary<double> products(tile, simd::kProductFields, workspace.summary);
    Has(kNarrow) ? simd::Multiply(tile, products) : simd::MultiplyClosely(tile, products);
    if (spec().dtype == DType::kInt64) RestoreRemainders<int64_t>(factors, tile, products);
    if (spec().dtype == DType::kUint64) RestoreRemainders<uint64_t>(factors, tile, products);
    if (restart) {
      std::copy_n(products[0], groups, high_);
      std::memcpy(exponent_, products[1], groups * sizeof(int64_t));
      Has(kNarrow) ? std::fill_n(low_, groups, 0) : std::copy_n(products[2], groups, low_);
    } else if (Has(kNarrow)) {
#pragma omp simd
      for (int64_t group = 0; group < groups; ++group) {
        Set(group, {high_[group] * products[0][group], 0},
            exponent_[group] + std::bit_cast<int64_t>(products[1][group]));
      }
    } else {
      for (int64_t group = 0; group < groups; ++group) {
        MultiplyBy(group, {products[0][group], products[2][group]},
                   std::bit_cast<int64_t>(products[1][group]));
      }
    }
  }
  void MergeGroup(int64_t to, const Products& other, int64_t from) {
    MultiplyBy(to, {other.high_[from], other.low_[from]}, other.exponent_[from]);
  }

  [[nodiscard]] double Mantissa(int64_t group) const {
    const double high = high_[group];
    return high != 0 && std::isfinite(high) ? high + low_[group] : high;
  }
  [[nodiscard]] const int64_t* exponents() const { return exponent_; }

  [[nodiscard]] double Value(int64_t group) const {
    // Two steps reach every finite result, and the first is exact.
    const int64_t exponent = std::clamp<int64_t>(exponent_[group], -1200, 1200);
    return Mantissa(group) * PowerOfTwo(exponent / 2) * PowerOfTwo(exponent - exponent / 2);
  }

 private:
  // Puts back what rounding 64-bit factors to float64 took. A tile's relative remainders add up to
  // at most 2^-40, so their products with each other do not matter.
  template <typename T>
  static void RestoreRemainders(const Tile& factors, const Tile& rounded,
                                const Summary<double>& products) {
    for (int64_t group = 0; group < factors.groups(); ++group) {
      // No factor of a nonzero product below 2^53 was rounded.
      if (products[0][group] == 0 || std::bit_cast<int64_t>(products[1][group]) < 52) continue;
      double relative = 0;
      for (int64_t i = 0; i < factors.depth(); ++i) {
        const T factor = factors.At<T>(group, i);
        const T low = factor & T{0x7ff};  // The rest has at most 53 bits.
        const auto near = rounded.At<double>(group, i);
        relative += (static_cast<double>(factor - low) - near + static_cast<double>(low)) / near;
      }
      products[2][group] += products[0][group] * relative;
    }
  }

  void MultiplyBy(int64_t group, Pair factor, int64_t exponent) {
    const double plain = high_[group] * factor.high;
    const bool is_ordinary = plain != 0 && std::isfinite(plain);
    Set(group, is_ordinary ? Pair{high_[group], low_[group]} * factor : Pair{plain, 0},
        std::clamp(exponent_[group] + exponent, -kMaxExponent, kMaxExponent));
  }

  // Precondition: an ordinary mantissa is the product of two that were in range.
  void Set(int64_t group, Pair mantissa, int64_t exponent) {
    const double size = std::abs(mantissa.high);
    const double scale = size >= 4 ? 0.25 : size < 1 ? 2 : 1;
    high_[group] = mantissa.high * scale;
    low_[group] = mantissa.low * scale;
    exponent_[group] = exponent + (size >= 4 ? 2 : size < 1 ? -1 : 0);
  }

  [[nodiscard]] bool IsValid(int64_t group, const LoadLimits& /*limits*/) const override {
    return exponent_[group] >= -kMaxExponent && exponent_[group] <= kMaxExponent;
  }

  uint64_t one_ = BitsOfOne(spec().dtype);
  double* high_ = AddColumn<double>(1);
  double* low_ = AddColumn<double>();
  int64_t* exponent_ = AddColumn<int64_t>();
};

// The product of integers modulo 2^64.
class WrappedProducts final : public GroupwiseState<WrappedProducts> {
 public:
  WrappedProducts(const StateSpec& spec, int64_t groups) : GroupwiseState(spec, groups) {}

  void Update(Batch& batch, bool restart) override {
    if (restart) Clear(batch.groups());
    const Tile tile = batch.Values(Part::kReal, 1);
    VisitDType(spec().dtype, [&]<typename T>(std::type_identity<T>) {
      if constexpr (std::is_integral_v<T>) {
        for (int64_t group = 0; group < tile.groups(); ++group) {
          uint64_t product = products_[group];
          for (int64_t i = 0; i < tile.depth(); ++i) product *= tile.At<T>(group, i);
          products_[group] = product;
        }
      }
    });
  }
  void MergeGroup(int64_t to, const WrappedProducts& other, int64_t from) {
    products_[to] *= other.products_[from];
  }

  [[nodiscard]] uint64_t Value(int64_t group) const { return products_[group]; }

 private:
  uint64_t* products_ = AddColumn<uint64_t>(1);
};

void FinishFloats(const Finished& groups, Writer& out) {
  const auto& products = groups.state<Products>();
  if (out.indices() == nullptr) {
    return out.PutEach([&](int64_t i) { return products.Value(groups.first + i); });
  }
  // The derivative asks for the exponents apart, in the place of indices.
  out.PutEach([&](int64_t i) { return products.Mantissa(groups.first + i); });
  std::copy_n(products.exponents() + groups.first, groups.count, out.indices());
}

// The float product is far closer than 2^63 to any true one below 2^100, so it supplies the bits
// that wrapping lost.
void FinishIntegers(const Finished& groups, Writer& out) {
  for (int64_t i = 0; i < groups.count; ++i) {
    const double near = groups.state<Products>(0).Value(groups.first + i);
    const uint64_t wrapped = groups.state<WrappedProducts>(1).Value(groups.first + i);
    if (std::abs(near) < 0x1p100) {
      const int64_t wraps = std::llrint((near - static_cast<double>(wrapped)) * 0x1p-64);
      out.PutInteger(i, (Int128{wraps} << 64) + wrapped);
    } else if (groups.plan.wrap && IsInteger(out.dtype())) {
      out.PutInteger(i, wrapped);
    } else if (std::isinf(near) && IsInteger(out.dtype())) {
      out.RefuseHugeInteger(i);
    } else {
      out.Put(i, near);
    }
  }
}

// The product of the others is the whole product over the element, with mantissas and exponents
// apart until the seed is in too. A zero, an infinity or a NaN cannot be divided out, so those are
// left out of the product and counted, and come back in wherever the others include one.
absl::StatusOr<Expression> ProductDerivative(Point& at, const Expression& seed) {
  const Expression x = at.input();
  Expression factor = x;
  TENFOLD_ASSIGN_OR_RETURN(auto product, at.Reduce({Op::kProd}, x));
  Expression mantissa = product[0].value;
  if (!std::ranges::all_of(product[0].values.values<double>(),
                           [](double value) { return std::isnormal(value); })) {
    const Expression is_zero = Equal(x, 0);
    const Expression is_infinite = IsInfinite(x);
    const Expression is_nan = IsNan(x);
    factor = Select(is_zero + is_infinite + is_nan, Select(Less(x, 0), -1, 1), x);
    TENFOLD_ASSIGN_OR_RETURN(product, at.Reduce({Op::kProd}, factor));
    mantissa = product[0].value;
    for (const auto& [is_special, special] : std::initializer_list<std::pair<Expression, double>>{
             {is_zero, 0}, {is_infinite, HUGE_VAL}, {is_nan, NAN}}) {
      TENFOLD_ASSIGN_OR_RETURN(const auto count, at.Reduce({Op::kSum}, is_special));
      mantissa = mantissa * Select(Equal(is_special, count[0].value), 1, special);
    }
  }
  const Expression factor_exponent = Exponent(factor);
  const Expression seed_exponent = Exponent(seed);
  return Scale(Weigh(mantissa / Scale(factor, 0 - factor_exponent), Scale(seed, 0 - seed_exponent)),
               *product[0].index - factor_exponent + seed_exponent);
}

}  // namespace

Recipe ProductRecipe(const Plan& plan, const OutputPlan& output) {
  if (IsComplex(plan.dtype)) return ComplexArithmeticRecipe(plan, output);
  // Plain float64 errs by up to 2^-53 a factor, which must add up to well under a float32's ulp.
  const bool narrow = IsNarrow(plan, output) && plan.group_size <= int64_t{1} << 28;
  const DType dtype = WorkingDType(plan.dtype);
  const StateSpec products = {.make = MakeState<Products>,
                              .dtype = dtype,
                              .flags = narrow ? Products::kNarrow : 0,
                              .working_size = narrow ? 4 : 8};
  if (IsFloat(dtype)) return {{products}, FinishFloats, {ProductDerivative, 5}};
  return {{products, {.make = MakeState<WrappedProducts>, .dtype = dtype}}, FinishIntegers};
}

}  // namespace tenfold::ops
