// A reduction's reply to and from its messages, whole or in pieces. The functions are thread-safe.
// For `payloads`, see tensor.h.
#pragma once

#include <deque>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "tenfold/core/plan/result.h"
#include "tenfold/proto/wire.h"
#include "tenfold/v1/tenfold.pb.h"

namespace tenfold::proto {

// A final result, or a serialized partial state.
using Outcome = std::variant<Result, std::string>;

// The most data in one piece. Clients refuse messages over 4 MiB unless told otherwise.
inline constexpr int64_t kPieceBytes = int64_t{1} << 20;

v1::ReduceResponse EncodeOutcome(Outcome outcome, Payloads* payloads);
v1::ReduceResponse EncodeTypedResult(const Result& result);
absl::StatusOr<Outcome> DecodeOutcome(const v1::ReduceResponse& response, const Payloads* payloads);

// The messages of a ReduceStream, Merge or Read reply. Those have the same wire format, so each of
// these is a ReduceStreamResponse. They share the outcome's memory.
std::vector<Parcel> EncodePieces(Outcome outcome, int64_t piece_bytes = kPieceBytes);

// Puts those messages together again. One thread at a time may use it.
class PieceReader {
 public:
  absl::Status Add(const WireBytes& message);
  absl::Status Add(const v1::ReduceStreamResponse& piece, const Payloads& payloads);

  // Call it once the stream has ended with OK. Fails if bytes are missing.
  absl::StatusOr<Outcome> Finish() &&;

 private:
  absl::Status Start(const v1::ReduceResponse& header);

  std::optional<Outcome> outcome_;
  std::deque<std::span<std::byte>> unfilled_;
};

}  // namespace tenfold::proto
