#include "tenfold/core/simd/product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/simd/product.cc"
#include "hwy/foreach_target.h"
#include "tenfold/core/simd/loops-inl.h"
#include "tenfold/core/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenfold::simd::HWY_NAMESPACE {
namespace {

template <typename In, size_t kFields>
struct ProductKernel : LaneKernel<In, double, kFields> {
  using Base = typename ProductKernel::LaneKernel;
  using typename Base::DInt;
  using typename Base::Fields;
  using typename Base::V;

  HWY_INLINE Fields Start() const {
    Fields product = Base::Start();
    product[0] = hn::Set(Base::d, 1);
    return product;
  }

  static HWY_INLINE V AddIntegers(V a, V b) {
    return hn::BitCast(Base::d, hn::Add(hn::BitCast(DInt(), a), hn::BitCast(DInt(), b)));
  }

  // Moves x's exponent into `exponent`, and returns the power of two that x is to be multiplied by
  // to make up for it. That leaves zeros, infinities and NaN as they are, and subnormals normal.
  static HWY_INLINE V TakeExponent(V x, V& exponent) {
    const DInt d_int;
    const hn::RebindToUnsigned<DInt> d_bits;
    const V power = hn::Min(hn::And(x, hn::BitCast(Base::d, hn::Set(d_int, int64_t{0x7ff} << 52))),
                            hn::Set(Base::d, 0x1p1022));
    const auto biased = hn::BitCast(d_int, hn::ShiftRight<52>(hn::BitCast(d_bits, power)));
    exponent = AddIntegers(exponent, hn::BitCast(Base::d, hn::Sub(biased, hn::Set(d_int, 1023))));
    return hn::BitCast(Base::d,
                       hn::Sub(hn::Set(d_int, int64_t{0x7fe} << 52), hn::BitCast(d_int, power)));
  }

  HWY_INLINE void Settle(Fields& product) const {
    const V scale = TakeExponent(product[0], product[1]);
    product[0] = hn::Mul(product[0], scale);
    if constexpr (kFields > 2) product[2] = hn::Mul(product[2], scale);
  }
};

// A float64 has the range for the few float32 factors between two calls of Settle.
struct Product : ProductKernel<float, 2> {
  static constexpr int kRounds = kAddsPerSettle;

  HWY_INLINE void Add(Fields& product, Input x, const Step&) const {
    product[0] = hn::Mul(product[0], hn::PromoteTo(d, x));
  }
  HWY_INLINE void Combine(Fields& product, const Fields& other) const {
    product = {hn::Mul(product[0], other[0]), AddIntegers(product[1], other[1])};
    Settle(product);
  }
};

struct CloseProduct : ProductKernel<double, 3> {
  static HWY_INLINE void MultiplyBy(Fields& product, V factor) {
    const V high = hn::Mul(product[0], factor);
    product[2] = hn::MulAdd(product[2], factor, ProductError(d, product[0], factor, high));
    product[0] = high;
  }

  HWY_INLINE void Add(Fields& product, V x, const Step&) const {
    MultiplyBy(product, hn::Mul(x, TakeExponent(x, product[1])));
  }
  HWY_INLINE void Combine(Fields& product, const Fields& other) const {
    const V cross = hn::Mul(product[0], other[2]);
    MultiplyBy(product, other[0]);
    product[1] = AddIntegers(product[1], other[1]);
    product[2] = hn::Add(product[2], cross);
    Settle(product);
  }
};

void MultiplyKernel(const Tile& tile, const Summary<double>& products) {
  Run(Product(), tile, products);
}
void MultiplyCloselyKernel(const Tile& tile, const Summary<double>& products) {
  Run(CloseProduct(), tile, products);
}

}  // namespace
}  // namespace tenfold::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenfold::simd {

HWY_EXPORT(MultiplyKernel);
HWY_EXPORT(MultiplyCloselyKernel);

void Multiply(const Tile& tile, const Summary<double>& products) {
  HWY_DYNAMIC_DISPATCH(MultiplyKernel)(tile, products);
}

void MultiplyClosely(const Tile& tile, const Summary<double>& products) {
  HWY_DYNAMIC_DISPATCH(MultiplyCloselyKernel)(tile, products);
}

}  // namespace tenfold::simd
#endif
