// Memory for chunks. Large buffers are recycled, since page faults on a fresh one cost about as
// much as decoding into it, and an embedding program's allocator may not keep them. Thread-safe.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace tenfold {

// The most that freed buffers hold in all.
inline constexpr int64_t kMaxPooledBytes = int64_t{64} << 20;

// At least `size` bytes, aligned to 64 and not initialized.
std::shared_ptr<std::byte> PooledBuffer(int64_t size);

}  // namespace tenfold
