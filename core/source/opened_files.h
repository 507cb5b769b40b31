// The files and checkpoints that one call has open, by path. Opening a file costs more than
// reducing a small tensor, so a call that names many of its arrays opens it once. Thread-safe.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "tenfold/core/tensor/mutex.h"

namespace tenfold::source {

class Dataset;

class OpenedFiles {
 public:
  // Null if there is none.
  [[nodiscard]] std::shared_ptr<const Dataset> Find(const std::string& path) const {
    const Lock lock(mutex_);
    const auto found = datasets_.find(path);
    return found != datasets_.end() ? found->second : nullptr;
  }

  void Keep(const std::string& path, std::shared_ptr<const Dataset> dataset) {
    const Lock lock(mutex_);
    if (datasets_.size() < kMostKept) datasets_.emplace(path, std::move(dataset));
  }

  void Forget(const std::string& path) {
    const Lock lock(mutex_);
    datasets_.erase(path);
  }

 private:
  static constexpr size_t kMostKept = 16;

  mutable Mutex mutex_;
  std::map<std::string, std::shared_ptr<const Dataset>> datasets_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tenfold::source
