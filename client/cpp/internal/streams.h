// What the streaming calls share: sending a tensor in pieces, and putting a reply together.
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <utility>

#include "client/cpp/internal/packer.h"
#include "tenfold/proto/result.h"

namespace tenfold::client_internal {

inline int64_t ElementsPerPiece(int64_t element_bytes, int64_t limit) {
  return std::max<int64_t>(1, std::min(proto::kPieceBytes, limit - kFramingBytes) / element_bytes);
}

inline void ReportProgress(const Call& call, int64_t sent, int64_t total) {
  if (call.options().progress) call.options().progress(sent, total);
}

inline void ReportWork(const Call& call, const v1::Progress& progress) {
  if (call.options().work_progress)
    call.options().work_progress(progress.done(), progress.elements());
}

// The messages that carry a Packer's attachments. Compute and Save encode them alike.
class AttachmentMessages {
 public:
  AttachmentMessages(const Packer& packer, int64_t limit)
      : unsent_(packer.attachments()), limit_(limit) {}

  [[nodiscard]] bool done() const { return unsent_.empty(); }
  [[nodiscard]] int64_t max_bytes() const {
    return done() ? 0 : ElementsPerPiece(1, limit_) + kFramingBytes;
  }

  absl::StatusOr<proto::Parcel> Next(const Loan& loan) {
    const auto& [handle, payload] = unsent_.front();
    auto message = std::make_unique<v1::ReduceStreamRequest>();
    proto::Payloads payloads;
    if (!sent_) {
      v1::ReduceStreamRequest::Attachment& attachment = *message->mutable_attachment();
      attachment.set_handle(handle);
      *attachment.mutable_tensor() = EncodeLayout(payload);
      attachment.set_buffer_bytes(payload.byte_count());
      sent_ = 0;
    } else {
      const int64_t count = std::min(ElementsPerPiece(SizeOf(payload.layout().dtype), limit_),
                                     payload.element_count() - *sent_);
      TENFOLD_ASSIGN_OR_RETURN(SharedBytes bytes, loan.Lend(payload, *sent_, count));
      message->set_data(payloads.Add(std::move(bytes)));
      *sent_ += count;
    }
    if (sent_ == payload.element_count()) {
      unsent_ = unsent_.subspan(1);
      sent_.reset();
    }
    return proto::Parcel{std::move(message), std::move(payloads)};
  }

 private:
  std::span<const Packer::Attachment> unsent_;
  int64_t limit_;
  std::optional<int64_t> sent_;  // Elements of the first, once it has been announced.
};

// The attachments of `packer`, a first message that it has filled, then the data in pieces with the
// matching pieces of a mask. Either of those may be null.
template <typename Request>
struct Upload {
  const Request& first;
  const Packer& packer;
  int64_t first_bytes = 0;
  const Payload* data = nullptr;
  const Payload* mask = nullptr;
  int64_t limit = 0;

  // One attempt.
  [[nodiscard]] absl::Status Send(const Call& call, const Method& method,
                                  const Replies& replies) const {
    const int64_t count = data != nullptr ? data->element_count() : 0;
    const int64_t element_bytes =
        (data != nullptr ? SizeOf(data->layout().dtype) : 1) + (mask != nullptr ? 1 : 0);
    const int64_t step = ElementsPerPiece(element_bytes, limit);
    const Loan loan;
    AttachmentMessages attachments(packer, limit);
    bool started = false;
    int64_t sent = 0;
    const auto next = [&]() -> absl::StatusOr<proto::Parcel> {
      if (!attachments.done()) return attachments.Next(loan);
      if (!std::exchange(started, true))
        return proto::Parcel{std::make_unique<Request>(first), packer.payloads()};
      if (sent > 0) ReportProgress(call, sent * element_bytes, count * element_bytes);
      if (sent == count) return proto::Parcel();
      const int64_t start = std::exchange(sent, std::min(sent + step, count));
      return Piece(loan, start, sent - start);
    };
    const int64_t piece_bytes = std::min(step, count) * element_bytes + kFramingBytes;
    const int64_t max_bytes = std::max({first_bytes, piece_bytes, attachments.max_bytes()});
    return call.link().Stream(call, method, {next, max_bytes}, replies);
  }

  [[nodiscard]] absl::StatusOr<proto::Parcel> Piece(const Loan& loan, int64_t start,
                                                    int64_t count) const {
    auto piece = std::make_unique<Request>();
    proto::Payloads payloads;
    if constexpr (requires { piece->data(); }) {
      TENFOLD_ASSIGN_OR_RETURN(SharedBytes bytes, loan.Lend(*data, start, count));
      piece->set_data(payloads.Add(std::move(bytes)));
    }
    if constexpr (requires { piece->mask_data(); }) {
      if (mask != nullptr) {
        TENFOLD_ASSIGN_OR_RETURN(SharedBytes bytes, loan.Lend(*mask, start, count));
        piece->set_mask_data(payloads.Add(std::move(bytes)));
      }
    }
    return proto::Parcel{std::move(piece), std::move(payloads)};
  }
};

// Retries `exchange`, a stream whose reply comes in pieces, and puts that together.
inline absl::StatusOr<proto::Outcome> ReadPieces(
    const Call& call, absl::FunctionRef<absl::Status(const Replies&)> exchange) {
  proto::PieceReader reader;
  const auto add = [&](const proto::Parcel& reply) {
    const auto& piece = static_cast<const v1::ReduceStreamResponse&>(*reply.message);
    if (!piece.has_progress()) return reader.Add(piece, reply.payloads);
    ReportWork(call, piece.progress());
    return absl::OkStatus();
  };
  TENFOLD_RETURN_IF_ERROR(call.Retrying([&] {
    reader = {};
    return exchange({v1::ReduceStreamResponse::default_instance(), add});
  }));
  return std::move(reader).Finish();
}

}  // namespace tenfold::client_internal
