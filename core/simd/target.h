// The instruction set that kernels run on. The best that the CPU supports is chosen at run time.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tenfold {

std::string SimdTarget();  // "AVX2"

// The targets that were compiled in and that this CPU can run, best first.
std::vector<std::string> AvailableSimdTargets();

// For tests and benchmarks, while no reduction runs. False if `name` is not available.
bool UseSimdTarget(std::string_view name);

}  // namespace tenfold
