#include "tenfold/core/io/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "absl/strings/str_format.h"
#include "tenfold/core/io/file_source.h"
#include "tenfold/core/tensor/storage_meter.h"

namespace tenfold {
namespace {

absl::Status TruncatedWhileRead(int64_t size, int64_t gone) {
  return absl::DataLossError(absl::StrFormat(
      "the file was truncated while it was read: it had %d bytes, and byte %d is gone", size,
      gone));
}

absl::Status CheckRegular(mode_t mode) {
  if (S_ISREG(mode)) return absl::OkStatus();
  const char* kind = "a device";
  if (S_ISDIR(mode)) kind = "a directory";
  if (S_ISFIFO(mode)) kind = "a FIFO";
  if (S_ISSOCK(mode)) kind = "a socket";
  if (S_ISLNK(mode)) kind = "a symbolic link";
  return absl::InvalidArgumentError(absl::StrFormat("it is %s; give a regular file", kind));
}

}  // namespace

// Opening a device can have effects, so the entry is looked at first. It may be replaced just
// after, so the opening cannot block and what was opened is looked at too.
absl::StatusOr<RegularFile> OpenRegular(int directory, const std::string& name, bool follow) {
  constexpr char kAction[] = "cannot open the file";
  struct stat info{};
  if (fstatat(directory, name.c_str(), &info, follow ? 0 : AT_SYMLINK_NOFOLLOW) != 0) {
    return FileError(errno, kAction);
  }
  TENFOLD_RETURN_IF_ERROR(CheckRegular(info.st_mode));
  const int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY | (follow ? 0 : O_NOFOLLOW);
  Descriptor file(openat(directory, name.c_str(), flags));
  if (file.get() < 0 || fstat(file.get(), &info) != 0) return FileError(errno, kAction);
  TENFOLD_RETURN_IF_ERROR(CheckRegular(info.st_mode));
  return RegularFile{std::move(file), info};
}

absl::Status RegularFile::Read(int64_t offset, std::span<std::byte> out) const {
  if (StorageMeter* meter = StorageMeter::Current()) meter->AddRequest(std::ssize(out));
  const StorageMeter::Wait waiting;
  while (!out.empty()) {
    const ssize_t got = pread(descriptor.get(), out.data(), out.size(), offset);
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) return FileError(errno, "cannot read the file");
    if (got == 0) return TruncatedWhileRead(info.st_size, offset);
    out = out.subspan(got);
    offset += got;
  }
  return absl::OkStatus();
}

absl::Status RegularFile::CheckNotWritten() const {
  struct stat now{};
  if (fstat(descriptor.get(), &now) != 0) return FileError(errno, "cannot read the file");
  if (now.st_size < info.st_size) return TruncatedWhileRead(info.st_size, now.st_size);
  const auto same = [](timespec a, timespec b) {
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
  };
  // A writer can put mtime back, but not ctime. That also moves when the file is renamed over,
  // which leaves these bytes alone.
  const bool untouched = same(now.st_ctim, info.st_ctim) || now.st_nlink != info.st_nlink;
  return untouched && now.st_size == info.st_size && same(now.st_mtim, info.st_mtim)
             ? absl::OkStatus()
             : ChangedWhileRead();
}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

absl::StatusOr<SharedBytes> OpenFile(const std::string& path) {
  TENFOLD_ASSIGN_OR_RETURN(RegularFile file, OpenRegular(AT_FDCWD, path, /*follow=*/true));
  return SourceOf(std::move(file)).bytes;
}

absl::Status ChangedWhileRead() {
  return absl::AbortedError("the file changed while it was read; call again once it is written");
}

absl::Status FileError(int error, std::string_view action) {
  // Both come of a wrong path, which the general mapping does not say.
  absl::StatusCode code = absl::ErrnoToStatusCode(error);
  if (error == ELOOP) code = absl::StatusCode::kInvalidArgument;
  if (error == ENOTDIR) code = absl::StatusCode::kNotFound;
  return {code, std::string(action) + ": " + std::generic_category().message(error)};
}

}  // namespace tenfold
