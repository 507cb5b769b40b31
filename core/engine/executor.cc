#include "tenfold/core/engine/executor.h"

#include <deque>
#include <map>

#include "absl/cleanup/cleanup.h"
#include "tenfold/core/engine/block_reducer.h"
#include "tenfold/core/engine/passes.h"
#include "tenfold/core/engine/reduce.h"
#include "tenfold/core/exec/tasks.h"
#include "tenfold/core/graph/fetcher.h"
#include "tenfold/core/graph/recent_chunks.h"
#include "tenfold/core/graph/take.h"
#include "tenfold/core/graph/window.h"
#include "tenfold/core/planner/cost.h"
#include "tenfold/core/planner/held_result.h"
#include "tenfold/core/planner/memory_order.h"
#include "tenfold/core/planner/streamed_result.h"
#include "tenfold/core/tensor/mutex.h"
#include "tenfold/core/tensor/prefetch.h"

namespace tenfold::engine {
namespace {

using planner::Member;
using planner::Reader;
using planner::Scan;

// The first error of one reader. Thread-safe.
class Verdict {
 public:
  void Record(const absl::Status& status) {
    if (status.ok()) return;
    const Lock lock(mutex_);
    status_.Update(status);
    has_failed_ = true;
  }
  [[nodiscard]] bool has_failed() const { return has_failed_; }
  [[nodiscard]] absl::Status status() const {
    const Lock lock(mutex_);
    return status_;
  }

 private:
  std::atomic<bool> has_failed_ = false;
  mutable Mutex mutex_;
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
};

// A member of a scan that is running.
struct Consumer {
  const Member& member;
  Verdict verdict = {};
  std::optional<Destination> destination = std::nullopt;
  std::optional<BlockReducer> reducer = {};
};

struct RunningScan {
  const Scan& scan;
  int64_t first_task;
  std::deque<Consumer> consumers = {};
};

// One block of a scan, from when it is asked for until its consumers have had it.
struct BlockTask {
  struct Share {
    Consumer* consumer;
    Dims position;
    graph::Box box;
    graph::Nodes arrays;
  };

  // The context is that of the work inside a task.
  BlockTask(const Scan& scan, const Context& context, graph::RecentChunks& recent)
      : scan(scan),
        options{scan.members[0].reader.wrap,
                context.check_stop,
                &arrivals,
                scan.grain.overlaps ? &recent : nullptr,
                [&context](const BoundReduction& reduction) {
                  return Reduce(reduction.plan, reduction.input,
                                planner::ContextInsideTask(context));
                },
                &destination},
        fetcher(options) {}

  const Scan& scan;
  std::vector<std::function<void()>> arrivals;
  graph::Destination destination;
  const graph::FetchOptions options;
  graph::Fetcher fetcher;
  std::vector<Share> shares;
};

int64_t RecentChunkBytes(const planner::Stage& stage) {
  int64_t bytes = 0;
  for (const Scan& scan : stage.scans)
    bytes = std::max(bytes, planner::RecentChunkBytes(scan, stage.threads));
  return bytes;
}

class StageRunner {
 public:
  StageRunner(const planner::Stage& stage, const Context& context, const ExecuteOptions& options)
      : options_(options),
        context_(context),
        inner_(context),
        recent_chunks_(RecentChunkBytes(stage)) {
    context_.max_threads = inner_.max_threads = stage.threads;
    inner_.check_stop = [this] { return tasks_.CheckStop(); };
    for (const Scan& scan : stage.scans) {
      RunningScan& running = scans_.emplace_back(RunningScan{scan, task_count_});
      for (const Member& member : scan.members) running.consumers.emplace_back(member);
      task_count_ += scan.grid->size();
      is_remote_ |= scan.grain.is_remote;
    }
    if (task_count_ > 1) inner_.pool = nullptr;
  }

  void ForEachConsumer(absl::FunctionRef<void(Consumer&)> visit) {
    for (RunningScan& running : scans_) std::ranges::for_each(running.consumers, visit);
  }

  // An error means that the whole call is to stop.
  absl::Status Run() {
    const auto await = [this](int64_t number) {
      if (options_.await_room) options_.await_room();
      if (is_remote_) Await(number);
    };
    tasks_.ForEach(
        task_count_,
        [this](int64_t number) {
          Finish(ScanOf(number).scan.grain.is_remote ? *TakeStarted(number) : *Start(number));
          return has_all_failed_ ? absl::AbortedError("nothing is left to read for")
                                 : absl::OkStatus();
        },
        is_remote_ || options_.await_room ? std::optional<absl::FunctionRef<void(int64_t)>>(await)
                                          : std::nullopt);
    return has_all_failed_ ? absl::OkStatus() : tasks_.status();
  }

 private:
  RunningScan& ScanOf(int64_t number) {
    return std::ranges::upper_bound(scans_, number, {}, &RunningScan::first_task)[-1];
  }

  // Asks for a block's chunks, and never waits.
  std::unique_ptr<BlockTask> Start(int64_t number) {
    RunningScan& running = ScanOf(number);
    const Scan& scan = running.scan;
    auto task = std::make_unique<BlockTask>(scan, inner_, recent_chunks_);
    const Dims position = scan.grid->PositionOf(number - running.first_task);
    for (Consumer& consumer : running.consumers) {
      std::optional<Dims> own = consumer.member.PositionIn(position);
      if (!own || consumer.verdict.has_failed()) continue;
      graph::Box box = consumer.member.grid->BoxAt(*own);
      task->shares.push_back({&consumer, *std::move(own), std::move(box)});
    }
    if (task->shares.empty() || scan.kind == Scan::Kind::kPasses) return task;
    if (const absl::Status status = SliceShares(*task); !status.ok()) {
      for (const BlockTask::Share& share : std::exchange(task->shares, {}))
        Fail(*share.consumer, status);
    }
    if (task->shares.size() == 1) OfferDestination(*task);
    if (scan.source != nullptr && task->shares.size() > 1) {
      graph::Box box = scan.grid->BoxAt(position);
      box.steps = scan.frame.steps;
      for (size_t axis = 0; axis < box.shape.size(); ++axis) {
        box.origin[axis] = scan.frame.origin[axis] + box.origin[axis] * box.step(axis);
      }
      task->fetcher.Start(scan.source, box);
    }
    for (const BlockTask::Share& share : task->shares)
      task->fetcher.Start(share.arrays, share.box.shape);
    return task;
  }

  static void OfferDestination(BlockTask& task) {
    const BlockTask::Share& share = task.shares[0];
    const Reader& reader = share.consumer->member.reader;
    if (!reader.copies_source) return;
    const std::vector<const graph::Window*> windows = graph::WindowsOf(share.arrays);
    if (windows.size() != 1) return;
    task.destination = reader.sink->DestinationOf(share.box);
    task.destination.source = windows[0]->source.get();
    task.destination.box = graph::BoxOf(*windows[0]);
  }

  // A reordered axis is taken for all members at once, so that they go on sharing their sources.
  static absl::Status SliceShares(BlockTask& task) {
    const Scan& scan = task.scan;
    const size_t axis = scan.reordered_axis;
    graph::Box box;
    graph::Nodes all;
    for (BlockTask::Share& share : task.shares) {
      const Reader& reader = share.consumer->member.reader;
      box = share.box;
      if (!scan.reordering.empty()) {
        box.origin[axis] = 0;
        box.shape[axis] = reader.shape()[axis];
      }
      share.arrays = box.shape == reader.shape() ? reader.arrays : graph::Slice(reader.arrays, box);
      if (!scan.reordering.empty()) all.insert(all.end(), share.arrays.begin(), share.arrays.end());
    }
    if (scan.reordering.empty()) return absl::OkStatus();
    const graph::Box& block = task.shares[0].box;
    const auto indices = std::span(scan.reordering).subspan(block.origin[axis], block.shape[axis]);
    TENFOLD_ASSIGN_OR_RETURN(all, graph::Take(all, box.shape, axis, indices));
    auto next = all.begin();
    for (BlockTask::Share& share : task.shares) {
      for (graph::NodePtr& array : share.arrays) array = std::move(*next++);
    }
    return absl::OkStatus();
  }

  // On the loop's own thread: keeps later blocks in flight, and waits for the bytes of this one.
  void Await(int64_t number) {
    const int64_t most_bytes = planner::ReadAheadBytes(context_);
    while (started_count_ < task_count_ &&
           (started_count_ <= number ||
            (bytes_ahead_ < most_bytes && started_count_ - number <= planner::kMostBlocksAhead))) {
      const int64_t next = started_count_++;
      if (!ScanOf(next).scan.grain.is_remote) continue;  // Its own task starts it.
      std::unique_ptr<BlockTask> task = Start(next);
      bytes_ahead_ += planner::FetchedBytes(task->scan);
      const Lock lock(mutex_);
      started_[next] = std::move(task);
    }
    if (!ScanOf(number).scan.grain.is_remote) return;
    Lock lock(mutex_);
    BlockTask& task = *started_.at(number);
    lock.unlock();
    bytes_ahead_ -= planner::FetchedBytes(task.scan);
    for (const std::function<void()>& await_bytes : std::exchange(task.arrivals, {})) {
      if (tasks_.CheckStop().ok()) await_bytes();
    }
  }

  std::unique_ptr<BlockTask> TakeStarted(int64_t number) {
    const Lock lock(mutex_);
    return std::move(started_.extract(number).mapped());
  }

  void Finish(BlockTask& task) {
    for (BlockTask::Share& share : task.shares) {
      if (share.consumer->verdict.has_failed()) continue;
      if (const absl::Status status = Consume(task, share); !status.ok())
        Fail(*share.consumer, status);
    }
  }

  absl::Status Consume(BlockTask& task, BlockTask::Share& share) {
    Consumer& consumer = *share.consumer;
    const Reader& reader = consumer.member.reader;
    if (task.scan.kind == Scan::Kind::kPasses) return consumer.reducer->AddInPasses(inner_);
    absl::StatusOr<graph::Nodes> arrays = task.fetcher.Finish(share.arrays, share.box.shape);
    if (!arrays.ok() && task.scan.source != nullptr && !absl::IsUnavailable(arrays.status()) &&
        tasks_.CheckStop().ok()) {
      // The fault may lie in a part of the frame that this member does not read.
      arrays = graph::Fetch(share.arrays, share.box.shape, task.options)();
    }
    TENFOLD_RETURN_IF_ERROR(arrays.status());
    if (reader.sink != nullptr) {
      // A copy for later stages counts as half of their work.
      const int64_t elements = ElementCount(share.box.shape) / (reader.output ? 1 : 2);
      if (inner_.on_progress) inner_.on_progress(elements);
      if (task.destination.is_filled) return absl::OkStatus();
      return reader.sink->WriteAll(share.box, *arrays, reader.wrap);
    }
    if (task.scan.kind == Scan::Kind::kBlocks && !task.scan.is_contraction) {
      TENFOLD_ASSIGN_OR_RETURN(arrays, planner::Aligned(*arrays));
    }
    return consumer.reducer->Add(share.position, share.box, *arrays, inner_);
  }

  void Fail(Consumer& consumer, const absl::Status& status) {
    consumer.verdict.Record(status);
    const auto has_failed = [](const Consumer& other) { return other.verdict.has_failed(); };
    if (options_.fails_together || std::ranges::all_of(scans_, [&](const RunningScan& running) {
          return std::ranges::all_of(running.consumers, has_failed);
        })) {
      has_all_failed_ = true;
    }
  }

  const ExecuteOptions& options_;
  Context context_;
  Context inner_;  // For the work inside a task.
  graph::RecentChunks recent_chunks_;
  Tasks tasks_{context_};
  std::deque<RunningScan> scans_;
  int64_t task_count_ = 0;
  bool is_remote_ = false;
  std::atomic<bool> has_all_failed_ = false;

  // Only the loop's own thread uses these two.
  int64_t started_count_ = 0;
  int64_t bytes_ahead_ = 0;
  Mutex mutex_;
  std::map<int64_t, std::unique_ptr<BlockTask>> started_ ABSL_GUARDED_BY(mutex_);
};

void PrefetchMappedFiles(std::span<const graph::NodePtr> arrays) {
  graph::ForEachNode(arrays, [](const graph::NodePtr& node) {
    const TensorView* tensor = node->tensor();
    if (tensor != nullptr && tensor->bytes->may_block()) PrefetchIfSparse(*tensor);
  });
}

// A file that has changed explains whatever else went wrong. Each source is asked once.
void CheckSources(const planner::Schedule& schedule, std::span<absl::Status> statuses) {
  struct Check {
    graph::NodePtr leaf;
    std::vector<size_t> outputs;
    absl::Status status;
  };
  std::map<const void*, Check> checks;
  for (size_t output = 0; output < statuses.size(); ++output) {
    graph::ForEachStorage(schedule.inputs[output], [&](const graph::NodePtr& node) {
      const void* source = node->window() != nullptr
                               ? static_cast<const void*>(node->window()->source.get())
                               : node->tensor()->bytes.get();
      checks.try_emplace(source, Check{node}).first->second.outputs.push_back(output);
    });
  }
  const auto run = [](Check& check) { check.status = graph::CheckUnchanged({&check.leaf, 1}); };
  std::vector<Check*> remote;
  for (auto& [source, check] : checks) {
    const graph::Window* window = check.leaf->window();
    window != nullptr && window->source->grain().is_remote ? remote.push_back(&check) : run(check);
  }
  AwaitTogether(remote.size(), [&](size_t index) { run(*remote[index]); });
  for (const auto& [source, check] : checks) {
    if (check.status.ok()) continue;
    for (const size_t output : check.outputs) statuses[output] = check.status;
  }
}

}  // namespace

std::vector<absl::Status> Execute(const planner::Schedule& schedule,
                                  std::span<const Destination> destinations, const Context& context,
                                  const ExecuteOptions& options) {
  std::vector<absl::Status> statuses(destinations.size());
  std::map<const planner::Intermediate*, absl::Status> made;
  const auto status_of = [&](const Reader& reader) -> absl::Status& {
    return reader.output ? statuses[*reader.output] : made[reader.makes.get()];
  };
  for (const auto& [reader, refusal] : schedule.refusals) status_of(reader) = refusal;
  const absl::Cleanup close_all = [&] {
    for (const planner::Stage& stage : schedule.stages) {
      for (const auto& each : stage.spent) each->Close();
    }
  };
  absl::Status stopped;
  if (options.fails_together && !schedule.refusals.empty()) stopped = schedule.refusals[0].second;
  for (const planner::Stage& stage : schedule.stages) {
    StageRunner runner(stage, context, options);
    runner.ForEachConsumer([&](Consumer& consumer) {
      const Reader& reader = consumer.member.reader;
      for (const auto& needed : reader.needs) consumer.verdict.Record(made[needed.get()]);
      if (!stopped.ok() || consumer.verdict.has_failed()) return;
      PrefetchMappedFiles(reader.arrays);
      if (reader.makes != nullptr) consumer.verdict.Record(reader.makes->Open());
      if (reader.program == nullptr) return;
      consumer.destination.emplace(
          reader.output
              ? destinations[*reader.output]
              : Destination{.finisher =
                                &static_cast<planner::HeldResult&>(*reader.makes).finisher()});
      consumer.reducer.emplace(consumer.member, *consumer.destination, context);
    });
    const auto share_failures = [&] {
      if (!options.fails_together) return;
      runner.ForEachConsumer(
          [&](Consumer& consumer) { stopped.Update(consumer.verdict.status()); });
    };
    share_failures();
    if (stopped.ok()) stopped = runner.Run();
    share_failures();
    runner.ForEachConsumer([&](Consumer& consumer) {
      consumer.verdict.Record(stopped);
      status_of(consumer.member.reader) = consumer.verdict.status();
    });
    for (const auto& each : stage.spent) each->Close();
  }
  CheckSources(schedule, statuses);
  return statuses;
}

absl::Status Execute(Reader reader, const Destination& destination, const Context& context) {
  // Planning takes a few microseconds, which is longer than a small array in memory does.
  constexpr int64_t kMostUnplanned = 1 << 14;
  if (reader.program != nullptr && ElementCount(reader.shape()) <= kMostUnplanned &&
      (reader.program->make_passes == nullptr || !reader.needs_whole_groups) &&
      !planner::NeedsBlocks(reader.arrays)) {
    PrefetchMappedFiles(reader.arrays);
    absl::Status status = SweepInto(destination, *reader.program, reader.operands(),
                                    Dims(reader.shape().size(), 0), context);
    TENFOLD_RETURN_IF_ERROR(graph::CheckUnchanged(reader.arrays));
    return status;
  }
  const planner::Schedule schedule =
      planner::MakeSchedule({std::move(reader)}, context.threads(), context);
  return Execute(schedule, {&destination, 1}, context)[0];
}

}  // namespace tenfold::engine
