#include "tenfold/core/io/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "absl/strings/str_format.h"

namespace tenfold {
namespace {

class FileSource final : public ByteSource {
 public:
  FileSource(Descriptor file, int64_t size) : file_(std::move(file)), size_(size) {}

  [[nodiscard]] int64_t size() const override { return size_; }

  [[nodiscard]] const std::byte* InPlace(int64_t /*offset*/, int64_t /*length*/) const override {
    return nullptr;
  }

  absl::Status CopyTo(int64_t offset, std::span<std::byte> out) const override {
    while (!out.empty()) {
      const ssize_t got = pread(file_.get(), out.data(), out.size(), offset);
      if (got < 0 && errno == EINTR) continue;
      if (got < 0) return FileError(errno, "cannot read the file");
      if (got == 0) {
        return absl::DataLossError(absl::StrFormat(
            "the file was truncated while it was read: it had %d bytes, and byte %d is gone", size_,
            offset));
      }
      out = out.subspan(got);
      offset += got;
    }
    return absl::OkStatus();
  }

  [[nodiscard]] int64_t cheap_gap_bytes() const override { return 4096; }

 private:
  Descriptor file_;
  int64_t size_;
};

absl::Status CheckRegular(mode_t mode) {
  if (S_ISREG(mode)) return absl::OkStatus();
  const char* kind = "a device";
  if (S_ISDIR(mode)) kind = "a directory";
  if (S_ISFIFO(mode)) kind = "a FIFO";
  if (S_ISSOCK(mode)) kind = "a socket";
  if (S_ISLNK(mode)) kind = "a symbolic link";
  return absl::InvalidArgumentError(absl::StrFormat("it is %s; give a regular file", kind));
}

// Opening a device can have effects, so the entry is looked at first. It may be replaced just
// after, so the opening cannot block and what was opened is looked at too.
absl::StatusOr<SharedBytes> OpenRegular(int directory, const std::string& name, bool follow) {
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
  return std::make_shared<const FileSource>(std::move(file), info.st_size);
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

absl::StatusOr<SharedBytes> OpenFile(const std::string& path) {
  return OpenRegular(AT_FDCWD, path, /*follow=*/true);
}

absl::StatusOr<SharedBytes> OpenFileIn(const Descriptor& directory, const std::string& name) {
  return OpenRegular(directory.get(), name, /*follow=*/false);
}

absl::Status FileError(int error, std::string_view action) {
  // Both come of a wrong path, which the general mapping does not say.
  absl::StatusCode code = absl::ErrnoToStatusCode(error);
  if (error == ELOOP) code = absl::StatusCode::kInvalidArgument;
  if (error == ENOTDIR) code = absl::StatusCode::kNotFound;
  return {code, std::string(action) + ": " + std::generic_category().message(error)};
}

}  // namespace tenfold
