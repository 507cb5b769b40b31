#include "tests/bench/service/sources.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <future>
#include <vector>

#include "tenfold/core/io/file.h"

namespace tenfold::bench {
namespace {

class Repeating final : public ByteSource {
 public:
  Repeating(Tensor period, Tensor tail, int64_t size)
      : period_(std::move(period)), tail_(std::move(tail)), size_(size) {}

  [[nodiscard]] int64_t size() const override { return size_; }

  [[nodiscard]] const std::byte* InPlace(int64_t offset, int64_t length) const override {
    if (offset % kMiB + length > kMiB) return nullptr;
    if (offset >= size_ - kMiB) return &tail_.bytes()[offset % kMiB];
    return &period_.bytes()[offset % std::ssize(period_.bytes())];
  }

  absl::Status CopyTo(int64_t offset, std::span<std::byte> out) const override {
    while (!out.empty()) {
      const int64_t length = std::min<int64_t>(std::ssize(out), kMiB - offset % kMiB);
      std::copy_n(InPlace(offset, length), length, out.begin());
      out = out.subspan(length);
      offset += length;
    }
    return absl::OkStatus();
  }

 private:
  Tensor period_;
  Tensor tail_;
  int64_t size_;
};

int64_t Drain(const Descriptor& socket) {
  std::vector<std::byte> buffer(kMiB);
  int64_t total = 0;
  while (true) {
    const ssize_t count = recv(socket.get(), buffer.data(), buffer.size(), 0);
    if (count <= 0) return total;
    total += count;
  }
}

}  // namespace

SharedBytes RepeatingSource(Tensor period, Tensor tail, int64_t size) {
  return std::make_shared<Repeating>(std::move(period), std::move(tail), size);
}

absl::Status CopyOverTcp(const ByteSource& source) {
  const Descriptor listener(socket(AF_INET, SOCK_STREAM, 0));
  const Descriptor sender(socket(AF_INET, SOCK_STREAM, 0));
  sockaddr_in loopback{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* address = reinterpret_cast<sockaddr*>(&loopback);
  socklen_t length = sizeof loopback;
  if (bind(listener.get(), address, length) != 0 || listen(listener.get(), 1) != 0 ||
      getsockname(listener.get(), address, &length) != 0 ||
      connect(sender.get(), address, length) != 0) {
    return FileError(errno, "cannot connect over loopback");
  }
  const Descriptor receiver(accept(listener.get(), nullptr, nullptr));
  std::future<int64_t> received = std::async(std::launch::async, Drain, std::cref(receiver));
  for (int64_t offset = 0; offset < source.size(); offset += kMiB) {
    if (send(sender.get(), source.InPlace(offset, kMiB), kMiB, MSG_NOSIGNAL) != kMiB) break;
  }
  shutdown(sender.get(), SHUT_WR);
  return received.get() == source.size() ? absl::OkStatus()
                                         : absl::DataLossError("the copy was short");
}

}  // namespace tenfold::bench
