// Stores the values of a run of groups in a result's dtype: the one place where they are rounded.
#pragma once

#include <array>

#include "tenfold/core/aggregate/batch.h"
#include "tenfold/core/numeric/pair.h"
#include "tenfold/core/numeric/real.h"

namespace tenfold::ops {

class Writer {
 public:
  // `values` and `indices` are aligned, with room for `count` groups. A group that is `missing`,
  // which may be null, causes no error.
  Writer(const OutputPlan& output, bool wrap, int64_t count, std::byte* values, int64_t* indices,
         const bool* missing);

  [[nodiscard]] DType dtype() const { return output_.dtype; }
  [[nodiscard]] const absl::Status& status() const { return status_; }

  // Null unless the op returns indices beside its values.
  [[nodiscard]] int64_t* indices() const { return indices_; }

  // For values that already have the dtype.
  template <typename T>
  [[nodiscard]] T* values() const {
    return reinterpret_cast<T*>(values_);
  }

  // Chooses which part of a complex result is written. Imaginary parts start as 0.
  void SetPart(Part part) { part_ = static_cast<int64_t>(part); }

  void Put(int64_t group, double value);
  void Put(int64_t group, const Real& value);
  void PutInteger(int64_t group, Int128 value);
  void PutScalar(int64_t group, const Scalar& value);  // Any real one.

  // Reports that the group's input allows it no value.
  void Fail(int64_t group, const absl::Status& status);

  // Reports an integer that no dtype can hold, not even float64.
  void RefuseHugeInteger(int64_t group);

  // Stores `value(group)`, a double, for every group. It is quicker than Put.
  template <typename Function>
  void PutEach(const Function& value) {
    Evaluate(value, count_, doubles_.data());
    PutAll(doubles_.data());
  }
  void PutAll(const double* values);

  // Stores `value(group)`, an Int128 or a narrower integer, for every group.
  template <typename Function>
  void PutEachInteger(const Function& value) {
    const int64_t count = count_;
    const bool is_signed = dtype() == DType::kInt64;
    const bool is_word = is_signed || dtype() == DType::kUint64;
    auto* __restrict words = values<uint64_t>();
    for (int64_t group = 0; group < count; ++group) {
      const auto integer = value(group);
      const auto word = static_cast<uint64_t>(integer);
      if (is_word && integer == (is_signed ? Int128{static_cast<int64_t>(word)} : Int128{word})) {
        words[group] = word;
      } else {
        PutInteger(group, integer);
      }
    }
  }

  // Stores sum(group) / size(group), a Pair over a double, rounded once. Where plain arithmetic
  // cannot, as when either is NaN, it calls put_slowly(group) instead.
  template <typename Sum, typename Size, typename Fallback>
  void PutQuotients(const Sum& sum, const Size& size, const Fallback& put_slowly) {
    if (is_narrow())
      PutEach([=](int64_t group) { return NarrowQuotient(sum(group), size(group)); });
    if (is_wide()) PutEach([=](int64_t group) { return WideQuotient(sum(group), size(group)); });
    const bool is_float = IsFloat(part_dtype_);
    if (is_float && !AnyNan()) return;
    for (int64_t group = 0; group < count_; ++group) {
      if (missing_ != nullptr && missing_[group]) continue;  // It will get a placeholder.
      if (!is_float || std::isnan(doubles_[group])) put_slowly(group);
    }
  }

  // Whether floats of up to 32 bits, or of 64, are being written. Neither is true of integers.
  [[nodiscard]] bool is_narrow() const { return IsFloat(part_dtype_) && !is_wide(); }
  [[nodiscard]] bool is_wide() const { return part_dtype_ == DType::kFloat64; }

  // Overwrites the missing groups with NaN, 0 or -1. A count is never missing.
  void PutPlaceholders();

 private:
  template <typename Function>
  TENFOLD_VECTORIZED static void Evaluate(const Function value, int64_t count,
                                          double* __restrict out) {
    for (int64_t group = 0; group < count; ++group) out[group] = value(group);
  }

  [[nodiscard]] bool AnyNan() const;
  void StoreInteger(int64_t group, Int128 value, double approximately);
  void Refuse(int64_t group, std::string_view value, const char* advice);

  OutputPlan output_;
  DType part_dtype_;
  bool wrap_;
  int64_t count_;
  int64_t parts_;
  int64_t part_ = 0;
  std::byte* values_;
  int64_t* indices_;
  const bool* missing_;
  absl::Status status_;
  std::array<double, simd::kMaxTileGroups> doubles_;
};

}  // namespace tenfold::ops
