// What each kind of node in a graph makes of its inputs: an array, and the names and coordinates of
// its axes. Errors name `field`, which is that of the node's own message, or a member of it.
#pragma once

#include <map>

#include "server/methods/opener.h"
#include "tenfold/core/graph/input.h"
#include "tenfold/core/plan/times.h"

namespace tenfold::server {

// The nodes so far. The positions that a node names have been checked against them.
using EarlierNodes = std::span<const OpenedArray>;

// It reads the list of a step that has one.
absl::StatusOr<OpenedArray> OpenNode(const Opener& opener, const v1::Expression::Step& step,
                                     EarlierNodes earlier, const std::string& field);
absl::StatusOr<OpenedArray> OpenNode(const Opener& opener, const v1::Pad& pad, EarlierNodes earlier,
                                     const std::string& field);
absl::StatusOr<OpenedArray> OpenNode(const v1::Shift& shift, EarlierNodes earlier,
                                     const std::string& field);
absl::StatusOr<OpenedArray> OpenNode(const v1::Diff& diff, EarlierNodes earlier,
                                     const std::string& field);
absl::StatusOr<OpenedArray> OpenNode(const Opener& opener, const v1::Join& join,
                                     EarlierNodes earlier, const std::string& field);
// It reads the indices.
absl::StatusOr<OpenedArray> OpenNode(const Opener& opener, const v1::Take& take,
                                     EarlierNodes earlier, const std::string& field);
// It reads the coordinates that it selects by.
absl::StatusOr<OpenedArray> OpenNode(const Opener& opener, const v1::Select& select,
                                     EarlierNodes earlier, const std::string& field);
absl::StatusOr<OpenedArray> OpenNode(const Opener& opener, const v1::Placeholder& placeholder,
                                     const std::string& field);

// The tensors of one reduction's result, by their v1::Reduction::Part.
using ResultParts = std::map<int, OpenedArray>;
// It ignores `part`. It reads the operands if the spec leaves something to them.
absl::StatusOr<ResultParts> OpenNode(Opener& opener, const v1::Reduction& reduction,
                                     EarlierNodes earlier, const std::string& field);

// Computes an input that a node needs in order to be opened. The caller charges for the result.
absl::StatusOr<Result> ReadWhileOpening(const Opener& opener, const Array& array);

absl::StatusOr<OpenedArray> Joined(std::span<const OpenedArray> parts, int64_t axis,
                                   const std::string& field, const MemoryMeter& meter);

}  // namespace tenfold::server
