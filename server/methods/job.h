// A job is a request that has been decoded, opened and planned. It says what it costs, and then
// runs. A call is one job and a batch is many; neither knows how its request travelled.
#pragma once

#include <functional>

#include "server/methods/lane.h"
#include "tenfold/core/tensor/saturating.h"
#include "tenfold/proto/wire.h"

namespace tenfold::server {

// The work of anything that may wait for a disk or a network.
inline constexpr int64_t kSlowWork = int64_t{1} << 40;

// Upper bounds. What a job cannot know beforehand, it asks of its call's Memory as it runs.
struct Cost {
  int64_t reply_bytes = 0;    // Held until the reply has been sent.
  int64_t working_bytes = 0;  // Held while it runs.
  int64_t work = 0;           // In LaneFor's units.

  [[nodiscard]] int64_t memory() const { return SaturatingAdd(reply_bytes, working_bytes); }
  [[nodiscard]] Lane lane() const { return LaneFor(work); }
};

template <typename Reply>
struct Job {
  Cost cost;
  // Called once, while the request and its call still exist. It adds the reply's payloads.
  std::function<absl::StatusOr<Reply>(proto::Payloads&)> run;
  // Only for a job whose reply's size depends on the data. It is called before `run`, does the
  // reading, and gives the further memory that `run` needs.
  std::function<absl::StatusOr<int64_t>()> begin;
};

}  // namespace tenfold::server
