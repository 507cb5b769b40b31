// A reduction that takes its input in blocks, and replies with the result or the partial state.
#pragma once

#include "server/methods/request.h"
#include "tenfold/core/engine/stream.h"

namespace tenfold::server {

struct Accumulation {
  BlockStream::Consumer update;
  std::function<Step()> reply;  // Once every block is in.
};

// Allocates Accumulator::MemoryFor(plan), which the call must hold, as it must OutcomeBytes.
absl::StatusOr<Accumulation> Accumulate(CallScope& scope, const Reduction& reduction,
                                        const Layout& layout, const Plan& plan, Lane lane,
                                        ReplyForm form);

}  // namespace tenfold::server
