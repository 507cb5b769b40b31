#include "tenfold/core/reuse/runs.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "tenfold/core/graph/window.h"
#include "tenfold/core/tensor/saturating.h"
#include "tenfold/core/tile/program.h"

namespace tenfold::reuse {
namespace {

constexpr int64_t kLeastChunksAlongAxis = 4;
constexpr int64_t kLeastLocalBytes = 1 << 20;
constexpr int64_t kLeastRunBytes = 32 << 20;
// A run's input is at least this many times the size of its states, so that saving the states costs
// little beside reading the input.
constexpr int64_t kRunBytesPerStateByte = 64;
// An input that is under so many times the size of its states is not cached in runs at all.
constexpr int64_t kLeastLocalRatio = 16;
constexpr int64_t kLeastRemoteRatio = 4;
// Beyond kMostRuns, runs become kRunGrowth times as long. Moving the cuts loses every cached run,
// and so large a step makes that rare as an array grows.
constexpr int64_t kMostRuns = 64;
constexpr int64_t kRunGrowth = 16;

graph::Nodes NodesOfAll(std::span<const BoundReduction> reductions) {
  graph::Nodes all;
  for (const BoundReduction& reduction : reductions) {
    const graph::Nodes nodes = graph::Reduced::NodesOf(reduction.input);
    all.insert(all.end(), nodes.begin(), nodes.end());
  }
  return all;
}

// The axis with the most chunks, which is the one that grows as a rule. Nothing if reading in runs
// could change a bit or decode a chunk twice.
std::optional<size_t> AxisOfRuns(std::span<const BoundReduction> reductions) {
  const Dims& shape = reductions[0].plan.shape;
  for (const BoundReduction& reduction : reductions) {
    const Plan& plan = reduction.plan;
    if (plan.shape != shape || plan.group_count == 0 || !engine::Program(plan).is_exact) return {};
  }
  const graph::Nodes nodes = NodesOfAll(reductions);
  const std::vector<const graph::Window*> windows = graph::WindowsOf(nodes);
  if (windows.empty() || ElementCount(shape) == 0) return std::nullopt;
  const graph::Grain grain = graph::GrainOf(nodes, shape);
  if (grain.needs_planning || grain.overlaps || grain.gathers > 0) return std::nullopt;
  std::optional<size_t> best;
  int64_t most = kLeastChunksAlongAxis - 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t extent = grain.extents[axis];
    const auto is_in_step = [&](const graph::Window* window) {
      return graph::ChunkExtent(*window, axis) == extent &&
             (extent == 0 ||
              graph::ChunkAt(*window, axis, 0).count == graph::ChunkAt(*windows[0], axis, 0).count);
    };
    if (!std::ranges::all_of(windows, is_in_step) || (extent == 0 && shape[axis] > 1)) return {};
    if (extent == 0 || simd::CeilDiv(shape[axis], extent) <= most) continue;
    most = simd::CeilDiv(shape[axis], extent);
    best = axis;
  }
  const auto reduces_it = [&](const BoundReduction& reduction) {
    return reduction.plan.reduced[*best];
  };
  if (!best || std::ranges::all_of(reductions, reduces_it)) return best;
  return std::ranges::none_of(reductions, reduces_it) ? best : std::nullopt;
}

}  // namespace

Runs::Runs(std::vector<BoundReduction> reductions, Context context, size_t axis)
    : reductions_(std::move(reductions)), context_(std::move(context)), axis_(axis) {}

absl::StatusOr<std::unique_ptr<Runs>> Runs::Find(std::vector<BoundReduction> reductions,
                                                 const Context& context, const Description& whole,
                                                 ContentDigests& contents) {
  if (reductions.empty() || (!whole.is_remote() && whole.stored_bytes() < kLeastLocalBytes)) {
    return nullptr;
  }
  const std::optional<size_t> axis = AxisOfRuns(reductions);
  if (!axis) return nullptr;
  const auto make = reductions[0].plan.reduced[*axis] ? RunsOfStates : RunsOfResults;
  std::unique_ptr<Runs> runs = make(std::move(reductions), context, *axis);
  runs->cache_ = whole.cache();
  runs->contents_ = &contents;
  const std::optional<std::vector<Plan>> plans = runs->LastingPlans();
  const std::vector<int64_t> cuts = plans ? runs->Cuts(whole) : std::vector<int64_t>();
  if (cuts.empty()) return nullptr;
  Description of_plans(Description::Of::kRun);
  for (const Plan& plan : *plans) of_plans.Add(plan);
  TENFOLD_RETURN_IF_ERROR(runs->FindPieces(cuts, of_plans.hasher().Add(*axis).Finish()));
  // Without runs, the caller plans an ordinary Computation, which reports the error.
  if (!runs->PlanReads().ok()) return nullptr;
  return runs;
}

std::vector<int64_t> Runs::Cuts(const Description& whole) const {
  const Plan& plan = reductions_[0].plan;
  const int64_t states = state_bytes();
  const int64_t ratio = whole.is_remote() ? kLeastRemoteRatio : kLeastLocalRatio;
  if (states > whole.stored_bytes() / ratio) return {};
  // Beside the runs' states there are those of the last chunk, and two copies of one run's.
  const int64_t room = std::min(cache_->largest_entry_bytes() * 3 / 4,
                                context_.memory_bytes / 4 - SaturatingMultiply(states, 2));
  if (room <= states) return {};
  const int64_t most_runs = std::min(room / std::max<int64_t>(states, 1), kMostRuns);

  const graph::Nodes nodes = NodesOfAll(reductions_);
  const int64_t length = plan.shape[axis_];
  const int64_t chunk = graph::GrainOf(nodes, plan.shape).extents[axis_];
  const int64_t index_bytes =
      SaturatingMultiply(ElementCount(plan.shape) / length, SizeOf(plan.dtype));
  const int64_t run_bytes =
      std::max(kLeastRunBytes, SaturatingMultiply(states, kRunBytesPerStateByte));
  int64_t step = simd::RoundUp(run_bytes / index_bytes + 1, chunk);
  while ((length - 1) / step >= most_runs) step = SaturatingMultiply(step, kRunGrowth);

  const Range last = graph::ChunkAt(nodes, axis_, length - 1);
  const int64_t end = last.count < chunk ? last.first : length;
  std::vector<int64_t> cuts = {0};
  for (int64_t index = step; index < end; index = SaturatingAdd(index, step)) {
    const int64_t cut = graph::ChunkAt(nodes, axis_, index).first;
    if (cut > cuts.back()) cuts.push_back(cut);
  }
  if (end > cuts.back()) cuts.push_back(end);
  return cuts;
}

Input Runs::InputOf(size_t reduction, int64_t first, int64_t end) const {
  const auto& [plan, input] = reductions_[reduction];
  graph::Box box = {Dims(plan.shape.size(), 0), plan.shape};
  box.origin[axis_] = first;
  box.shape[axis_] = end - first;
  return graph::Reduced::WithNodes(input, graph::Slice(graph::Reduced::NodesOf(input), box));
}

Description Runs::Describe(int64_t first, int64_t end) const {
  Description description(Description::Of::kRun);
  for (size_t reduction = 0; reduction < reductions_.size(); ++reduction) {
    description.Add(graph::Reduced::NodesOf(InputOf(reduction, first, end)));
  }
  return description;
}

absl::Status Runs::FindPieces(std::span<const int64_t> cuts, const cache::Digest& plans) {
  std::deque<Description> descriptions;
  std::vector<Candidate> candidates;
  for (size_t run = 0; run + 1 < cuts.size(); ++run) {
    for (int64_t first = cuts[run]; first < cuts[run + 1]; first = pieces_.back().end) {
      Piece& piece = pieces_.emplace_back(Piece{first, first, cuts[run + 1]});
      const std::optional<cache::Digest> start = Describe(first, first + 1).Finish(*contents_);
      if (!start) continue;
      piece.key = cache::DigestOf(cache::Kind::kRun, plans, first, *start);
      cache::SharedEntry entry = cache_->Find(cache::Kind::kRun, *piece.key);
      const int64_t end = entry != nullptr && !entry->numbers.empty() ? entry->numbers[0] : first;
      if (end <= first || end > piece.end) continue;
      const Description& description = descriptions.emplace_back(Describe(first, end));
      if (description.Finish(*contents_) != entry->subject) continue;
      candidates.push_back({&description, entry.get()});
      piece.cached = std::move(entry);
      piece.unread = end;
      // Cached states go on to take the rest of their run. A cached part of a result cannot grow,
      // so the rest becomes a piece of its own.
      if (state_bytes() == 0) piece.end = end;
    }
  }
  TENFOLD_RETURN_IF_ERROR(LookAt(candidates));
  auto candidate = candidates.begin();
  for (Piece& piece : pieces_) {
    if (piece.cached != nullptr && !candidate++->description->Uses(*piece.cached)) {
      piece.cached = nullptr;
      piece.unread = piece.first;
    }
  }
  const int64_t length = reductions_[0].plan.shape[axis_];
  if (cuts.back() < length) pieces_.push_back({cuts.back(), cuts.back(), length});
  return absl::OkStatus();
}

int64_t Runs::working_bytes() const {
  int64_t bytes = reading_bytes();
  for (const Piece& piece : pieces_) {
    if (piece.cached != nullptr) bytes = SaturatingAdd(bytes, piece.cached->bytes());
  }
  return bytes;
}

std::shared_ptr<cache::Entry> Runs::StartEntry(const Piece& piece, std::vector<NewEntry>& entries) {
  if (!piece.key || !piece.is_read()) return nullptr;
  const Description description = Describe(piece.first, piece.end);
  std::optional<std::vector<cache::Dependencies>> used = description.Used();
  const std::optional<cache::Digest> subject = description.Finish(*contents_);
  if (!used || !subject) return nullptr;
  auto entry =
      std::make_shared<cache::Entry>(cache::Entry{*std::move(used), *subject, {piece.end}});
  entries.push_back({*piece.key, entry});
  return entry;
}

Results Runs::Run(std::vector<NewEntry>& entries) {
  Description unread(Description::Of::kRun);
  for (const Piece& piece : pieces_) {
    if (piece.key) {
      cache_->Count(cache::Kind::kRun, piece.cached ? cache::Cache::kHit : cache::Cache::kMiss);
    }
    for (size_t reduction = 0; reduction < reductions_.size(); ++reduction) {
      const Plan& plan = reductions_[reduction].plan;
      if (piece.is_read()) {
        unread.Add(graph::Reduced::NodesOf(InputOf(reduction, piece.unread, piece.end)));
      }
      if (piece.cached == nullptr || !context_.on_progress) continue;
      context_.on_progress(ElementCount(plan.shape) / plan.shape[axis_] *
                           (piece.unread - piece.first));
    }
  }
  absl::Status status = unread.Expect();
  if (!status.ok()) return Results(reductions_.size(), status);
  Results results = ReadAndJoin(entries);
  // The storage of runs that were not read has yet to be checked.
  if (std::ranges::any_of(pieces_, [](const Piece& piece) { return piece.cached != nullptr; })) {
    status = graph::CheckUnchanged(NodesOfAll(reductions_));
  }
  return status.ok() ? results : Results(reductions_.size(), status);
}

}  // namespace tenfold::reuse
