// A reduction of data that arrives in batches, on any client. The batches lie end to end along the
// first reduced axis. It holds one partial state and no data, and a call that fails changes
// nothing. One thread at a time may use it, and a copy goes on by itself.
#pragma once

#include <string>

#include "tenfold/client/client.h"

namespace tenfold {

class BatchAccumulator {
 public:
  // Missing data is always on, since any batch may have a mask. `state` is from state().
  BatchAccumulator(Client client, ReduceSpec spec, std::string state = {});

  absl::Status Update(Source batch, const CallOptions& options = {});
  // For a batch with views, a mask, a second input, weights or labels. Its spec is not used.
  absl::Status Update(Reduction batch, const CallOptions& options = {});

  // Adds the other's batches, after these.
  absl::Status Merge(const BatchAccumulator& other, const CallOptions& options = {});

  // Of the batches so far. FAILED_PRECONDITION if there are none.
  absl::StatusOr<Result> Finish(const CallOptions& options = {}) const;

  // A partial state, which can be stored. It is empty before the first batch.
  [[nodiscard]] const std::string& state() const { return state_; }

 private:
  absl::Status Append(std::string state, const CallOptions& options);

  Client client_;
  ReduceSpec spec_;
  std::string state_;
};

}  // namespace tenfold
