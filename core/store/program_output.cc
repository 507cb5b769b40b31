#include "tenfold/core/store/program_output.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "tenfold/core/io/file.h"

namespace tenfold {
namespace {

constexpr size_t kMostOutputBytes = 1 << 20;
constexpr char kCannotRun[] = "it cannot be run";

std::vector<char*> PointersTo(std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (std::string& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

// It gets a process group of its own, and none of the signals that this process blocks or ignores.
absl::StatusOr<pid_t> Spawn(std::vector<std::string> words, std::vector<std::string> environment,
                            Descriptor output) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, output.get(), STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigaddset(&signals, SIGPIPE);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  pid_t child = 0;
  const int error = posix_spawnp(&child, words[0].c_str(), &files, &attributes,
                                 PointersTo(words).data(), PointersTo(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) return FileError(error, kCannotRun);
  return child;
}

// Takes what has arrived. False once no more can.
bool DrainInto(const Descriptor& pipe, std::string& text) {
  std::array<char, 4096> piece{};
  while (text.size() <= kMostOutputBytes) {
    const ssize_t got = read(pipe.get(), piece.data(), piece.size());
    if (got <= 0) return got < 0;
    text.append(piece.data(), got);
  }
  return false;
}

}  // namespace

std::vector<std::string> EnvironmentNow() {
  std::vector<std::string> variables;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    variables.emplace_back(*variable);
  }
  return variables;
}

absl::StatusOr<std::string> OutputOfProgram(std::vector<std::string> words,
                                            std::vector<std::string> environment,
                                            absl::Duration patience) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return FileError(errno, kCannotRun);
  const Descriptor output(ends[0]);
  fcntl(output.get(), F_SETFL, O_NONBLOCK);
  TENFOLD_ASSIGN_OR_RETURN(const pid_t child,
                           Spawn(std::move(words), std::move(environment), Descriptor(ends[1])));
  const absl::Time deadline = absl::Now() + patience;
  std::string text;
  int status = 0;  // It stays 0 if the host reaps its children itself.
  // Its end is awaited, and not that of the pipe, which an agent that it starts may keep open.
  while (waitpid(child, &status, WNOHANG) == 0) {
    const bool is_open = DrainInto(output, text);
    const bool is_late = absl::Now() >= deadline;
    if (is_late || text.size() > kMostOutputBytes) {
      kill(-child, SIGKILL);
      waitpid(child, nullptr, 0);
      return absl::AbortedError(is_late ? "it did not end within " + absl::FormatDuration(patience)
                                        : "it printed over 1 MiB");
    }
    pollfd readable{output.get(), POLLIN, 0};
    poll(&readable, is_open ? 1 : 0, is_open ? 20 : 1);
  }
  if (WIFSIGNALED(status)) {
    return absl::AbortedError(absl::StrCat("it was ended by signal ", WTERMSIG(status)));
  }
  if (WEXITSTATUS(status) != 0) {
    return absl::AbortedError(absl::StrCat("it exited with status ", WEXITSTATUS(status)));
  }
  DrainInto(output, text);
  return text;
}

}  // namespace tenfold
