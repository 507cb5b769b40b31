// One gRPC call, of any method. It drives a Handler: it waits for memory before each read and each
// step, runs steps on the lane they ask for, writes the replies and keeps the timers.
//
// Unary methods go through it too, because only a stream's reactor can choose when to read.
// Thread-safe. A call owns itself until gRPC is done with it; a running step may outlive that.
#pragma once

#include <grpcpp/generic/async_generic_service.h>

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "server/admission/backend.h"
#include "server/admission/charge.h"
#include "server/admission/workers.h"
#include "server/methods/handler.h"
#include "server/telemetry/call_record.h"

namespace tenfold::server {

// How far the process's real memory is over the limit. Only callers whose messages are larger than
// they were charged for can put it there.
enum class Pressure : uint8_t { kNone, kHigh, kCritical };

// What calls use. It must outlive them.
struct CallServices {
  Backend& backend;
  Workers& quick;
  Workers& bulk;
  PeerHistory peers;
};

class Call final : public grpc::ServerGenericBidiReactor,
                   public std::enable_shared_from_this<Call> {
 public:
  // Fills in `record`, which must outlive the call.
  Call(CallServices& services, grpc::GenericCallbackServerContext& context, CallRecord& record);
  ~Call() override;

  // Exactly one of these comes first.
  void Start(const Method& method, std::optional<int64_t> promised_message_bytes);
  void Refuse(absl::Status status);

  // Ends the call if one of its timers has run out, or the server cannot afford to go on with it.
  void Tick(Clock::time_point now, Pressure pressure);

  void OnReadDone(bool ok) override;
  void OnWriteDone(bool ok) override;
  void OnCancel() override;
  void OnDone() override;

 private:
  using Lock = std::unique_lock<std::mutex>;
  enum class Phase : uint8_t { kReceiving, kClosing, kWatching, kDraining };

  // These need the lock. Those that take it by value release it.
  void Admitted();
  absl::Status Accept(grpc::ByteBuffer& message);
  void Fail(absl::Status status);
  [[nodiscard]] absl::Status Cancellation() const;
  void StartOperations();
  void Continue(Lock lock);
  std::optional<Step> NextStep();
  void Pause(Lock lock);

  // One thread at a time is in these, without the lock.
  void Process(absl::StatusOr<Step> step);
  bool AwaitMemory(Step& step);
  absl::StatusOr<Step> Run(const Step& step);

  CallServices& services_;
  const Limits& limits_;
  grpc::GenericCallbackServerContext& context_;  // Valid until `done_`.
  CallRecord& record_;
  MemoryAccount memory_;                   // Destroyed after all that it pays for.
  std::vector<grpc::ByteBuffer> replies_;  // Of the message in hand.
  CallScope scope_;
  std::unique_ptr<Handler> handler_;
  const Method* method_ = nullptr;
  std::atomic<bool> stopped_ = false;

  std::mutex mutex_;
  std::shared_ptr<Call> self_;
  std::optional<ReadCharge> charge_;
  size_t peer_ = 0;
  std::optional<Clock::time_point> waiting_since_;  // For memory.
  bool admitted_ = false;

  grpc::ByteBuffer incoming_;
  std::optional<Clock::time_point> reading_since_;
  Clock::duration upload_credit_ = {};  // How much longer the server will wait for the caller.
  bool input_ended_ = false;
  std::deque<grpc::ByteBuffer> inbox_;
  int64_t unhandled_bytes_ = 0;  // Of the inbox and the message in hand.
  int64_t in_hand_bytes_ = 0;

  bool processing_ = false;
  Phase phase_ = Phase::kReceiving;

  std::deque<grpc::ByteBuffer> outbox_;  // The first is being written, if any is.
  std::optional<Clock::time_point> writing_since_;
  std::optional<absl::Status> ending_;  // Sent once the outbox is empty.
  bool finished_ = false;
  bool done_ = false;
  bool undelivered_ = false;
};

}  // namespace tenfold::server
