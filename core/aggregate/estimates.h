// The estimates of a block of groups, side by side, with arithmetic that runs on all of them at
// once. `Number` is Rough or Fine. A plain value.
#pragma once

#include <functional>
#include <type_traits>

#include "tenfold/core/aggregate/sum_source.h"
#include "tenfold/core/numeric/estimate.h"
#include "tenfold/core/simd/tile.h"

namespace tenfold::ops {

template <typename Number>
class Estimates {
 public:
  Estimates(const TermBlock& terms, int64_t count) : count_(count) {
    const auto& columns = terms.columns;
    const double* first = columns[0];
    const double* second = kIsFine && columns.size() > 1 ? columns[1] : nullptr;
    if (second == nullptr) {
      Fill([first](int64_t i) { return Number::Of(first[i]); });
    } else if constexpr (kIsFine) {
      Fill([first, second](int64_t i) { return Fine::Of(first[i], second[i]); });
    }
    for (size_t k = kIsFine ? 2 : 1; k < columns.size(); ++k) {
      Fill([this, column = columns[k]](int64_t i) { return At(i) + column[i]; });
    }
  }

  friend Estimates operator+(const Estimates& a, const Estimates& b) {
    return {a.count_, [&](int64_t i) { return a.At(i) + b.At(i); }};
  }
  friend Estimates operator-(const Estimates& a, const Estimates& b) {
    return {a.count_, [&](int64_t i) { return a.At(i) + -b.At(i); }};
  }
  friend Estimates operator-(const Estimates& a, double b) {
    return {a.count_, [&a, b](int64_t i) { return a.At(i) + -b; }};
  }
  friend Estimates operator*(const Estimates& a, const Estimates& b) {
    return {a.count_, [&](int64_t i) { return a.At(i) * b.At(i); }};
  }
  friend Estimates operator/(const Estimates& a, const Estimates& b) {
    return {a.count_, [&](int64_t i) { return a.At(i) / b.At(i); }};
  }
  friend Estimates RootOf(const Estimates& a) {
    return {a.count_, [&](int64_t i) { return Root(a.At(i)); }};
  }
  friend Estimates IfPositive(const Estimates& a) {
    return {a.count_, [&](int64_t i) { return Positive(a.At(i)); }};
  }

  // Writes `settle(estimate)` for the first groups, and returns whether all of those are settled.
  template <typename Function>
  TENFOLD_VECTORIZED bool Settle(const Function settle, double* __restrict out) const {
    int64_t unsettled = 0;
    const int64_t count = count_;
    for (int64_t i = 0; i < count; ++i) {
      out[i] = settle(At(i));
      unsettled |= out[i] == kUnsettled ? 1 : 0;
    }
    return unsettled == 0;
  }

 private:
  static constexpr bool kIsFine = std::is_same_v<Number, Fine>;

  template <typename Function>
  Estimates(int64_t count, const Function& number) : count_(count) {
    Fill(number);
  }

  [[nodiscard]] Number At(int64_t i) const {
    if constexpr (kIsFine) {
      return {fields_[0][i], fields_[2][i], fields_[1][i]};
    } else {
      return {fields_[0][i], fields_[1][i]};
    }
  }

  template <typename Function>
  TENFOLD_VECTORIZED void Fill(const Function function) {
    const int64_t count = count_;
#pragma GCC ivdep
    for (int64_t i = 0; i < count; ++i) {
      const Number number = function(i);
      fields_[0][i] = number.value;
      fields_[1][i] = number.radius;
      if constexpr (kIsFine) fields_[2][i] = number.low;
    }
  }

  int64_t count_;
  alignas(simd::kVectorBytes) std::array<std::array<double, kBlockGroups>, kIsFine ? 3 : 2> fields_;
};

}  // namespace tenfold::ops
