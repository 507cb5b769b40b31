// List. What it takes is known only as it is made.
#include <utility>

#include "server/methods/jobs.h"
#include "server/methods/piecewise_charge.h"
#include "server/methods/typed_handler.h"
#include "tenfold/proto/inspection.h"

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
  for (const SkippedObject& object : listing.skipped) {
    proto::Encode(object, *reply.add_skipped());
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
    return charge_.Trying([this] { return MakeReply(); },
                          [this] {
                            charge_.ShrinkTo(reply_bytes_);
                            return Reply(std::move(reply_));
                          });
  }

  absl::Status MakeReply() {
    const ListOptions options{.meter = charge_.meter(), .only_describes = true};
    TENFOLD_ASSIGN_OR_RETURN(const SourceListing listing,
                             scope_.caller.sources.List(spec_, "file", options));
    reply_bytes_ = ListReplyBytes(listing);
    TENFOLD_RETURN_IF_ERROR(charge_.Use(reply_bytes_));
    reply_ = EncodeListing(listing);
    return absl::OkStatus();
  }

  PiecewiseCharge charge_{scope_};
  SourceSpec spec_;
  v1::ListResponse reply_;
  int64_t reply_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Handler> MakeListHandler(CallScope& scope) {
  return std::make_unique<ListHandler>(scope);
}

}  // namespace tenfold::server
