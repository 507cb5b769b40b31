// The index of a checkpoint in shards, such as model.safetensors.index.json. Thread-safe.
#pragma once

#include <map>
#include <string>

#include "tenfold/core/tensor/byte_source.h"
#include "tenfold/core/tensor/status.h"

namespace tenfold::source {

inline constexpr int64_t kMaxCheckpointIndexBytes = 32 << 20;

// Each tensor's file, relative to the index's directory.
using CheckpointIndex = std::map<std::string, std::string, std::less<>>;

// The file is untrusted. A name that leads out of the directory is PERMISSION_DENIED.
absl::StatusOr<CheckpointIndex> ReadCheckpointIndex(const ByteSource& file);

}  // namespace tenfold::source
