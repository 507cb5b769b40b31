#include "tenfold/core/io/mapping.h"

#include <sys/mman.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>

namespace tenfold {
namespace {

// The handler can take no lock, so mappings are listed in a fixed table. A slot is taken by setting
// its size, and is live while it has a start.
struct MappedRegion {
  std::atomic<std::byte*> start;
  std::atomic<size_t> size;
  std::atomic<bool> failed;
};
std::array<MappedRegion, 4096> mapped_regions;

// Null stands for the default action.
std::atomic<const struct sigaction*> earlier_bus_action;

bool ReplaceWithZeros(const void* address) {
  for (MappedRegion& region : mapped_regions) {
    std::byte* start = region.start;
    const size_t size = region.size;
    const size_t offset = reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(start);
    if (start == nullptr || offset >= size || region.start != start) continue;
    region.failed = true;
    return mmap(start, size, PROT_READ, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == start;
  }
  return false;
}

void OnBusError(int /*signal*/, siginfo_t* info, void* /*context*/) {
  const int error = errno;
  const bool is_fault = info->si_code > 0;
  if (!is_fault || !ReplaceWithZeros(info->si_addr)) {
    // A fault comes again on return, and meets the earlier action. That is forgotten here, since it
    // may pass the signal back.
    const struct sigaction by_default{};
    const struct sigaction* earlier = earlier_bus_action.exchange(nullptr);
    sigaction(SIGBUS, earlier != nullptr ? earlier : &by_default, nullptr);
    if (!is_fault) raise(SIGBUS);
  }
  errno = error;
}

// Done for every mapping: Python's faulthandler and PyTorch's workers install theirs at any time.
void HandleBusErrors() {
  struct sigaction ours{};
  ours.sa_sigaction = OnBusError;
  ours.sa_flags = SA_SIGINFO | SA_ONSTACK;
  struct sigaction earlier{};
  sigaction(SIGBUS, &ours, &earlier);
  if (earlier.sa_sigaction == OnBusError) return;
  // A handler may be reading the last one, so a few are kept.
  static std::array<struct sigaction, 8> kept;
  static std::atomic<size_t> count;
  earlier_bus_action = &(kept[count++ % kept.size()] = earlier);
}

}  // namespace

std::unique_ptr<Mapping> Mapping::Of(int descriptor, int64_t size) {
  for (size_t slot = 0; slot < mapped_regions.size(); ++slot) {
    MappedRegion& region = mapped_regions[slot];
    size_t unused = 0;
    if (region.size != 0 || !region.size.compare_exchange_strong(unused, size)) continue;
    void* data = mmap(nullptr, size, PROT_READ, MAP_SHARED, descriptor, 0);
    if (data == MAP_FAILED) {
      region.size = 0;
      return nullptr;
    }
    HandleBusErrors();
    region.failed = false;
    region.start = static_cast<std::byte*>(data);
    return std::unique_ptr<Mapping>(new Mapping(region.start, slot));
  }
  return nullptr;
}

Mapping::~Mapping() {
  MappedRegion& region = mapped_regions[slot_];
  region.start = nullptr;
  munmap(data_, region.size);
  region.size = 0;
}

bool Mapping::failed() const { return mapped_regions[slot_].failed; }

}  // namespace tenfold
