// What a method sees of the memory that its call is charged for. Thread-safe.
#pragma once

#include <cstdint>
#include <memory>

#include "absl/status/status.h"

namespace tenfold::server {

// As it stands it has no limit. A server's admission overrides it.
class Memory {
 public:
  virtual ~Memory() = default;

  // For work that cannot wait. The error says why, and whether to retry.
  virtual absl::Status GrowNow(int64_t /*bytes*/) { return absl::OkStatus(); }
  virtual void Release(int64_t /*bytes*/) {}

  // Moves `bytes` from the call's account to the store's, where they stay while the result lives.
  virtual std::shared_ptr<const void> TransferToStore(int64_t /*bytes*/) { return nullptr; }
};

}  // namespace tenfold::server
