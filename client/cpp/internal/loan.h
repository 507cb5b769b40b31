// Lends a caller's memory to gRPC, which may hold it for a moment past the end of a call. The
// destructor waits until all of it is back, so a Loan must outlive every message made from it.
#pragma once

#include <future>
#include <memory>

#include "client/cpp/internal/payload.h"

namespace tenfold::client_internal {

class Loan {
 public:
  Loan();
  ~Loan();

  // Elements of the payload's buffer: in place if they are one run of memory, else gathered.
  absl::StatusOr<SharedBytes> Lend(const Payload& payload, int64_t first, int64_t count) const;
  absl::StatusOr<SharedBytes> Lend(const Payload& payload) const {
    return Lend(payload, 0, payload.element_count());
  }

 private:
  std::shared_ptr<std::promise<void>> borrowers_;  // Kept when the last of them lets go.
  std::future<void> returned_;
};

}  // namespace tenfold::client_internal
