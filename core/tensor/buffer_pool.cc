#include "tenfold/core/tensor/buffer_pool.h"

#include <algorithm>
#include <bit>
#include <deque>
#include <mutex>
#include <new>
#include <thread>

namespace tenfold {
namespace {

constexpr std::align_val_t kPoolAlignment{64};
constexpr int64_t kLeastPooledBytes = int64_t{64} << 10;

// The lock is only ever tried, so a child that was forked while another thread held it still runs.
class BufferPool {
 public:
  std::byte* Take(int64_t capacity) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return nullptr;
    // Writing to lines that another core's cache holds is slow, so each thread keeps to its own
    // buffers while there is room for that.
    auto found = std::ranges::find_if(free_, [&](const Free& buffer) {
      return buffer.capacity == capacity && buffer.user == std::this_thread::get_id();
    });
    if (found == free_.end() && held_ > kMaxPooledBytes / 2) {
      found = std::ranges::find(free_, capacity, &Free::capacity);
    }
    if (found == free_.end()) return nullptr;
    std::byte* const data = found->data;
    free_.erase(found);
    held_ -= capacity;
    return data;
  }

  bool Keep(std::byte* data, int64_t capacity, std::thread::id user) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return false;
    free_.push_front({data, capacity, user});
    for (held_ += capacity; held_ > kMaxPooledBytes; free_.pop_back()) {
      held_ -= free_.back().capacity;
      ::operator delete(free_.back().data, kPoolAlignment);
    }
    return true;
  }

 private:
  struct Free {
    std::byte* data;
    int64_t capacity;
    std::thread::id user;
  };

  std::mutex mutex_;
  std::deque<Free> free_;  // The newest, which a cache is likeliest to hold, comes first.
  int64_t held_ = 0;
};

}  // namespace

std::shared_ptr<std::byte> PooledBuffer(int64_t size) {
  static auto* const pool = new BufferPool;
  const bool pooled = size >= kLeastPooledBytes && size <= kMaxPooledBytes;
  std::byte* data = nullptr;
  if (pooled) {
    // Four sizes to a power of two let chunks of nearly one length share buffers.
    const auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(size)) / 4);
    size = (size + step - 1) / step * step;
    data = pool->Take(size);
  }
  if (data == nullptr) data = static_cast<std::byte*>(::operator new(size, kPoolAlignment));
  return {data, [pooled, size, user = std::this_thread::get_id()](std::byte* freed) {
            if (!pooled || !pool->Keep(freed, size, user)) ::operator delete(freed, kPoolAlignment);
          }};
}

}  // namespace tenfold
