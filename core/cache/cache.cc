// The cache is two LRU lists under one hash index: one of what was read, and one of what was
// computed. A Flight is request coalescing, or "single flight": of the calls that miss one key at
// the same time, one computes the entry and the others wait for it.
#include "tenfold/core/cache/cache.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "tenfold/core/cache/disk.h"
#include "tenfold/core/tensor/storage_meter.h"

namespace tenfold::cache {
namespace {

constexpr size_t kSeenKeys = 1 << 16;
constexpr std::chrono::milliseconds kStopPollInterval(10);

thread_local int no_waiting_scopes = 0;

}  // namespace

Flight::NoWaiting::NoWaiting() { ++no_waiting_scopes; }
Flight::NoWaiting::~NoWaiting() { --no_waiting_scopes; }

bool Flight::TryLead() {
  const Lock lock(mutex_);
  return !std::exchange(is_led_, true);
}

void Flight::Land(SharedEntry entry) {
  const Lock lock(mutex_);
  if (entry != nullptr) entry_.swap(entry);
  is_led_ = false;
  ++landings_;
  has_landed_.notify_all();
}

SharedEntry Flight::last() {
  const Lock lock(mutex_);
  return entry_;
}

absl::Status Flight::Await(const std::function<absl::Status()>& check_stop) {
  for (std::optional<int64_t> before;;) {
    {
      Lock lock(mutex_);
      before = before.value_or(landings_);
      if (!is_led_ || landings_ != *before || no_waiting_scopes > 0) return absl::OkStatus();
      const StorageMeter::Wait waiting;
      has_landed_.wait_for(lock, kStopPollInterval);
    }
    if (check_stop) TENFOLD_RETURN_IF_ERROR(check_stop());
  }
}

Cache::Cache(int64_t capacity_bytes, std::shared_ptr<DiskTier> disk)
    : capacity_(capacity_bytes), room_(capacity_bytes), disk_(std::move(disk)) {}

void Cache::SetRoom(int64_t bytes) {
  room_ = std::clamp<int64_t>(bytes, 0, capacity_);
  if (bytes_ <= room_) return;
  Items dropped;
  const Lock lock(mutex_);
  EvictToFit(dropped);
}

void Cache::Remove(Items::iterator item, Items& dropped) {
  bytes_ -= item->bytes;
  CountsOf(item->kind).bytes -= item->bytes;
  index_.erase(item->key);
  dropped.splice(dropped.end(), ListOf(item->kind), item);
}

void Cache::EvictToFit(Items& dropped) {
  while (bytes_ > room_) {
    const int64_t computed = CountsOf(Kind::kRun).bytes + CountsOf(Kind::kResult).bytes;
    Items& list = read_.empty() || computed > capacity_ / 2 ? computed_ : read_;
    ++CountsOf(list.back().kind).evictions;
    Remove(std::prev(list.end()), dropped);
  }
}

SharedEntry Cache::FindInMemory(const Digest& key) {
  const Lock lock(mutex_);
  const auto found = index_.find(key);
  if (found == index_.end()) return nullptr;
  Items& list = ListOf(found->second->kind);
  list.splice(list.begin(), list, found->second);
  return found->second->entry;
}

SharedEntry Cache::Find(Kind kind, const Digest& key) {
  SharedEntry entry = FindInMemory(key);
  if (entry != nullptr || disk_ == nullptr) return entry;
  entry = disk_->Read(key, std::min(largest_entry_bytes(), room()));
  if (entry != nullptr) Put(kind, key, entry, /*to_disk=*/false);
  return entry;
}

void Cache::Put(Kind kind, const Digest& key, const SharedEntry& entry, bool to_disk) {
  const int64_t bytes = entry->bytes();
  if (bytes > std::min(largest_entry_bytes(), room())) return;
  if (to_disk && disk_ != nullptr) disk_->WriteLater(key, entry);
  Items dropped;
  const Lock lock(mutex_);
  if (const auto found = index_.find(key); found != index_.end()) Remove(found->second, dropped);
  Items& list = ListOf(kind);
  index_[key] = list.insert(list.begin(), {key, kind, bytes, entry});
  bytes_ += bytes;
  CountsOf(kind).bytes += bytes;
  EvictToFit(dropped);
}

void Cache::Clear() {
  Items dropped;
  const Lock lock(mutex_);
  while (!index_.empty()) Remove(index_.begin()->second, dropped);
  seen_.clear();
}

// A direct-mapped table of fingerprints, in which a key overwrites any other that has its slot.
bool Cache::HasSeen(const Digest& key) {
  const auto mark = static_cast<uint32_t>(key[1]) | 1;
  const Lock lock(mutex_);
  seen_.resize(kSeenKeys);
  return std::exchange(seen_[key[0] % kSeenKeys], mark) == mark;
}

std::shared_ptr<Flight> Cache::FlightFor(const Digest& key) {
  const auto end = [self = shared_from_this(), key](const Flight* ended) {
    const std::unique_ptr<const Flight> owned(ended);
    const Lock lock(self->mutex_);
    const auto found = self->flights_.find(key);
    if (found != self->flights_.end() && found->second.expired()) self->flights_.erase(found);
  };
  std::shared_ptr<Flight> fresh(new Flight, end);
  const Lock lock(mutex_);
  std::weak_ptr<Flight>& known = flights_[key];
  if (std::shared_ptr<Flight> flight = known.lock()) return flight;
  known = fresh;
  return fresh;
}

}  // namespace tenfold::cache
