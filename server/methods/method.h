// The table of Tenfold's methods. Thread-safe.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

namespace tenfold::server {

class CallScope;
class Handler;

// A method that takes tensors in pieces holds up to this much of them before it works on them.
inline constexpr int64_t kStreamWindowBytes = int64_t{4} << 20;

enum class MethodKind : uint8_t {
  kUnary,     // One request; the driver closes the handler without waiting for more.
  kUpload,    // Requests until the caller closes its side.
  kDialogue,  // As kUpload, but a drain does not wait for the caller.
  kWatch,     // As kDialogue, and it stays open after the caller has closed its side.
};

struct Method {
  std::string_view path;  // "/tenfold.v1.TenfoldService/Reduce"
  std::string_view name;  // For metrics and logs.
  MethodKind kind;
  bool takes_tensors;
  bool needs_credentials;
  std::unique_ptr<Handler> (*make_handler)(CallScope& scope);
};

std::span<const Method> TenfoldMethods();

}  // namespace tenfold::server
