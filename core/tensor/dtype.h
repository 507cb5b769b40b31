// The element types, and the facts about them that the rest of the code asks for.
#pragma once

#include <array>
#include <complex>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

namespace tenfold {

// The numbers are those of the wire and of serialized partial results.
enum class DType : uint8_t {
  kBool = 1,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUint8,
  kUint16,
  kUint32,
  kUint64,
  kFloat16,
  kBfloat16,
  kFloat32,
  kFloat64,
  kComplex64,
  kComplex128,
};

enum class DTypeKind : uint8_t { kBool, kSigned, kUnsigned, kFloat, kComplex };

struct DTypeInfo {
  DType dtype;
  std::string_view name;
  int64_t size;
  DTypeKind kind;
};

inline constexpr std::array<DTypeInfo, 15> kDTypes = {{
    {DType::kBool, "bool", 1, DTypeKind::kBool},
    {DType::kInt8, "int8", 1, DTypeKind::kSigned},
    {DType::kInt16, "int16", 2, DTypeKind::kSigned},
    {DType::kInt32, "int32", 4, DTypeKind::kSigned},
    {DType::kInt64, "int64", 8, DTypeKind::kSigned},
    {DType::kUint8, "uint8", 1, DTypeKind::kUnsigned},
    {DType::kUint16, "uint16", 2, DTypeKind::kUnsigned},
    {DType::kUint32, "uint32", 4, DTypeKind::kUnsigned},
    {DType::kUint64, "uint64", 8, DTypeKind::kUnsigned},
    {DType::kFloat16, "float16", 2, DTypeKind::kFloat},
    {DType::kBfloat16, "bfloat16", 2, DTypeKind::kFloat},
    {DType::kFloat32, "float32", 4, DTypeKind::kFloat},
    {DType::kFloat64, "float64", 8, DTypeKind::kFloat},
    {DType::kComplex64, "complex64", 8, DTypeKind::kComplex},
    {DType::kComplex128, "complex128", 16, DTypeKind::kComplex},
}};

constexpr const DTypeInfo& InfoOf(DType dtype) { return kDTypes[static_cast<size_t>(dtype) - 1]; }
constexpr std::string_view NameOf(DType dtype) { return InfoOf(dtype).name; }
constexpr int64_t SizeOf(DType dtype) { return InfoOf(dtype).size; }
constexpr DTypeKind KindOf(DType dtype) { return InfoOf(dtype).kind; }
constexpr bool IsFloat(DType dtype) { return KindOf(dtype) == DTypeKind::kFloat; }
constexpr bool IsComplex(DType dtype) { return KindOf(dtype) == DTypeKind::kComplex; }
// Bool counts as an integer.
constexpr bool IsInteger(DType dtype) { return !IsFloat(dtype) && !IsComplex(dtype); }

// The type of a complex dtype's parts; any other dtype is its own.
constexpr DType RealPartOf(DType dtype) {
  if (dtype == DType::kComplex64) return DType::kFloat32;
  return dtype == DType::kComplex128 ? DType::kFloat64 : dtype;
}

// The dtype of arithmetic on the two, by NumPy's rules. float16 and bfloat16 meet in float32.
DType Promote(DType a, DType b);

constexpr std::optional<DType> DTypeNamed(std::string_view name) {
  for (const DTypeInfo& info : kDTypes) {
    if (info.name == name) return info.dtype;
  }
  return std::nullopt;
}

// The 16-bit floats, as bit patterns. The constructors round once, to nearest even.
struct Float16 {
  uint16_t bits;
  static Float16 FromDouble(double value);
  [[nodiscard]] double ToDouble() const;
};
struct Bfloat16 {
  uint16_t bits;
  static Bfloat16 FromDouble(double value);
  [[nodiscard]] double ToDouble() const;
};

// Calls `visit(std::type_identity<T>{})` with the C++ type of `dtype`. A stored bool may be any
// byte, so read those as uint8_t.
template <typename Visitor>
constexpr decltype(auto) VisitDType(DType dtype, const Visitor& visit) {
  // clang-format off
  switch (dtype) {
    case DType::kBool: return visit(std::type_identity<bool>{});
    case DType::kInt8: return visit(std::type_identity<int8_t>{});
    case DType::kInt16: return visit(std::type_identity<int16_t>{});
    case DType::kInt32: return visit(std::type_identity<int32_t>{});
    case DType::kInt64: return visit(std::type_identity<int64_t>{});
    case DType::kUint8: return visit(std::type_identity<uint8_t>{});
    case DType::kUint16: return visit(std::type_identity<uint16_t>{});
    case DType::kUint32: return visit(std::type_identity<uint32_t>{});
    case DType::kUint64: return visit(std::type_identity<uint64_t>{});
    case DType::kFloat16: return visit(std::type_identity<Float16>{});
    case DType::kBfloat16: return visit(std::type_identity<Bfloat16>{});
    case DType::kFloat32: return visit(std::type_identity<float>{});
    case DType::kFloat64: return visit(std::type_identity<double>{});
    case DType::kComplex64: return visit(std::type_identity<std::complex<float>>{});
    case DType::kComplex128: break;
  }
  // clang-format on
  return visit(std::type_identity<std::complex<double>>{});
}

template <typename T>
consteval DType DTypeOf() {
  for (const DTypeInfo& info : kDTypes) {
    const auto matches = []<typename U>(std::type_identity<U>) {
      return std::is_same_v<std::remove_cv_t<T>, U>;
    };
    if (VisitDType(info.dtype, matches)) return info.dtype;
  }
  __builtin_unreachable();  // A compile error: T is no element type.
}

}  // namespace tenfold
