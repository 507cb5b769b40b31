// The blocks of a contraction. Each of its operands is repeated along some axes, so a block holds
// far fewer elements than its shape has, and a cut of those axes would decode chunks again.
#pragma once

#include "tenfold/core/planner/scan.h"
#include "tenfold/core/tile/contraction.h"

namespace tenfold::planner {

std::optional<engine::Contraction> ContractionOf(const Reader& reader);

// The first of the windows that show the most elements, or null if there are none.
const graph::Window* LargestWindow(std::span<const graph::NodePtr> arrays);

// `contraction` is that of the readers' leader.
absl::StatusOr<Scan> CutContraction(std::span<const Reader> readers,
                                    const engine::Contraction& contraction,
                                    const GridLimits& limits);

// What a block of such a scan holds of its windows, in bytes.
int64_t ContractedBlockBytes(const Scan& scan);

}  // namespace tenfold::planner
