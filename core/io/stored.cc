#include "tenfold/core/io/stored.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "absl/strings/str_format.h"
#include "tenfold/core/io/dequantized.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold {
namespace {

constexpr auto kFloat8Names = std::to_array<std::string_view>(
    {"float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu"});

float Float8Value(Float8 type, int bits) {
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  if (type == Float8::kE8m0) {
    // By its bits, since the least is subnormal and the thread may flush those.
    return bits == 0xff ? kNan : std::bit_cast<float>(bits == 0 ? 1 << 22 : bits << 23);
  }
  const bool has_one_zero = type == Float8::kE4m3fnuz || type == Float8::kE5m2fnuz;
  const int fraction_bits = type == Float8::kE4m3fn || type == Float8::kE4m3fnuz ? 3 : 2;
  const int bias = (fraction_bits == 3 ? 7 : 15) + (has_one_zero ? 1 : 0);
  const int magnitude = bits & 0x7f;
  const int exponent = magnitude >> fraction_bits;
  const int fraction = magnitude - (exponent << fraction_bits);
  if (has_one_zero ? bits == 0x80 : magnitude > (type == Float8::kE5m2 ? 0x7c : 0x7e)) return kNan;
  const float value =
      type == Float8::kE5m2 && magnitude == 0x7c
          ? std::numeric_limits<float>::infinity()
          : std::ldexp(static_cast<float>(fraction + (exponent > 0 ? 1 << fraction_bits : 0)),
                       std::max(exponent, 1) - bias - fraction_bits);
  return bits == magnitude ? value : -value;
}

using Float8Table = std::array<float, 256>;

const Float8Table& TableOf(Float8 type) {
  static const auto kTables = [] {
    std::array<Float8Table, 5> tables{};
    for (size_t index = 0; index < tables.size(); ++index) {
      for (int bits = 0; bits < 256; ++bits) {
        tables[index][bits] = Float8Value(static_cast<Float8>(index), bits);
      }
    }
    return tables;
  }();
  return kTables[static_cast<size_t>(type)];
}

class WidenedFloat8 final : public ByteSource {
 public:
  WidenedFloat8(SharedBytes narrow, Float8 type)
      : narrow_(std::move(narrow)), table_(TableOf(type)) {}

  [[nodiscard]] int64_t size() const override { return 4 * narrow_->size(); }

  [[nodiscard]] const std::byte* InPlace(int64_t /*offset*/, int64_t /*length*/) const override {
    return nullptr;
  }

  absl::Status CopyTo(int64_t offset, std::span<std::byte> out) const override {
    const size_t count = out.size() / 4;
    const std::byte* codes = narrow_->InPlace(offset / 4, static_cast<int64_t>(count));
    if (codes == nullptr) {
      // The values never overtake the codes in the last quarter.
      TENFOLD_RETURN_IF_ERROR(narrow_->CopyTo(offset / 4, out.last(count)));
      codes = out.last(count).data();
    }
    for (size_t at = 0; at < count; ++at) {
      std::memcpy(&out[4 * at], &table_[static_cast<size_t>(codes[at])], 4);
    }
    return absl::OkStatus();
  }

  [[nodiscard]] bool may_block() const override { return narrow_->may_block(); }
  [[nodiscard]] absl::Status CheckUnchanged() const override { return narrow_->CheckUnchanged(); }

 private:
  SharedBytes narrow_;
  const Float8Table& table_;
};

void MakeColumnMajor(Layout& layout) {
  const Dims reversed(layout.shape.rbegin(), layout.shape.rend());
  layout.strides = Layout::RowMajor(layout.dtype, reversed).strides;
  std::ranges::reverse(layout.strides);
}

}  // namespace

std::string_view Float8Name(Float8 type) { return kFloat8Names[static_cast<size_t>(type)]; }

std::optional<Float8> Float8Named(std::string_view name) {
  const auto* found = std::ranges::find(kFloat8Names, name);
  if (found == kFloat8Names.end()) return std::nullopt;
  return static_cast<Float8>(found - kFloat8Names.begin());
}

int64_t StoredTensor::BytesOf(int64_t elements) const {
  return blocks != nullptr ? SaturatingMultiply(elements / blocks->values, blocks->bytes)
                           : SaturatingMultiply(elements, SizeOf(raw.dtype));
}

int64_t StoredTensor::spanned_bytes() const {
  const int64_t count = ElementCount(raw.shape);
  if (strides.empty() || count == 0) return BytesOf(count);
  int64_t spanned = 1;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    spanned = SaturatingAdd(spanned, SaturatingMultiply(raw.shape[axis] - 1, strides[axis]));
  }
  return BytesOf(spanned);
}

absl::StatusOr<TensorView> ViewOf(const SharedBytes& file, const StoredTensor& stored) {
  RawFormat raw = stored.raw;
  if (!stored.strides.empty() || stored.blocks != nullptr) {
    raw.shape = {stored.spanned_bytes() / SizeOf(raw.dtype)};
  }
  absl::StatusOr<TensorView> tensor = ParseRaw(file, raw);
  if (!tensor.ok()) {
    return absl::InvalidArgumentError("the file is truncated: " + CauseOf(tensor.status()));
  }
  tensor->layout = Layout::RowMajor(stored.dtype(), stored.raw.shape);
  if (stored.fortran_order) MakeColumnMajor(tensor->layout);
  if (!stored.strides.empty()) tensor->layout.strides = stored.strides;
  if (stored.float8) tensor->bytes = std::make_shared<WidenedFloat8>(tensor->bytes, *stored.float8);
  if (stored.blocks != nullptr) tensor->bytes = Dequantized(tensor->bytes, *stored.blocks);
  return tensor;
}

absl::StatusOr<std::pair<TensorView, LogicalType>> TextViewOf(const SharedBytes& file,
                                                              const StoredTensor& stored) {
  const int64_t count = ElementCount(stored.raw.shape);
  const int64_t size = SaturatingMultiply(count, stored.text->item_bytes());
  TENFOLD_RETURN_IF_ERROR(CheckTextSize(count, size));
  TENFOLD_ASSIGN_OR_RETURN(const TensorView items,
                           ViewOf(file, {{DType::kUint8, {size}, stored.raw.byte_offset}}));
  TensorView positions = TextPositions(stored.raw.shape);
  TensorView stored_order = positions;
  if (stored.fortran_order) MakeColumnMajor(stored_order.layout);
  const auto read = [items, stored_order, text = *stored.text]() -> absl::StatusOr<Texts> {
    TENFOLD_ASSIGN_OR_RETURN(const Tensor bytes, Tensor::CopyOf(items));
    TENFOLD_RETURN_IF_ERROR(items.bytes->CheckUnchanged());
    TENFOLD_ASSIGN_OR_RETURN(const Tensor places, Tensor::CopyOf(stored_order));
    Texts as_stored = text.Split(bytes.bytes());
    Texts texts;
    for (const int32_t at : places.values<int32_t>()) texts.push_back(std::move(as_stored[at]));
    return texts;
  };
  LogicalType type = stored.logical_type;
  type.texts = std::make_shared<const TextList>(TextList{count, read});
  return std::pair(std::move(positions), std::move(type));
}

absl::Status NoSuchTensor(std::string_view name, std::span<const std::string> held) {
  constexpr size_t kMaxListed = 8;
  if (held.empty()) return absl::InvalidArgumentError("the file holds no tensors");
  std::string list = absl::StrFormat("the file holds %d: ", held.size());
  for (size_t index = 0; index < std::min(held.size(), kMaxListed); ++index) {
    list += (index > 0 ? ", " : "") + Quoted(held[index]);
  }
  if (held.size() > kMaxListed) list += ", ...";
  if (name.empty()) return InvalidField("name", "a tensor must be named, since " + list);
  return FieldError(absl::StatusCode::kNotFound, "name",
                    "no tensor is named " + Quoted(name) + "; " + list);
}

}  // namespace tenfold
