// What the cache holds under one key, and its form in a file. Entries are immutable once shared.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "tenfold/core/cache/digest.h"
#include "tenfold/core/tensor/tensor.h"

namespace tenfold::cache {

enum class Kind : uint8_t { kMetadata, kChunk, kRun, kResult };
inline constexpr std::array kKindNames = {"metadata", "chunk", "run", "result"};

// The hash of a version that proves an object's bytes, or of its absence.
using Stamp = std::array<uint64_t, 2>;

// An object that an entry was made from.
struct Dependency {
  std::string name;  // Below its array's directory.
  Stamp stamp = {};
};
using Dependencies = std::vector<Dependency>;
int64_t BytesOf(const Dependencies& objects);
// A call that reads more chunks keeps no versions.
inline constexpr int64_t kMostDependencies = 1 << 16;

struct Entry {
  // What it takes in memory.
  [[nodiscard]] int64_t bytes() const;

  // For each storage that was read. The entry holds only while all are unchanged.
  std::vector<Dependencies> dependencies;
  // Each kind gives these a meaning of its own. Each tensor's bytes are one piece of memory.
  Digest subject = {};
  std::vector<int64_t> numbers;
  std::vector<TensorView> tensors;
  std::shared_ptr<const void> attachment;  // It is never written to a file.
  int64_t attachment_bytes = 0;
};
using SharedEntry = std::shared_ptr<const Entry>;

// Gives the pieces of the entry's file, in order. The file has the key, and ends with a checksum.
void WriteEntry(const Digest& key, const Entry& entry,
                absl::FunctionRef<void(std::span<const std::byte>)> write);

// Nothing if the file is damaged, or is that of another key. The bytes are untrusted. The tensors
// point into them and keep `owner` alive, and the rest takes at most a few times their size.
std::optional<Entry> ParseEntry(const Digest& key, std::span<const std::byte> file,
                                const std::shared_ptr<const void>& owner);

}  // namespace tenfold::cache
