// Content hashes, which stand for what they were made of. The hash is BLAKE2b (RFC 7693) with 256
// bits, so nobody can make two things that share one, and it is the same in every process.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <type_traits>

namespace tenfold::cache {

using Digest = std::array<uint64_t, 4>;

struct DigestHash {
  size_t operator()(const Digest& digest) const { return digest[0]; }
};

class Hasher {
 public:
  Hasher();

  Hasher& AddBytes(std::span<const std::byte> bytes);

  // Numbers, enums, texts, optionals and lists of those. Lists and texts go in with their lengths,
  // so two different sequences of the same types never give the same bytes.
  template <typename... Values>
  Hasher& Add(const Values&... values) {
    (AddOne(values), ...);
    return *this;
  }

  [[nodiscard]] Digest Finish() const;

 private:
  static constexpr size_t kBlockBytes = 128;

  template <typename Value>
  void AddOne(const Value& value) {
    if constexpr (std::is_arithmetic_v<Value> || std::is_enum_v<Value> ||
                  std::is_same_v<Value, Digest>) {
      AddBytes(std::as_bytes(std::span(&value, 1)));
    } else if constexpr (std::is_convertible_v<Value, std::string_view>) {
      const std::string_view text = value;
      Add(text.size()).AddBytes(std::as_bytes(std::span(text)));
    } else if constexpr (requires { value.has_value(); }) {
      AddOne(value.has_value());
      if (value.has_value()) AddOne(*value);
    } else if constexpr (requires { value.second; }) {
      Add(value.first, value.second);
    } else {
      AddOne(std::size(value));
      for (const auto& element : value) AddOne(element);
    }
  }

  void Compress(bool is_last);

  std::array<uint64_t, 8> state_;
  std::array<std::byte, kBlockBytes> block_ = {};
  size_t filled_ = 0;
  uint64_t total_bytes_ = 0;
};

template <typename... Values>
Digest DigestOf(const Values&... values) {
  return Hasher().Add(values...).Finish();
}

}  // namespace tenfold::cache
