// The body of a reply, in pieces, so that it never moves as it grows and each can be freed once
// sent.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tenfold::web {

inline constexpr char kJsonType[] = "application/json";

class Body {
 public:
  explicit Body(const char* content_type = kJsonType) : type_(content_type) {}

  void Add(std::string_view text);
  // As a JSON string, with U+FFFD for what is not UTF-8.
  void AddQuoted(std::string_view text);
  // Gives it its entity tag, which is a digest of its bytes. Nothing may be added afterwards.
  void Seal();

  // Whether an If-None-Match header names it.
  [[nodiscard]] bool IsAmong(std::string_view tags) const;

  [[nodiscard]] const char* type() const { return type_; }
  [[nodiscard]] int64_t size() const { return size_; }
  [[nodiscard]] const std::string& tag() const { return tag_; }  // In quotes; empty until sealed.
  [[nodiscard]] std::vector<std::string> TakePieces() { return std::move(pieces_); }

 private:
  const char* type_;
  std::vector<std::string> pieces_;
  int64_t size_ = 0;
  std::string tag_;
};

}  // namespace tenfold::web
