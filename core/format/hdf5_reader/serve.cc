#include "tenfold/core/format/hdf5_reader/serve.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <set>

#include "tenfold/core/format/hdf5_channel.h"
#include "tenfold/core/format/hdf5_reader/answers.h"
#include "tenfold/core/format/hdf5_reader/compose.h"
#include "tenfold/core/format/hdf5_reader/limits.h"

namespace tenfold::format::hdf5 {
namespace {

constexpr int kIdleMilliseconds = 30'000;
constexpr size_t kMaxHeldBlocks = 32;

// A file's bytes, which Tenfold sends a few blocks at a time. If it cannot, it closes the socket.
class LentBytes {
 public:
  explicit LentBytes(int socket) : socket_(socket) { SetBytesRead(0); }

  void Read(int64_t offset, std::span<std::byte> out) {
    const int64_t last = (offset + std::ssize(out) - 1) / kBlockBytes;
    while (!out.empty()) {
      const int64_t block = offset / kBlockBytes;
      if (!held_.contains(block)) Fetch({block, std::min(last - block + 1, kMaxBlocksAtOnce)});
      const std::string_view rest = std::string_view(held_.at(block)).substr(offset % kBlockBytes);
      const size_t length = std::min(rest.size(), out.size());
      std::memcpy(out.data(), rest.data(), length);
      out = out.subspan(length);
      offset += static_cast<int64_t>(length);
    }
  }

 private:
  void Fetch(const BlockRange& range) {
    const ReadingBlocks reading;
    const std::string_view wanted(reinterpret_cast<const char*>(&range), sizeof(range));
    Send(socket_, MessageKind::kRead, wanted, absl::OkStatus).IgnoreError();
    const std::optional<Message> blocks = Receive(socket_, absl::OkStatus).value_or(std::nullopt);
    if (!blocks) _exit(0);
    if (held_.size() >= kMaxHeldBlocks) held_.clear();
    for (int64_t index = 0; index < range.count; ++index) {
      held_[range.first + index] = blocks->body.substr(index * kBlockBytes, kBlockBytes);
      seen_.insert(range.first + index);
    }
    SetBytesRead(std::ssize(seen_) * kBlockBytes);
  }

  int socket_;
  std::map<int64_t, std::string> held_;
  std::set<int64_t> seen_;
};

class Session {
 public:
  explicit Session(int socket) : socket_(socket) {}

  absl::StatusOr<std::string> Answer(const Request& request) {
    const TimedRequest timed;
    absl::StatusOr<std::string> answer = OpenAndAnswer(request);
    if (!IsTruncated()) return answer;
    return absl::DataLossError("the HDF5 file is truncated: it ends within its metadata");
  }

 private:
  absl::StatusOr<std::string> OpenAndAnswer(const Request& request) {
    if (!file_ || file_id_ != request.file) {
      file_.reset();
      const auto read = [bytes = LentBytes(socket_)](int64_t offset, auto out) mutable {
        bytes.Read(offset, out);
      };
      TENFOLD_ASSIGN_OR_RETURN(Id opened, OpenFileOf(request.file_bytes, read));
      file_.emplace(std::move(opened));
      file_id_ = request.file;
    }
    return file_->Answer(request);
  }

  int socket_;
  std::optional<OpenedFile> file_;
  uint64_t file_id_ = 0;
};

std::optional<Message> NextMessage(int socket) {
  pollfd incoming{socket, POLLIN, 0};
  if (poll(&incoming, 1, kIdleMilliseconds) != 1) return std::nullopt;
  return Receive(socket, absl::OkStatus).value_or(std::nullopt);
}

// Nothing if the message makes no sense.
std::optional<absl::StatusOr<std::string>> AnswerTo(const Message& message, Session& session) {
  if (message.kind == MessageKind::kCompose) {
    const std::optional<Blueprint> blueprint = Unpack<Blueprint>(message.body);
    return blueprint ? std::optional(Compose(*blueprint)) : std::nullopt;
  }
  const std::optional<Request> request = Unpack<Request>(message.body);
  return request ? std::optional(session.Answer(*request)) : std::nullopt;
}

}  // namespace

void Serve(int socket) {
  ImposeLimits(socket);
  Session session(socket);
  while (const std::optional<Message> message = NextMessage(socket)) {
    const auto outcome = AnswerTo(*message, session);
    if (!outcome) break;
    const absl::StatusOr<std::string>& answer = *outcome;
    if (answer.ok()) {
      Send(socket, MessageKind::kAnswer, *answer, absl::OkStatus).IgnoreError();
    } else {
      const absl::Status& error = answer.status();
      const std::string body = static_cast<char>(error.code()) + std::string(error.message());
      Send(socket, MessageKind::kError, body, absl::OkStatus).IgnoreError();
    }
    if (HasMetDamage() || HasGrown()) break;
  }
  _exit(0);  // Closing a damaged file might never end.
}

}  // namespace tenfold::format::hdf5
