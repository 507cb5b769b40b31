// A group's value on its way to a Writer, for an op that works it out before it is finished.
#pragma once

#include <variant>

#include "tenfold/core/aggregate/writer.h"

namespace tenfold::ops {

// Stands for the value of a group that has a negative weight, where an op allows none.
struct NegativeWeight {};

// A number here rounds to the result's dtype as the true value does.
using Answer = std::variant<double, Int128, NegativeWeight>;

inline Answer AnswerOf(const Scalar& element) {
  if (const auto* integer = std::get_if<int64_t>(&element)) return Int128{*integer};
  if (const auto* integer = std::get_if<uint64_t>(&element)) return Int128{*integer};
  return std::get<double>(element);
}

inline Answer AnswerOf(const Real& value, DType result) {
  if (IsInteger(result)) return value.ToInteger();
  return RealPartOf(result) == DType::kFloat64 ? value.ToDouble() : value.ToOddDouble();
}

// Precondition: the element is finite.
inline Real RealOf(const Scalar& element) {
  if (const auto* integer = std::get_if<int64_t>(&element)) return Real::OfInteger(*integer);
  if (const auto* integer = std::get_if<uint64_t>(&element)) return Real::OfInteger(*integer);
  return Real::OfDouble(std::get<double>(element));
}

inline void PutAnswer(const Answer& answer, int64_t group, Writer& out) {
  if (const auto* value = std::get_if<double>(&answer)) return out.Put(group, *value);
  if (const auto* value = std::get_if<Int128>(&answer)) return out.PutInteger(group, *value);
  out.Fail(group,
           InvalidField("weights", "one is negative; those of a quantile must be 0 or more"));
}

}  // namespace tenfold::ops
