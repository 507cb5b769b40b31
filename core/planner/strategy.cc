#include "tenfold/core/planner/strategy.h"

#include <numeric>

#include "tenfold/core/graph/window.h"
#include "tenfold/core/planner/cost.h"
#include "tenfold/core/planner/memory_order.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::planner {
namespace {

using graph::NodePtr;
using graph::Window;

// A copy costs about a quarter of a read, so fewer repeats are not worth one.
constexpr double kMostRepeats = 1.25;
// One thread decodes a block, so a scan of fewer and larger blocks would leave threads idle.
constexpr int64_t kFewBlocks = 4;
constexpr int64_t kLargeBlockBytes = 2 << 20;

bool IsOneChunk(const Scan& scan, const graph::Grain& grain) {
  return std::ranges::equal(scan.grid->extents, grain.extents, [](int64_t extent, int64_t chunk) {
    return extent <= std::max<int64_t>(chunk, 1);
  });
}

class Strategist {
 public:
  explicit Strategist(const Context& context) : context_(context), room_(context.memory_bytes) {}

  absl::Status Plan(SharedRead shared) {
    std::vector<Reader> later;  // They read copies.
    // These need scans of their own, in sets whose states fit together.
    std::vector<std::vector<Reader>> apart;
    int64_t last_set_bytes = 0;
    const size_t given = shared.readers.size();
    while (!shared.readers.empty()) {
      if (context_.check_stop) TENFOLD_RETURN_IF_ERROR(context_.check_stop());
      TENFOLD_ASSIGN_OR_RETURN(Scan scan, CutScan(shared, Limits()));
      TENFOLD_ASSIGN_OR_RETURN(const bool has_copied, CopyRepeatedOperands(shared, scan));
      if (has_copied) continue;
      const Misfits misfits = MisfitsOf(scan);
      if (std::ranges::count(misfits.must_leave, true) == 0) {
        TENFOLD_RETURN_IF_ERROR(IsTooLarge(scan) ? ReadAgain(shared) : Add(std::move(scan)));
        break;
      }
      std::vector<Reader> readers = std::exchange(shared.readers, {});
      for (size_t i = 0; i < readers.size(); ++i) {
        if (!misfits.must_leave[i]) {
          shared.readers.push_back(std::move(readers[i]));
          continue;
        }
        TENFOLD_ASSIGN_OR_RETURN(const bool is_copied,
                                 CopyInput(readers[i], shared, misfits.need_many_scans));
        if (is_copied) {
          later.push_back(std::move(readers[i]));
          continue;
        }
        const int64_t bytes = LastingBytes(scan.members[i], 1);
        last_set_bytes = SaturatingAdd(last_set_bytes, bytes);
        if (apart.empty() || last_set_bytes > StateRoom()) {
          apart.emplace_back();
          last_set_bytes = bytes;
        }
        apart.back().push_back(std::move(readers[i]));
      }
    }
    TENFOLD_RETURN_IF_ERROR(PlanEach(std::move(later)));
    if (apart.size() == 1 && apart[0].size() == given) return PlanAlone(std::move(apart[0]));
    for (std::vector<Reader>& set : apart) TENFOLD_RETURN_IF_ERROR(PlanEach(std::move(set)));
    return absl::OkStatus();
  }

  std::vector<Scan> TakeScans() && { return std::move(scans_); }

 private:
  struct Copy {
    Window window;
    std::shared_ptr<DecodedCopy> copy;
    bool is_written = false;  // By a scan that has been added.
  };

  struct Misfits {
    std::vector<bool> must_leave;  // For each member, for the scan to stream.
    // Those that leave have more states than one more scan could hold, though each may fit alone.
    bool need_many_scans = false;
  };

  // For readers of which none fitted the scan that they shared.
  absl::Status PlanAlone(std::vector<Reader> readers) {
    for (Reader& reader : readers) {
      SharedRead alone = {{std::move(reader)}};
      TENFOLD_RETURN_IF_ERROR(readers.size() == 1 ? ReadAgain(alone) : Plan(std::move(alone)));
    }
    return absl::OkStatus();
  }

  absl::Status PlanEach(std::vector<Reader> readers) {
    for (SharedRead& shared : ShareReads(std::move(readers))) {
      TENFOLD_RETURN_IF_ERROR(Plan(std::move(shared)));
    }
    return absl::OkStatus();
  }

  [[nodiscard]] GridLimits Limits() const {
    const int64_t bytes = std::clamp<int64_t>(room_ / 4, 1, context_.block_bytes);
    return {bytes, bytes};
  }
  [[nodiscard]] int64_t StateRoom() const { return room_ / 4 * 3; }
  // The larger the blocks, the fewer of them have a part of each chunk.
  [[nodiscard]] GridLimits LimitsToReadAgain() const {
    const int64_t bytes = std::max<int64_t>(room_ / 4, 1);
    return {bytes, bytes, /*may_split_chunks=*/true};
  }

  // With its copies, a block may take three times the limit for its elements.
  [[nodiscard]] static bool Exceeds(const Scan& scan, int64_t limit) {
    return scan.kind == Scan::Kind::kBlocks &&
           BlockBytes(scan) / 3 > std::max(limit, scan.grain.overhead_bytes);
  }
  [[nodiscard]] bool IsTooLarge(const Scan& scan) const {
    return Exceeds(scan, Limits().block_bytes);
  }
  [[nodiscard]] static bool IsSerial(const Scan& scan, const graph::Grain& grain) {
    const NodePtr& values = scan.members[0].reader.arrays[0];
    return scan.kind == Scan::Kind::kBlocks && scan.grid->size() < kFewBlocks &&
           ElementCount(scan.grid->extents) > kLargeBlockBytes / SizeOf(values->dtype) &&
           !IsOneChunk(scan, grain);
  }

  // As when maps are saved as time series: one chunk of the sink needs many of the source.
  [[nodiscard]] bool IsSwollenByAlignment(const Scan& scan, const Reader& reader) const {
    const Dims chunk = reader.alignment();
    return !chunk.empty() && IsTooLarge(scan) &&
           BlockBytes(scan) / 8 / SizeOf(reader.arrays[0]->dtype) > ElementCount(chunk);
  }

  [[nodiscard]] Misfits MisfitsOf(const Scan& scan) const {
    Misfits misfits;
    // Whole groups are what made such blocks, and without those readers the others may fit.
    const bool has_poor_blocks = IsTooLarge(scan) || IsSerial(scan, scan.grain);
    std::vector<std::pair<int64_t, size_t>> states;
    for (const Member& member : scan.members) {
      states.emplace_back(LastingBytes(member, 1), states.size());
      misfits.must_leave.push_back(!member.is_served() ||
                                   (member.reader.needs_whole_groups && has_poor_blocks) ||
                                   IsSwollenByAlignment(scan, member.reader));
    }
    if (std::ranges::count(misfits.must_leave, true) > 0) return misfits;
    std::ranges::sort(states);
    int64_t total = 0;
    for (const auto& [bytes, member] : states) {
      total = SaturatingAdd(total, bytes);
      misfits.must_leave[member] = bytes > 0 && total > StateRoom();
    }
    misfits.need_many_scans = states.back().first <= StateRoom() && total / 2 > StateRoom();
    return misfits;
  }

  // Copies the operands whose chunks the scan would decode again and again, if any and if it can.
  absl::StatusOr<bool> CopyRepeatedOperands(SharedRead& shared, const Scan& scan) {
    if (scan.kind != Scan::Kind::kBlocks) return false;
    const Window* lead = MainWindow(LeaderOf(shared.readers), shared.source.get());
    const auto repeated_in = [&](const Member& member) {
      const Window* own =
          shared.source != nullptr ? MainWindow(member.reader, shared.source.get()) : lead;
      std::vector<Window> windows;
      for (const Window* window : graph::WindowsOf(member.reader.arrays)) {
        if ((own != nullptr && graph::ShowSameElements(*window, *own)) || IsSpill(*window) ||
            IsBeingCopied(*window))
          continue;
        const ChunkCount count = CountChunks(*window, *member.grid, false);
        // A shifted window on the same storage finds the chunks that it straddles among the recent.
        const graph::Source* storage = window->source->grain().storage;
        const bool is_shifted = own != nullptr && storage != nullptr &&
                                storage == own->source->grain().storage &&
                                graph::ElementsShown(*window) == graph::ElementsShown(*own);
        if (count.decoded > (is_shifted ? 2 : kMostRepeats) * count.distinct)
          windows.push_back(*window);
      }
      return windows;
    };
    bool is_poor = IsTooLarge(scan) || std::ranges::any_of(scan.members, [&](const Member& member) {
                     return !repeated_in(member).empty();
                   });
    if (lead != nullptr && scan.source == nullptr && !is_poor) {
      const NodePtr main = graph::ArrayOf(*lead, scan.members[0].reader.shape());
      const graph::Grain grain = graph::GrainOf({&main, 1}, main->shape);
      const ChunkCount count = CountChunks(*lead, *scan.grid, false);
      is_poor = IsSerial(scan, grain) || count.decoded > kMostRepeats * count.distinct;
    }
    if (!is_poor) return false;

    TENFOLD_ASSIGN_OR_RETURN(const Scan by_main, CutScan(shared, Limits(), /*only_main=*/true));
    std::vector<std::vector<Window>> repeated;
    repeated.reserve(by_main.members.size());
    for (const Member& member : by_main.members) repeated.push_back(repeated_in(member));
    std::vector<Reader> writers;
    bool has_copied = false;
    for (size_t i = 0; i < repeated.size(); ++i) {
      for (const Window& window : repeated[i]) {
        const int64_t bytes = NewBytes({&window, 1}, shared.readers[i].shape());
        if (!MayHold(bytes) && !MaySpill(bytes)) continue;
        UseCopy(shared.readers[i], window, !MayHold(bytes), writers);
        has_copied = true;
      }
    }
    TENFOLD_RETURN_IF_ERROR(PlanEach(std::move(writers)));
    return has_copied;
  }

  // Moves a misfit onto copies of its windows, if that is the best for it. The copy of its main
  // window joins `shared`, and those of the others are planned at once.
  absl::StatusOr<bool> CopyInput(Reader& reader, SharedRead& shared, bool is_one_of_many) {
    std::vector<Window> windows;
    for (const Window* window : graph::WindowsOf(reader.arrays)) {
      if (!IsSpill(*window)) windows.push_back(*window);
    }
    if (windows.empty()) return false;
    const int64_t bytes = NewBytes(windows, reader.shape());
    const bool spills = !MayHold(bytes);
    if (spills && !MaySpill(bytes)) return false;
    if (spills && !is_one_of_many) {
      TENFOLD_ASSIGN_OR_RETURN(const bool gains, GainsFromSpill(reader));
      if (!gains) return false;
    }
    const Window* main = MainWindow(reader, shared.source.get());
    const std::optional<Window> riding = main != nullptr ? std::optional(*main) : std::nullopt;
    std::vector<Reader> writers;
    for (const Window& window : windows) {
      const bool rides = riding && graph::ShowSameElements(window, *riding);
      UseCopy(reader, window, spills, rides ? shared.readers : writers);
    }
    TENFOLD_RETURN_IF_ERROR(PlanEach(std::move(writers)));
    return true;
  }

  // Whether it cannot stream alone, and could if its input were chunked to suit it.
  [[nodiscard]] absl::StatusOr<bool> GainsFromSpill(const Reader& reader) const {
    const auto streams = [this](const Scan& scan, const GridLimits& limits) {
      return !Exceeds(scan, limits.block_bytes) && LastingBytes(scan.members[0], 1) <= StateRoom();
    };
    GridLimits limits = Limits();
    TENFOLD_ASSIGN_OR_RETURN(const Scan alone, CutScan({{reader}}, limits));
    if (streams(alone, limits)) return false;
    if (!reader.alignment().empty()) return true;
    limits.may_split_chunks = true;
    TENFOLD_ASSIGN_OR_RETURN(const Scan rechunked, CutScan({{reader}}, limits));
    return streams(rechunked, limits);
  }

  absl::Status ReadAgain(const SharedRead& shared) {
    const GridLimits limits = LimitsToReadAgain();
    TENFOLD_ASSIGN_OR_RETURN(Scan scan, CutScan(shared, limits));
    const Reader& reader = shared.readers[0];
    const bool takes_passes = reader.needs_whole_groups && reader.program->make_passes != nullptr;
    if (shared.readers.size() == 1 && takes_passes &&
        (Exceeds(scan, limits.block_bytes) || IsSerial(scan, scan.grain))) {
      return Add(Scan::Whole(reader));
    }
    return Add(std::move(scan));
  }

  // The cuts of a vast array take memory long before the plan is charged for.
  [[nodiscard]] absl::Status ReserveCuts(const Scan& scan) const {
    constexpr int64_t kUnchargedBytes = 2 << 10;
    const auto bytes_of = [](const Grid& grid) {
      return 16 * std::accumulate(grid.counts.begin(), grid.counts.end(), int64_t{0});
    };
    int64_t bytes = bytes_of(*scan.grid);
    for (const Member& member : scan.members)
      bytes += member.grid != scan.grid ? bytes_of(*member.grid) : 0;
    if (bytes <= kUnchargedBytes || !context_.reserve_memory || context_.reserve_memory(bytes))
      return absl::OkStatus();
    return absl::ResourceExhaustedError("there is no memory for the plan of so many blocks");
  }

  absl::Status Add(Scan scan) {
    TENFOLD_RETURN_IF_ERROR(ReserveCuts(scan));
    for (const Member& member : scan.members) {
      for (Copy& known : copies_) {
        known.is_written |= known.copy == member.reader.makes;
        if (std::ranges::count(member.reader.needs, known.copy) > 0)
          known.copy->AddCuts(member.grid->cuts);
      }
      if (member.reader.makes != nullptr) member.reader.makes->AddCuts(member.grid->cuts);
    }
    scans_.push_back(std::move(scan));
    return absl::OkStatus();
  }

  // Points the reader at a copy of the window. If that is new, its writer is added to `writers`.
  void UseCopy(Reader& reader, const Window& window, bool spills, std::vector<Reader>& writers) {
    const Dims shape = reader.shape();
    const auto is_same = [&](const Window* other) {
      return graph::ShowSameElements(*other, window);
    };
    // An earlier call may have replaced the window already.
    if (std::ranges::none_of(graph::WindowsOf(reader.arrays), is_same)) return;
    std::shared_ptr<DecodedCopy> copy = CopyOf(window);
    if (copy == nullptr) {
      const NodePtr part = graph::DistinctPart(window, shape);
      copy = spills ? SpilledCopy(part, context_.spill_directory)
                    : HeldCopy(part, MemoryOrder({&part, 1}, part->shape));
      if (spills) {
        spilled_bytes_ += copy->bytes();
      } else {
        room_ -= copy->bytes();
      }
      copies_.push_back({window, copy});
      Reader& writer = writers.emplace_back(Reader::Copying(part, reader.wrap, copy));
      writer.makes = copy;
      // The window's source may be made of what earlier levels keep, but never of these copies.
      std::ranges::copy_if(reader.needs, std::back_inserter(writer.needs),
                           [this](const auto& needed) {
                             return std::ranges::none_of(
                                 copies_, [&](const Copy& known) { return known.copy == needed; });
                           });
    }
    reader.needs.push_back(copy);
    reader.arrays = graph::ReplaceWindows(reader.arrays, shape, [&](const Window& other) {
      if (is_same(&other)) return graph::Broadcast(copy->array(), shape);
      const auto indices = copy->is_spilled() ? std::nullopt : graph::Rearrangement(window, other);
      return indices ? graph::Remap(std::array{copy->array()}, shape, *indices)[0] : nullptr;
    });
  }

  [[nodiscard]] std::shared_ptr<DecodedCopy> CopyOf(const Window& window) const {
    const auto found = std::ranges::find_if(
        copies_, [&](const Copy& known) { return graph::ShowSameElements(known.window, window); });
    return found != copies_.end() ? found->copy : nullptr;
  }

  [[nodiscard]] bool IsBeingCopied(const Window& window) const {
    return std::ranges::any_of(copies_, [&](const Copy& known) {
      return !known.is_written && graph::ShowSameElements(known.window, window);
    });
  }

  // A held copy is a plain tensor, so only a spilled one is the source of a window.
  [[nodiscard]] static bool IsSpill(const Window& window) {
    return dynamic_cast<const DecodedCopy*>(window.source.get()) != nullptr;
  }

  // Of the copies that these windows still lack.
  [[nodiscard]] int64_t NewBytes(std::span<const Window> windows, const Dims& shape) const {
    int64_t bytes = 0;
    for (const Window& window : windows) {
      if (CopyOf(window) != nullptr) continue;
      bytes = SaturatingAdd(bytes, DecodedCopy::BytesOf(graph::DistinctPart(window, shape)));
    }
    return bytes;
  }

  // Blocks and states always keep a quarter of the memory.
  [[nodiscard]] bool MayHold(int64_t bytes) const {
    return bytes == 0 || bytes <= room_ - context_.memory_bytes / 4;
  }

  [[nodiscard]] bool MaySpill(int64_t bytes) const {
    return HasRoomToSpill(context_.spill_directory, SaturatingAdd(bytes, spilled_bytes_));
  }

  const Context& context_;
  int64_t room_;  // The memory that held copies leave.
  int64_t spilled_bytes_ = 0;
  std::vector<Copy> copies_;
  std::vector<Scan> scans_;
};

}  // namespace

absl::StatusOr<std::vector<Scan>> ChooseScans(SharedRead shared, const Context& context) {
  Strategist strategist(context);
  TENFOLD_RETURN_IF_ERROR(strategist.Plan(std::move(shared)));
  return std::move(strategist).TakeScans();
}

}  // namespace tenfold::planner
