// The ops on integers that follow from their exact sum and sum of squares: sum, mean, l1, log_sum,
// var, std, l2 and sum_square.

#include "tenfold/core/simd/integer_sum.h"

#include <algorithm>
#include <compare>
#include <limits>

#include "tenfold/core/ops/recipes.h"
#include "tenfold/core/simd/integer_sum.h"

namespace tenfold::ops {
namespace {

// Wraps around. The least significant limb is first.
template <size_t kLimbs>
using BigUnsigned = std::array<uint64_t, kLimbs>;

template <size_t kLimbs>
void AddAt(BigUnsigned<kLimbs>& sum, size_t limb, Uint128 term) {
  for (; limb < kLimbs; ++limb) {
    const Uint128 lower = Uint128{sum[limb]} + static_cast<uint64_t>(term);
    sum[limb] = static_cast<uint64_t>(lower);
    term = (term >> 64) + (lower >> 64);
  }
}

template <typename T>
std::make_unsigned_t<T> MagnitudeOf(T value) {
  const auto bits = static_cast<std::make_unsigned_t<T>>(value);
  return value < 0 ? -bits : bits;
}

class IntegerSums final : public GroupwiseState<IntegerSums> {
 public:
  static constexpr unsigned kMagnitudes = 1;

  IntegerSums(const StateSpec& spec, int64_t groups) : GroupwiseState(spec, groups) {}

  void Update(Batch& batch, bool restart) override {
    if (restart) Clear(batch.groups());
    DType dtype = spec().dtype;
    Tile tile = batch.Values(Part::kReal, 0);
    VisitDType(dtype, [&]<typename T>(std::type_identity<T>) {
      if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) {
        if (!Has(kMagnitudes)) return;
        dtype = DTypeOf<std::make_unsigned_t<T>>();
        tile = simd::MapTile<T, std::make_unsigned_t<T>>(
            tile, batch.workspace().converted[0], [](T x, int64_t) { return MagnitudeOf(x); });
      }
    });
    simd::AddIntegerSums(dtype, tile, batch.workspace().summary, totals_);
  }
  void MergeGroup(int64_t to, const IntegerSums& other, int64_t from) {
    totals_[to] += other.totals_[from];
  }

  [[nodiscard]] Int128 Total(int64_t group) const { return static_cast<Int128>(totals_[group]); }

 private:
  Uint128* totals_ = AddColumn<Uint128>();
};

class IntegerSquares final : public GroupwiseState<IntegerSquares> {
 public:
  IntegerSquares(const StateSpec& spec, int64_t groups) : GroupwiseState(spec, groups) {}

  void Update(Batch& batch, bool restart) override {
    if (restart) Clear(batch.groups());
    const Tile tile = batch.Values(Part::kReal, 0);
    if (spec().dtype == DType::kInt64) return AddWide<int64_t>(tile);
    if (spec().dtype == DType::kUint64) return AddWide<uint64_t>(tile);
    simd::AddIntegerSquares(spec().dtype, tile, batch.workspace().summary, low_);
  }
  void MergeGroup(int64_t to, const IntegerSquares& other, int64_t from) {
    high_[to] += other.high_[from];
    Add(to, other.low_[from]);
  }

  [[nodiscard]] BigUnsigned<3> Total(int64_t group) const {
    return {static_cast<uint64_t>(low_[group]), static_cast<uint64_t>(low_[group] >> 64),
            high_[group]};
  }

 private:
  void Add(int64_t group, Uint128 term) {
    high_[group] += __builtin_add_overflow(low_[group], term, &low_[group]) ? 1 : 0;
  }
  template <typename T>
  void AddWide(const Tile tile) {
    for (int64_t line = 0; line < tile.lines; ++line) {
      for (int64_t column = 0; column < tile.length; ++column) {
        const Uint128 magnitude = MagnitudeOf(tile.Cell<T>(line, column));
        Add(tile.by_rows ? line : column, magnitude * magnitude);
      }
    }
  }

  Uint128* low_ = AddColumn<Uint128>();
  uint64_t* high_ = AddColumn<uint64_t>();
};

template <size_t kLimbs>
bool FitsDouble(const BigUnsigned<kLimbs>& value) {
  return value[0] < uint64_t{1} << 53 &&
         std::all_of(value.begin() + 1, value.end(), [](uint64_t limb) { return limb == 0; });
}

template <size_t kA, size_t kB>
BigUnsigned<kA + kB> BigProduct(const BigUnsigned<kA>& a, const BigUnsigned<kB>& b) {
  BigUnsigned<kA + kB> product{};
  for (size_t i = 0; i < kA; ++i) {
    for (size_t j = 0; j < kB; ++j) AddAt(product, i + j, Uint128{a[i]} * b[j]);
  }
  return product;
}

// The square root of dividend / divisor, rounded to the nearest integer, ties to even.
template <size_t kLimbs>
Int128 NearestRoot(const BigUnsigned<kLimbs>& dividend, Uint128 divisor) {
  const auto target = BigProduct(dividend, BigUnsigned<6 - kLimbs>{4});
  // How root + 1/2 compares with the true root.
  const auto compare_midpoint = [&](Uint128 root) {
    const auto odd = std::bit_cast<BigUnsigned<2>>(2 * root + 1);
    const auto square = BigProduct(BigProduct(odd, odd), std::bit_cast<BigUnsigned<2>>(divisor));
    return std::lexicographical_compare_three_way(square.rbegin(), square.rend(), target.rbegin(),
                                                  target.rend());
  };
  const double near = std::sqrt(Real(false, dividend, 0).ToDouble() / static_cast<double>(divisor));
  auto low = static_cast<Uint128>(near * (1 - 0x1p-48));
  auto high = static_cast<Uint128>(near * (1 + 0x1p-48)) + 1;
  while (low < high) {
    const Uint128 middle = (low + high) / 2;
    if (std::is_lt(compare_midpoint(middle))) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  if (low % 2 == 1 && std::is_eq(compare_midpoint(low))) ++low;
  return static_cast<Int128>(low);
}

void FinishSums(const Finished& groups, Writer& out) {
  const auto& sums = groups.state<IntegerSums>();
  out.PutEachInteger([&](int64_t i) { return sums.Total(groups.first + i); });
}

void FinishMeans(const Finished& groups, Writer& out) {
  const auto total = [&](int64_t i) { return groups.state<IntegerSums>().Total(groups.first + i); };
  out.PutQuotients(
      [&](int64_t i) {
        const bool is_small = total(i) > -(Int128{1} << 53) && total(i) < Int128{1} << 53;
        return Pair{is_small ? static_cast<double>(static_cast<int64_t>(total(i))) : kNan};
      },
      groups.Divisors(),
      [&](int64_t i) {
        const int64_t size = groups.SizeOfGroup(i);
        size == 0 ? out.Put(i, kNan) : out.Put(i, Real::OfInteger(total(i)).DividedBy(size));
      });
}

void FinishLogs(const Finished& groups, Writer& out) {
  const auto& sums = groups.state<IntegerSums>();
  out.PutEach(
      [&](int64_t i) { return std::log(static_cast<double>(sums.Total(groups.first + i))); });
}

void FinishSquares(const Finished& groups, Writer& out) {
  for (int64_t i = 0; i < groups.count; ++i) {
    const auto total = groups.state<IntegerSquares>().Total(groups.first + i);
    if (groups.op == Op::kL2 && IsInteger(out.dtype())) {
      out.PutInteger(i, NearestRoot(total, 1));
    } else if (FitsDouble(total)) {
      const auto squares = static_cast<double>(total[0]);
      out.Put(i, groups.op == Op::kL2 ? std::sqrt(squares) : squares);
    } else if (groups.op == Op::kL2) {
      out.Put(i, std::sqrt(Real(false, total, 0).ToDouble()));
    } else {
      out.Put(i, Real(false, total, 0));
    }
  }
}

// size * squares - sum^2, which is `size` times the sum of squared deviations.
BigUnsigned<4> Spread(uint64_t size, Int128 sum, const BigUnsigned<3>& squares) {
  const auto halves = std::bit_cast<BigUnsigned<2>>(sum < 0 ? -static_cast<Uint128>(sum) : sum);
  BigUnsigned<4> spread = BigProduct(halves, halves);
  for (uint64_t& limb : spread) limb = ~limb;
  AddAt(spread, 0, 1);
  for (size_t i = 0; i < 3; ++i) AddAt(spread, i, Uint128{squares[i]} * size);
  return spread;
}

void FinishVariances(const Finished& groups, Writer& out) {
  for (int64_t i = 0, group = groups.first; i < groups.count; ++i, ++group) {
    const int64_t size = groups.SizeOfGroup(i);
    const int64_t freedom = size - static_cast<int64_t>(groups.plan.ddof);
    if (freedom <= 0) {
      out.Put(i, kNan);
      continue;
    }
    const auto spread = Spread(size, groups.state<IntegerSums>(0).Total(group),
                               groups.state<IntegerSquares>(1).Total(group));
    if (groups.op == Op::kStd && IsInteger(out.dtype())) {
      out.PutInteger(i, NearestRoot(spread, static_cast<Uint128>(size) * freedom));
      continue;
    }
    if (FitsDouble(spread) && IsFloat(out.dtype())) {
      const double variance = static_cast<double>(spread[0]) /
                              (static_cast<double>(size) * static_cast<double>(freedom));
      out.Put(i, groups.op == Op::kStd ? std::sqrt(variance) : variance);
      continue;
    }
    const Real variance = Real(false, spread, 0).DividedBy(size, freedom);
    groups.op == Op::kStd ? out.Put(i, std::sqrt(variance.ToDouble())) : out.Put(i, variance);
  }
}

}  // namespace

Recipe IntegerSumRecipe(const Plan& plan, const OutputPlan& output) {
  const DType dtype = WorkingDType(plan.dtype);
  const bool magnitudes = output.op == Op::kL1 && KindOf(dtype) == DTypeKind::kSigned;
  const StateSpec sums = {.make = MakeState<IntegerSums>,
                          .dtype = dtype,
                          .flags = magnitudes ? IntegerSums::kMagnitudes : 0,
                          .rereads = magnitudes};
  const StateSpec squares = {.make = MakeState<IntegerSquares>, .dtype = dtype};
  switch (output.op) {
    case Op::kMean:
      return {{sums}, FinishMeans};
    case Op::kLogSum:
      return {{sums}, FinishLogs};
    case Op::kL2:
    case Op::kSumSquare:
      return {{squares}, FinishSquares};
    case Op::kVar:
    case Op::kStd:
      return {{sums, squares}, FinishVariances};
    default:
      return {{sums}, FinishSums};
  }
}

}  // namespace tenfold::ops
