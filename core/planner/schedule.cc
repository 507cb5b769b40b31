#include "tenfold/core/planner/schedule.h"

#include <map>

#include "tenfold/core/graph/window.h"
#include "tenfold/core/planner/cost.h"
#include "tenfold/core/planner/levels.h"
#include "tenfold/core/planner/strategy.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::planner {
namespace {

using engine::Operands;

// An input in memory beyond this is worth a stage of its own, in which threads share its sweep.
constexpr int64_t kMostElementsSideBySide = 1 << 18;

// Reads the reader's labels if they lie along one axis and knowing them may change its blocks.
// `room` is the memory that is left for that.
void ReadLabels(Reader& reader, const Context& context, int64_t& room) {
  constexpr int64_t kLeastElementsPerIndex = 8;
  constexpr size_t kMostBins = 4096;  // Each block copies the plan, to renumber its labels.
  if (reader.program == nullptr || reader.program->plan.labels.value_or(0) == 0) return;
  const Plan& plan = reader.program->plan;
  const int64_t elements = ElementCount(reader.shape());
  const bool is_one_of_passes =
      reader.program->make_passes != nullptr && !reader.needs_whole_groups;
  if (elements < 16 * LeastElementsPerLabel(context.block_bytes) || is_one_of_passes ||
      (plan.bins && plan.bins->edges.size() > kMostBins)) {
    return;
  }
  const bool may_be_split =
      reader.program->only_finishes && (reader.needs_whole_groups || *plan.labels > kFewLabels);
  if (!may_be_split && graph::WindowsOf(reader.arrays).empty()) return;

  graph::NodePtr& codes = reader.arrays[Operands::kLabels];
  const std::optional<size_t> axis = AxisLabels::AxisOf(codes);
  if (!axis || !plan.reduced[*axis]) return;
  const int64_t extent = reader.shape()[*axis];
  if (elements / extent < kLeastElementsPerIndex || extent > room / AxisLabels::kBytesPerIndex)
    return;
  reader.labels = AxisLabels::Read(codes, *axis, *plan.labels, reader.wrap);
  if (reader.labels == nullptr) return;
  room -= extent * AxisLabels::kBytesPerIndex;
  codes = nullptr;
}

// What some scans take together, on a given number of threads.
class Footprint {
 public:
  Footprint(int threads, const Context& context) : threads_(threads), context_(&context) {}

  // With `is_alone`, a scan of one block has all the threads for its sweeps.
  void Add(const Scan& scan, bool is_alone) {
    const int64_t blocks = scan.grid->size();
    blocks_ = SaturatingAdd(blocks_, blocks);
    const int inside = is_alone && blocks == 1 ? threads_ : 1;
    task_bytes_ = std::max(task_bytes_, TaskBytes(scan, inside, *context_));
    queued_bytes_ = std::max(queued_bytes_, QueuedBytes(scan));
    fetched_bytes_ = std::max(fetched_bytes_, FetchedBytes(scan));
    recent_bytes_ = std::max(recent_bytes_, RecentChunkBytes(scan, threads_));
    for (const Member& member : scan.members) {
      lasting_bytes_ = SaturatingAdd(lasting_bytes_, LastingBytes(member, threads_));
    }
  }

  [[nodiscard]] int64_t bytes() const {
    const int64_t ahead = std::min(ReadAheadBytes(*context_) / std::max<int64_t>(fetched_bytes_, 1),
                                   kMostBlocksAhead);
    const int64_t fetched =
        SaturatingMultiply(fetched_bytes_, std::min(blocks_, ahead + int64_t{2} * threads_ + 1));
    const int64_t tasks = SaturatingAdd(
        SaturatingMultiply(task_bytes_, std::min<int64_t>(threads_, blocks_)), recent_bytes_);
    const int64_t queued =
        SaturatingMultiply(queued_bytes_, std::min(blocks_, int64_t{2} * threads_ + 1));
    return SaturatingAdd(SaturatingAdd(tasks, fetched), SaturatingAdd(queued, lasting_bytes_));
  }

 private:
  int threads_;
  const Context* context_;
  int64_t blocks_ = 0;
  int64_t task_bytes_ = 0;
  int64_t fetched_bytes_ = 0;
  int64_t queued_bytes_ = 0;
  int64_t recent_bytes_ = 0;
  int64_t lasting_bytes_ = 0;
};

int64_t BytesInPasses(Reader reader, int threads, const Context& context) {
  const int64_t kept = PassesBytes(*reader.program, reader.arrays, context);
  reader = Reader::Reducing(*reader.program, reader.operands());
  reader.needs_whole_groups = false;
  return SaturatingAdd(kept,
                       MakeSchedule({reader}, threads, ContextOfPasses(context)).working_bytes());
}

// Gives the stage as many of the threads as fit in `room`, and at least one.
void FitThreads(Stage& stage, int threads, int64_t room, const Context& context) {
  if (stage.scans[0].kind == Scan::Kind::kPasses) {
    stage.threads = threads;
    stage.memory_bytes = BytesInPasses(stage.scans[0].members[0].reader, threads, context);
    return;
  }
  for (stage.threads = threads;; stage.threads = stage.threads * 3 / 4) {
    Footprint footprint(stage.threads, context);
    for (const Scan& scan : stage.scans) footprint.Add(scan, stage.scans.size() == 1);
    stage.memory_bytes = footprint.bytes();
    if (stage.memory_bytes <= room || stage.threads == 1) return;
  }
}

bool MayRunBesideOthers(const Scan& scan) {
  return scan.kind == Scan::Kind::kBlocks ||
         (scan.kind == Scan::Kind::kInPlace &&
          ElementCount(scan.grid->extents) <= kMostElementsSideBySide);
}

int64_t HeldBytes(const Intermediate& made) { return made.is_spilled() ? 0 : made.bytes(); }

// An intermediate takes memory from the stage that makes it to the last one that needs it.
void SettleMemory(std::vector<Stage>& stages, int threads, int64_t label_bytes,
                  const Context& context) {
  std::map<const Intermediate*, size_t> last_use;
  std::vector<std::vector<std::shared_ptr<Intermediate>>> made(stages.size());
  for (size_t i = 0; i < stages.size(); ++i) {
    for (const Scan& scan : stages[i].scans) {
      for (const Member& member : scan.members) {
        for (const auto& needed : member.reader.needs) last_use[needed.get()] = i;
        if (member.reader.makes != nullptr) made[i].push_back(member.reader.makes);
      }
    }
  }
  int64_t held = label_bytes;
  for (size_t i = 0; i < stages.size(); ++i) {
    for (const auto& each : made[i]) {
      held = SaturatingAdd(held, HeldBytes(*each));
      stages[std::max(last_use[each.get()], i)].spent.push_back(each);
    }
    FitThreads(stages[i], threads, context.memory_bytes - held, context);
    stages[i].memory_bytes = SaturatingAdd(stages[i].memory_bytes, held);
    for (const auto& each : stages[i].spent) held = std::max<int64_t>(held - HeldBytes(*each), 0);
  }
}

// Adds the stages for readers that need nothing of one another. A lone scan joins the stage before
// it while their memory fits.
void AddLevel(std::vector<Reader> readers, int threads, const Context& context,
              Schedule& schedule) {
  std::optional<Footprint> open;  // Of the last stage, while more scans may join it.
  std::vector<SharedRead> shared_reads = ShareReads(std::move(readers));
  for (SharedRead& shared : shared_reads) {
    absl::StatusOr<std::vector<Scan>> scans = ChooseScans(shared, context);
    if (!scans.ok()) {
      for (Reader& reader : shared.readers)
        schedule.refusals.push_back({std::move(reader), scans.status()});
      continue;
    }
    if (shared_reads.size() == 1 || scans->size() > 1 || !MayRunBesideOthers(scans->front())) {
      for (Scan& scan : *scans) schedule.stages.emplace_back().scans.push_back(std::move(scan));
      open.reset();
      continue;
    }
    if (open) open->Add(scans->front(), false);
    if (!open || open->bytes() > context.memory_bytes) {
      schedule.stages.emplace_back();
      open.emplace(threads, context).Add(scans->front(), false);
    }
    schedule.stages.back().scans.push_back(std::move(scans->front()));
  }
}

Schedule ScheduleWith(std::vector<Reader> readers, int64_t task_bytes, int threads,
                      const Context& context) {
  Schedule schedule;
  for (Reader& reader : readers) {
    reader.output = schedule.inputs.size();
    schedule.inputs.push_back(reader.arrays);
  }
  absl::StatusOr<std::vector<std::vector<Reader>>> levels = LevelsOf(readers, task_bytes, context);
  if (!levels.ok()) {
    for (Reader& reader : readers)
      schedule.refusals.push_back({std::move(reader), levels.status()});
    return schedule;
  }
  const int64_t label_room = std::max<int64_t>(context.block_bytes, 1 << 20);
  int64_t label_room_left = label_room;
  Context rest = context;  // With the memory that held results leave, and a quarter at least.
  for (std::vector<Reader>& level : *levels) {
    for (Reader& reader : level) {
      ReadLabels(reader, context, label_room_left);
      if (reader.makes == nullptr) continue;
      rest.memory_bytes =
          std::max(rest.memory_bytes - HeldBytes(*reader.makes), context.memory_bytes / 4);
    }
    AddLevel(std::move(level), threads, rest, schedule);
  }
  SettleMemory(schedule.stages, threads, label_room - label_room_left, context);
  return schedule;
}

}  // namespace

int64_t Stage::blocks() const {
  int64_t count = 0;
  for (const Scan& scan : scans) count += scan.grid->size();
  return count;
}

int64_t Schedule::working_bytes() const {
  int64_t most = 0;
  for (const Stage& stage : stages) most = std::max(most, stage.memory_bytes);
  return most;
}

int64_t ReadAheadBytes(const Context& context) {
  return std::min(context.read_ahead_bytes, context.memory_bytes / 4);
}

// Each moving window is cut to fit on its own, so a chain of them may not. Its plan is then made
// again with smaller chunks. A stage is too large only on one thread, so `threads` has no say.
Schedule MakeSchedule(std::vector<Reader> readers, int threads, const Context& context) {
  const int64_t usual = UsualTaskBytes(context);
  if (!NeedLevels(readers)) return ScheduleWith(std::move(readers), usual, threads, context);
  Schedule best = ScheduleWith(readers, usual, threads, context);
  for (int64_t parts = 4; parts <= 64 && best.working_bytes() > context.memory_bytes; parts *= 4) {
    Schedule finer = ScheduleWith(readers, usual / parts, threads, context);
    const int64_t enough = std::max(context.memory_bytes, best.working_bytes() / 4 * 3);
    if (finer.refusals.empty() && finer.working_bytes() <= enough) best = std::move(finer);
  }
  return best;
}

}  // namespace tenfold::planner
