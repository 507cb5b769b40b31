// Runs the server's methods on the calling thread and a pool, with no socket and no limits.
//
// Requests and replies are the API's messages, whose `bytes` fields refer to Payloads as wire.h
// describes. Nothing is copied: a request's payloads are read in place until the call ends (only
// Put copies them), and each tensor or state in a reply is one whole payload, which owns its
// memory. A reply "in pieces" is therefore a message for each of them, the first with the header as
// well.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tenfold/proto/wire.h"

namespace tenfold::embedded {

struct Options {
  int threads = 0;                  // 0 is one for each CPU that the process may use.
  std::string data_root;            // If empty, any path opens, as does a URL.
  std::vector<std::string> mounts;  // Each is "NAME=LOCATION".
  // What one call may spend on blocks, states and decoded copies. Larger copies go to the system's
  // temporary directory. 0 is TENFOLD_WORKING_MEMORY, or else a quarter of the machine's memory.
  int64_t working_bytes = 0;
  // For cached chunks, states and results; 0 for none. By default it is TENFOLD_EMBEDDED_CACHE, or
  // else the lesser of 256 MiB and a sixteenth of the machine's memory.
  std::optional<int64_t> cache_bytes = std::nullopt;
};

// Any may be empty. The first two are called from the caller's thread and the pool's, several at
// once.
struct Hooks {
  // Polled about once a megabyte. An error ends the call and becomes its result.
  std::function<absl::Status()> check_stop;
  std::function<void(int64_t elements_done, int64_t elements)> on_progress;
  // With it, Compute's blocks leave as they are finished, so that a result need not fit in memory.
  // It is given them in order, on the caller's thread, and Finish gives those that come last.
  std::function<void(proto::Parcel reply)> on_reply;
};

using Replies = std::vector<proto::Parcel>;

// One call of any method. Each function does the work that its message allows before it returns.
// After an error, each returns that error. One thread at a time may use it.
class Call {
 public:
  Call(Call&&) noexcept;
  Call& operator=(Call&&) noexcept;
  ~Call();

  // A unary method takes one request.
  absl::Status Send(proto::Parcel request);
  absl::Status Send(std::string_view serialized_request, proto::Payloads payloads = {});

  absl::StatusOr<Replies> Finish();

 private:
  friend class Engine;
  struct Impl;
  explicit Call(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl_;
};

// Thread-safe. In a forked child it starts new threads, and keeps the stored tensors, which never
// expire. Calls and their replies may outlive it.
class Engine {
 public:
  // Starts no thread until a call needs one.
  static absl::StatusOr<std::unique_ptr<Engine>> Create(Options options = {});
  ~Engine();

  // For calls that start later, which begin with an empty cache. 0 is as in Options.
  void SetThreads(int threads);
  void SetWorkingBytes(int64_t bytes);
  void SetCacheBytes(int64_t bytes);

  void ClearCache();

  // `method` is a name such as "Reduce" or "Put".
  absl::StatusOr<Call> Start(std::string_view method, Hooks hooks = {});

  // Start, one Send and Finish.
  absl::StatusOr<Replies> Run(std::string_view method, proto::Parcel request, Hooks hooks = {});

 private:
  struct Impl;
  explicit Engine(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl_;
};

}  // namespace tenfold::embedded
