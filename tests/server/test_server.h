// A real server on loopback, in the test's own process, and what it takes to configure one.
#pragma once

#include <atomic>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>

#include "server/admission/backend.h"
#include "server/transport/server.h"

namespace tenfold::testing {

// Free ports on loopback, two threads and a 1 GiB memory limit.
server::Options TestOptions();

class TestServer {
 public:
  // Throws if the server cannot start.
  explicit TestServer(const server::Options& options = TestOptions(), server::Sensors sensors = {});

  [[nodiscard]] const std::string& address() const { return server_->address(); }
  [[nodiscard]] server::Server& server() { return *server_; }
  [[nodiscard]] server::Backend& backend() { return server_->backend(); }

  // Takes all the memory that large calls use, so that they queue until the result is dropped.
  [[nodiscard]] std::unique_ptr<server::MemoryAccount> FillMemory();

  // The text of /metrics, and one series from it, such as "tenfold_calls_queued"; NaN if absent.
  [[nodiscard]] std::string Scrape() const;
  [[nodiscard]] double Metric(const std::string& series) const;

  // Whether the server soon has no call, and holds no memory for any.
  [[nodiscard]] bool BecomesIdle();

 private:
  std::unique_ptr<server::Server> server_;
};

// A server's time, which passes only when the test says so. It must outlive the server.
class ManualClock {
 public:
  server::Sensors sensors() {
    return {.now = [this] { return now_.load(); }};
  }

  // The server has acted on the new time when this returns.
  void Advance(TestServer& served, server::Duration time) {
    now_ = now_.load() + time;
    served.server().Tick();
  }

 private:
  std::atomic<server::Clock::time_point> now_ = server::Clock::now();
};

// Whether `condition` comes true. The minute that it is given only keeps a failure from hanging.
[[nodiscard]] bool Eventually(const std::function<bool()>& condition);

// A TCP connection to a port on loopback, given as HOST:PORT. Throws if it is refused.
Descriptor Connect(const std::string& address);

// Removed, with all in it, on destruction.
class TempDirectory {
 public:
  TempDirectory();
  TempDirectory(const TempDirectory&) = delete;
  TempDirectory& operator=(const TempDirectory&) = delete;
  ~TempDirectory();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  // Replaces the file in one step, and returns its path.
  std::string Write(const std::string& name, const std::string& content);

 private:
  std::filesystem::path path_;
};

struct KeyPair {
  std::string certificate;  // PEM
  std::string key;
};

KeyPair MakeAuthority(const std::string& name);

// A certificate for localhost and 127.0.0.1, good for a server or a client.
KeyPair Issue(const KeyPair& authority);

}  // namespace tenfold::testing
