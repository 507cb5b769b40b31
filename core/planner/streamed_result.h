// A reduction's result that is never whole in memory. Each box of it is computed when it is
// fetched, inside the task that wants it, from the slice of the input that feeds it.
#pragma once

#include "tenfold/core/exec/context.h"
#include "tenfold/core/graph/reduced.h"

namespace tenfold::planner {

// The reductions inside its operands must have been planned. It has a CrossedAxis if whole chunks
// of the input feed more of the result than a block should hold.
std::shared_ptr<const graph::Source> StreamedResult(std::shared_ptr<const BoundReduction> reduction,
                                                    graph::ResultTensor tensor,
                                                    const Context& context);

// What a reduction takes on one thread, apart from its result.
int64_t WorkingBytesOf(const BoundReduction& reduction, const Context& context);

// That of a reduction inside a task, given the task's.
Context ContextInsideTask(Context context);

}  // namespace tenfold::planner
