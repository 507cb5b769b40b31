#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>

#include "tenfold/core/tensor/saturating.h"
#include "tests/core/base/checks.h"

namespace tenfold {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();

// Checks each pattern's value from the format's definition, and the rounding on both sides of the
// midpoint between it and the next.
template <typename Half>
void CheckEveryPattern(int fraction_bits, int bias) {
  const auto magnitude = [&](int bits) {
    const double fraction = std::ldexp(bits % (1 << fraction_bits), -fraction_bits);
    const int field = bits >> fraction_bits;
    return field == 0 ? std::ldexp(fraction, 1 - bias) : std::ldexp(1 + fraction, field - bias);
  };
  const int infinity = (2 * bias + 1) << fraction_bits;
  for (int bits = 0; bits < 0x10000; ++bits) {
    const int low = bits & 0x7fff;
    const double sign = bits == low ? 1 : -1;
    const double value = Half{static_cast<uint16_t>(bits)}.ToDouble();
    if (low > infinity) {
      ASSERT_TRUE(std::isnan(value)) << bits;
      ASSERT_EQ(Half::FromDouble(-value).bits, infinity + (1 << (fraction_bits - 1)));
      continue;
    }
    const double expected = sign * (low == infinity ? kInfinity : magnitude(low));
    ASSERT_EQ(std::bit_cast<uint64_t>(value), std::bit_cast<uint64_t>(expected)) << bits;
    ASSERT_EQ(Half::FromDouble(value).bits, bits);
    if (low == infinity) continue;
    const double middle = sign * (magnitude(low) + magnitude(low + 1)) / 2;
    ASSERT_EQ(Half::FromDouble(std::nextafter(middle, 0.0)).bits, bits);
    ASSERT_EQ(Half::FromDouble(middle).bits, bits + bits % 2);
    ASSERT_EQ(Half::FromDouble(std::nextafter(middle, sign * kInfinity)).bits, bits + 1);
  }
  EXPECT_EQ(Half::FromDouble(1e300).bits, infinity);
  EXPECT_EQ(Half::FromDouble(-5e-324).bits, 0x8000);
}

TEST(Half, EveryFloat16Pattern) { CheckEveryPattern<Float16>(10, 15); }
TEST(Half, EveryBfloat16Pattern) { CheckEveryPattern<Bfloat16>(7, 127); }

std::optional<Scalar> Through(const Scalar& value, DType dtype) {
  const std::optional<Element> element = ToElement(value, dtype);
  return element ? std::optional(LoadScalar(dtype, element->data())) : std::nullopt;
}

TEST(Scalar, IntegersMustFitExactly) {
  EXPECT_EQ(Through(-128.0, DType::kInt8), Scalar(int64_t{-128}));
  EXPECT_EQ(Through(-0x1p63, DType::kInt64), Scalar(kLowest));
  EXPECT_EQ(Through(0x1p63, DType::kUint64), Scalar(uint64_t{1} << 63));
  EXPECT_EQ(Through(uint64_t{1}, DType::kBool), Scalar(int64_t{1}));
  EXPECT_FALSE(Through(int64_t{128}, DType::kInt8));
  EXPECT_FALSE(Through(int64_t{-1}, DType::kUint64));
  EXPECT_FALSE(Through(int64_t{2}, DType::kBool));
  EXPECT_FALSE(Through(0x1p63, DType::kInt64));
  for (const double value : {0.5, 0x1p64, kInfinity, std::nan("")}) {
    EXPECT_FALSE(Through(value, DType::kUint64)) << value;
  }
}

TEST(Scalar, LargeIntegersAreRoundedOnce) {
  constexpr int64_t kBase = int64_t{1} << 60;
  EXPECT_EQ(Through(kBase + (kBase >> 24) + 1, DType::kFloat32), Scalar(0x1p60 + 0x1p37));
  EXPECT_EQ(Through(-kBase - (kBase >> 8) - 1, DType::kBfloat16), Scalar(-0x1p60 - 0x1p53));
  EXPECT_EQ(Through(kBase + 1, DType::kFloat64), Scalar(0x1p60));
}

TEST(Scalar, OnlyComplexDTypesHoldAnImaginaryPart) {
  using Complex = std::complex<double>;
  EXPECT_EQ(Through(Complex(1, 0.1), DType::kComplex64), Scalar(Complex(1, 0.1F)));
  EXPECT_EQ(Through(Complex(2, 0), DType::kInt16), Scalar(int64_t{2}));
  EXPECT_FALSE(Through(Complex(2, 1), DType::kFloat64));
  EXPECT_EQ(FormatScalar(Complex(0.1, -2)), "(0.1-2j)");
}

TEST(Scalar, AnyNonzeroByteIsTrue) {
  const std::byte byte{0x80};
  EXPECT_EQ(LoadScalar(DType::kBool, &byte), Scalar(int64_t{1}));
}

TEST(Quoted, EscapesAndCuts) {
  EXPECT_EQ(Quoted("a\n'\xff"), R"('a\n\'\xff')");
  EXPECT_EQ(Quoted(std::string(9999, 'x')), "'" + std::string(120, 'x') + "...'");
}

TEST(CheckShape, RefusesHighRankNegativeExtentsAndOverflow) {
  EXPECT_TRUE(CheckShape(Dims(32, 1), "s").ok());
  EXPECT_TRUE(CheckShape({kSaturated, 0, 1}, "s").ok());
  EXPECT_TRUE(Refused(CheckShape(Dims(33, 1), "s"), "s", "rank 33"));
  EXPECT_TRUE(Refused(CheckShape({2, -3}, "s"), "s[1]", "extent -3"));
  EXPECT_TRUE(Refused(CheckShape({0, int64_t{1} << 62, 2}, "s"), "s", "overflows"));
}

TEST(CheckLayout, EveryAddressedElementMustBeInTheBuffer) {
  const auto check = [](Dims shape, Dims strides, int64_t offset, int64_t bytes = 24) {
    return CheckLayout({DType::kFloat32, std::move(shape), std::move(strides), offset}, bytes, "t");
  };
  EXPECT_TRUE(check({2, 3}, {-3, -1}, 5).ok());
  EXPECT_TRUE(check({1000, 1}, {0, kLowest}, 5).ok());
  EXPECT_TRUE(check({0, 9}, {kSaturated, kLowest}, 0, 0).ok());
  EXPECT_TRUE(Refused(check({2, 3}, {3, 1}, 0, 23), "t.data", "23 bytes"));
  EXPECT_TRUE(Refused(check({2, 3}, {3, 1}, 1), "t.strides", "element 6"));
  EXPECT_TRUE(Refused(check({2, 3}, {-3, -1}, 4), "t.strides", "element -1"));
  EXPECT_TRUE(Refused(check({5}, {int64_t{1} << 62}, 0), "t.strides", "beyond 64 bits"));
  EXPECT_TRUE(Refused(check({2, 2}, {kLowest, kLowest}, 0), "t.strides", "beyond 64 bits"));
  EXPECT_TRUE(Refused(check({2, 3}, {1}, 0), "t.strides", "1 strides for rank 2"));
  EXPECT_TRUE(Refused(check({}, {}, 6), "t.offset", "offset 6"));
  EXPECT_TRUE(Refused(check({}, {}, -1), "t.offset", "negative"));
  EXPECT_TRUE(Refused(check({-1}, {1}, 0), "t.shape[0]", "negative"));
}

TEST(BroadcastLayout, RepeatsWithZeroStrides) {
  const Layout column{DType::kBool, {3, 1}, {2, 7}, 1};
  EXPECT_EQ(BroadcastLayout(column, {2, 3, 4}, "mask").value(),
            (Layout{DType::kBool, {2, 3, 4}, {0, 2, 0}, 1}));
  EXPECT_TRUE(Refused(BroadcastLayout(column, {1, 1}, "mask"), "mask", "(3, 1) does not"));
  EXPECT_TRUE(Refused(BroadcastLayout(column, {3}, "mask"), "mask", "to (3,)"));
}

TEST(Tensor, BuffersAreAligned) {
  const auto address = [](const Tensor& t) { return std::bit_cast<uintptr_t>(t.bytes().data()); };
  EXPECT_EQ(address(Tensor(DType::kInt8, {3})) % 64, 0U);
  EXPECT_EQ(address(Tensor(DType::kFloat32, {1 << 20})) % (2 << 20), 0U);
}

TEST(Tensor, AViewKeepsTheBufferAlive) {
  const TensorView view = [] {
    Tensor tensor(DType::kInt16, {2});
    std::ranges::fill(tensor.mutable_values<int16_t>(), -7);
    return tensor.view();
  }();
  EXPECT_EQ(Doubles(view), std::vector<double>({-7, -7}));
}

TEST(PiecewiseSource, OnlyARangeWithinOnePieceIsInPlace) {
  const std::array<std::byte, 8> bytes{};
  const std::span all(bytes);
  const SharedBytes source = PiecewiseSource({all.subspan(5), {}, all.first(4)});
  EXPECT_EQ(source->size(), 7);
  EXPECT_EQ(source->InPlace(1, 2), &bytes[6]);
  EXPECT_EQ(source->InPlace(3, 4), &bytes[0]);
  EXPECT_EQ(source->InPlace(2, 2), nullptr);
  EXPECT_EQ(PiecewiseSource({})->size(), 0);
}

TEST(CopyElements, AgreesWithIndexingForAnyLayoutSourceAndRange) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): the test is repeatable.
  const auto pick = [&](int64_t low, int64_t high) {
    return std::uniform_int_distribution<int64_t>(low, high)(random);
  };
  std::vector<std::byte> buffer(1 << 21);
  for (std::byte& byte : buffer) byte = static_cast<std::byte>(random());
  std::vector<std::span<const std::byte>> pieces;
  for (std::span<const std::byte> rest(buffer); !rest.empty();) {
    pieces.push_back(rest.first(std::min<size_t>(rest.size(), pick(0, 2000))));
    rest = rest.subspan(pieces.back().size());
  }
  const std::array sources = {MemorySource(buffer), PiecewiseSource(pieces)};

  for (int copied = 0; copied < 1000;) {
    Layout layout{.dtype = kDTypes[pick(0, 14)].dtype, .offset = pick(0, 100'000)};
    for (int64_t rank = pick(0, 4); rank > 0; --rank) {
      const int64_t fused = layout.shape.empty() ? 1 : layout.shape[0] * layout.strides[0];
      const std::array strides = {fused, fused, pick(-2, 2), pick(-5000, 5000)};
      layout.shape.insert(layout.shape.begin(), pick(1, pick(0, 2) == 0 ? 70 : 4));
      layout.strides.insert(layout.strides.begin(), strides[pick(0, 3)]);
    }
    if (!CheckLayout(layout, std::ssize(buffer), "t").ok()) continue;
    const int64_t size = SizeOf(layout.dtype);
    const int64_t total = ElementCount(layout.shape);
    const int64_t first = pick(0, 1) * pick(0, total);
    const int64_t count = std::min(total - first, pick(0, 1500));
    std::vector<std::byte> expected(count * size);
    for (int64_t index = 0; index < count; ++index) {
      const int64_t address = AddressOf(Unravel(first + index, layout.shape), layout);
      std::memcpy(&expected[index * size], &buffer[address * size], size);
    }
    for (const SharedBytes& source : sources) {
      std::vector<std::byte> out(expected.size());
      ASSERT_TRUE(CopyElements({layout, source}, first, out).ok());
      ASSERT_TRUE(out == expected) << FormatShape(layout.shape) << FormatShape(layout.strides);
    }
    ++copied;
  }
}

}  // namespace
}  // namespace tenfold
