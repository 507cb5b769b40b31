// Explain, of schedule.h. It counts from the grids that will run, so its figures are theirs.
#include <map>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "tenfold/core/graph/window.h"
#include "tenfold/core/planner/contraction_scan.h"
#include "tenfold/core/planner/cost.h"
#include "tenfold/core/planner/schedule.h"

namespace tenfold::planner {
namespace {

std::string Mebibytes(double bytes) { return absl::StrFormat("%.1f MiB", bytes / (1 << 20)); }

int64_t Rounded(double count) { return static_cast<int64_t>(std::min(count + 0.5, 0x1p62)); }

std::string Describe(const Member& member, Scan::Kind kind) {
  const Reader& reader = member.reader;
  if (reader.program == nullptr && !reader.output) {
    return absl::StrFormat("%s a decoded copy of %s", reader.makes->is_spilled() ? "spill" : "hold",
                           Mebibytes(static_cast<double>(reader.makes->bytes())));
  }
  std::string text = reader.output ? absl::StrFormat("output %d: ", *reader.output) : "hold the ";
  if (reader.program == nullptr) return text + "the elements";
  const Plan& plan = reader.program->plan;
  text += absl::StrJoin(plan.outputs, ", ", [](std::string* out, const OutputPlan& output) {
    *out += NameOf(output.op);
  });
  absl::StrAppendFormat(&text, " of %d group%s", plan.group_count,
                        plan.group_count == 1 ? "" : "s");
  if (kind == Scan::Kind::kPasses) text += ", in passes";
  if (ContractionOf(reader)) text += ", as a matrix product";
  if (member.splits_labels) text += ", a label at a time";
  if (!reader.needs.empty()) text += ", from what earlier stages kept";
  return text;
}

// A graph may reach its storage by very many paths. After following this many sources, the count
// takes each further one for storage.
constexpr int64_t kMostWrappers = 100'000;

// Boxes of one source, each with how many times it is decoded.
using Reads = std::vector<std::pair<graph::Box, double>>;

// For the element in the middle of `box`.
double TimesRead(const Reads& reads, const graph::Box& box) {
  double total = 0;
  for (const auto& [other, times] : reads) {
    bool has_it = true;
    for (size_t axis = 0; axis < box.shape.size(); ++axis) {
      const int64_t index = box.origin[axis] + box.shape[axis] / 2 * box.step(axis);
      has_it &= index >= other.origin[axis] && index <= other.last(axis);
    }
    total += has_it ? times : 0;
  }
  return total;
}

// Whether the two are one box of their source in every block, which is then fetched once.
bool SharesBoxes(const graph::Window& a, const graph::Window& b, const Grid& grid) {
  return graph::Rearrangement(a, b) && std::ranges::all_of(grid.order, [&](int64_t axis) {
           return grid.counts[axis] == 1 ||
                  graph::SourceAxis(a, axis) == graph::SourceAxis(b, axis);
         });
}

class Explainer {
 public:
  explicit Explainer(const Context& context) : context_(context) {}

  void Add(const Stage& stage) {
    absl::StrAppendFormat(&out_.text, "stage %d, on %d thread%s, within %s\n", ++out_.stages,
                          stage.threads, stage.threads == 1 ? "" : "s",
                          Mebibytes(static_cast<double>(stage.memory_bytes)));
    for (const Scan& scan : stage.scans) Add(scan);
    for (const auto& made : stage.spent) {
      (made->is_spilled() ? out_.spilled_bytes : out_.held_bytes) += made->bytes();
    }
  }

  Explanation Finish(int64_t working_bytes) && {
    out_.working_bytes = working_bytes;
    out_.chunks = Rounded(chunks_);
    out_.decoded_bytes = Rounded(bytes_);
    for (const auto& [source, reads] : reads_) {
      for (const auto& [box, times] : reads)
        out_.reads = std::max(out_.reads, TimesRead(reads, box));
    }
    return std::move(out_);
  }

 private:
  void Add(const Scan& scan) {
    const double chunks_before = chunks_;
    in_scan_.clear();
    keeps_recent_chunks_ = scan.grain.overlaps && scan.reordering.empty();
    if (scan.kind == Scan::Kind::kPasses) CountPasses(scan.members[0].reader);
    if (scan.kind == Scan::Kind::kBlocks) CountBlocks(scan);
    absl::StrAppendFormat(&out_.text, "  scan %d block%s of %s", scan.grid->size(),
                          scan.grid->size() == 1 ? "" : "s", FormatShape(scan.grid->extents));
    if (!scan.reordering.empty()) {
      absl::StrAppendFormat(&out_.text, ", with axis %d in the order of its labels",
                            scan.reordered_axis);
    }
    if (chunks_ > chunks_before) {
      absl::StrAppendFormat(&out_.text, ", decoding %d chunks", Rounded(chunks_ - chunks_before));
    }
    out_.text += "\n";
    for (const Member& member : scan.members)
      out_.text += "    " + Describe(member, scan.kind) + "\n";
  }

  void CountBlocks(const Scan& scan) {
    graph::Nodes arrays;
    if (scan.source != nullptr) arrays = {graph::Slice(graph::Leaf(scan.source), scan.frame)};
    for (const Member& member : scan.members) {
      const graph::Nodes& own = member.reader.arrays;
      if (scan.source == nullptr) {
        arrays.insert(arrays.end(), own.begin(), own.end());
        continue;
      }
      for (const graph::Window* window : graph::WindowsOf(own)) {
        if (window != MainWindow(member.reader, scan.source.get())) Count(*window, *member.grid, 1);
      }
    }
    const std::vector<const graph::Window*> windows = graph::WindowsOf(arrays);
    for (auto window = windows.begin(); window != windows.end(); ++window) {
      const auto serves = [&](const auto* earlier) {
        return SharesBoxes(*earlier, **window, *scan.grid);
      };
      if (std::none_of(windows.begin(), window, serves)) Count(**window, *scan.grid, 1);
    }
  }

  // Groups that are too long to hold take two passes as a rule, and seldom more.
  void CountPasses(const Reader& reader) {
    const Plan& plan = reader.program->plan;
    if (plan.group_count == 0 || plan.group_size == 0) return;
    const auto passes = PassesFor(*reader.program, reader.arrays, context_);
    const int64_t labels = plan.labels.value_or(1);
    const absl::StatusOr<Grid> grid =
        GridOfGroups(reader.arrays, reader.shape(), plan.reduced,
                     std::max<int64_t>(passes->ample_groups() / labels, 1));
    if (!grid.ok()) return;
    const auto times = static_cast<double>(2 * simd::CeilDiv(labels, passes->most_groups()));
    for (const graph::Window* window : graph::WindowsOf(reader.arrays))
      Count(*window, *grid, times);
  }

  void Count(const graph::Window& window, const Grid& grid, double times) {
    const graph::Source& source = *window.source;
    const graph::Grain& grain = source.grain();
    if (grain.storage == nullptr) return;
    const ChunkCount count = CountChunks(window, grid, true);
    const double repeats = count.decoded / count.distinct;
    times *= keeps_recent_chunks_ && repeats <= 2 ? 1 : repeats;
    const graph::Box box = graph::BoxOf(window);
    if (source.wraps_storage() && ++wrappers_seen_ <= kMostWrappers) {
      const std::optional<graph::Source::Part> part = source.Narrowed(graph::WithoutSteps(box));
      const graph::Nodes inputs = part ? part->source->inputs() : source.inputs();
      for (const graph::Window* inner : graph::WindowsOf(inputs)) {
        const Dims shape = inner->coordinates.empty() ? Dims() : inner->coordinates[0].shape;
        if (ElementCount(shape) > 0)
          Count(*inner, Grid::Whole(graph::DistinctPart(*inner, shape)->shape), times);
      }
      return;
    }
    if (std::ranges::none_of(grain.extents, [](int64_t extent) { return extent > 0; })) return;
    if (keeps_recent_chunks_ && TimesRead(in_scan_[&source], box) > 0) return;
    double chunk_bytes = grain.decoded_bytes;
    for (const int64_t extent : grain.extents)
      chunk_bytes *= static_cast<double>(std::max<int64_t>(extent, 1));
    chunks_ += times * count.distinct;
    bytes_ += times * count.distinct * chunk_bytes;
    in_scan_[&source].emplace_back(box, times);
    reads_[&source].emplace_back(box, times);
  }

  const Context& context_;
  Explanation out_;
  int64_t wrappers_seen_ = 0;
  double chunks_ = 0;
  double bytes_ = 0;
  std::map<const graph::Source*, Reads> reads_;
  std::map<const graph::Source*, Reads> in_scan_;  // Those of the latest scan.
  bool keeps_recent_chunks_ = false;               // Whether that scan does.
};

}  // namespace

Explanation Explain(const Schedule& schedule, const Context& context) {
  Explainer explainer(context);
  for (const Stage& stage : schedule.stages) explainer.Add(stage);
  return std::move(explainer).Finish(schedule.working_bytes());
}

}  // namespace tenfold::planner
