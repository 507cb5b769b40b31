#include "tenfold/core/aggregate/factors.h"

#include "tenfold/core/numeric/pair.h"
#include "tenfold/core/simd/convert.h"

namespace tenfold::ops {
namespace {

using simd::BitRange;
using simd::FloatTile;
using simd::Levels;
using simd::StagedTile;

// The bits that a dtype's elements can have.
struct Precision {
  int digits;
  int low;
};

Precision PrecisionOf(DType dtype) {
  if (dtype == DType::kFloat16) return {11, -24};
  if (dtype == DType::kBfloat16) return {8, -133};
  return {dtype == DType::kFloat32 ? 24 : 53, FormatFor(dtype).low};
}

// Adds `floats` to the pieces unless it is all zeros. False, instead, if it is not finite.
bool AddPiece(const FloatTile& floats, Precision precision, absl::InlinedVector<Piece, 2>& pieces) {
  BitRange range = simd::RangeOf(floats.dtype(), floats.tile);
  if (!range.finite) return false;
  if (range.low > range.high) return true;
  const Precision staged = PrecisionOf(floats.dtype());
  const int least = range.low == staged.low ? range.low : range.low + staged.digits - 1;
  range.low = std::max(least - precision.digits + 1, precision.low);
  pieces.push_back({floats, range, std::max(least, range.low)});
  return true;
}

// The nearest double to a 64-bit integer, or what that leaves of it.
template <typename T, double Pair::* kHalf>
FloatTile HalfOfIntegers(const Tile& tile, Buffer& buffer) {
  const auto half = [](T x, int64_t) {
    return TwoSum(static_cast<double>(static_cast<int64_t>(x >> 32)) * 0x1p32,
                  static_cast<uint32_t>(x)).*
           kHalf;
  };
  return {simd::MapTile<T, double>(tile, buffer, half), true};
}

template <typename T>
TENFOLD_VECTORIZED Tile FiniteElements(const Tile& tile, Buffer& buffer) {
  return simd::MapTile<T, T>(tile, buffer,
                             [](T x, int64_t) { return std::abs(x) < T{HUGE_VALF} ? x : 0; });
}

// Multiplies `signs` by each element's sign, or by the element if that is not finite. The last
// factor leaves only what is not finite.
TENFOLD_VECTORIZED void MultiplySigns(const Tile doubles, const StagedTile signs, bool is_first,
                                      bool is_last, bool is_weight) {
  for (int64_t line = 0; line < doubles.lines; ++line) {
    double* __restrict products = signs.Line<double>(line);
    if (is_first) std::fill_n(products, doubles.length, 1);
    for (int64_t i = 0; i < doubles.length; ++i) {
      const auto x = doubles.Cell<double>(line, i);
      const double product =
          products[i] * ((std::abs(x) < HUGE_VAL) & (x != 0) ? std::copysign(1.0, x) : x);
      const bool is_dropped = (is_weight & (x == 0)) | (is_last & (std::abs(product) <= 1));
      products[i] = is_dropped ? 0 : product;
    }
  }
}

// Whether two doubles hold each product, with room to split the factors and to sum.
bool ProductsFit(const Piece& a, const Piece& b) {
  constexpr int kLimit = 960;
  return a.range.low + b.range.low >= -1022 &&
         std::max({a.range.high, b.range.high, a.range.high + b.range.high}) <= kLimit;
}

// Without their tiles: the rounded products, and what rounding lost.
std::array<Piece, 2> PiecesOfProduct(const Piece& a, const Piece& b) {
  const int low = a.range.low + b.range.low;
  const int high = a.range.high + b.range.high;
  const int least = a.least + b.least;
  return {Piece{{}, {std::max(low, least - 52), high}, least}, Piece{{}, {low, high - 53}, low}};
}

class Adder {
 public:
  Adder(const Tile& shape, simd::Targets targets, ExactTotals& totals, Workspace& workspace)
      : shape_(shape),
        targets_(targets),
        totals_(totals),
        workspace_(workspace),
        sums_(shape, simd::kMaxLevels, workspace.summary) {}

  void Add(const Piece& a) {
    if (!targets_.empty()) return Scatter(a);
    const DType dtype = a.floats.dtype();
    Tile tile = a.floats.tile;
    if (tile.by_rows && tile.pitch == 0) tile.lines = 1;  // All the rows are the same.
    const bool is_direct = DirectTerms(dtype, tile, false, workspace_).has_value();
    const auto levels = is_direct ? std::nullopt : Levels::For(a.range, tile.depth());
    if (levels) {
      simd::SumByLevels(dtype, tile, *levels, sums_);
    } else if (!is_direct) {
      return totals_.AddElements(a.floats.tile, workspace_.converted[0]);
    }
    const int fields = levels ? levels->count : 1;  // A direct sum has the same first field.
    for (int field = 0; field < fields; ++field) {
      std::fill(sums_[field] + tile.groups(), sums_[field] + shape_.groups(), sums_[field][0]);
    }
    totals_.AddTerms({sums_, fields}, shape_.groups());
  }

  void Add(const Piece& a, const Piece& b) {
    if (a.floats.is_wide && !b.floats.is_wide) return Add(b, a);
    if (!ProductsFit(a, b)) return AddOneByOne({&a, &b});
    const auto [products, errors] = PiecesOfProduct(a, b);
    auto levels = Levels::For(products.range, shape_.depth());
    auto error_levels = b.floats.is_wide ? Levels::For(errors.range, shape_.depth()) : levels;
    if (targets_.empty() && levels && error_levels &&
        std::max(levels->count, error_levels->count) <= simd::kMaxProductLevels) {
      levels->count = error_levels->count = std::max(levels->count, error_levels->count);
      const int fields = simd::SumProducts(a.floats, b.floats, *levels, *error_levels, sums_);
      return totals_.AddTerms({sums_, fields}, shape_.groups());
    }
    for (const Piece& piece : Multiply(a, b, Scratch().pair)) Add(piece);
  }

  void Add(const Piece& a, const Piece& b, const Piece& c) {
    if (!ProductsFit(a, b)) return AddOneByOne({&a, &b, &c});
    for (const Piece& piece : Multiply(a, b, Scratch().triple)) Add(piece, c);
  }

  // A cube or a fourth power is a product of two, once the square is cut into pieces.
  void AddPowers(std::span<const Piece> x, int power) {
    if (x.empty()) return;
    if (!ProductsFit(x[0], x[0])) {  // Only float64 can be so wide, and it is one piece.
      const absl::InlinedVector<Tile, 4> factors(power, x[0].floats.tile);
      return totals_.AddProducts({factors.data(), factors.size()}, targets_);
    }
    absl::InlinedVector<Piece, 8> squares;
    Factor::Room* room = Scratch().squares.data();
    for (const Piece& a : x) {
      for (const Piece& b : x) {
        for (const Piece& piece : Multiply(a, b, *room++)) squares.push_back(piece);
      }
    }
    for (const Piece& a : squares) {
      for (const Piece& b : power == 3 ? x : std::span(squares.data(), squares.size())) Add(a, b);
    }
  }

  void AddSpecials(std::span<const Factor* const> factors) {
    const StagedTile signs(shape_, sizeof(double), Scratch().pair[0]);
    for (size_t i = 0; i < factors.size(); ++i) {
      const Factor& factor = *factors[i];
      MultiplySigns(simd::Convert(factor.tile, factor.dtype, DType::kFloat64, Scratch().pair[1]),
                    signs, i == 0, i + 1 == factors.size(), factor.is_weight);
    }
    if (!targets_.empty()) return totals_.ScatterTerms(signs.tile, /*is_wide=*/true, targets_);
    simd::SumByLevels(DType::kFloat64, signs.tile, *Levels::For({}, shape_.depth()), sums_);
    totals_.AddTerms({sums_, 1}, shape_.groups());
  }

 private:
  struct Buffers {
    Factor::Room pair;
    Factor::Room triple;
    std::array<Factor::Room, 4> squares;  // For each pair of a factor's pieces.
  };
  static Buffers& Scratch() {
    thread_local Buffers buffers;
    return buffers;
  }

  // Successive pieces, such as products and their rounding errors, lie far apart in magnitude. Each
  // gets two columns of its own, for its sums and for their rounding errors.
  void Scatter(const Piece& a) {
    totals_.ScatterTerms(a.floats.tile, a.floats.is_wide, targets_, next_column_);
    next_column_ = std::min(next_column_ + 2, ExactTotals::kMaxColumns - 4);
  }

  absl::InlinedVector<Piece, 2> Multiply(const Piece& a, const Piece& b, Factor::Room& room) const {
    if (a.floats.is_wide && !b.floats.is_wide) return Multiply(b, a, room);
    auto [products, errors] = PiecesOfProduct(a, b);
    const StagedTile product_tile(shape_, sizeof(double), room[0]);
    const StagedTile error_tile =
        b.floats.is_wide ? StagedTile(shape_, sizeof(double), room[1]) : product_tile;
    simd::Multiply(a.floats, b.floats, product_tile, error_tile);
    products.floats = {product_tile.tile, true};
    errors.floats = {error_tile.tile, true};
    if (!b.floats.is_wide || errors.range.low >= errors.range.high) return {products};
    return {products, errors};
  }

  void AddOneByOne(std::initializer_list<const Piece*> pieces) {
    const std::array room = {&Scratch().pair[0], &Scratch().pair[1], &workspace_.converted[0]};
    absl::InlinedVector<Tile, 3> tiles;
    for (const Piece* piece : pieces) {
      tiles.push_back(simd::Convert(piece->floats.tile, piece->floats.dtype(), DType::kFloat64,
                                    *room[tiles.size()]));
    }
    totals_.AddProducts({tiles.data(), tiles.size()}, targets_);
  }

  const Tile& shape_;
  simd::Targets targets_;
  int next_column_ = 0;
  ExactTotals& totals_;
  Workspace& workspace_;
  Summary<double> sums_;
};

}  // namespace

Factor::Factor(const Tile& tile, DType dtype, bool is_weight, Room& room)
    : tile(tile), dtype(dtype), is_weight(is_weight) {
  const Precision precision = PrecisionOf(dtype);
  if (dtype == DType::kInt64) {
    AddPiece(HalfOfIntegers<int64_t, &Pair::high>(tile, room[0]), precision, pieces);
    if (pieces.empty() || pieces[0].range.high <= precision.digits) return;
    AddPiece(HalfOfIntegers<int64_t, &Pair::low>(tile, room[1]), precision, pieces);
  } else if (dtype == DType::kUint64) {
    AddPiece(HalfOfIntegers<uint64_t, &Pair::high>(tile, room[0]), precision, pieces);
    if (pieces.empty() || pieces[0].range.high <= precision.digits) return;
    AddPiece(HalfOfIntegers<uint64_t, &Pair::low>(tile, room[1]), precision, pieces);
  } else {
    FloatTile floats = {.is_wide = !FitsFloat32(dtype)};
    floats.tile = simd::Convert(tile, dtype, floats.dtype(), room[0]);
    is_finite = AddPiece(floats, precision, pieces);
    if (is_finite) return;
    floats.tile = floats.is_wide ? FiniteElements<double>(floats.tile, room[1])
                                 : FiniteElements<float>(floats.tile, room[1]);
    AddPiece(floats, precision, pieces);
  }
}

void AddPowers(const Factor& x, int power, simd::Targets targets, ExactTotals& totals,
               Workspace& workspace) {
  Adder adder(x.tile, targets, totals, workspace);
  if (!x.is_finite) adder.AddSpecials(std::array{&x});
  adder.AddPowers({x.pieces.data(), x.pieces.size()}, power);
}

void AddProducts(std::span<const Factor* const> factors, simd::Targets targets, ExactTotals& totals,
                 Workspace& workspace) {
  Adder adder(factors[0]->tile, targets, totals, workspace);
  if (!std::ranges::all_of(factors, &Factor::is_finite)) adder.AddSpecials(factors);
  for (const Piece& a : factors[0]->pieces) {
    if (factors.size() == 1) adder.Add(a);
    for (size_t i = 0; factors.size() > 1 && i < factors[1]->pieces.size(); ++i) {
      const Piece& b = factors[1]->pieces[i];
      if (factors.size() == 2) {
        adder.Add(a, b);
      } else {
        for (const Piece& c : factors[2]->pieces) adder.Add(a, b, c);
      }
    }
  }
}

}  // namespace tenfold::ops
