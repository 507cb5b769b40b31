#include "tenfold/core/format/hdf5_process.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <poll.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <map>
#include <mutex>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tenfold/core/format/hdf5_channel.h"
#include "tenfold/core/format/hdf5_descriptor.h"
#include "tenfold/core/io/file.h"

namespace tenfold::format::hdf5 {
namespace {

constexpr const char* kReaderProgram = "tenfold-hdf5";
constexpr size_t kMaxIdleReaders = 16;

absl::Status CannotStartReader(int error) {
  return absl::UnavailableError(
      absl::StrCat("cannot start ", kReaderProgram,
                   ", which reads HDF5's metadata: ", std::generic_category().message(error)));
}

// Beside the program or Python module that holds this code, or else where the build says.
std::string FindReaderProgram() {
  Dl_info symbol{};
  link_map* binary = nullptr;
  dladdr1(kReaderProgram, &symbol, reinterpret_cast<void**>(&binary), RTLD_DL_LINKMAP);
  const bool is_library = binary != nullptr && binary->l_name[0] != '\0';
  std::error_code error;
  const std::filesystem::path self =
      is_library ? binary->l_name : std::filesystem::read_symlink("/proc/self/exe", error);
  for (const char* folder : {".", "bin"}) {
    const std::filesystem::path program = self.parent_path() / folder / kReaderProgram;
    if (program.is_absolute() && access(program.c_str(), X_OK) == 0) return program;
  }
  return ReaderProgramLocation();
}

// What it needs to load, and none of this process's credentials.
std::vector<char*> ReaderEnvironment() {
  std::vector<char*> kept;
  for (char** variable = environ; variable != nullptr && *variable != nullptr; ++variable) {
    if (std::string_view(*variable).starts_with("LD_LIBRARY_PATH=")) kept.push_back(*variable);
  }
  kept.push_back(nullptr);
  return kept;
}

struct SocketPair {
  Descriptor ours;
  Descriptor theirs;
};

absl::StatusOr<SocketPair> MakeSocketPair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return CannotStartReader(errno);
  }
  return SocketPair{Descriptor(ends[0]), Descriptor(ends[1])};
}

// 0, or the errno value.
int SendDescriptor(int socket, int descriptor) {
  DescriptorMessage message;
  cmsghdr* rights = CMSG_FIRSTHDR(message.header());
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(sizeof(int));
  std::memcpy(CMSG_DATA(rights), &descriptor, sizeof(int));
  return sendmsg(socket, message.header(), MSG_NOSIGNAL | MSG_DONTWAIT) == 1 ? 0 : errno;
}

// Sockets are made and closed only under the mutex, which is held across a fork. So a forked child
// can close them all, as it must: its copies would keep the parent's readers alive.
class ReaderPool {
 public:
  static ReaderPool& Get() {
    static ReaderPool* const pool = [] {
      pthread_atfork([] { Get().mutex_.lock(); }, [] { Get().mutex_.unlock(); },
                     [] { Get().ForgetParents(); });
      std::atexit([] {
        const std::lock_guard lock(Get().mutex_);
        Get().StopSupervisor();
      });
      return new ReaderPool();
    }();
    return *pool;
  }

  // A socket, or -1.
  int TakeIdle(uint64_t file) {
    const std::lock_guard lock(mutex_);
    if (idle_.empty()) return -1;
    auto found = std::ranges::find(idle_, file, &Idle::file);
    if (found == idle_.end()) --found;
    const int socket = found->socket;
    idle_.erase(found);
    return socket;
  }

  absl::StatusOr<int> Start() {
    const std::lock_guard lock(mutex_);
    TENFOLD_ASSIGN_OR_RETURN(SocketPair pair, MakeSocketPair());
    const timeval period{0, std::chrono::microseconds(kReaderPollPeriod).count()};
    for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
      setsockopt(pair.ours.get(), SOL_SOCKET, option, &period, sizeof(period));
    }
    int error = SendDescriptor(supervisor_socket_.get(), pair.theirs.get());
    // It has not been started, or someone has killed it.
    if (error == EBADF || error == EPIPE || error == ECONNRESET) {
      StopSupervisor();
      TENFOLD_RETURN_IF_ERROR(StartSupervisor());
      error = SendDescriptor(supervisor_socket_.get(), pair.theirs.get());
    }
    if (error != 0) return CannotStartReader(error);
    const int socket = pair.ours.get();
    sockets_[socket] = std::move(pair.ours);
    return socket;
  }

  void Keep(int socket, uint64_t file) {
    const std::lock_guard lock(mutex_);
    idle_.push_back({socket, file});
    if (idle_.size() <= kMaxIdleReaders) return;
    sockets_.erase(idle_.front().socket);
    idle_.erase(idle_.begin());
  }

  void End(int socket) {
    const std::lock_guard lock(mutex_);
    sockets_.erase(socket);
  }

 private:
  struct Idle {
    int socket;
    uint64_t file;
  };

  absl::Status StartSupervisor() {
    TENFOLD_ASSIGN_OR_RETURN(SocketPair pair, MakeSocketPair());
    // Duplicating a descriptor onto itself would leave it to be closed by exec, before glibc 2.29.
    const Descriptor theirs(fcntl(pair.theirs.get(), F_DUPFD_CLOEXEC, kSupervisorSocket + 1));
    if (theirs.get() < 0) return CannotStartReader(errno);
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, theirs.get(), kSupervisorSocket);
    // In a process group of its own, it does not get the terminal's Ctrl-C.
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    std::string program = FindReaderProgram();
    std::string version = TENFOLD_VERSION;
    const std::array<char*, 3> arguments = {program.data(), version.data(), nullptr};
    const int error = posix_spawn(&supervisor_, program.c_str(), &files, &attributes,
                                  arguments.data(), ReaderEnvironment().data());
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    if (error != 0) return CannotStartReader(error);
    supervisor_socket_ = std::move(pair.ours);
    return absl::OkStatus();
  }

  // It ends its readers first. Waiting for it leaves no zombie, where nothing else would reap one.
  void StopSupervisor() {
    const Descriptor socket = std::move(supervisor_socket_);
    if (socket.get() < 0) return;
    shutdown(socket.get(), SHUT_WR);
    constexpr int kPatienceMilliseconds = 1000;
    pollfd closed{socket.get(), POLLIN, 0};
    // The wait fails harmlessly if the host reaps its children itself, or ignores SIGCHLD.
    if (poll(&closed, 1, kPatienceMilliseconds) == 1) waitpid(supervisor_, nullptr, 0);
  }

  void ForgetParents() {
    idle_.clear();
    sockets_.clear();
    supervisor_socket_ = Descriptor();
    mutex_.unlock();
  }

  std::mutex mutex_;
  pid_t supervisor_ = 0;
  Descriptor supervisor_socket_;
  std::map<int, Descriptor> sockets_;  // Of all readers, busy or idle.
  std::vector<Idle> idle_;             // The last was used most recently.
};

}  // namespace

absl::StatusOr<Reader> Reader::Take(uint64_t file) {
  const int socket = ReaderPool::Get().TakeIdle(file);
  if (socket < 0) return Start();
  return Reader(socket, /*is_new=*/false);
}

absl::StatusOr<Reader> Reader::Start() {
  TENFOLD_ASSIGN_OR_RETURN(const int socket, ReaderPool::Get().Start());
  return Reader(socket, /*is_new=*/true);
}

Reader::~Reader() {
  if (socket_ >= 0) ReaderPool::Get().End(socket_);
}

void Reader::Release(uint64_t file) && { ReaderPool::Get().Keep(std::exchange(socket_, -1), file); }

}  // namespace tenfold::format::hdf5
