#include "tenfold/core/tensor/storage_meter.h"

#include <algorithm>
#include <utility>

namespace tenfold {
namespace {

constexpr int64_t kOneComputing = 1;
constexpr int64_t kOneWaiting = int64_t{1} << 32;
constexpr size_t kMostNotedSources = 16;

struct MeteredThread {
  StorageMeter* meter = nullptr;
  bool is_computing = false;
  int64_t mapped_bytes = 0;  // Kept here until the scope ends, as they come a tile at a time.
};
thread_local MeteredThread metered_thread;

bool IsStalled(int64_t threads) { return threads != 0 && threads % kOneWaiting == 0; }

}  // namespace

StorageMeter::Scope::Scope(StorageMeter* meter, bool computes)
    : outer_meter_(std::exchange(metered_thread.meter, meter)),
      was_computing_(metered_thread.is_computing) {
  const int64_t mapped = std::exchange(metered_thread.mapped_bytes, 0);
  if (outer_meter_ != nullptr && mapped > 0) outer_meter_->bytes_ += mapped;
  const bool is_counted = was_computing_ && outer_meter_ == meter;
  adds_task_ = meter != nullptr && computes && !is_counted;
  metered_thread.is_computing = is_counted || adds_task_;
  if (adds_task_) meter->Shift(kOneComputing);
}

StorageMeter::Scope::~Scope() {
  const MeteredThread inner = std::exchange(metered_thread, {outer_meter_, was_computing_});
  if (inner.meter == nullptr) return;
  if (inner.mapped_bytes > 0) inner.meter->bytes_ += inner.mapped_bytes;
  if (adds_task_) inner.meter->Shift(-kOneComputing);
}

StorageMeter::Wait::Wait() {
  if (metered_thread.meter == nullptr) return;
  shift_ = kOneWaiting - (std::exchange(metered_thread.is_computing, false) ? kOneComputing : 0);
  metered_thread.meter->Shift(shift_);
}

StorageMeter::Wait::~Wait() {
  if (metered_thread.meter == nullptr) return;
  metered_thread.is_computing = shift_ != kOneWaiting;
  metered_thread.meter->Shift(-shift_);
}

StorageMeter* StorageMeter::Current() { return metered_thread.meter; }

void StorageMeter::NoteMapped(int64_t bytes) {
  if (metered_thread.meter != nullptr) metered_thread.mapped_bytes += bytes;
}

void StorageMeter::NoteSource(const std::string& name) {
  StorageMeter* const meter = Current();
  if (meter == nullptr) return;
  constexpr size_t kMostNameBytes = 2048;
  const std::string shown = name.substr(0, kMostNameBytes);
  const Lock lock(meter->mutex_);
  if (std::ranges::count(meter->sources_, shown) > 0) return;
  meter->has_more_sources_ = meter->sources_.size() == kMostNotedSources;
  if (!meter->has_more_sources_) meter->sources_.push_back(shown);
}

void StorageMeter::AddRequest(int64_t bytes) {
  ++requests_;
  bytes_ += bytes;
}

// The start of each stall is subtracted from the total and its end added, in any order, so threads
// need no lock.
void StorageMeter::Shift(int64_t change) {
  const int64_t before = threads_.fetch_add(change);
  if (IsStalled(before) == IsStalled(before + change)) return;
  const std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
  waited_nanoseconds_ += IsStalled(before) ? now.count() : -now.count();
}

StorageUse StorageMeter::use() const {
  const Lock lock(mutex_);
  return {std::chrono::nanoseconds(std::max<int64_t>(waited_nanoseconds_, 0)), requests_, bytes_,
          sources_, has_more_sources_};
}

}  // namespace tenfold
