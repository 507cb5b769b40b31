#include "tenfold/core/graph/logical_array.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>

#include "absl/strings/str_cat.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold {
namespace {

absl::StatusOr<Array> StepOf(std::string_view function, std::initializer_list<Array> inputs,
                             std::string_view field) {
  return ApplyStep(function, std::span(inputs), std::nullopt, field);
}

// NaT stays NaT, and a time that the finer unit cannot hold is an error when it is read.
absl::StatusOr<Array> InFinerUnit(const Array& times, int64_t ratio, std::string_view field) {
  if (ratio == 1) return times;
  const Array not_a_time = Array::Number(kNotATime);
  TENFOLD_ASSIGN_OR_RETURN(const Array is_nat, StepOf("equal", {times, not_a_time}, field));
  TENFOLD_ASSIGN_OR_RETURN(
      const Array factor,
      StepOf("where", {is_nat, Array::Number(int64_t{1}), Array::Number(ratio)}, field));
  return StepOf("multiply", {times, factor}, field);
}

absl::Status Unlike(const LogicalType& a, const LogicalType& b, std::string_view field) {
  const auto name = [](const LogicalType& type) {
    return type.is_number() ? "numbers" : type.name();
  };
  return InvalidField(field, absl::StrCat(name(a), " cannot be joined with ", name(b)));
}

absl::StatusOr<LogicalType> UnifyTimes(std::span<Array> parts, std::span<const LogicalType> types,
                                       std::string_view field) {
  LogicalType finest = types[0];
  for (const LogicalType& type : types) {
    if (UnitRatio(finest.unit, type.unit)) finest = type;
  }
  for (size_t index = 0; index < parts.size(); ++index) {
    const std::optional<int64_t> ratio = UnitRatio(types[index].unit, finest.unit);
    if (!ratio) return Unlike(types[index], finest, field);
    TENFOLD_ASSIGN_OR_RETURN(parts[index], InFinerUnit(parts[index], *ratio, field));
  }
  return finest;
}

absl::StatusOr<Texts> ReadInTurn(const std::vector<std::shared_ptr<const TextList>>& lists) {
  Texts all;
  int64_t bytes = 0;
  for (const auto& list : lists) {
    TENFOLD_ASSIGN_OR_RETURN(Texts texts, list->read());
    for (std::string& text : texts) bytes += std::ssize(all.emplace_back(std::move(text)));
    TENFOLD_RETURN_IF_ERROR(CheckTextSize(std::ssize(all), bytes));
  }
  return all;
}

absl::StatusOr<LogicalType> UnifyTexts(std::span<Array> parts, std::span<const LogicalType> types,
                                       std::string_view field) {
  LogicalType common = types[0];
  std::vector<std::shared_ptr<const TextList>> lists;
  std::map<const TextList*, int64_t> starts;
  int64_t count = 0;
  for (size_t index = 0; index < parts.size(); ++index) {
    const LogicalType& type = types[index];
    common.width = common.width == 0 || type.width == 0 ? 0 : std::max(common.width, type.width);
    const auto [start, is_new] = starts.emplace(type.texts.get(), count);
    if (is_new) count += lists.emplace_back(type.texts)->count;
    TENFOLD_RETURN_IF_ERROR(CheckTextSize(count, 0));
    if (start->second == 0) continue;
    TENFOLD_ASSIGN_OR_RETURN(parts[index],
                             StepOf("add", {parts[index], Array::Number(start->second)}, field));
  }
  if (lists.size() == 1) return common;
  common.texts =
      std::make_shared<const TextList>(TextList{count, [lists] { return ReadInTurn(lists); }});
  return common;
}

}  // namespace

absl::StatusOr<LogicalType> UnifyTypes(std::span<Array> parts, std::span<const LogicalType> types,
                                       std::string_view field) {
  for (const LogicalType& type : types) {
    if (type.kind != types[0].kind) return Unlike(type, types[0], field);
  }
  if (types.empty() || types[0].is_number()) return LogicalType{};
  return types[0].is_time() ? UnifyTimes(parts, types, field) : UnifyTexts(parts, types, field);
}

absl::StatusOr<LogicalType> TypeAfterStep(std::string_view function, std::span<Array> arrays,
                                          std::span<const LogicalType> inputs,
                                          std::string_view field) {
  if (function == "fill_missing" && inputs.size() == 2 && inputs[0].is_time()) {
    if (inputs[1].kind == inputs[0].kind) return UnifyTimes(arrays, inputs, field);
    return InvalidField(field, absl::StrCat("fill_missing needs a time of the same kind to fill ",
                                            inputs[0].name()));
  }
  for (const LogicalType& input : inputs) {
    const bool is_allowed =
        input.is_time() && &input == inputs.data() &&
        (function == "masked" || function == "astype" || function == "is_missing");
    if (input.is_number() || is_allowed) continue;
    return InvalidField(field,
                        absl::StrCat(Quoted(function), " takes numbers, not ", input.name(),
                                     input.is_time() ? "; astype int64 gives its counts" : ""));
  }
  return function == "masked" && !inputs.empty() ? inputs[0] : LogicalType{};
}

absl::Status CheckIsNumber(const LogicalType& type, std::string_view field) {
  if (type.is_number()) return absl::OkStatus();
  return InvalidField(field, absl::StrCat("it holds ", type.is_text() ? "text" : "times", " (",
                                          type.name(), "), and numbers are needed"));
}

absl::StatusOr<Result> WithLogicalType(Result read, const LogicalType& type) {
  Output& output = read.outputs[0];
  output.logical_type = type.name();
  if (!type.is_text()) return read;
  TENFOLD_ASSIGN_OR_RETURN(const Texts texts, type.texts->read());
  const Tensor positions = output.values;
  TENFOLD_RETURN_IF_ERROR(CheckTextSize(positions.size(), 0));
  output.indices = Tensor(DType::kInt64, positions.shape());
  int64_t* next_end = output.indices->mutable_values<int64_t>().data();
  int64_t bytes = 0;
  for (const int32_t at : positions.values<int32_t>()) *next_end++ = bytes += std::ssize(texts[at]);
  TENFOLD_RETURN_IF_ERROR(CheckTextSize(0, bytes));
  output.values = Tensor(DType::kUint8, {bytes});
  uint8_t* next = output.values.mutable_values<uint8_t>().data();
  for (const int32_t at : positions.values<int32_t>())
    next = std::ranges::copy(texts[at], next).out;
  return read;
}

int64_t LogicalReadingBytes(const LogicalType& type, int64_t elements) {
  if (!type.is_text()) return 0;
  // A chunk may be much larger than its array, and is held stored, decoded and as strings.
  constexpr int64_t kChunkBytes = 3 * kMaxTextBytes + kMaxTexts * int64_t{sizeof(std::string)};
  const int64_t count = type.texts->count + std::min(elements, kMaxTexts);
  const int64_t bytes =
      type.width > 0 ? SaturatingMultiply(count, SaturatingMultiply(type.width, 4)) : kSaturated;
  return kChunkBytes + std::min(bytes, 2 * kMaxTextBytes) + count * int64_t{sizeof(std::string)};
}

}  // namespace tenfold
