// An HTTP server on a loopback port of its own, whose answers a test chooses. Thread-safe.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tenfold/core/io/file.h"

namespace tenfold {

struct MockRequest {
  [[nodiscard]] std::string Between(const std::string& start, const char* end) const {
    const size_t at = text.find(start);
    if (at == std::string::npos) return "";
    return text.substr(at + start.size(), text.find(end, at + start.size()) - at - start.size());
  }
  [[nodiscard]] std::string target() const { return Between("GET ", " "); }
  [[nodiscard]] std::string Header(const std::string& name) const {
    return Between("\n" + name + ": ", "\r");
  }

  std::string text;
  size_t number = 0;  // How many came before it.
};

inline std::string Reply(int status, const std::string& body = "",
                         const std::string& headers = "") {
  return absl::StrCat("HTTP/1.1 ", status,
                      " X\r\nConnection: close\r\nContent-Length: ", body.size(), "\r\n", headers,
                      "\r\n", body);
}

// What a sound server answers for an object.
inline std::string Serve(const MockRequest& request, const std::string& object,
                         const std::string& tag = "\"1\"") {
  const std::string wanted = request.Header("If-Match");
  if (!wanted.empty() && wanted != tag) return Reply(412);
  const std::string range = request.Between("Range: bytes=", "\r");
  if (range.empty()) return Reply(200, object, "ETag: " + tag + "\r\n");
  const int64_t size = std::ssize(object);
  const int64_t second = std::stoll(range.substr(range.find('-') + 1));
  const int64_t first = range[0] == '-' ? std::max<int64_t>(size - second, 0) : std::stoll(range);
  const int64_t last = range[0] == '-' ? size - 1 : std::min(second, size - 1);
  if (first >= size) return Reply(416);
  return Reply(206, object.substr(first, last + 1 - first),
               absl::StrCat("ETag: ", tag, "\r\nContent-Range: bytes ", first, "-", last, "/", size,
                            "\r\n"));
}

class MockServer {
 public:
  // Gives the bytes to send before the connection is closed. Each request has its own thread.
  using Handler = std::function<std::string(const MockRequest&)>;

  explicit MockServer(Handler handler) : handler_(std::move(handler)) {
    setenv("no_proxy", "127.0.0.1", /*replace=*/1);  // NOLINT(concurrency-mt-unsafe)
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    auto* any = reinterpret_cast<sockaddr*>(&address);
    socklen_t length = sizeof(address);
    if (bind(listener_.get(), any, length) != 0 || listen(listener_.get(), 128) != 0) std::abort();
    getsockname(listener_.get(), any, &length);
    url_ = absl::StrCat("http://127.0.0.1:", ntohs(address.sin_port));
    acceptor_ = std::jthread([this] {
      std::vector<std::jthread> connections;
      for (int peer = 0; (peer = accept(listener_.get(), nullptr, nullptr)) >= 0;) {
        connections.emplace_back([this, peer] { Answer(Descriptor(peer)); });
      }
    });
  }
  MockServer(const MockServer&) = delete;
  MockServer& operator=(const MockServer&) = delete;
  ~MockServer() { shutdown(listener_.get(), SHUT_RDWR); }

  [[nodiscard]] const std::string& url() const { return url_; }
  [[nodiscard]] std::vector<MockRequest> requests() const {
    const std::scoped_lock lock(mutex_);
    return requests_;
  }

 private:
  void Answer(const Descriptor& peer) {
    MockRequest request;
    std::array<char, 4096> buffer{};
    while (!request.text.ends_with("\r\n\r\n")) {
      const ssize_t got = read(peer.get(), buffer.data(), buffer.size());
      if (got <= 0) return;
      request.text.append(buffer.data(), got);
    }
    {
      const std::scoped_lock lock(mutex_);
      request.number = requests_.size();
      requests_.push_back(request);
    }
    const std::string reply = handler_(request);
    send(peer.get(), reply.data(), reply.size(), MSG_NOSIGNAL);
    shutdown(peer.get(), SHUT_WR);
  }

  Handler handler_;
  Descriptor listener_{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  std::string url_;
  mutable std::mutex mutex_;
  std::vector<MockRequest> requests_;
  std::jthread acceptor_;
};

}  // namespace tenfold
