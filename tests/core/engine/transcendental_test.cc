// The transcendental kernels against MPFR, and against bits that every CPU and SLEEF must give.
#include "tenfold/core/simd/transcendental.h"

#include <mpfr.h>

#include <bit>
#include <cmath>
#include <limits>
#include <random>

#include "tests/core/engine/harness.h"

namespace tenfold {
namespace {

struct Transcendental {
  const char* name;
  simd::Function function;
  int (*of_one)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t);
  int (*of_two)(mpfr_ptr, mpfr_srcptr, mpfr_srcptr, mpfr_rnd_t);
  uint64_t golden;  // The digest of its float32 and float64 results.
};

std::vector<Transcendental> Transcendentals() {
  using enum simd::Function;
  return {{"exp", kExponential, mpfr_exp, nullptr, 0xae082091a2f943d1},
          {"expm1", kExpm1, mpfr_expm1, nullptr, 0xb60181f5f49a87b0},
          {"log", kLog, mpfr_log, nullptr, 0x2c15f8049731b546},
          {"log1p", kLog1p, mpfr_log1p, nullptr, 0x8db998bc23869864},
          {"log2", kLog2, mpfr_log2, nullptr, 0xeedd78dc51045169},
          {"log10", kLog10, mpfr_log10, nullptr, 0x6b47cf3a8164a3ee},
          {"sin", kSin, mpfr_sin, nullptr, 0x7c73bd935e103343},
          {"cos", kCos, mpfr_cos, nullptr, 0xa9b3425cf0059e1e},
          {"tan", kTan, mpfr_tan, nullptr, 0xb3db4c2c35a7b9d9},
          {"arcsin", kArcsin, mpfr_asin, nullptr, 0x13a4eb9fdb25dae9},
          {"arccos", kArccos, mpfr_acos, nullptr, 0xd1b82dbe699f8eac},
          {"arctan", kArctan, mpfr_atan, nullptr, 0x3deb1378a38d422b},
          {"tanh", kTanh, mpfr_tanh, nullptr, 0x90c21e14539745a5},
          {"arctan2", kArctan2, nullptr, mpfr_atan2, 0xdf949e7e606213d5},
          {"hypot", kHypot, nullptr, mpfr_hypot, 0x1074eb28a6db26be},
          {"power", kPower, nullptr, mpfr_pow, 0x77ef50c7454f1bc}};
}

template <typename T>
using BitsFor = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

// Pairs of special values, and then of draws from each range that a kernel treats apart. Only
// arithmetic makes them, so they are the same everywhere.
template <typename T>
std::array<std::vector<T>, 2> ArgumentsOf(uint64_t seed, int draws) {
  using Limits = std::numeric_limits<T>;
  constexpr double kLn2 = 0.6931471805599453;
  constexpr double kOverflow = Limits::max_exponent * kLn2;
  std::mt19937_64 bits(seed);
  const auto uniform = [&] { return static_cast<double>(bits() >> 11) * 0x1p-52 - 1; };
  const auto scaled = [&](int least, int binades) {
    const double fraction = uniform();
    return std::ldexp(fraction, least + static_cast<int>(bits() % binades));
  };
  const auto draw = [&](int kind) -> double {
    if (kind == 0) return std::bit_cast<T>(static_cast<BitsFor<T>>(bits()));
    if (kind == 1) return uniform();
    if (kind == 2) return uniform() * kOverflow * 1.1;
    if (kind == 3) return kOverflow + scaled(-30, 20);
    if (kind == 4) return scaled(Limits::max_exponent - 6, 6);
    if (kind == 5) return scaled(Limits::min_exponent - Limits::digits, Limits::digits + 8);
    if (kind == 6) return 1 + scaled(-Limits::digits, Limits::digits);
    if (kind == 7) return std::round(uniform() * 40);
    if (kind == 8) return std::round(scaled(0, 30)) * 1.5707963267948966;
    return scaled(-60, 100);
  };
  std::vector<T> specials;
  for (const T size :
       {T{0}, Limits::denorm_min(), Limits::min(), T{0.5}, T{1}, T{2}, T{3}, T{1000}, T{0x1p23} + 1,
        T{0x1p60}, Limits::max(), Limits::infinity(), Limits::quiet_NaN()}) {
    specials.insert(specials.end(), {size, -size});
  }
  std::array<std::vector<T>, 2> arguments;
  const auto add = [&](double a, double b) {
    arguments[0].push_back(static_cast<T>(a));
    arguments[1].push_back(static_cast<T>(b));
  };
  for (const T a : specials) {
    for (const T b : specials) add(a, b);
  }
  for (int i = 0; i < draws; ++i) {
    const double a = draw(i % 10);
    add(a, draw(i / 10 % 10));
    // Powers on either side of overflow, and among the subnormals.
    if (i % 20 == 0) add(8, (Limits::max_exponent + scaled(-30, 20)) / 3);
    if (i % 20 == 10) add(0.125, (Limits::max_exponent + uniform() * Limits::digits) / 3);
  }
  return arguments;
}

// Of the arguments from `first` on.
template <typename T>
std::vector<T> ResultsOf(simd::Function function, const std::array<std::vector<T>, 2>& arguments,
                         size_t first = 0) {
  const auto tile = [&](const std::vector<T>& line) {
    return simd::Tile{reinterpret_cast<const std::byte*>(&line[first]), 0, 1,
                      static_cast<int64_t>(line.size() - first)};
  };
  simd::Buffer buffer;
  const simd::StagedTile out(tile(arguments[0]), sizeof(T), buffer);
  simd::ApplyTranscendental(function, DTypeOf<T>(), tile(arguments[0]), tile(arguments[1]), out);
  return {out.Line<T>(0), out.Line<T>(0) + out.tile.length};
}

template <typename T>
T RoundedTruth(const Transcendental& rule, T a, T b) {
  MPFR_DECL_INIT(x, 128);
  MPFR_DECL_INIT(y, 128);
  mpfr_set_d(x, a, MPFR_RNDN);
  mpfr_set_d(y, b, MPFR_RNDN);
  rule.of_one != nullptr ? rule.of_one(x, x, MPFR_RNDN) : rule.of_two(x, x, y, MPFR_RNDN);
  if (mpfr_nan_p(x)) return std::numeric_limits<T>::quiet_NaN();
  return static_cast<T>(sizeof(T) == 4 ? mpfr_get_flt(x, MPFR_RNDN) : mpfr_get_d(x, MPFR_RNDN));
}

// Neighbouring floats of one sign have neighbouring bits.
template <typename T>
void ExpectWithinAnUlp(const Transcendental& rule, uint64_t seed) {
  const auto arguments = ArgumentsOf<T>(seed, 1'000);
  const std::vector<T> results = ResultsOf(rule.function, arguments);
  for (size_t i = 0; i < results.size(); ++i) {
    const T a = arguments[0][i];
    const T b = arguments[1][i];
    const T truth = RoundedTruth(rule, a, b);
    const auto [low, high] =
        std::minmax({std::bit_cast<BitsFor<T>>(truth), std::bit_cast<BitsFor<T>>(results[i])});
    const bool is_special = std::isnan(truth) || a == 0 || std::isinf(a);
    ASSERT_LE(high - low, is_special ? 0U : 1U)
        << rule.name << std::hexfloat << " of " << a << ", " << b << " in " << sizeof(T)
        << " bytes is " << truth << ", not " << results[i];
  }
}

TEST(Steps, TranscendentalsAreWithinAnUlp) {
  ForEachSeed(2, [](Random& random) {
    for (const Transcendental& rule : Transcendentals()) {
      ExpectWithinAnUlp<float>(rule, random.Bits());
      ExpectWithinAnUlp<double>(rule, random.Bits());
    }
  });
}

template <typename T>
uint64_t DigestOf(simd::Function function) {
  static const auto arguments = ArgumentsOf<T>(0, 10'000);
  const std::vector<T> results = ResultsOf(function, arguments);
  const std::vector<T> shifted = ResultsOf(function, arguments, 3);
  EXPECT_EQ(std::memcmp(&results[3], shifted.data(), shifted.size() * sizeof(T)), 0)
      << "a result depends on its neighbours";
  uint64_t digest = 0;
  for (const T result : results) {
    digest = std::rotl(digest ^ std::bit_cast<BitsFor<T>>(result), 23) * 0x9e3779b97f4a7c15;
  }
  return digest;
}

TEST(Steps, TranscendentalsHaveTheSameBitsEverywhere) {
  ForEachTarget([] {
    for (const Transcendental& rule : Transcendentals()) {
      const uint64_t digest = DigestOf<float>(rule.function) + DigestOf<double>(rule.function);
      EXPECT_EQ(digest, rule.golden) << rule.name << " has the digest 0x" << std::hex << digest;
    }
  });
}

}  // namespace
}  // namespace tenfold
