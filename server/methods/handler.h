// What a method does with a call's messages, apart from sockets, threads and timers.
//
// A handler never blocks and never allocates much on its own say. It returns a Step that names the
// memory and the kind of thread that the work needs; its driver provides both and runs it. The
// driver makes one call into a handler, or its steps, at a time, and stops at the first error.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <string_view>
#include <utility>

#include "server/methods/lane.h"
#include "server/methods/memory.h"
#include "server/methods/method.h"
#include "server/methods/resources.h"
#include "tenfold/core/tensor/storage_meter.h"
#include "tenfold/proto/wire.h"

namespace tenfold::server {

struct Step {
  int64_t memory = 0;  // Added to the call's account first.
  Lane lane = Lane::kInline;
  // Returns the step that follows. A step with no function means that the message is dealt with.
  std::function<absl::StatusOr<Step>()> run;
};

// What the last step returns.
inline absl::StatusOr<Step> Done(absl::Status status) {
  if (!status.ok()) return status;
  return Step{};
}

// Where the time of a call's steps went, and what they read.
struct Work {
  Clock::duration compute = {};  // All but the waits for storage.
  StorageUse storage;
};

// A handler's view of its call.
class CallScope {
 public:
  using Send = std::function<absl::Status(proto::Parcel reply)>;

  // The resources, the account and the caller must outlive it. With no caller, it is anyone.
  CallScope(Resources& shared, Memory& account, std::function<absl::Status()> stop, Send sender,
            const Caller* who = nullptr)
      : resources(shared),
        caller(who != nullptr ? *who : *shared.anyone),
        memory(account),
        check_stop(std::move(stop)),
        send(std::move(sender)) {}

  // For work on `lane`. What the core reserves is added to the account, and to `reserved` if given.
  Context ContextFor(Lane lane, std::atomic<int64_t>* reserved = nullptr);

  // Runs a step whose memory was granted, and explains its error.
  absl::StatusOr<Step> Run(const Step& step);
  // The core only learns that memory was refused. This turns its error into the budget's, which
  // says why and whether to retry.
  absl::Status Explain(const absl::Status& status);

  // Sets `op` and `dtype`.
  void Label(std::span<const Op> ops, DType input);

  // Of the steps so far, none of which may be running. In process, nothing is measured.
  [[nodiscard]] Work work() const;

  Resources& resources;
  const Caller& caller;
  Memory& memory;
  const std::function<absl::Status()> check_stop;
  const Send
      send;  // Called from within the handler and its steps. It does not wait for the caller.

  // May be empty. It sends a message ahead of the replies, from any thread, or drops it if the
  // caller has yet to read another.
  std::function<void(const google::protobuf::Message&)> send_notice;
  // May be empty. It is `send` for replies that must leave while a step runs, from any thread.
  Send send_now;
  // With `send_now`: waits until the caller has read all but so many bytes, or the call has ended.
  std::function<void(int64_t bytes)> await_reader;
  // May be empty. A method adds to `elements` what it is about to read.
  std::function<void(int64_t done, int64_t elements)> on_progress;
  int64_t elements = 0;

  // The driver calls it last of all, if the caller did not get the replies.
  std::function<void()> undo;
  // For metrics and logs. Always one of the program's own constants, never a caller's text.
  std::string_view op = "none";
  std::string_view dtype = "none";

 private:
  const std::shared_ptr<StorageMeter> storage_ =
      resources.limits.in_process ? nullptr : std::make_shared<StorageMeter>();
  Clock::duration busy_ = {};
  std::atomic<int64_t> elements_done_ = 0;
  std::mutex refusal_mutex_;
  absl::Status refusal_;
};

class Handler {
 public:
  Handler(CallScope& scope, const google::protobuf::Message& prototype)
      : scope_(scope), prototype_(prototype) {}
  virtual ~Handler() = default;

  // An empty request.
  [[nodiscard]] const google::protobuf::Message& prototype() const { return prototype_; }

  // A request as it was sent, or one that is parsed already and has the prototype's type.
  absl::StatusOr<Step> Receive(const proto::WireBytes& message);
  absl::StatusOr<Step> Accept(proto::Parcel request);

  // The caller has sent its last message. The call ends when the steps from this one do.
  virtual absl::StatusOr<Step> Close() { return Step{}; }

  // For a method that stays open: the server is stopping. It may add a last reply.
  virtual absl::StatusOr<Step> Drain() { return Step{}; }

 protected:
  virtual absl::StatusOr<Step> HandleParcel(const proto::Parcel& request) = 0;

  CallScope& scope_;
  int64_t message_bytes_ = 0;  // Of the latest message, if it was encoded.

 private:
  [[nodiscard]] absl::StatusOr<proto::Parcel> Parse(const proto::WireBytes& message,
                                                    int64_t limit) const;
  // Gives `step`, and lets the request go after the last step that follows from it.
  absl::StatusOr<Step> Holding(absl::StatusOr<Step> step);

  const google::protobuf::Message& prototype_;
  proto::Parcel request_;
  int64_t parsed_bytes_ = 0;  // What the account holds for it.
};

}  // namespace tenfold::server
