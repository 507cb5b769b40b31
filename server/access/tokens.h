// The bearer tokens that the server accepts. It keeps only their digests. Thread-safe.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "tenfold/core/tensor/mutex.h"
#include "tenfold/core/tensor/status.h"

namespace tenfold::server {

class Tokens {
 public:
  explicit Tokens(std::string path) : path_(std::move(path)) {}

  // Reads the file: a token a line, apart from blank lines and those that start with '#'. Gives
  // whether anything changed. After an error the tokens are as they were.
  absl::StatusOr<bool> Reload();

  // Its time depends on the number of tokens and the candidate's length, and on nothing else.
  [[nodiscard]] bool Contains(const std::string& candidate) const;

 private:
  using Digest = std::array<unsigned char, 32>;
  static Digest DigestOf(const std::string& token);

  const std::string path_;
  mutable Mutex mutex_;
  std::vector<Digest> digests_ ABSL_GUARDED_BY(mutex_);
  bool loaded_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace tenfold::server
