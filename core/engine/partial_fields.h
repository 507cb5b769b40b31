// Tagged fields in protobuf's wire format, for saved states. A struct that has
//
//   template <typename Fields> void Describe(Fields& fields, Struct& value)
//
// which calls `fields(number, value.member)` for each member, can be both written and read. A
// member that is zero, empty or absent is left out. One thread at a time may use any of these
// classes.
#pragma once

#include <bit>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "tenfold/core/tensor/layout.h"
#include "tenfold/core/tensor/status.h"

namespace tenfold::engine {

absl::Status MalformedState(std::string_view cause);

void AppendVarint(uint64_t value, std::string& out);
void AppendSigned(int64_t value, std::string& out);  // As a sint64.

// Reads untrusted bytes. After the first fault it yields zeros, so callers check once, at the end.
class ByteReader {
 public:
  ByteReader(std::string_view bytes, absl::Status& status) : rest_(bytes), status_(status) {}

  [[nodiscard]] std::string_view rest() const { return status_.ok() ? rest_ : std::string_view(); }
  void Fail(std::string_view cause) { status_.Update(MalformedState(cause)); }

  std::string_view Bytes(uint64_t length);
  uint64_t Varint();
  int64_t Signed();
  template <typename T>
  T Raw() {
    T value{};
    Bytes(sizeof(T)).copy(reinterpret_cast<char*>(&value), sizeof(T));
    return value;
  }

 private:
  std::string_view rest_;
  absl::Status& status_;
};

enum class WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2 };

// An int64 is a sint64, other integers and enums are plain varints, and structs are messages.
template <typename T>
inline constexpr WireType kWireTypeOf = std::is_same_v<T, double> ? WireType::kFixed64
                                        : std::is_scalar_v<T>     ? WireType::kVarint
                                                                  : WireType::kDelimited;

// A list of numbers is packed into one field, and a list of structs repeats its field.
template <typename T>
concept List = requires(T list) { list.emplace_back(); };

class FieldWriter {
 public:
  explicit FieldWriter(std::string& out) : out_(out) {}

  template <typename T>
  void operator()(int number, T& value) {
    if constexpr (std::is_scalar_v<T>) {
      // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): zero means absent.
      if (value != T{}) Put(number, value);
    } else if constexpr (std::is_same_v<T, std::string_view>) {
      if (!value.empty()) Put(number, value);
    } else if constexpr (!List<T>) {
      Put(number, value);
    } else if constexpr (std::is_scalar_v<typename T::value_type>) {
      if (!value.empty()) Put(number, value);
    } else {
      for (auto& entry : value) Put(number, entry);
    }
  }
  template <typename T>
  void operator()(int number, std::optional<T>& value) {
    if (value) Put(number, *value);
  }

  // Writes a field of whatever `append` adds to the string.
  template <typename Function>
  void Delimited(int number, const Function& append) {
    Tag(number, WireType::kDelimited);
    const size_t start = out_.size();
    append();
    std::string length;
    AppendVarint(out_.size() - start, length);
    out_.insert(start, length);
  }

 private:
  void Tag(int number, WireType type) { AppendVarint(number << 3 | static_cast<int>(type), out_); }

  template <typename T>
  void Put(int number, T& value) {
    if constexpr (std::is_scalar_v<T>) {
      Tag(number, kWireTypeOf<T>);
      Append(value);
    } else {
      Delimited(number, [&] { Append(value); });
    }
  }

  template <typename T>
  void Append(T& value) {
    if constexpr (std::is_same_v<T, double>) {
      out_.append(reinterpret_cast<const char*>(&value), sizeof(value));
    } else if constexpr (std::is_same_v<T, int64_t>) {
      AppendSigned(value, out_);
    } else if constexpr (std::is_scalar_v<T>) {
      AppendVarint(static_cast<uint64_t>(value), out_);
    } else if constexpr (std::is_same_v<T, std::string_view>) {
      out_.append(value);
    } else if constexpr (List<T>) {
      for (auto& entry : value) Append(entry);
    } else {
      Describe(*this, value);
    }
  }

  std::string& out_;
};

// It allocates no more than a few times the size of the bytes, and views point into them.
class FieldReader {
 public:
  // A field that `value` lacks is a fault, since it might change what the others mean.
  template <typename T>
  static void Read(std::string_view bytes, absl::Status& status, T& value) {
    FieldReader fields(bytes, status);
    Describe(fields, value);
    fields.RefuseTheRest();
  }

  template <typename T>
  void operator()(int number, T& value) {
    // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): zero means absent.
    if constexpr (std::is_scalar_v<T>) value = T{};
    if constexpr (List<T>) {
      if constexpr (!std::is_scalar_v<typename T::value_type>) {
        while (auto in = Take(number, WireType::kDelimited)) Consume(*in, value.emplace_back());
        return;
      }
    }
    if (auto in = Take(number, kWireTypeOf<T>)) Consume(*in, value);
  }
  template <typename T>
  void operator()(int number, std::optional<T>& value) {
    if (auto in = Take(number, kWireTypeOf<T>)) Consume(*in, value.emplace());
  }

 private:
  static constexpr size_t kMostEntries = 256;  // Fields of a message, or integers of a list.

  struct Field {
    uint64_t tag;
    std::string_view bytes;
  };

  FieldReader(std::string_view bytes, absl::Status& status);
  std::optional<ByteReader> Take(int number, WireType type);
  void RefuseTheRest();

  template <typename T>
  void Consume(ByteReader& in, T& value) {
    if constexpr (std::is_same_v<T, double>) {
      value = in.Raw<double>();
    } else if constexpr (std::is_same_v<T, int64_t>) {
      value = in.Signed();
    } else if constexpr (std::is_scalar_v<T>) {
      const uint64_t number = in.Varint();
      value = static_cast<T>(number);
      if (static_cast<uint64_t>(value) != number) in.Fail("a number is too large for its field");
    } else if constexpr (std::is_same_v<T, std::string_view>) {
      value = in.rest();
    } else if constexpr (List<T>) {
      while (!in.rest().empty()) {
        if (std::is_same_v<typename T::value_type, double> || value.size() < kMostEntries) {
          Consume(in, value.emplace_back());
        } else {
          in.Fail("a list is too long");
        }
      }
    } else {
      Read(in.rest(), status_, value);
    }
  }

  absl::Status& status_;
  std::vector<Field> fields_;
};

}  // namespace tenfold::engine
