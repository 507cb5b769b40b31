// Messages between Tenfold and a reader process (see hdf5.h), over a stream socket. A message is
// its kind, its length and a body. Both ends are of one build, on one machine.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "tenfold/core/tensor/status.h"

namespace tenfold::format::hdf5 {

// The supervisor finds its socket here. Each descriptor that arrives on it gets a new reader.
inline constexpr int kSupervisorSocket = 3;

// The most memory that a reader may take.
inline constexpr int64_t kReaderMemoryBytes = int64_t{256} << 20;

// A reader asks for whole blocks of its file, of which only the last is shorter.
inline constexpr int64_t kBlockBytes = int64_t{32} << 10;
inline constexpr int64_t kMaxBlocksAtOnce = 256;
struct BlockRange {
  int64_t first = 0;
  int64_t count = 0;
};

enum class MessageKind : uint8_t {
  // To a reader.
  kRequest,  // A Request of hdf5_manifest.h, in MessagePack.
  kCompose,  // A Blueprint of hdf5_blueprint.h, in MessagePack.
  kBlocks,   // The bytes that kRead asked for.
  kResume,   // After kStalled.
  // From a reader, which then waits for a reply.
  kRead,     // A BlockRange.
  kStalled,  // It has computed for long without reading, which may be an endless loop.
  // From a reader, to end a request.
  kAnswer,  // In MessagePack.
  kError,   // A byte of absl::StatusCode, and the text.
  // From a reader, as it exits.
  kCrashed,
  kOutOfTime,
  kOutOfMemory,
};

struct Message {
  MessageKind kind;
  std::string body;
};

// Called whenever the socket's timeout passes or a signal comes. An error ends the wait.
using KeepWaiting = absl::FunctionRef<absl::Status()>;

// These give false or nothing if the other end has closed the socket, or is not making sense.
// Without a body they allocate nothing, so a signal handler may call them.
absl::StatusOr<bool> Send(int socket, MessageKind kind, std::string_view body,
                          KeepWaiting keep_waiting);
absl::StatusOr<std::optional<Message>> Receive(int socket, KeepWaiting keep_waiting);

}  // namespace tenfold::format::hdf5
