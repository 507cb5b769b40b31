// The input is a byte that picks a unary method, a byte for the size of gRPC's slices, and the
// request. A reduction's answer is compared with the oracle.
#include <array>

#include "tests/fuzz/call.h"
#include "tests/fuzz/fuzzer.h"

namespace tenfold {

bool Fuzz(std::string_view input) {
  constexpr std::array kMethods = {"Reduce",    "Jvp",     "Vjp",    "InferShapes", "Stat",
                                   "Delete",    "Batch",   "Read",   "List",        "Explain",
                                   "Summarize", "Compare", "Browse", "Describe"};
  if (input.size() < 2) return false;
  const std::string method = kMethods[static_cast<uint8_t>(input[0]) % kMethods.size()];
  const std::string_view message = input.substr(2);
  const auto replies = Call("/tenfold.v1.TenfoldService/" + method, {&message, 1},
                            1 + static_cast<uint8_t>(input[1]));
  if (!replies) return false;
  const bool may_stream =
      method == "Batch" || method == "Read" || method == "Summarize" || method == "Compare";
  Check(replies->size() == 1 || may_stream);
  if (method != "Reduce") return true;

  // Protobuf's own parser must accept whatever the server's did.
  v1::ReduceRequest request;
  Check(request.ParseFromString(std::string(message)));
  v1::ReduceResponse response;
  const proto::Payloads payloads = proto::SplitMessage(replies->front(), response).value();
  CheckOutcome(request, proto::DecodeOutcome(response, &payloads).value());
  return true;
}

}  // namespace tenfold
