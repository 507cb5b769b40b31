#include "tests/bench/service/server_process.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <fstream>
#include <stdexcept>
#include <thread>

namespace tenfold::bench {

ServerProcess::ServerProcess(const char* program) {
  std::array<const char*, 4> arguments = {program, "--listen=127.0.0.1:0",
                                          "--metrics-listen=127.0.0.1:0"};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, fileno(log_.get()), STDERR_FILENO);
  const int error =
      posix_spawn(&pid_, program, &actions, nullptr, const_cast<char**>(arguments.data()), environ);
  posix_spawn_file_actions_destroy(&actions);

  const std::string key = R"("address":")";
  std::string log(1 << 14, '\0');
  while (error == 0 && waitpid(pid_, nullptr, WNOHANG) == 0) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    if (pread(fileno(log_.get()), log.data(), log.size(), 0) <= 0) continue;
    const size_t start = log.find(key);
    if (start == std::string::npos || log.find('\n', start) == std::string::npos) continue;
    address_ = log.substr(start + key.size());
    address_.resize(address_.find('"'));
    return;
  }
  throw std::runtime_error(std::string(program) +
                           " did not start: " + log.substr(0, log.find('\0')));
}

ServerProcess::~ServerProcess() {
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

int64_t ServerProcess::PeakResidentKib() const {
  std::ifstream status("/proc/" + std::to_string(pid_) + "/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("VmHWM:")) return std::stoll(line.substr(line.find(':') + 1));
  }
  throw std::runtime_error("the server's peak memory is unknown");
}

}  // namespace tenfold::bench
