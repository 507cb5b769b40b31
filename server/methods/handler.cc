#include "server/methods/handler.h"

#include <algorithm>

#include "tenfold/core/tensor/wait_scope.h"

namespace tenfold::server {
namespace {

constexpr int64_t kInlineMetadataBytes = 2 * kKiB;
constexpr int64_t kParsedExpansion = 64;  // Empty submessages come nearest.
constexpr int64_t kDecodedExpansion = 8;  // A typed list of one-byte integers.

}  // namespace

Context CallScope::ContextFor(Lane lane, std::atomic<int64_t>* reserved) {
  const auto reserve = [this, reserved](int64_t bytes) {
    if (absl::Status status = memory.GrowNow(bytes); !status.ok()) {
      const std::lock_guard lock(refusal_mutex_);
      refusal_ = std::move(status);
      return false;
    }
    if (reserved != nullptr) *reserved += bytes;
    return true;
  };
  Context context{lane == Lane::kBulk ? &resources.pool : nullptr, std::ref(check_stop), reserve};
  // The size of blocks shows in the last bits of inexact ops, so it must not follow the threads.
  const MethodLimits& limits = caller.limits;
  context.block_bytes = std::min(context.block_bytes, limits.memory_bytes / 32);
  context.memory_bytes = limits.working_bytes;
  context.spill_directory = limits.spill_directory;
  if (on_progress) {
    context.on_progress = [this](int64_t read) {
      on_progress(std::min(elements_done_ += read, elements), elements);
    };
  }
  return context;
}

absl::StatusOr<Step> CallScope::Run(const Step& step) {
  TENFOLD_RETURN_IF_ERROR(check_stop());
  const WaitScope waits(check_stop);
  const StorageMeter::Scope metering(storage_.get(), /*computes=*/false);
  const Clock::time_point start = storage_ != nullptr ? Clock::now() : Clock::time_point();
  absl::StatusOr<Step> next = step.run();
  if (storage_ != nullptr) busy_ += Clock::now() - start;
  if (!next.ok()) return Explain(next.status());
  return next;
}

Work CallScope::work() const {
  if (storage_ == nullptr) return {};
  StorageUse storage = storage_->use();
  return {std::max<Clock::duration>(busy_ - storage.waited, {}), std::move(storage)};
}

absl::Status CallScope::Explain(const absl::Status& status) {
  const std::lock_guard lock(refusal_mutex_);
  if (!absl::IsResourceExhausted(status) || refusal_.ok()) return status;
  return std::exchange(refusal_, absl::OkStatus());
}

void CallScope::Label(std::span<const Op> ops, DType input) {
  if (!ops.empty()) op = ops.size() == 1 ? NameOf(ops[0]) : "multiple";
  dtype = NameOf(input);
}

absl::StatusOr<proto::Parcel> Handler::Parse(const proto::WireBytes& message, int64_t limit) const {
  proto::Parcel request{std::unique_ptr<google::protobuf::Message>(prototype_.New())};
  TENFOLD_ASSIGN_OR_RETURN(request.payloads,
                           proto::SplitMessage(message, *request.message, {limit, true}));
  return request;
}

// Nearly every message has little metadata and is parsed at once. One that has more is parsed in a
// step, because protobuf's objects can take many times the room of their encoding.
absl::StatusOr<Step> Handler::Receive(const proto::WireBytes& message) {
  message_bytes_ = message.size();
  const int64_t limit = scope_.resources.limits.max_metadata_bytes;
  absl::StatusOr<proto::Parcel> small = Parse(message, std::min(limit, kInlineMetadataBytes));
  if (small.ok()) return Accept(*std::move(small));
  if (!absl::IsResourceExhausted(small.status())) return small.status();

  const int64_t bytes = std::min(limit, message_bytes_);
  return Step{bytes * kParsedExpansion, LaneFor(bytes * 8), [=, this]() -> absl::StatusOr<Step> {
                TENFOLD_ASSIGN_OR_RETURN(proto::Parcel request, Parse(message, limit));
                int64_t metadata = message_bytes_;
                for (const SharedBytes& payload : request.payloads.all())
                  metadata -= payload->size();
                scope_.memory.Release((bytes - metadata) * kParsedExpansion);
                parsed_bytes_ = metadata * (kParsedExpansion - kDecodedExpansion);
                return Accept(std::move(request));
              }};
}

absl::StatusOr<Step> Handler::Accept(proto::Parcel request) {
  const WaitScope waits(scope_.check_stop);
  request_ = std::move(request);
  return Holding(HandleParcel(request_));
}

absl::StatusOr<Step> Handler::Holding(absl::StatusOr<Step> step) {
  if (step.ok() && step->run) {
    step->run = [this, run = std::move(step->run)] { return Holding(run()); };
  } else {
    request_ = {};
    if (parsed_bytes_ > 0) scope_.memory.Release(std::exchange(parsed_bytes_, 0));
  }
  return step;
}

}  // namespace tenfold::server
