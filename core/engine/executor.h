// The one executor: it runs a schedule's stages in order, with a task for each block.
#pragma once

#include <optional>

#include "tenfold/core/planner/schedule.h"
#include "tenfold/core/tile/finisher.h"
#include "tenfold/core/tile/sweep.h"

namespace tenfold::engine {

// Where the groups of one reduction go. A reader that copies elements has its own sink.
struct Destination {
  absl::Status Deliver(const StateSet& states, int64_t first, const Walk& places,
                       Range groups) const {
    return sink ? (*sink)(states, first, places, groups)
                : finisher->Write(states, first, places, groups);
  }

  // Gets each group once, with all that the reader's arrays hold of it.
  std::optional<Sink> sink = std::nullopt;
  // Set, in place of the sink, if the arrays are the plan's whole input.
  Finisher* finisher = nullptr;
  Dims origin = {};  // Of the arrays in the plan's tensor. Empty for 0.
};

struct ExecuteOptions {
  bool fails_together = false;  // Whether one reader's error ends the others too.
  // If set, it is called on the caller's thread before each block begins, and may wait.
  std::function<void()> await_room = nullptr;
};

// `destinations` has an entry for each reader that the schedule was made from, and so does the
// result. By default an error belongs to the readers that met it, and the others go on.
std::vector<absl::Status> Execute(const planner::Schedule& schedule,
                                  std::span<const Destination> destinations, const Context& context,
                                  const ExecuteOptions& options = {});

// Plans and runs a single reader.
absl::Status Execute(planner::Reader reader, const Destination& destination,
                     const Context& context);

}  // namespace tenfold::engine
