#include "tenfold/core/aggregate/writer.h"

#include <cmath>
#include <limits>

#include "absl/strings/str_cat.h"
#include "tenfold/core/tensor/gather.h"

namespace tenfold::ops {
namespace {

// Every NaN becomes the same one, whose bits would otherwise depend on the order of operations.
template <typename T>
T RoundTo(double value) {
  if constexpr (std::is_floating_point_v<T>) {
    const T rounded = static_cast<T>(value);
    return std::isnan(rounded) ? std::numeric_limits<T>::quiet_NaN() : rounded;
  } else {
    return T::FromDouble(std::isnan(value) ? kNan : value);
  }
}

template <typename T>
TENFOLD_VECTORIZED void StoreFloats(const double* __restrict values, int64_t count, std::byte* out,
                                    int64_t first, int64_t step) {
  T* __restrict rounded = reinterpret_cast<T*>(out) + first;
  if (step == 1) {
    for (int64_t i = 0; i < count; ++i) rounded[i] = RoundTo<T>(values[i]);
  } else {
    for (int64_t i = 0; i < count; ++i) rounded[i * step] = RoundTo<T>(values[i]);
  }
}

void StoreFloats(DType dtype, const double* values, int64_t count, std::byte* out, int64_t first,
                 int64_t step) {
  if (dtype == DType::kFloat32) return StoreFloats<float>(values, count, out, first, step);
  if (dtype == DType::kFloat64) return StoreFloats<double>(values, count, out, first, step);
  if (dtype == DType::kFloat16) return StoreFloats<Float16>(values, count, out, first, step);
  StoreFloats<Bfloat16>(values, count, out, first, step);
}

TENFOLD_VECTORIZED int64_t CountNans(const double* values, int64_t count) {
  int64_t nans = 0;
  for (int64_t i = 0; i < count; ++i) nans += std::isnan(values[i]) ? 1 : 0;
  return nans;
}

}  // namespace

Writer::Writer(const OutputPlan& output, bool wrap, int64_t count, std::byte* values,
               int64_t* indices, const bool* missing)
    : output_(output),
      part_dtype_(RealPartOf(output.dtype)),
      wrap_(wrap),
      count_(count),
      parts_(IsComplex(output.dtype) ? 2 : 1),
      values_(values),
      indices_(indices),
      missing_(output.op == Op::kCount ? nullptr : missing) {
  if (parts_ == 2) std::memset(values, 0, count * SizeOf(output.dtype));
}

void Writer::PutAll(const double* values) {
  if (IsFloat(part_dtype_)) return StoreFloats(part_dtype_, values, count_, values_, part_, parts_);
  for (int64_t group = 0; group < count_; ++group) Put(group, values[group]);
}

void Writer::Put(int64_t group, double value) {
  if (IsFloat(part_dtype_)) {
    StoreFloats(part_dtype_, &value, 1, values_, group * parts_ + part_, 1);
  } else if (std::abs(value) < 0x1p62) {
    StoreInteger(group, std::llrint(value), value);
  } else if (std::isfinite(value)) {
    Put(group, Real::OfDouble(value));
  } else {
    Refuse(group, FormatScalar(std::isnan(value) ? kNan : value), "choose a float dtype");
  }
}

void Writer::Put(int64_t group, const Real& value) {
  if (IsInteger(part_dtype_)) return StoreInteger(group, value.ToInteger(), value.ToDouble());
  Put(group, is_wide() ? value.ToDouble() : value.ToOddDouble());
}

void Writer::PutInteger(int64_t group, Int128 value) {
  const auto word = static_cast<int64_t>(value);
  if (word == value && IsInteger(part_dtype_)) {
    StoreInteger(group, value, static_cast<double>(word));
  } else if (value > -(Int128{1} << 53) && value < Int128{1} << 53) {
    Put(group, static_cast<double>(word));
  } else {
    Put(group, Real::OfInteger(value));
  }
}

void Writer::PutScalar(int64_t group, const Scalar& value) {
  if (const auto* integer = std::get_if<int64_t>(&value)) return PutInteger(group, *integer);
  if (const auto* integer = std::get_if<uint64_t>(&value)) return PutInteger(group, *integer);
  Put(group, ToDouble(value));
}

bool Writer::AnyNan() const { return CountNans(doubles_.data(), count_) > 0; }

void Writer::StoreInteger(int64_t group, Int128 value, double approximately) {
  const int64_t size = SizeOf(part_dtype_);
  const Int128 span = Int128{1} << (part_dtype_ == DType::kBool ? 1 : 8 * size);
  const Int128 lowest = KindOf(part_dtype_) == DTypeKind::kSigned ? -span / 2 : 0;
  if (!wrap_ && (value < lowest || value >= lowest + span)) {
    const auto word = static_cast<int64_t>(value);
    return Refuse(group, word == value ? absl::StrCat(word) : absl::StrCat("about ", approximately),
                  "choose a dtype that holds it, or set wrap");
  }
  const auto bits = static_cast<uint64_t>(value & (span - 1));
  std::memcpy(values_ + group * size, &bits, size);
}

void Writer::Fail(int64_t group, const absl::Status& status) {
  if (missing_ == nullptr || !missing_[group]) status_.Update(status);
}

void Writer::RefuseHugeInteger(int64_t group) {
  Refuse(group, "beyond 1e308 in magnitude", "set wrap to get its low bits");
}

void Writer::Refuse(int64_t group, std::string_view value, const char* advice) {
  if (!status_.ok() || (missing_ != nullptr && missing_[group])) return;
  status_ = FieldError(
      absl::StatusCode::kOutOfRange, "spec.dtype",
      absl::StrCat("the ", std::string(NameOf(output_.op)), " is ", std::string(value),
                   ", which does not fit ", std::string(NameOf(output_.dtype)), "; ", advice));
}

void Writer::PutPlaceholders() {
  if (missing_ == nullptr || std::memchr(missing_, 1, count_) == nullptr) return;
  // Most groups may be missing, so the first placeholder is worked out, and the others copy it.
  const int64_t size = SizeOf(dtype());
  const int64_t first = std::find(missing_, missing_ + count_, true) - missing_;
  if (IsInteger(dtype())) {
    const bool is_index = FamilyOf(output_.op) == OpFamily::kIndex;
    const int byte = !is_index ? 0 : dtype() == DType::kBool ? 1 : 0xff;
    std::memset(values_ + first * size, byte, size);
  } else {
    for (part_ = 0; part_ < parts_; ++part_) Put(first, kNan);
  }
  VisitSize(size, [&]<typename T>(std::type_identity<T>) {
    T placeholder;
    std::memcpy(&placeholder, values_ + first * size, sizeof(T));
    for (int64_t group = first; group < count_; ++group) {
      if (!missing_[group]) continue;
      std::memcpy(values_ + group * size, &placeholder, sizeof(T));
      if (indices_ != nullptr) indices_[group] = -1;
    }
  });
}

}  // namespace tenfold::ops
