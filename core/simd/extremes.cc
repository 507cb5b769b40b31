#include "tenfold/core/simd/extremes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/simd/extremes.cc"
#include "hwy/foreach_target.h"
#include "tenfold/core/simd/loops-inl.h"
#include "tenfold/core/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenfold::simd::HWY_NAMESPACE {
namespace {

// The keys are (bits & keep) ^ flip.
template <typename Key>
struct IntegerExtremes : LaneKernel<Key, Key, 2> {
  using Base = typename IntegerExtremes::LaneKernel;
  using typename Base::Fields;
  using typename Base::V;
  static constexpr int kChains = 1;

  IntegerExtremes(Key keep, Key flip)
      : keep(hn::Set(Base::d, keep)), flip(hn::Set(Base::d, flip)) {}

  HWY_INLINE Fields Start() const {
    return {hn::Set(Base::d, std::numeric_limits<Key>::max()),
            hn::Set(Base::d, std::numeric_limits<Key>::min())};
  }
  HWY_INLINE void Add(Fields& keys, V bits, const typename Base::Step&) const {
    const V key = hn::Xor(hn::And(bits, keep), flip);
    Combine(keys, {key, key});
  }
  HWY_INLINE void Combine(Fields& keys, const Fields& other) const {
    keys[0] = hn::Min(keys[0], other[0]);
    keys[1] = hn::Max(keys[1], other[1]);
  }

  V keep;
  V flip;
};

// Compares floats' bits as they are. As unsigned numbers they run from +0 up through the positive
// floats, then from -0 down through the negative ones. So the unsigned maximum is the least float
// if any is negative, the signed maximum is the greatest if any is positive, and the unsigned
// minimum stands in for whichever of the two is lacking.
template <typename Key, size_t kFields = 3>
struct FloatExtremes : LaneKernel<Key, Key, kFields> {
  using Base = typename FloatExtremes::LaneKernel;
  using typename Base::Fields;
  using typename Base::V;
  static constexpr int kChains = 1;
  enum { kUnsignedMax, kSignedMax, kUnsignedMin };

  HWY_INLINE Fields Start() const {
    Fields fields = Base::Start();
    fields[kSignedMax] = hn::Set(Base::d, std::numeric_limits<Key>::min());
    fields[kUnsignedMin] = hn::Set(Base::d, -1);
    return fields;
  }
  static HWY_INLINE void Take(Fields& fields, V unsigned_max, V signed_max, V unsigned_min) {
    const auto as_unsigned = [](V v) HWY_ATTR {
      return hn::BitCast(hn::RebindToUnsigned<typename Base::D>(), v);
    };
    fields[kUnsignedMax] =
        hn::BitCast(Base::d, hn::Max(as_unsigned(fields[kUnsignedMax]), as_unsigned(unsigned_max)));
    fields[kSignedMax] = hn::Max(fields[kSignedMax], signed_max);
    fields[kUnsignedMin] =
        hn::BitCast(Base::d, hn::Min(as_unsigned(fields[kUnsignedMin]), as_unsigned(unsigned_min)));
  }
  HWY_INLINE void Add(Fields& fields, V bits, const typename Base::Step&) const {
    Take(fields, bits, bits, bits);
  }
  HWY_INLINE void Combine(Fields& fields, const Fields& other) const {
    Take(fields, other[kUnsignedMax], other[kSignedMax], other[kUnsignedMin]);
  }
  HWY_INLINE void Finish(Fields& fields) const {
    const V zero = hn::Zero(Base::d);
    const V magnitude_bits = hn::Set(Base::d, std::numeric_limits<Key>::max());
    fields[0] = hn::IfThenElse(hn::Lt(fields[kUnsignedMax], zero),
                               hn::Xor(fields[kUnsignedMax], magnitude_bits), fields[kUnsignedMin]);
    fields[1] = hn::IfThenElse(hn::Lt(fields[kSignedMax], zero),
                               hn::Xor(fields[kUnsignedMin], magnitude_bits), fields[kSignedMax]);
  }
};

template <typename Key>
struct ExtremesOfNumbers : FloatExtremes<Key, kExtremesFields> {
  using Base = typename ExtremesOfNumbers::FloatExtremes;
  using typename Base::Fields;
  using typename Base::V;

  explicit ExtremesOfNumbers(Key filler) : filler(hn::Set(Base::d, filler)) {}

  HWY_INLINE void Add(Fields& fields, V bits, const typename Base::Step& step) const {
    const auto x = hn::BitCast(hn::RebindToFloat<typename Base::D>(), bits);
    const auto is_number = hn::RebindMask(Base::d, hn::Eq(x, x));
    Base::Add(fields, hn::IfThenElse(is_number, bits, filler), step);
    fields[kNumbersField] = AddWhere(is_number, fields[kNumbersField], hn::Set(Base::d, 1));
  }
  HWY_INLINE void Combine(Fields& fields, const Fields& other) const {
    Base::Combine(fields, other);
    fields[kNumbersField] = hn::Add(fields[kNumbersField], other[kNumbersField]);
  }

  V filler;
};

template <typename Key>
void RunExtremes(DTypeKind kind, bool truth, const Tile& tile, const void* summary) {
  using Limits = std::numeric_limits<Key>;
  const auto& keys = *static_cast<const Summary<Key>*>(summary);
  if constexpr (sizeof(Key) > 1) {
    if (kind == DTypeKind::kFloat && !truth) {
      Run(FloatExtremes<Key>(), tile, keys);
      return;
    }
  }
  const Key keep = kind == DTypeKind::kFloat ? Limits::max() : -1;
  const Key flip = kind == DTypeKind::kSigned && !truth ? 0 : Limits::min();
  Run(IntegerExtremes<Key>(keep, flip), tile, keys);
}

void ExtremesKernel(size_t size, DTypeKind kind, bool truth, const Tile& tile, const void* keys) {
  if (size == 1) return RunExtremes<int8_t>(kind, truth, tile, keys);
  if (size == 2) return RunExtremes<int16_t>(kind, truth, tile, keys);
  if (size == 4) return RunExtremes<int32_t>(kind, truth, tile, keys);
  RunExtremes<int64_t>(kind, truth, tile, keys);
}

void Numbers32Kernel(const Tile& tile, int32_t filler, const Summary<int32_t>& keys) {
  Run(ExtremesOfNumbers<int32_t>(filler), tile, keys);
}
void Numbers64Kernel(const Tile& tile, int64_t filler, const Summary<int64_t>& keys) {
  Run(ExtremesOfNumbers<int64_t>(filler), tile, keys);
}

}  // namespace
}  // namespace tenfold::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenfold::simd {

HWY_EXPORT(ExtremesKernel);
HWY_EXPORT(Numbers32Kernel);
HWY_EXPORT(Numbers64Kernel);

template <typename Key>
void FindExtremes(DTypeKind kind, bool truth, const Tile& tile, const Summary<Key>& keys) {
  HWY_DYNAMIC_DISPATCH(ExtremesKernel)(sizeof(Key), kind, truth, tile, &keys);
}

template void FindExtremes(DTypeKind, bool, const Tile&, const Summary<int8_t>&);
template void FindExtremes(DTypeKind, bool, const Tile&, const Summary<int16_t>&);
template void FindExtremes(DTypeKind, bool, const Tile&, const Summary<int32_t>&);
template void FindExtremes(DTypeKind, bool, const Tile&, const Summary<int64_t>&);

void FindExtremesOfNumbers(const Tile& tile, int32_t filler, const Summary<int32_t>& keys) {
  HWY_DYNAMIC_DISPATCH(Numbers32Kernel)(tile, filler, keys);
}

void FindExtremesOfNumbers(const Tile& tile, int64_t filler, const Summary<int64_t>& keys) {
  HWY_DYNAMIC_DISPATCH(Numbers64Kernel)(tile, filler, keys);
}

}  // namespace tenfold::simd
#endif
