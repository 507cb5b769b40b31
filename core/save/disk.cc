#include "tenfold/core/save/disk.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <memory>
#include <random>

#include "absl/strings/str_format.h"

namespace tenfold::save {

absl::Status WriteError() {
  const int error = errno;
  const absl::Status status = FileError(error, "cannot write it");
  return error == EFBIG ? absl::ResourceExhaustedError(status.message()) : status;
}

Descriptor OpenDirectory(int holder, const std::string& name) {
  return Descriptor(openat(holder, name.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

absl::StatusOr<std::vector<std::string>> NamesIn(int directory) {
  const int own = openat(directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(fdopendir(own), closedir);
  if (stream == nullptr) {
    const Descriptor closing(own);
    return WriteError();
  }
  std::vector<std::string> names;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the stream is this call's own.
  for (errno = 0; const dirent* entry = readdir(stream.get()); errno = 0) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  if (errno != 0) return WriteError();
  return names;
}

absl::Status WriteAt(int file, int64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(file, bytes.data(), bytes.size(), offset);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return WriteError();
    bytes = bytes.subspan(written);
    offset += written;
  }
  return absl::OkStatus();
}

absl::Status CheckWritten(int file) {
  const int copy = fcntl(file, F_DUPFD_CLOEXEC, 0);
  return copy >= 0 && close(copy) == 0 ? absl::OkStatus() : WriteError();
}

absl::Status WriteNewFile(int directory, const std::string& name,
                          std::span<const std::byte> bytes) {
  const Descriptor file(
      openat(directory, name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (file.get() < 0) return WriteError();
  TENFOLD_RETURN_IF_ERROR(WriteAt(file.get(), 0, bytes));
  return CheckWritten(file.get());
}

absl::Status SyncTree(int holder, const std::string& name) {
  const Descriptor opened(
      openat(holder, name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  struct stat info{};
  if (fstat(opened.get(), &info) != 0) return WriteError();
  if (S_ISDIR(info.st_mode)) {
    TENFOLD_ASSIGN_OR_RETURN(const std::vector<std::string> names, NamesIn(opened.get()));
    for (const std::string& inside : names) TENFOLD_RETURN_IF_ERROR(SyncTree(opened.get(), inside));
  }
  // Some file systems cannot do it for a directory.
  return fsync(opened.get()) == 0 || errno == EINVAL ? absl::OkStatus() : WriteError();
}

void RemoveTree(int holder, const std::string& name) {
  if (unlinkat(holder, name.c_str(), 0) == 0) return;
  const Descriptor directory = OpenDirectory(holder, name);
  for (const std::string& inside : NamesIn(directory.get()).value_or(std::vector<std::string>())) {
    RemoveTree(directory.get(), inside);
  }
  unlinkat(holder, name.c_str(), AT_REMOVEDIR);
}

std::string RandomName() {
  std::random_device random;
  return absl::StrFormat("%08x%08x%08x%08x", random(), random(), random(), random());
}

}  // namespace tenfold::save
