// A reduction's state over parts of a tensor, which can be stored, sent and merged. It knows the
// regions it covers, so no element is counted twice. One thread at a time may use it.
#pragma once

#include <string>
#include <string_view>

#include "tenfold/core/engine/accumulator.h"
#include "tenfold/core/engine/partial_regions.h"

namespace tenfold {

class Partial {
 public:
  // An empty state for the part with `shape` at `placement`: its groups are that part's groups, and
  // its indices count over the full shape. It allocates Accumulator::MemoryFor(PlanFor(...)).
  static absl::StatusOr<Partial> Create(const ReduceSpec& spec, DType dtype, const Dims& shape,
                                        const Placement& placement, Context context,
                                        const Roles& roles = {});

  // Validates as Create does, and gives the plan: the part's kept extents, the full reduced ones.
  // An open axis has a huge extent there, so the plan says nothing of how much work a part is.
  static absl::StatusOr<Plan> PlanFor(const ReduceSpec& spec, DType dtype, const Dims& shape,
                                      const Placement& placement, const Roles& roles = {});

  // That of a batch to Append: at the origin, with its first reduced axis open.
  static absl::StatusOr<Placement> PlacementOfBatch(const ReduceSpec& spec, DType dtype,
                                                    const Dims& shape, const Roles& roles = {});

  // The bytes are untrusted. All that it allocates is first asked of context.reserve_memory.
  static absl::StatusOr<Partial> Parse(std::string_view bytes, Context context);

  [[nodiscard]] const Plan& plan() const { return accumulator_.plan(); }
  [[nodiscard]] int64_t region_count() const { return regions_.size(); }

  // Adds the block that starts at `origin` of the part. Precondition: the blocks given since
  // Create tile the part before anything else is called.
  absl::Status Update(const Input& block, const Dims& origin);

  // Refuses another spec, dtype, full shape or range of groups, and regions that overlap. A refusal
  // changes nothing; after the context's error the Partial is unusable.
  absl::Status Merge(const Partial& other);

  // Merges the other's elements as if they came after these along the first reduced axis, which
  // must be open in both. Unless an op depends on where elements lie, their other reduced extents
  // may differ, and the elements then count as one line. After an error the Partial is unusable.
  absl::Status Append(Partial other);

  // FAILED_PRECONDITION unless the regions cover the reduced axes. With an open axis, the result is
  // that of the elements so far.
  [[nodiscard]] absl::StatusOr<Result> Finish() const;

  // In the format of docs/partial-format.md.
  [[nodiscard]] std::string Serialize() const;

 private:
  Partial(Accumulator accumulator, Placement placement, RegionSet regions);

  // Makes the elements one run along `axis`, with every other reduced extent 1.
  absl::Status Flatten(size_t axis);
  // Moves the elements `distance` on along `axis`, the first reduced one.
  absl::Status Move(size_t axis, int64_t distance);

  Accumulator accumulator_;
  // Only Update reads the origin of a reduced axis. After Flatten, the plan's reduced extents are
  // no longer those of the full shape.
  Placement placement_;
  RegionSet regions_;  // Over the reduced axes alone.
};

}  // namespace tenfold
