// List. What it takes is known only as it is made, so it is charged piece by piece. If the server
// has no room for a piece, the call lets go of the rest, waits in line, and starts again.
#include <algorithm>
#include <optional>
#include <utility>

#include "server/methods/jobs.h"
#include "server/methods/typed_handler.h"
#include "tenfold/core/tensor/mutex.h"
#include "tenfold/core/tensor/retry.h"

namespace tenfold::server {
namespace {

// What the reply takes as a message and then encoded.
int64_t ListReplyBytes(const SourceListing& listing) {
  constexpr int64_t kBytesPerEntry = 640;
  int64_t text = std::ssize(listing.attrs_json);
  for (const std::string& path : listing.paths) text += std::ssize(path) + 32;
  for (const auto& [name, type] : listing.skipped) text += std::ssize(name + type) + 64;
  for (const auto& [name, opened] : listing.entries) {
    text += std::ssize(name) + std::ssize(opened.status().message());
    if (!opened.ok()) continue;
    text += std::ssize(opened->attrs_json);
    for (const std::string& dim : opened->dims) text += std::ssize(dim) + 32;
  }
  return 3 * text + kBytesPerEntry * std::ssize(listing.entries);
}

v1::ListResponse EncodeListing(const SourceListing& listing) {
  v1::ListResponse reply;
  reply.set_attrs_json(listing.attrs_json);
  for (const std::string& path : listing.paths) reply.add_paths(path);
  for (const auto& [name, type] : listing.skipped) {
    v1::ListResponse::Skipped& skipped = *reply.add_skipped();
    skipped.set_name(name);
    skipped.set_type(type);
  }
  for (const auto& [name, opened] : listing.entries) {
    v1::ListResponse::Entry& entry = *reply.add_entries();
    entry.set_name(name);
    if (opened.ok()) {
      *entry.mutable_stat() = EncodeStat(*opened);
    } else {
      entry.set_refusal(CauseOf(opened.status()));
    }
  }
  return reply;
}

class ListHandler final : public TypedHandler<v1::ListRequest> {
 public:
  using TypedHandler::TypedHandler;

 private:
  absl::StatusOr<Step> Handle(const v1::ListRequest& request,
                              const proto::Payloads& /*payloads*/) override {
    TENFOLD_ASSIGN_OR_RETURN(spec_, DecodeFile(request.file(), "file"));
    return Step{0, Lane::kBulk, [this] { return Try(); }};
  }

  absl::StatusOr<Step> Try() {
    v1::ListResponse reply;
    const absl::StatusOr<int64_t> reply_bytes = MakeReply(reply);
    const std::optional<int64_t> needed = ShrinkTo(reply_bytes.value_or(0));
    if (reply_bytes.ok()) return Reply(std::move(reply));
    if (!needed || !RetryDelayOf(reply_bytes.status())) return reply_bytes.status();
    // More pieces are likely to follow the one that was refused.
    const int64_t asked =
        std::max(*needed, std::min(2 * *needed, scope_.caller.limits.max_call_bytes / 2));
    const Lock lock(mutex_);
    held_ = asked;
    return Step{asked, Lane::kBulk, [this] { return Try(); }};
  }

  // Gives what the reply takes.
  absl::StatusOr<int64_t> MakeReply(v1::ListResponse& reply) {
    ListOptions options{.only_describes = true};
    if (!scope_.resources.limits.in_process) {
      options.meter = [this](int64_t bytes) { return Use(bytes); };
    }
    TENFOLD_ASSIGN_OR_RETURN(const SourceListing listing,
                             scope_.caller.sources.List(spec_, "file", options));
    const int64_t reply_bytes = ListReplyBytes(listing);
    TENFOLD_RETURN_IF_ERROR(Use(reply_bytes));
    reply = EncodeListing(listing);
    return reply_bytes;
  }

  // Ends a try. If memory was refused during it, gives how much that would have made in all.
  std::optional<int64_t> ShrinkTo(int64_t bytes) {
    const Lock lock(mutex_);
    scope_.memory.Release(held_ - bytes);
    held_ = used_ = bytes;
    return std::exchange(refused_, std::nullopt);
  }

  absl::Status Use(int64_t bytes) {
    const Lock lock(mutex_);
    const int64_t wanted = used_ + bytes;
    if (wanted > held_) {
      if (absl::Status status = scope_.memory.GrowNow(wanted - held_); !status.ok()) {
        refused_ = wanted;
        return status;
      }
      held_ = wanted;
    }
    used_ = wanted;
    return absl::OkStatus();
  }

  SourceSpec spec_;
  Mutex mutex_;
  int64_t held_ ABSL_GUARDED_BY(mutex_) = 0;  // In the call's account.
  int64_t used_ ABSL_GUARDED_BY(mutex_) = 0;  // Of that.
  std::optional<int64_t> refused_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

std::unique_ptr<Handler> MakeListHandler(CallScope& scope) {
  return std::make_unique<ListHandler>(scope);
}

}  // namespace tenfold::server
