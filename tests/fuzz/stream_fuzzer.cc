// The input is a byte that picks a streaming method, a byte for the size of gRPC's slices, and the
// messages, each after its length in two bytes. A reduction's answer is compared with the oracle.
#include <algorithm>
#include <array>
#include <utility>

#include "tests/fuzz/call.h"
#include "tests/fuzz/fuzzer.h"

namespace tenfold {
namespace {

std::vector<std::string_view> SplitMessages(std::string_view input) {
  std::vector<std::string_view> messages;
  while (input.size() >= 2) {
    messages.push_back(
        input.substr(2, static_cast<uint8_t>(input[0]) + 256 * static_cast<uint8_t>(input[1])));
    input.remove_prefix(2 + messages.back().size());
  }
  return messages;
}

void CheckReduction(const std::vector<std::string_view>& messages, const proto::Outcome& outcome) {
  v1::ReduceStreamRequest::Header header;
  std::string data;
  std::string mask;
  for (const std::string_view bytes : messages) {
    v1::ReduceStreamRequest message;
    Check(message.ParseFromString(std::string(bytes)));
    if (message.has_header()) header = message.header();
    data += message.data();
    mask += message.mask_data();
  }
  Check(!header.has_buffer_bytes() || header.buffer_bytes() == std::ssize(data));
  v1::ReduceRequest& request = *header.mutable_request();
  request.mutable_tensor()->set_data(data);
  if (header.mask_is_streamed()) {
    if (!request.views().empty()) return;  // They apply to a streamed mask, but not to a request's.
    v1::Tensor& tensor = *request.mutable_mask_operand()->mutable_tensor() = request.tensor();
    tensor.set_dtype(v1::DTYPE_BOOL);
    tensor.set_data(mask);
  }
  CheckOutcome(request, outcome);
}

}  // namespace

bool Fuzz(std::string_view input) {
  constexpr std::array kMethods = {"ReduceStream", "Merge", "Put", "Compute", "Save"};
  if (input.size() < 2) return false;
  const std::string method = kMethods[static_cast<uint8_t>(input[0]) % kMethods.size()];
  const std::vector<std::string_view> messages = SplitMessages(input.substr(2));
  const auto replies =
      Call("/tenfold.v1.TenfoldService/" + method, messages, 1 + static_cast<uint8_t>(input[1]));
  if (!replies) return false;
  if (method != "ReduceStream" && method != "Merge") return true;

  proto::PieceReader reader;
  for (const grpc::ByteBuffer& reply : *replies) Check(reader.Add(proto::FromBuffer(reply)).ok());
  const proto::Outcome outcome = std::move(reader).Finish().value();
  if (method == "ReduceStream") CheckReduction(messages, outcome);
  return true;
}

}  // namespace tenfold
