// Seeded generators of values, layouts and specs. The same seed gives the same case.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <optional>
#include <string>
#include <vector>

#include "tenfold/core/plan/spec.h"
#include "tests/reference/oracle.h"

namespace tenfold::reference {

// SplitMix64. One thread at a time may use it.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t Bits();
  int64_t Between(int64_t low, int64_t high);  // Both are included.
  int64_t LogUniform(int64_t high);            // From 1, with each binade as likely as any other.
  bool OneIn(int64_t n) { return Between(1, n) == 1; }
  double Uniform();  // In [0, 1).
  double Normal();

  template <typename Range>
  auto Pick(const Range& range) {
    return range[Between(0, std::ssize(range) - 1)];
  }
  template <typename T>
  T Pick(std::initializer_list<T> list) {
    return list.begin()[Between(0, std::ssize(list) - 1)];
  }
  template <typename Range>
  void Shuffle(Range& range) {
    for (int64_t i = std::ssize(range) - 1; i > 0; --i) std::swap(range[i], range[Between(0, i)]);
  }

 private:
  uint64_t state_;
};

// Integer dtypes take the nearest thing that they can hold.
enum class Data : uint8_t {
  kUniform,
  kNormal,
  kLogNormal,
  kWholeRange,  // Any finite bit pattern.
  kCancelling,  // Large values and their negatives, with a few small ones left over.
  kTies,        // The sum or the mean lies on or just beside a rounding midpoint.
  kSubnormal,
  kSpecial,    // With NaN, infinities and signed zeros.
  kExtremes,   // At and beside the ends of the dtype's range.
  kFewValues,  // Repeats, so that extremes tie.
  kLargeMean,  // A tiny spread beside a large mean, perhaps with an outlier.
  kNearOne,    // Long products stay finite.
  kSparse,     // Mostly zeros.
  kDrifting,   // The magnitude changes along the group.
};
inline constexpr int kDataKinds = static_cast<int>(Data::kDrifting) + 1;

// One group's elements. Store rounds them to `dtype`.
std::vector<Number> RandomGroup(Random& random, Data data, DType dtype, int64_t count);

// Rank 0 to 5, with at most about `max_elements`: tiny, odd, long, wide, and sometimes empty.
Dims RandomShape(Random& random, int64_t max_elements);

// Puts a row-major tensor in an unaligned buffer, perhaps transposed, reversed, with gaps and an
// offset, or in pieces. With `may_overlap`, strides may be zero or overlap, which changes values.
TensorView Scatter(Random& random, const Tensor& tensor, bool may_overlap = false);

// The same bytes, in pieces cut anywhere.
std::vector<SharedBytes> RandomCuts(Random& random, const SharedBytes& bytes);

struct Case {
  ReduceSpec spec;
  TensorView tensor;
  std::optional<TensorView> mask;
  Data data = Data::kUniform;
  Companions companions;

  [[nodiscard]] std::string Describe() const;
};

std::vector<Op> RandomOps(Random& random);  // One to four.
DType RandomDType(Random& random);          // Favours float32 and float64.

// Random options, values, layout and, unless given, axes. The contract refuses a few of the
// requests.
Case RandomCase(Random& random, std::vector<Op> ops, DType dtype, const Dims& shape,
                const std::optional<Dims>& axes = std::nullopt);

// Gives the case what its ops on pairs need; and weights, or labels and their number, if asked to.
void AddCompanions(Random& random, bool weights, bool labels, Case& request);

// Chooses the ops, the dtype and the shape as well.
Case RandomCase(Random& random, int64_t max_elements);

}  // namespace tenfold::reference
