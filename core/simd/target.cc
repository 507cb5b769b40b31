#include "tenfold/core/simd/target.h"

#include <atomic>

#include "hwy/highway.h"

namespace tenfold {
namespace {

const std::vector<int64_t>& Targets() {
  // Old versions of Highway count NEON as supported only beside AES, which no kernel uses.
  static const std::vector<int64_t> targets = HWY_TARGETS == HWY_STATIC_TARGET
                                                  ? std::vector<int64_t>{HWY_STATIC_TARGET}
                                                  : hwy::SupportedAndGeneratedTargets();
  return targets;
}

std::atomic<size_t> chosen_target = 0;

}  // namespace

std::string SimdTarget() { return hwy::TargetName(Targets()[chosen_target]); }

std::vector<std::string> AvailableSimdTargets() {
  std::vector<std::string> names;
  for (const int64_t target : Targets()) names.emplace_back(hwy::TargetName(target));
  return names;
}

bool UseSimdTarget(std::string_view name) {
  for (size_t i = 0; i < Targets().size(); ++i) {
    if (name != hwy::TargetName(Targets()[i])) continue;
    hwy::SetSupportedTargetsForTest(Targets()[i]);
    chosen_target = i;
    return true;
  }
  return false;
}

}  // namespace tenfold
