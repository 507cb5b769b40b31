// The kernel is never given more than one component of a path, and never follows a link or "..":
// the walk holds each directory open, reads links itself, and goes up by closing a directory. So no
// change to the tree can redirect it, and it needs no system call that a container might block.
#include "tenfold/core/io/data_root.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <filesystem>
#include <vector>

#include "absl/strings/str_format.h"
#include "tenfold/core/io/file_source.h"

namespace tenfold {
namespace {

constexpr int kDirectoryFlags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
constexpr int kMaxLinks = 40;
constexpr size_t kMaxDepth = 64;
constexpr char kAction[] = "cannot open the file";

absl::Status Outside() {
  return absl::PermissionDeniedError(
      "it leads outside the data root; give a relative path that stays inside");
}

absl::Status CheckPath(std::string_view path) {
  if (path.empty() || path.size() >= PATH_MAX) {
    return absl::InvalidArgumentError(
        absl::StrFormat("it has %d bytes; a path has from 1 to %d", path.size(), PATH_MAX - 1));
  }
  if (path.find('\0') != std::string_view::npos) {
    return absl::InvalidArgumentError("it holds a NUL byte, which no path may");
  }
  return path.starts_with('/') ? Outside() : absl::OkStatus();
}

std::optional<std::string> LinkTarget(const Descriptor& directory, const std::string& name) {
  std::array<char, PATH_MAX> target;
  const ssize_t length = readlinkat(directory.get(), name.c_str(), target.data(), target.size());
  if (length < 0) return std::nullopt;
  return std::string(target.data(), length);
}

}  // namespace

absl::StatusOr<DataRoot> DataRoot::Open(const std::string& directory) {
  const std::string action = "cannot open the data root " + Quoted(directory);
  std::error_code error;
  const std::filesystem::path location = std::filesystem::canonical(directory, error);
  if (error) return FileError(error.value(), action);
  Descriptor opened(open(location.c_str(), kDirectoryFlags));
  if (opened.get() < 0) return FileError(errno, action);
  return DataRoot(std::move(opened), location / "");
}

absl::StatusOr<DataRoot::Entry> DataRoot::Find(std::string_view path,
                                               std::span<const std::string_view> allowed) const {
  TENFOLD_RETURN_IF_ERROR(CheckPath(path));
  std::vector<Descriptor> entered;
  std::string rest(path);
  for (int links = 0;;) {
    const Descriptor& here = entered.empty() ? directory_ : entered.back();
    const std::string name = rest.substr(0, rest.find('/'));
    const bool last = name.size() == rest.size();
    rest.erase(0, name.size());
    const auto found = [&](std::string entry) {
      return Entry{here.get(), std::move(entry),
                   entered.empty() ? Descriptor() : std::move(entered.back())};
    };

    if (name == "..") {
      if (entered.empty()) return Outside();
      entered.pop_back();
    } else if (name.empty() || name == ".") {
      if (last) return found(".");
    } else if (name.starts_with('.') && (!last || std::ranges::count(allowed, name) == 0)) {
      return absl::PermissionDeniedError(
          "it is hidden; under a data root, no name that starts with '.' is read");
    } else if (std::optional<std::string> target = LinkTarget(here, name)) {
      if (++links > kMaxLinks) return FileError(ELOOP, kAction);
      if (target->starts_with('/')) {
        if (!(*target + '/').starts_with(location_)) return Outside();
        target->replace(0, location_.size(), "./");
        entered.clear();
      }
      rest.insert(0, *target);
      continue;
    } else if (last) {
      return found(name);
    } else if (entered.size() == kMaxDepth) {
      return absl::InvalidArgumentError(
          absl::StrFormat("it lies too deep; the limit is %d directories", kMaxDepth));
    } else {
      Descriptor next(openat(here.get(), name.c_str(), kDirectoryFlags));
      if (next.get() < 0) return FileError(errno, kAction);
      entered.push_back(std::move(next));
    }
    rest.erase(0, 1);
  }
}

absl::StatusOr<SharedBytes> DataRoot::OpenFile(std::string_view path) const {
  TENFOLD_ASSIGN_OR_RETURN(const Entry entry, Find(path));
  TENFOLD_ASSIGN_OR_RETURN(RegularFile file,
                           OpenRegular(entry.directory, entry.name, /*follow=*/false));
  return SourceOf(std::move(file)).bytes;
}

absl::StatusOr<TensorView> DataRoot::OpenTensor(std::string_view path,
                                                const FileSelection& selection,
                                                std::string_view field) const {
  const absl::StatusOr<SharedBytes> file = OpenFile(path);
  absl::StatusOr<TensorView> tensor = file.ok() ? ParseTensorFile(*file, selection) : file.status();
  if (tensor.ok()) return tensor;
  const absl::Status& error = tensor.status();
  return FieldError(error.code(), std::string(field) + "." + FieldOf(error).value_or("path"),
                    Quoted(path) + ": " + CauseOf(error));
}

}  // namespace tenfold
