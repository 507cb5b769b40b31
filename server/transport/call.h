// One gRPC call, of any method. It drives a Handler: it waits for memory before it reads and before
// each step, runs steps on the lane they ask for, and writes the replies.
//
// Unary methods go through it too, because only a stream's reactor can choose when to read.
// Thread-safe. A call owns itself until gRPC is done with it; a running step may outlive that.
#pragma once

#include <grpcpp/generic/async_generic_service.h>

#include <array>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <optional>

#include "server/admission/backend.h"
#include "server/admission/call_threads.h"
#include "server/admission/charge.h"
#include "server/admission/pace.h"
#include "server/methods/handler.h"
#include "server/telemetry/call_record.h"

namespace tenfold::server {

// How far the process's real memory is over the limit. Only callers whose messages are larger than
// they were charged for can put it there.
enum class Pressure : uint8_t { kNone, kHigh, kCritical };

// What calls use. It must outlive them.
struct CallServices {
  Backend& backend;
  ThreadPool quick;  // Apart from the engine's pool, so that short steps never queue behind loops.
  CallThreads bulk;
  std::atomic<bool> has_refused = false;  // A call was refused memory since the last tick.
  // Hashes of the peers whose last message with no size hint was small. They decide only where a
  // call waits, never what it is charged, so a wrong guess costs nothing but time.
  std::array<std::atomic<size_t>, 4096> small_peers = {};
};

class Call final : public grpc::ServerGenericBidiReactor,
                   public std::enable_shared_from_this<Call> {
 public:
  // Fills in `record`, which must outlive the call and has its caller. `promised` bounds the size
  // of its messages.
  Call(CallServices& services, grpc::GenericCallbackServerContext& context, CallRecord& record,
       const Method& method, std::optional<int64_t> promised);
  ~Call() override;

  // With an error, it only sends that.
  void Start(const absl::Status& verdict);

  // Counts `seconds` against the call's timers. Ends it if one has run out, or the server cannot
  // afford to go on with it.
  void Tick(double seconds, bool others_wait, Pressure pressure);

  void OnReadDone(bool ok) override;
  void OnWriteDone(bool ok) override;
  void OnCancel() override;
  void OnDone() override;

 private:
  enum class Phase : uint8_t { kQueued, kReceiving, kClosing, kWatching, kDraining };

  // Runs steps until there is none to run for now, unless another thread is doing so.
  void Continue() ABSL_LOCKS_EXCLUDED(mutex_);
  // `queued` is how long the step waited for its thread.
  void Run(Step step, Clock::duration queued = {}) ABSL_LOCKS_EXCLUDED(mutex_);

  absl::Status SendNow(const proto::Parcel& reply) ABSL_LOCKS_EXCLUDED(mutex_);
  void AwaitReader(int64_t most_bytes) ABSL_LOCKS_EXCLUDED(mutex_);
  int64_t UnsentBytes() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  void StartOperations() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AddUsageTrailer() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Fail(absl::Status status) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Accept() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Step FirstStep() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Step End() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool TakeMemory(int64_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void StopWaiting() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  CallServices& services_;
  grpc::GenericCallbackServerContext& context_;  // Valid until gRPC is done.
  CallRecord& record_;
  const Method& method_;
  const size_t peer_;     // Its hash, if only its history tells the size of its message; else 0.
  MemoryAccount memory_;  // Destroyed after all that it pays for.
  std::atomic<bool> stopped_ = false;

  // Only the thread that is running a step touches these.
  std::vector<grpc::ByteBuffer> replies_;
  CallScope scope_;
  std::unique_ptr<Handler> handler_;

  Mutex mutex_;
  std::shared_ptr<Call> self_ ABSL_GUARDED_BY(mutex_);  // Null once gRPC is done.
  ReadCharge charge_ ABSL_GUARDED_BY(mutex_);
  Pace pace_ ABSL_GUARDED_BY(mutex_);
  Phase phase_ ABSL_GUARDED_BY(mutex_) = Phase::kQueued;
  Step next_ ABSL_GUARDED_BY(mutex_);
  bool running_ ABSL_GUARDED_BY(mutex_) = false;
  std::optional<Clock::time_point> waiting_since_ ABSL_GUARDED_BY(mutex_);  // For memory.
  double waited_seconds_ ABSL_GUARDED_BY(mutex_) = 0;

  grpc::ByteBuffer incoming_ ABSL_GUARDED_BY(mutex_);
  std::deque<grpc::ByteBuffer> inbox_ ABSL_GUARDED_BY(mutex_);
  int64_t unhandled_bytes_ ABSL_GUARDED_BY(mutex_) = 0;  // Of the inbox and the message in hand.
  int64_t in_hand_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  bool reading_ ABSL_GUARDED_BY(mutex_) = false;
  bool input_ended_ ABSL_GUARDED_BY(mutex_) = false;

  std::deque<grpc::ByteBuffer> outbox_ ABSL_GUARDED_BY(mutex_);
  int64_t writing_bytes_ ABSL_GUARDED_BY(mutex_) = 0;  // Of its first, if that is being written.
  std::condition_variable outbox_shrank_;
  bool awaits_reader_ ABSL_GUARDED_BY(mutex_) = false;          // The running step does.
  std::optional<absl::Status> ending_ ABSL_GUARDED_BY(mutex_);  // Sent once the outbox is empty.
  bool finished_ ABSL_GUARDED_BY(mutex_) = false;
  bool delivered_ = false;
};

}  // namespace tenfold::server
