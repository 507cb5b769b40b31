// Checkpoints of several files: shards with an index or without, and folders of those. Thread-safe.
#pragma once

#include <memory>

#include "tenfold/core/source/dataset.h"

namespace tenfold::source {

// The cache outlives the results of all of these.
SharedDataset IndexedCheckpoint(const Place& directory,
                                std::shared_ptr<const CheckpointIndex> index, HeaderCache& cache,
                                const MemoryMeter& meter);

// `first` is the dataset of the GGUF file at `place`, which is the first of `count`.
absl::StatusOr<SharedDataset> OpenSplitCheckpoint(const Place& place, SharedDataset first,
                                                  int64_t count, HeaderCache& cache,
                                                  const MemoryMeter& meter);

// Null if the directory holds no checkpoint. One of a format that is not read is refused by name.
absl::StatusOr<SharedDataset> OpenCheckpointFolder(const Place& directory, HeaderCache& cache,
                                                   const MemoryMeter& meter);

// Files of one directory, none of which has the name of another's tensor. A file that repeats the
// one that it is a variant of, as "model.fp16.safetensors" does "model.safetensors", is left out.
absl::StatusOr<SharedDataset> OpenShards(const Place& directory, std::vector<std::string> names,
                                         HeaderCache& cache, const MemoryMeter& meter);

}  // namespace tenfold::source
