// tenfold-hdf5: the only code that calls the HDF5 library. Tenfold starts it, as hdf5_process.h
// describes. This file is the supervisor, which forks a reader for each socket that it is sent.
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <string_view>
#include <vector>

#include "tenfold/core/format/hdf5_channel.h"
#include "tenfold/core/format/hdf5_descriptor.h"
#include "tenfold/core/format/hdf5_reader/library.h"
#include "tenfold/core/format/hdf5_reader/serve.h"

namespace tenfold::format::hdf5 {
namespace {

// The supervisor sends this to its process group, and has it blocked.
constexpr int kEndReaders = SIGUSR1;

void SetEndReadersBlocked(bool is_blocked) {
  sigset_t blocked;
  sigemptyset(&blocked);
  if (is_blocked) sigaddset(&blocked, kEndReaders);
  pthread_sigmask(SIG_SETMASK, &blocked, nullptr);
}

// Keeps none of the host's files, pipes and directories open.
void LetGoOfHost() {
  std::vector<int> inherited;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", error)) {
    inherited.push_back(std::stoi(entry.path().filename()));
  }
  for (const int descriptor : inherited) {
    if (descriptor > kSupervisorSocket) close(descriptor);
  }
  // The C library's last words about a damaged heap do not belong in the host's log.
  const int nowhere = open("/", O_PATH);
  for (const int standard : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(nowhere, standard);
  [[maybe_unused]] const int ignored = fchdir(nowhere);
}

void SetUpSignals() {
  for (int number = 1; number < NSIG; ++number) std::signal(number, SIG_DFL);
  // A service manager sends SIGTERM to every process, and the server then still has calls to end.
  for (const int number : {SIGTERM, SIGINT, SIGHUP, SIGCHLD}) std::signal(number, SIG_IGN);
  SetEndReadersBlocked(true);
}

// Negative once the host has closed the socket.
int ReceiveDescriptor() {
  while (true) {
    DescriptorMessage message;
    const ssize_t count = recvmsg(kSupervisorSocket, message.header(), 0);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return -1;
    if (const cmsghdr* rights = CMSG_FIRSTHDR(message.header())) {
      int descriptor = -1;
      std::memcpy(&descriptor, CMSG_DATA(rights), sizeof(descriptor));
      return descriptor;
    }
  }
}

void Supervise() {
  const pid_t supervisor = getpid();
  for (int socket = ReceiveDescriptor(); socket >= 0; socket = ReceiveDescriptor()) {
    if (fork() == 0) {
      close(kSupervisorSocket);
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      SetEndReadersBlocked(false);
      if (getppid() == supervisor) Serve(socket);
      _exit(0);
    }
    close(socket);
  }
  kill(-supervisor, kEndReaders);
  wait(nullptr);  // With SIGCHLD ignored, this waits for them all.
}

}  // namespace
}  // namespace tenfold::format::hdf5

int main(int count, char** arguments) {
  namespace hdf5 = tenfold::format::hdf5;
  if (count != 2 || std::string_view(arguments[1]) != TENFOLD_VERSION) {
    std::fputs("tenfold-hdf5 is started by Tenfold " TENFOLD_VERSION ", and serves no other.\n",
               stderr);
    return 2;
  }
  hdf5::SetUpSignals();
  hdf5::LetGoOfHost();
  if (!hdf5::StartLibrary().ok()) return 1;
  hdf5::Supervise();
  _exit(0);
}
