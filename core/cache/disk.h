// The cache's second tier: a file for each entry in one directory, of a bounded total size. Any
// file, or the directory, may vanish or be damaged at any time, which costs only a miss. A thread
// of its own does the writing, so no call waits for that. Thread-safe.
#pragma once

#include <condition_variable>
#include <deque>
#include <filesystem>
#include <list>
#include <memory>
#include <string>
#include <thread>
#include <unordered_map>

#include "tenfold/core/cache/entry.h"
#include "tenfold/core/tensor/mutex.h"

namespace tenfold::cache {

class DiskTier {
 public:
  struct Usage {
    int64_t bytes = 0;
    int64_t reads = 0;
    int64_t damaged = 0;
    int64_t failed_writes = 0;
  };

  // Makes the directory if need be, and takes over the entries there. It touches no other file.
  // Entries that were written under another `build` are never found, and go as others come.
  static absl::StatusOr<std::unique_ptr<DiskTier>> Open(const std::string& directory,
                                                        int64_t capacity_bytes, std::string build);
  // Writes what is still waiting, for a few seconds at most.
  ~DiskTier();

  // Null if there is none, or it has more than `most_bytes`.
  SharedEntry Read(const Digest& key, int64_t most_bytes);
  // The entry is skipped if it has left memory before its turn.
  void WriteLater(const Digest& key, const SharedEntry& entry);

  [[nodiscard]] int64_t capacity() const { return capacity_; }
  [[nodiscard]] Usage usage() const;

 private:
  struct File {
    Digest name;
    int64_t bytes;
  };

  DiskTier(std::filesystem::path directory, int64_t capacity_bytes, std::string build);

  [[nodiscard]] std::filesystem::path PathOf(const Digest& name) const;
  void TakeOverFiles();
  void WriteAll();
  bool Write(const Digest& name, const Entry& entry);
  // Deletes the files that were unused for longest, until so many more bytes fit.
  void MakeRoom(int64_t bytes);
  void Remember(const File& file) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Forget(const Digest& name) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::filesystem::path directory_;
  const int64_t capacity_;
  const std::string build_;

  mutable Mutex mutex_;
  std::list<File> files_ ABSL_GUARDED_BY(mutex_);  // The one used last comes first.
  std::unordered_map<Digest, std::list<File>::iterator, DigestHash> index_ ABSL_GUARDED_BY(mutex_);
  std::deque<std::pair<Digest, std::weak_ptr<const Entry>>> waiting_ ABSL_GUARDED_BY(mutex_);
  Usage usage_ ABSL_GUARDED_BY(mutex_);
  std::optional<std::chrono::steady_clock::time_point> closes_at_ ABSL_GUARDED_BY(mutex_);
  std::condition_variable has_news_;
  std::thread writer_;
};

}  // namespace tenfold::cache
