// The input is partial states end to end, each starting at its magic number and without its
// checksum, which is supplied here so that mutations reach the code behind it.
#include <zlib.h>

#include <optional>
#include <string>
#include <utility>

#include "tenfold/core/engine/partial.h"
#include "tenfold/core/engine/partial_format.h"
#include "tests/fuzz/fuzzer.h"
#include "tests/reference/oracle.h"

namespace tenfold {
namespace {

std::string WithChecksum(std::string_view body) {
  const uint32_t checksum = crc32_z(0, reinterpret_cast<const Bytef*>(body.data()), body.size());
  return std::string(body).append(reinterpret_cast<const char*>(&checksum), sizeof(checksum));
}

// Whatever was accepted can be written, and means the same when it is read again.
void CheckRoundTrip(const Partial& partial) {
  const absl::StatusOr<Partial> again = Partial::Parse(partial.Serialize(), {});
  Check(again.ok(), again.status().ToString());
  Check(again->plan() == partial.plan());
  CheckNone(reference::BitDifference(partial.Finish(), again->Finish()));
}

}  // namespace

bool Fuzz(std::string_view input) {
  // A state's memory is in proportion to its size, but for the room that k or bins ask for.
  int64_t allowance = 2'000 * std::ssize(input) + (16 << 20);
  bool asks_for_room = false;
  const Context context{.reserve_memory = [&](int64_t bytes) {
    allowance -= bytes;
    Check(bytes >= 0 && (allowance >= 0 || asks_for_room));
    return allowance >= 0;
  }};
  std::optional<Partial> merged;
  while (!input.empty()) {
    const std::string_view body = input.substr(0, input.find("TFPS", 1));
    input.remove_prefix(body.size());
    const std::string state = WithChecksum(body);
    if (const auto read = engine::ReadPartial(state); read.ok()) {
      asks_for_room |= read->header.spec.top || read->header.spec.bins;
    }
    absl::StatusOr<Partial> partial = Partial::Parse(state, context);
    if (!partial.ok()) return false;
    CheckRoundTrip(*partial);
    if (!merged) {
      merged = *std::move(partial);
      continue;
    }
    if (!merged->Merge(*partial).ok()) return false;
  }
  return merged && merged->Finish().ok();
}

}  // namespace tenfold
