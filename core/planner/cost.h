// What a scan costs: the memory that it takes, as upper bounds, and the chunks that it decodes.
#pragma once

#include "tenfold/core/exec/context.h"
#include "tenfold/core/planner/scan.h"

namespace tenfold::planner {

// A block in memory, with the copies that its members make of it.
int64_t BlockBytes(const Scan& scan);

// All that one task takes, if its sweeps have `threads`.
int64_t TaskBytes(const Scan& scan, int threads, const Context& context);

// What one block leaves waiting for a slow reader of the results.
int64_t QueuedBytes(const Scan& scan);

// A remote block that has been asked for and is not yet decoded.
int64_t FetchedBytes(const Scan& scan);

// The decoded chunks that are kept for the next blocks, where those need some of them too.
int64_t RecentChunkBytes(const Scan& scan, int threads);

// The states that outlast a block, while so many blocks are reduced at once.
int64_t LastingBytes(const Member& member, int threads);

// Labels that are known are kept in slabs of this many, each with states of its own, which exist
// from the slab's first block to its last. Unknown labels are all in one slab.
int64_t LabelsPerSlab(const Member& member);

// What holds an op's findings between its passes over these arrays, within the context's memory.
std::shared_ptr<ops::Passes> PassesFor(const engine::Program& program,
                                       std::span<const graph::NodePtr> arrays,
                                       const Context& context);
int64_t PassesBytes(const engine::Program& program, std::span<const graph::NodePtr> arrays,
                    const Context& context);
// The context of each pass of such an op. It has half of the memory, and does not spill.
Context ContextOfPasses(Context context);

struct ChunkCount {
  double distinct = 1;
  double decoded = 1;  // A chunk counts once for each block that has a part of it.
};

// Unless `is_exact`, a window that begins inside a chunk, or a join of unequal files, may count a
// few chunks too few.
ChunkCount CountChunks(const graph::Window& window, const Grid& grid, bool is_exact);

}  // namespace tenfold::planner
