#include "client/cpp/internal/loan.h"

namespace tenfold::client_internal {

Loan::Loan()
    : borrowers_(new std::promise<void>,
                 [](std::promise<void>* promise) {
                   promise->set_value();
                   delete promise;
                 }),
      returned_(borrowers_->get_future()) {}

Loan::~Loan() {
  borrowers_.reset();
  returned_.wait();
}

absl::StatusOr<SharedBytes> Loan::Lend(const Payload& payload, int64_t first, int64_t count) const {
  if (count == 0) return MemorySource({});
  const DType dtype = payload.layout().dtype;
  if (const std::byte* start = payload.InPlace(first, count)) {
    return MemorySource({start, static_cast<size_t>(count * SizeOf(dtype))}, borrowers_);
  }
  Tensor gathered(dtype, {count});
  TENFOLD_RETURN_IF_ERROR(payload.CopyTo(first, gathered.mutable_bytes()));
  return gathered.view().bytes;
}

}  // namespace tenfold::client_internal
