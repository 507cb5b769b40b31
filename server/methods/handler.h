// What a method does with a call's messages, apart from sockets, threads and timers.
//
// A handler never blocks and never allocates much on its own say. It returns a Step that names the
// memory and the kind of thread that the work needs; its driver provides both and runs it. The
// driver makes one call into a handler, or its steps, at a time, and stops at the first error.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string_view>
#include <utility>

#include "server/methods/lane.h"
#include "server/methods/memory.h"
#include "server/methods/method.h"
#include "server/methods/resources.h"
#include "tenfold/proto/wire.h"

namespace tenfold::server {

struct Step {
  int64_t memory = 0;  // Added to the call's account first.
  Lane lane = Lane::kInline;
  // Returns the step that follows. A step with no function means that the message is dealt with.
  std::function<absl::StatusOr<Step>()> run;
};

// A handler's view of its call.
class CallScope {
 public:
  using Send = std::function<absl::Status(proto::Parcel reply)>;

  // The resources and the account must outlive it.
  CallScope(Resources& shared, Memory& account, std::function<absl::Status()> stop, Send sender)
      : resources(shared), memory(account), check_stop(std::move(stop)), send(std::move(sender)) {}

  // For work on `lane`. What the core reserves is added to the account, and to `reserved` if given.
  Context ContextFor(Lane lane, std::atomic<int64_t>* reserved = nullptr);
  [[nodiscard]] int ThreadsFor(Lane lane) const;

  // Runs a step whose memory was granted. The core only learns that memory was refused; here its
  // error becomes the budget's, which says why and whether to retry.
  absl::StatusOr<Step> Run(const Step& step);

  Resources& resources;
  Memory& memory;
  const std::function<absl::Status()> check_stop;
  const Send
      send;  // Called from within the handler and its steps. It does not wait for the caller.

  // The driver calls it last of all, if the caller did not get the replies.
  std::function<void()> undo;
  // For metrics and logs. Always one of the program's own constants, never a caller's text.
  std::string_view op = "none";
  std::string_view dtype = "none";

 private:
  std::mutex refusal_mutex_;
  absl::Status refusal_;
};

class Handler {
 public:
  virtual ~Handler() = default;

  virtual absl::StatusOr<Step> Receive(const proto::WireBytes& message) = 0;

  // The caller has sent its last message. The call ends when the steps from this one do.
  virtual absl::StatusOr<Step> Close() { return Step{}; }

  // For a method that stays open: the server is stopping. It may add a last reply.
  virtual absl::StatusOr<Step> Drain() { return Step{}; }
};

}  // namespace tenfold::server
