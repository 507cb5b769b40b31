// How a window's indices relate to the elements and the chunks of its source.
#pragma once

#include "tenfold/core/graph/source.h"

namespace tenfold::graph {

// Whether the two show the same elements, be it their values or their mask.
bool ShowSameElements(const Window& a, const Window& b);

// If `other` shows the window's elements along other axes, as x[None, :] does those of x[:, None]:
// which of the window's indices each of its own stands for.
std::optional<Coordinates> Rearrangement(const Window& window, const Window& other);

// The windows of some graphs. Those that show the same elements count as one.
std::vector<const Window*> WindowsOf(std::span<const NodePtr> roots);

// The window's values and mask together, as an array of `shape`, which is the window's.
NodePtr ArrayOf(const Window& window, const Dims& shape);

// Whether the array is just a box of one source, with its axes in their order.
bool IsBoxOfSource(const NodePtr& array);

// The same without the repeats of a broadcast: those axes have extent 1.
NodePtr DistinctPart(const Window& window, const Dims& shape);

// The axis of the source that moves along `axis` of the window, or nothing if none does.
std::optional<size_t> SourceAxis(const Window& window, size_t axis);

// The box of its source that a window shows.
Box BoxOf(const Window& window);

// The smallest box that has the elements of both.
Box Enclosing(const Box& a, const Box& b);
// The box with the indices that its steps skip.
Box WithoutSteps(Box box);

// The window's coordinates among the elements of `box`, if that has all that the window shows.
std::optional<Coordinates> CoordinatesIn(const Window& window, const Box& box);

// How many of the window's indices along `axis` a chunk holds, or 0 if any cut is as good.
int64_t ChunkExtent(const Window& window, size_t axis);

// The window's indices along `axis` that lie in the same chunk as `index`.
// Precondition: ChunkExtent is not 0.
Range ChunkAt(const Window& window, size_t axis, int64_t index);

// Puts `replace(window)`, an array of the window's shape, in the place of each window's values and
// mask. A null keeps the window.
Nodes ReplaceWindows(std::span<const NodePtr> roots, const Dims& shape,
                     absl::FunctionRef<NodePtr(const Window&)> replace);

}  // namespace tenfold::graph
