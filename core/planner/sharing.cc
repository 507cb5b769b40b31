#include "tenfold/core/planner/sharing.h"

#include <map>
#include <numeric>
#include <set>

#include "tenfold/core/graph/evaluator.h"
#include "tenfold/core/graph/window.h"
#include "tenfold/core/planner/contraction_scan.h"

namespace tenfold::planner {
namespace {

using graph::Box;

// A block holds a chunk of everything that its scan reads, and is offered to each of its readers.
constexpr size_t kMostReadsPerScan = 8;
constexpr size_t kMostReadersPerScan = 1024;
// Each reader of a frame has cuts of its own, which take 16 bytes each.
constexpr double kMostCutsPerFrame = 1 << 20;

// Which elements of a source or of a mapped file an array shows, and at which indices.
using ReadKey = std::pair<const void*, std::vector<int64_t>>;

ReadKey KeyOf(const void* source, std::span<const Layout> layouts, const Reader& reader) {
  std::vector<int64_t> numbers(reader.shape().begin(), reader.shape().end());
  numbers.push_back(reader.wrap ? -1 : -2);
  for (const Layout& layout : layouts) {
    numbers.push_back(layout.offset);
    numbers.insert(numbers.end(), layout.strides.begin(), layout.strides.end());
  }
  return {source, std::move(numbers)};
}

// Those that cost something to repeat, and that are not broadcast.
std::set<ReadKey> FullReadsOf(const Reader& reader) {
  std::set<ReadKey> reads;
  const int64_t elements = ElementCount(reader.shape());
  if (elements == 0) return reads;
  // All of a contraction's are broadcast, so its largest stands for them.
  if (const auto* window = ContractionOf(reader) ? LargestWindow(reader.arrays) : nullptr) {
    return {KeyOf(window->source.get(), window->coordinates, reader)};
  }
  graph::ForEachNode(reader.arrays, [&](const graph::NodePtr& node) {
    const graph::Window* window = node->window();
    if (window != nullptr && graph::ElementsShown(*window) == elements) {
      reads.insert(KeyOf(window->source.get(), window->coordinates, reader));
      // What is computed from a source, such as its rolling sums, shares its recent chunks.
      if (const graph::Source* storage = window->source->grain().storage) {
        reads.insert(KeyOf(storage, window->coordinates, reader));
      }
    }
    const TensorView* tensor = node->tensor();
    if (tensor != nullptr && tensor->bytes->may_block() &&
        graph::DistinctBytes(tensor->layout) / SizeOf(node->dtype) == elements) {
      reads.insert(KeyOf(tensor->bytes.get(), {&tensor->layout, 1}, reader));
    }
  });
  return reads;
}

struct Alike {
  std::vector<Reader> readers;
  std::set<ReadKey> reads;
};

std::vector<Alike> GroupAlike(std::vector<Reader> readers) {
  std::vector<Alike> groups;
  std::map<ReadKey, size_t> latest;
  for (Reader& reader : readers) {
    std::set<ReadKey> reads = FullReadsOf(reader);
    size_t chosen = groups.size();
    for (const ReadKey& read : reads) {
      const auto found = latest.find(read);
      if (found == latest.end()) continue;
      const Alike& group = groups[found->second];
      const size_t all = group.reads.size() + std::ranges::count_if(reads, [&](const ReadKey& own) {
                           return !group.reads.contains(own);
                         });
      if (all <= std::max({kMostReadsPerScan, reads.size(), group.reads.size()}) &&
          group.readers.size() < kMostReadersPerScan) {
        chosen = found->second;
        break;
      }
    }
    if (chosen == groups.size()) groups.emplace_back();
    for (const ReadKey& read : reads) latest[read] = chosen;
    groups[chosen].reads.merge(reads);
    groups[chosen].readers.push_back(std::move(reader));
  }
  return groups;
}

// About how many chunks a box touches on each axis. Precondition: the source has chunks on all.
Dims ChunksAlong(const graph::Source& source, const Box& box) {
  Dims chunks;
  for (size_t axis = 0; axis < box.shape.size(); ++axis) {
    const int64_t span =
        source.ChunkAt(axis, box.last(axis)).first - source.ChunkAt(axis, box.origin[axis]).first;
    chunks.push_back(
        std::min(simd::CeilDiv(span, source.grain().extents[axis]) + 1, box.shape[axis]));
  }
  return chunks;
}

// Readers of one window, or of several on one source, with the box that encloses those.
struct Cluster {
  SharedRead shared;
  const graph::Window* window;  // Null if it cannot be joined with another.
  Box box;
  int64_t chunks = 0;
  double cuts = 0;  // At most, of all its readers together.
};

Cluster ClusterOf(Alike group) {
  Cluster cluster = {{std::move(group.readers)}, nullptr};
  const graph::Window* window = MainWindow(cluster.shared.readers[0]);
  if (window == nullptr) return cluster;
  const graph::Source* storage = window->source->grain().storage;
  const size_t own_reads = storage == nullptr || storage == window->source.get() ? 1 : 2;
  const auto shows_it = [&](const Reader& reader) {
    return MainWindow(reader, window->source.get()) != nullptr;
  };
  if (group.reads.size() != own_reads || !std::ranges::all_of(cluster.shared.readers, shows_it)) {
    return cluster;
  }
  const auto runs_forward = [](const Layout& coordinate) {
    return std::ranges::all_of(coordinate.strides, [](int64_t stride) { return stride >= 0; });
  };
  if (!std::ranges::all_of(window->coordinates, runs_forward) ||
      std::ranges::count(window->source->grain().extents, 0) > 0) {
    return cluster;
  }
  cluster.window = window;
  cluster.box = graph::BoxOf(*window);
  const Dims chunks = ChunksAlong(*window->source, cluster.box);
  cluster.chunks = ElementCount(chunks);
  cluster.cuts = std::accumulate(chunks.begin(), chunks.end(), 0.0) *
                 static_cast<double>(cluster.shared.readers.size());
  return cluster;
}

// They are joined if the box around both has fewer chunks than the two have apart.
bool TryToJoin(Cluster& cluster, Cluster& other) {
  std::vector<Reader>& readers = cluster.shared.readers;
  if (cluster.window == nullptr || other.window == nullptr ||
      cluster.window->source != other.window->source ||
      readers[0].wrap != other.shared.readers[0].wrap ||
      readers.size() + other.shared.readers.size() > kMostReadersPerScan) {
    return false;
  }
  Box box = graph::Enclosing(cluster.box, other.box);
  const int64_t chunks = ElementCount(ChunksAlong(*cluster.window->source, box));
  if (chunks - cluster.chunks >= other.chunks || cluster.cuts + other.cuts > kMostCutsPerFrame)
    return false;
  cluster.cuts += other.cuts;
  cluster.box = std::move(box);
  cluster.chunks = chunks;
  cluster.shared.source = cluster.window->source;
  std::ranges::move(other.shared.readers, std::back_inserter(readers));
  return true;
}

}  // namespace

const graph::Window* MainWindow(const Reader& reader, const graph::Source* source) {
  for (const graph::Window* window : graph::WindowsOf(reader.arrays)) {
    if (source != nullptr && window->source.get() != source) continue;
    if (graph::ElementsShown(*window) == ElementCount(reader.shape())) return window;
  }
  return nullptr;
}

// Windows are sorted by their place in their source, and each is offered to the last few clusters.
// Sources are numbered by first use, so that no plan depends on an address.
std::vector<SharedRead> ShareReads(std::vector<Reader> readers) {
  constexpr size_t kOpenClusters = 16;
  if (readers.size() == 1) return {{std::move(readers)}};
  std::vector<Cluster> sorted;
  std::map<const void*, size_t> numbers;
  const auto source_of = [](const Cluster& cluster) {
    return cluster.window != nullptr ? cluster.window->source.get() : nullptr;
  };
  for (Alike& group : GroupAlike(std::move(readers))) {
    numbers.emplace(source_of(sorted.emplace_back(ClusterOf(std::move(group)))), numbers.size());
  }
  std::ranges::stable_sort(sorted, {}, [&](const Cluster& cluster) {
    return std::tie(numbers.at(source_of(cluster)), cluster.box.origin);
  });
  std::vector<Cluster> clusters;
  for (Cluster& next : sorted) {
    const auto open = std::span(clusters).last(std::min(clusters.size(), kOpenClusters));
    if (std::ranges::none_of(open, [&](Cluster& cluster) { return TryToJoin(cluster, next); })) {
      clusters.push_back(std::move(next));
    }
  }
  std::vector<SharedRead> shared;
  shared.reserve(clusters.size());
  for (Cluster& cluster : clusters) shared.push_back(std::move(cluster.shared));
  return shared;
}

}  // namespace tenfold::planner
