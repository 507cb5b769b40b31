// The bearer tokens that the server accepts, and whose each is. It keeps only their digests.
// Thread-safe.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/methods/resources.h"
#include "tenfold/core/tensor/mutex.h"
#include "tenfold/core/tensor/status.h"

namespace tenfold::server {

struct Backend;

class Tokens {
 public:
  // The backend must outlive it.
  Tokens(std::string path, const Backend& backend) : path_(std::move(path)), backend_(backend) {}

  // Reads the file: a token and its settings on each line, apart from blank lines and those that
  // start with '#'. Gives whether anything changed. After an error the tokens are as they were.
  absl::StatusOr<bool> Reload();

  // Null for a token that is not there. Its time depends on the number of tokens and the
  // candidate's length, and on nothing else.
  [[nodiscard]] std::shared_ptr<const Caller> Find(const std::string& candidate) const;

  // One for each token.
  [[nodiscard]] std::vector<std::shared_ptr<const Caller>> callers() const;

 private:
  using Digest = std::array<unsigned char, 32>;
  struct Entry {
    Digest digest;
    std::shared_ptr<const Caller> caller;
  };

  static Digest DigestOf(const std::string& text);
  [[nodiscard]] absl::StatusOr<std::vector<Entry>> Parse(const std::string& text) const;

  const std::string path_;
  const Backend& backend_;
  mutable Mutex mutex_;
  std::vector<Entry> entries_ ABSL_GUARDED_BY(mutex_);
  std::optional<Digest> loaded_ ABSL_GUARDED_BY(mutex_);  // Of the file.
};

}  // namespace tenfold::server
