// A tensor's buffer, wherever it is: in memory, in network slices or in a file. Sources are
// immutable and safe to read from many threads. Nothing about them is aligned.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/status.h"

namespace tenfold {

class ByteSource {
 public:
  virtual ~ByteSource() = default;

  [[nodiscard]] virtual int64_t size() const = 0;

  // The range's address if it is one piece of memory, else null. Precondition: it is in bounds.
  [[nodiscard]] virtual const std::byte* InPlace(int64_t offset, int64_t length) const = 0;

  // Fills `out` from `offset` on. Precondition: the range is in bounds and holds whole elements.
  virtual absl::Status CopyTo(int64_t offset, std::span<std::byte> out) const = 0;

  // How many unwanted bytes cost as much to copy as one more call of CopyTo does. A reader of
  // scattered elements reads through gaps up to this size.
  [[nodiscard]] virtual int64_t cheap_gap_bytes() const { return 256; }

  // Whether a read may wait for a disk.
  [[nodiscard]] virtual bool may_block() const { return false; }

  // Asked after the last read. An error if what was read may not all be one version of the bytes.
  [[nodiscard]] virtual absl::Status CheckUnchanged() const { return absl::OkStatus(); }
};

using SharedBytes = std::shared_ptr<const ByteSource>;

// The source keeps `owner` alive; without one, the caller keeps the memory alive.
SharedBytes MemorySource(std::span<const std::byte> bytes, std::shared_ptr<const void> owner = {});

// The pieces end to end, cut at any byte.
SharedBytes PiecewiseSource(std::vector<std::span<const std::byte>> pieces,
                            std::shared_ptr<const void> owner = {});

}  // namespace tenfold
