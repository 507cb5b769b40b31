#include "tenfold/core/engine/scan.h"

#include <condition_variable>
#include <deque>
#include <map>
#include <numeric>

#include "tenfold/core/engine/blocks.h"
#include "tenfold/core/tensor/mutex.h"
#include "tenfold/core/tensor/prefetch.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::engine {
namespace {

using expr::NodePtr;

expr::Nodes RootsOf(std::span<const Pass> passes) {
  expr::Nodes roots;
  for (const Pass& pass : passes) {
    roots.insert(roots.end(), pass.operands.nodes.begin(), pass.operands.nodes.end());
  }
  return roots;
}

int64_t StateBytes(const Pass& pass) {
  return SaturatingMultiply(pass.program.plan.group_count, pass.program.bytes_per_group);
}

// The pass that needs whole groups, or else has the most states, decides the blocks and their
// order.
const Pass& LeadingPass(std::span<const Pass> passes) {
  return *std::ranges::max_element(passes, {}, [](const Pass& pass) {
    return std::pair(pass.program.plan.group_size <= pass.program.whole_group_size,
                     StateBytes(pass));
  });
}

BlockUse UseOf(const Program& program) {
  const Plan& plan = program.plan;
  return {plan.reduced, plan.group_size <= program.whole_group_size,
          SaturatingMultiply(program.bytes_per_group, plan.labels.value_or(1))};
}

int64_t GroupsOf(const Plan& plan, const Dims& shape) {
  int64_t groups = plan.labels.value_or(1);
  for (size_t axis = 0; axis < shape.size(); ++axis) groups *= plan.reduced[axis] ? 1 : shape[axis];
  return groups;
}

// From each group of a block, in the order of the block's own result, to its place in the whole.
Walk PlacesOf(const Plan& plan, const Dims& origin, const Dims& shape) {
  const Dims steps = PlaceSteps(plan, plan.shape);
  Walk places(std::inner_product(origin.begin(), origin.end(), steps.begin(), int64_t{0}));
  int64_t labels = plan.labels.value_or(1);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (plan.reduced[axis]) places.AddAxis(std::exchange(labels, 1), steps.back());
    if (!plan.reduced[axis]) places.AddAxis(shape[axis], steps[axis]);
  }
  places.AddAxis(labels, steps.back());
  return places;
}

// A small array that is broadcast costs little to hold, and much to decode again for every block
// that it reaches.
absl::StatusOr<expr::Nodes> WithBroadcastsFetched(const expr::Nodes& roots, const Dims& shape,
                                                  bool wrap, const Context& context) {
  expr::Nodes small;
  int64_t room = context.block_bytes / 4;
  expr::ForEachNode(roots, [&](const NodePtr& node) {
    if (node->window() == nullptr) return;
    const int64_t elements = expr::ElementsShown(*node->window());
    const int64_t bytes = SaturatingMultiply(elements, SizeOf(node->dtype) + 1);
    if (elements == ElementCount(shape) || bytes > room) return;
    room -= bytes;
    small.push_back(node);
  });
  if (small.empty()) return roots;
  const expr::FetchOptions options = {wrap, context.check_stop};
  TENFOLD_ASSIGN_OR_RETURN(const expr::Nodes fetched, expr::Fetch(small, shape, options)());
  return expr::Rewrite(roots, shape, [&](const NodePtr& leaf) {
    const auto found = std::ranges::find(small, leaf);
    return found != small.end() ? fetched[found - small.begin()] : leaf;
  });
}

// The states of the groups that some blocks have reached and others have yet to. Thread-safe.
class Bands {
 public:
  Bands(const Pass& pass, const Context& context) : pass_(pass), context_(context) {}

  absl::Status Add(const BlockGrid::Cell& cell, const Dims& corner, const Operands& block,
                   const Context& context) {
    const Program& program = pass_.program;
    int64_t number = 0;
    int64_t turn = 0;
    int64_t turns = 1;
    Dims origin = pass_.origin;
    for (const int64_t axis : cell.order) {
      int64_t& digits = program.plan.reduced[axis] ? turn : number;
      digits = digits * cell.counts[axis] + cell.position[axis];
      if (program.plan.reduced[axis]) turns *= cell.counts[axis];
      origin[axis] += corner[axis];
    }
    if (turns == 1) return Sweep(program, block, origin, false, context, pass_.sink);

    const int64_t groups = GroupsOf(program.plan, block.shape());
    const std::shared_ptr<Band> band = Enter(number, groups, turn);
    if (band == nullptr) return absl::OkStatus();
    TENFOLD_RETURN_IF_ERROR(
        Sweep(program, block, origin, true, context,
              [&](const StateSet& states, int64_t first, const Walk& places, Range range) {
                const Lock lock(band->mutex);
                band->states.Merge(states, first, places, range);
                return band->growth.status();
              }));
    if (!Leave(number, *band, turns)) return absl::OkStatus();
    TENFOLD_RETURN_IF_ERROR(band->growth.status());
    return DeliverAll(band->states, PlacesOf(program.plan, origin, block.shape()), groups,
                      pass_.sink);
  }

  // No more turns will come.
  void Fail() {
    const Lock lock(mutex_);
    has_failed_ = true;
    turn_ended_.notify_all();
  }

 private:
  struct Band {
    Band(Bands& all, int64_t groups)
        : all(all),
          growth{[this](int64_t bytes) { return Reserve(bytes); }},
          states(all.pass_.program, groups, growth) {}
    ~Band() { all.spare_bytes_ += grown_bytes; }

    // What the context has granted stays granted, so later bands use it again.
    bool Reserve(int64_t bytes) {
      const bool has_spare = all.spare_bytes_.fetch_sub(bytes) >= bytes;
      if (!has_spare) all.spare_bytes_ += bytes;
      const auto& ask = all.context_.reserve_memory;
      if (!has_spare && ask && !ask(bytes)) return false;
      grown_bytes += bytes;
      return true;
    }

    Bands& all;
    std::atomic<int64_t> grown_bytes = 0;
    ops::Growth growth;
    Mutex mutex;
    StateSet states;
    int64_t blocks_done = 0;  // Guarded by all.mutex_.
  };

  // Inexact states take their blocks in a fixed order, so that the threads change no bits. Null if
  // the scan has failed meanwhile.
  std::shared_ptr<Band> Enter(int64_t number, int64_t groups, int64_t turn) {
    Lock lock(mutex_);
    std::shared_ptr<Band>& entry = bands_[number];
    if (entry == nullptr) entry = std::make_shared<Band>(*this, groups);
    const std::shared_ptr<Band> band = entry;
    while (!has_failed_ && !pass_.program.is_exact && band->blocks_done != turn)
      turn_ended_.wait(lock);
    return has_failed_ ? nullptr : band;
  }

  // Whether that was the band's last block.
  bool Leave(int64_t number, Band& band, int64_t turns) {
    const Lock lock(mutex_);
    turn_ended_.notify_all();
    return ++band.blocks_done == turns && bands_.erase(number) > 0;
  }

  const Pass& pass_;
  const Context& context_;
  std::atomic<int64_t> spare_bytes_ = 0;
  Mutex mutex_;
  std::condition_variable turn_ended_;
  std::map<int64_t, std::shared_ptr<Band>> bands_ ABSL_GUARDED_BY(mutex_);
  bool has_failed_ ABSL_GUARDED_BY(mutex_) = false;
};

absl::Status ScanBlocks(std::span<const Pass> passes, const Context& context) {
  const Dims& shape = passes[0].operands.shape();
  const Program& leading = LeadingPass(passes).program;
  const bool wrap = leading.plan.wrap;
  TENFOLD_ASSIGN_OR_RETURN(const expr::Nodes roots,
                           WithBroadcastsFetched(RootsOf(passes), shape, wrap, context));
  std::deque<Bands> bands;
  for (const Pass& pass : passes) bands.emplace_back(pass, context);
  const auto visit = [&](const BlockGrid::Cell& cell, const expr::Box& box,
                         const expr::Nodes& fetched, const Context& inner) -> absl::Status {
    TENFOLD_ASSIGN_OR_RETURN(const expr::Nodes aligned, Aligned(fetched));
    for (size_t i = 0; i < passes.size(); ++i) {
      Operands block;
      std::copy_n(aligned.begin() + i * Operands::kCount, Operands::kCount, block.nodes.begin());
      TENFOLD_RETURN_IF_ERROR(bands[i].Add(cell, box.origin, block, inner));
    }
    return absl::OkStatus();
  };
  return BlockGrid(roots, shape, UseOf(leading), context).ForEach(wrap, visit, [&] {
    for (Bands& of_pass : bands) of_pass.Fail();
  });
}

bool IsOneSweep(std::span<const Pass> passes) {
  return passes.size() == 1 && !NeedsBlocks(passes[0].operands.nodes);
}

}  // namespace

absl::Status Scan(std::span<const Pass> passes, const Context& context) {
  const Pass& first = passes[0];
  const expr::Nodes roots = RootsOf(passes);
  expr::ForEachNode(roots, [](const NodePtr& node) {
    const TensorView* tensor = node->tensor();
    if (tensor != nullptr && tensor->bytes->may_block()) PrefetchIfSparse(*tensor);
  });
  absl::Status status = IsOneSweep(passes) ? Sweep(first.program, first.operands, first.origin,
                                                   false, context, first.sink)
                                           : ScanBlocks(passes, context);
  // A file that has changed explains whatever else went wrong.
  TENFOLD_RETURN_IF_ERROR(expr::CheckUnchanged(roots));
  return status;
}

absl::Status Scan(const Program& program, const Input& input, const Dims& origin,
                  const Context& context, Sink sink) {
  TENFOLD_ASSIGN_OR_RETURN(Operands operands, OperandsOf(program, input));
  const Pass pass = {program, std::move(operands), origin, sink};
  return Scan({&pass, 1}, context);
}

int64_t ScanBytes(std::span<const Pass> passes, int threads, const Context& context) {
  int64_t bytes = 0;
  for (const Pass& pass : passes) {
    bytes = std::max(bytes, SweepBytes(pass.program, pass.operands, threads));
  }
  if (IsOneSweep(passes)) return bytes;
  const Dims& shape = passes[0].operands.shape();
  const Pass& leading = LeadingPass(passes);
  const expr::Nodes roots = RootsOf(passes);
  const BlockGrid grid(roots, shape, UseOf(leading.program), context);
  bytes = SaturatingAdd(bytes, grid.MemoryFor(threads));
  int64_t broadcasts = 0;
  expr::ForEachNode(roots, [&](const NodePtr& node) {
    if (node->window() == nullptr) return;
    const int64_t elements = expr::ElementsShown(*node->window());
    if (elements < ElementCount(shape)) broadcasts = context.block_bytes / 2;
  });
  for (const Pass& pass : passes) {
    // Each thread may be in a band of its own, and one more may be waiting for its next block.
    const Program& program = pass.program;
    int64_t states = StateBytes(pass);
    if (program.plan.reduced == leading.program.plan.reduced) {
      states = std::min(states,
                        SaturatingMultiply(GroupsOf(program.plan, grid.extents()),
                                           (grid.Visitors(threads) + 1) * program.bytes_per_group));
    }
    bytes = SaturatingAdd(bytes, states);
  }
  return SaturatingAdd(bytes, broadcasts);
}

}  // namespace tenfold::engine
