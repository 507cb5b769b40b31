// Drives one of the server's handlers as a call would, without a socket.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "tenfold/proto/result.h"
#include "tenfold/proto/rpc/buffer.h"

namespace tenfold {

// Each message arrives in slices of `slice_bytes`. Returns the replies, or nothing if the call
// fails. It checks that errors are the caller's, and that the call gives all its memory back.
std::optional<std::vector<grpc::ByteBuffer>> Call(std::string_view path,
                                                  std::span<const std::string_view> messages,
                                                  size_t slice_bytes);

// Compares what the server answered with the oracle, if `request` holds its tensor.
void CheckOutcome(const v1::ReduceRequest& request, const proto::Outcome& outcome);

}  // namespace tenfold
