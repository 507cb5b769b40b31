#include "tenfold/core/graph/fetcher.h"

#include "tenfold/core/graph/window.h"

namespace tenfold::graph {
namespace {

// One box for both if they differ along one axis and meet there, as those of x[1:] and x[:-1] do.
// Otherwise the first.
Box JoinedIfShifted(const Box& a, const Box& b) {
  Box both = Enclosing(a, b);
  int longer_axes = 0;
  for (size_t axis = 0; axis < both.shape.size(); ++axis) {
    if (both.shape[axis] > a.shape[axis] + b.shape[axis]) return a;
    longer_axes += both.shape[axis] > std::min(a.shape[axis], b.shape[axis]) ? 1 : 0;
  }
  return longer_axes <= 1 ? both : a;
}

}  // namespace

void Fetcher::Start(const std::shared_ptr<const Source>& source, const Box& box) {
  reads_.push_back({source, box, source->Fetch(box, options_), NodePtr()});
}

void Fetcher::Start(std::span<const NodePtr> roots, const Dims& shape) {
  if (ElementCount(shape) == 0) return;
  const std::vector<const Window*> windows = WindowsOf(roots);
  for (auto window = windows.begin(); window != windows.end(); ++window) {
    if (Find(**window).first != nullptr) continue;
    Box box = BoxOf(**window);
    for (auto other = window + 1; other != windows.end(); ++other) {
      if ((*other)->source == (*window)->source) box = JoinedIfShifted(box, BoxOf(**other));
    }
    Start((*window)->source, box);
  }
}

absl::StatusOr<Nodes> Fetcher::Finish(std::span<const NodePtr> roots, const Dims& shape) {
  absl::Status status;
  Nodes fetched = ReplaceWindows(roots, shape, [&](const Window& window) -> NodePtr {
    if (ElementCount(shape) == 0) return Filled(int64_t{0}, window.source->dtype(), shape);
    if (!status.ok()) return nullptr;
    const auto [read, inside] = Find(window);
    if (read->pending) read->array = std::exchange(read->pending, nullptr)();
    status = read->array.status();
    return status.ok() ? Remap({&*read->array, 1}, shape, inside)[0] : nullptr;
  });
  if (!status.ok()) return status;
  return fetched;
}

std::pair<Fetcher::Read*, Coordinates> Fetcher::Find(const Window& window) {
  for (Read& read : reads_) {
    if (read.source != window.source) continue;
    if (auto inside = CoordinatesIn(window, read.box)) return {&read, *std::move(inside)};
  }
  return {};
}

Pending<Nodes> Fetch(Nodes roots, const Dims& shape, const FetchOptions& options) {
  Fetcher fetcher(options);
  fetcher.Start(roots, shape);
  return [fetcher = std::move(fetcher), roots = std::move(roots), shape]() mutable {
    return fetcher.Finish(roots, shape);
  };
}

Pending<NodePtr> FetchBox(const NodePtr& array, const Box& box, const FetchOptions& options) {
  return [pending = Fetch({Slice(array, box)}, box.shape, options)]() -> absl::StatusOr<NodePtr> {
    TENFOLD_ASSIGN_OR_RETURN(Nodes fetched, pending());
    return std::move(fetched[0]);
  };
}

}  // namespace tenfold::graph
