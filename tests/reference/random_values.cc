#include <algorithm>
#include <bit>
#include <numbers>

#include "tests/reference/random.h"

namespace tenfold::reference {
namespace {

using Values = std::vector<Wide>;

Wide Sign(Random& random) { return random.OneIn(2) ? 1 : -1; }
Wide Power(int64_t exponent) { return std::ldexp(Wide{1}, static_cast<int>(exponent)); }

template <typename Generator>
Values Generate(int64_t count, Generator next) {
  Values values(count);
  std::ranges::generate(values, next);
  return values;
}

void Sprinkle(Random& random, Values& values, std::initializer_list<Wide> choices) {
  for (int64_t left = random.Between(0, 3); left > 0; --left) {
    values[random.Between(0, std::ssize(values) - 1)] = random.Pick(choices);
  }
}

Wide AnyFinite(Random& random, DType dtype) {
  while (true) {
    const uint64_t bits = random.Bits();
    const Wide value = Load(dtype, reinterpret_cast<const std::byte*>(&bits)).real;
    if (std::isfinite(value)) return value;
  }
}

// `kept`, then pairs that cancel, in random order.
Values AmongCancellingPairs(Random& random, DType dtype, int64_t count, Values kept) {
  const bool whole_range = random.OneIn(2);
  const Wide scale = std::abs(kept[0]) * Power(random.Between(0, 40));
  while (std::ssize(kept) + 2 <= count) {
    const Wide value = whole_range ? AnyFinite(random, dtype) : random.Normal() * scale;
    kept.insert(kept.end(), {value, -value});
  }
  kept.resize(count);
  random.Shuffle(kept);
  return kept;
}

Values Ties(Random& random, DType dtype, int64_t count) {
  // The midpoint may be a narrower dtype's, which a request can ask for.
  const FloatFormat own = FormatOf(dtype);
  const FloatFormat format =
      random.OneIn(4) ? FormatOf(random.Pick({DType::kFloat16, DType::kFloat32})) : own;
  const int64_t exponent = random.OneIn(2)
                               ? random.Between(-4, 8)
                               : random.Between(own.least_exponent(), own.max_exponent - 1);
  const Wide base = format.Round(Sign(random) * (1 + random.Uniform()) * Power(exponent));
  if (!std::isfinite(base)) return Values(count, 1);
  const Wide ulp = format.Ulp(base);
  const Wide nudge = random.Between(-1, 1) * ulp * Power(-random.LogUniform(400));
  if (random.OneIn(2)) return AmongCancellingPairs(random, dtype, count, {base, ulp / 2, nudge});

  // Half are `base` and half its neighbour, so the mean is their midpoint; then one is split in
  // two.
  Values values(count, base);
  std::fill(values.begin(), values.begin() + count / 2, base + ulp);
  if (count >= 4) {
    values[count - 1] = 2 * base;
    values[count - 2] = nudge;
  }
  random.Shuffle(values);
  return values;
}

Values Floats(Random& random, Data data, DType dtype, int64_t count) {
  const FloatFormat format = FormatOf(dtype);
  const Wide least = Power(format.least_exponent());
  const Wide highest = HighestOf(dtype);
  const auto any_scale = [&] {
    return Power(random.Between(format.least_exponent(), format.max_exponent - 3));
  };
  const Wide scale = random.OneIn(3) ? any_scale() : 1;
  switch (data) {
    case Data::kUniform:
      return Generate(count, [&] { return random.Uniform() * scale; });
    case Data::kNormal:
      return Generate(count, [&] { return random.Normal() * scale; });
    case Data::kLogNormal: {
      const double sigma = random.Pick({1.0, 3.0, 10.0, 30.0});
      return Generate(count, [&] { return std::exp(sigma * random.Normal()); });
    }
    case Data::kWholeRange:
      return Generate(count, [&] { return AnyFinite(random, dtype); });
    case Data::kCancelling:
      return AmongCancellingPairs(random, dtype, count, {random.Normal() * scale, any_scale()});
    case Data::kTies:
      return Ties(random, dtype, count);
    case Data::kSubnormal: {
      const int64_t most = int64_t{1} << random.Between(0, format.precision);
      return Generate(count, [&] { return random.Between(-most, most) * least; });
    }
    case Data::kSpecial: {
      const Wide fill = random.Pick<Wide>({0.0, -0.0, -kInf, kInf, kNan, 1, 1, 1, 1, 1});
      Values values = Generate(count, [&] { return fill == 1 ? random.Normal() : fill; });
      Sprinkle(random, values, {kNan, kInf, -kInf, 0.0, -0.0});
      return values;
    }
    case Data::kExtremes:
      return Generate(count, [&] {
        return Sign(random) * random.Pick<Wide>({highest, highest - format.Ulp(highest),
                                                 format.Ulp(highest) / 2, least, 1});
      });
    case Data::kFewValues: {
      const Values few = Generate(random.Between(1, 3), [&] {
        return random.Pick<Wide>({0.0, -0.0, 1, -1, 0.1, 2, 2.5}) * scale;
      });
      return Generate(count, [&] { return random.Pick(few); });
    }
    case Data::kLargeMean: {
      const Wide mean = (1 + random.Uniform()) * scale * Power(random.Between(0, 12));
      const Wide spread = format.Ulp(mean) * Power(random.Between(-2, format.precision / 2));
      Values values = Generate(count, [&] { return mean + random.Normal() * spread; });
      if (random.OneIn(3)) values[random.OneIn(2) ? 0 : random.Between(0, count - 1)] = 0;
      return values;
    }
    case Data::kNearOne: {
      const double spread = 1 / std::sqrt(static_cast<double>(count));
      return Generate(count, [&] { return Sign(random) * std::exp(random.Normal() * spread); });
    }
    case Data::kSparse: {
      const int64_t period = 2 * random.LogUniform(count);
      return Generate(count, [&] { return random.OneIn(period) ? random.Normal() * scale : 0; });
    }
    case Data::kDrifting:
      break;
  }
  Wide level = any_scale();
  const int64_t period = random.LogUniform(count);
  return Generate(count, [&] {
    if (random.OneIn(period)) level = any_scale();
    return random.Normal() * level;
  });
}

Values Integers(Random& random, Data data, DType dtype, int64_t count) {
  const Wide lowest = LowestOf(dtype);
  const Wide highest = HighestOf(dtype);
  switch (data) {
    case Data::kUniform:
    case Data::kWholeRange:
      return Generate(count, [&] {
        return dtype == DType::kBool ? random.Between(0, 1) : AnyFinite(random, dtype);
      });
    case Data::kCancelling:
      return AmongCancellingPairs(random, dtype, count, {1, 2});
    case Data::kExtremes:
      return Generate(count,
                      [&] { return random.Pick({lowest, lowest + 1, highest - 1, highest}); });
    case Data::kSpecial: {
      Values values(count, random.Pick<Wide>({lowest, highest, 0, 1}));
      Sprinkle(random, values, {lowest, highest, 0, 1});
      return values;
    }
    case Data::kTies:
    case Data::kLargeMean: {
      const Wide mean = std::floor(highest * Power(-random.Between(0, 11)));
      return Generate(count, [&] { return mean - random.Between(0, 1); });
    }
    case Data::kNearOne: {
      Values values = Generate(count, [&] { return lowest < 0 ? Sign(random) : 1; });
      Sprinkle(random, values, {2, -3, 0x1p31L, 0x1p32L, -0x1p62L, highest});
      return values;
    }
    case Data::kSubnormal:  // Odd numbers, whose wrapped product is never 0.
      return Generate(count, [&] { return 2 * random.Between(-50, 50) + 1; });
    case Data::kNormal:
      return Generate(count, [&] { return 30 * random.Normal(); });
    default:
      return Floats(random, data, DType::kFloat32, count);
  }
}

Values Parts(Random& random, Data data, DType dtype, int64_t count) {
  const bool integer = IsInteger(dtype);
  Values values = (integer ? Integers : Floats)(random, data, dtype, count);
  const Wide lowest = LowestOf(dtype);
  const Wide highest = HighestOf(dtype);
  for (Wide& value : values) {
    if (std::isfinite(value))
      value = std::clamp(integer ? std::rint(value) : value, lowest, highest);
  }
  // Running extremes and means then change at every step.
  if (data != Data::kSpecial && random.OneIn(12)) {
    std::ranges::sort(values);
    if (random.OneIn(2)) std::ranges::reverse(values);
  }
  return values;
}

}  // namespace

uint64_t Random::Bits() {
  uint64_t bits = state_ += 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

int64_t Random::Between(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(Bits() % static_cast<uint64_t>(high - low + 1));
}

int64_t Random::LogUniform(int64_t high) {
  const int64_t low = int64_t{1} << Between(0, std::bit_width(static_cast<uint64_t>(high)) - 1);
  return Between(low, std::min(high, 2 * low - 1));
}

double Random::Uniform() { return static_cast<double>(Bits() >> 11) * 0x1p-53; }

double Random::Normal() {
  const double radius = std::sqrt(-2 * std::log(1 - Uniform()));
  return radius * std::cos(2 * std::numbers::pi * Uniform());
}

std::vector<Number> RandomGroup(Random& random, Data data, DType dtype, int64_t count) {
  if (count == 0) return {};
  const Values real = Parts(random, data, RealPartOf(dtype), count);
  std::vector<Number> group(real.begin(), real.end());
  if (!IsComplex(dtype)) return group;
  const Values imag = Parts(random, data, RealPartOf(dtype), count);
  for (int64_t i = 0; i < count; ++i) {
    const double angle = static_cast<double>(imag[i]) * 1000;
    group[i] = data == Data::kNearOne ? Number(real[i] * std::cos(angle), real[i] * std::sin(angle))
                                      : Number(real[i], imag[i]);
  }
  return group;
}

}  // namespace tenfold::reference
