#include "tenfold/core/store/local.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <filesystem>
#include <optional>
#include <type_traits>
#include <utility>

#include "tenfold/core/io/data_root.h"
#include "tenfold/core/io/file_source.h"
#include "tenfold/core/store/fingerprint.h"
#include "tenfold/core/tensor/buffer_pool.h"

namespace tenfold {
namespace {

constexpr auto kZarrMetadata =
    std::to_array<std::string_view>({".zarray", ".zattrs", ".zgroup", ".zmetadata"});

double SecondsOf(const timespec& time) {
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
}

// Asking a network's file system costs a round trip, so the last answer is kept.
bool KeepsOurTime(const Descriptor& file, dev_t device) {
  thread_local std::optional<std::pair<dev_t, bool>> last;
  if (!last || last->first != device) {
    constexpr auto kLocal =
        std::to_array<uint32_t>({EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                 F2FS_SUPER_MAGIC, TMPFS_MAGIC, OVERLAYFS_SUPER_MAGIC});
    struct statfs system{};
    fstatfs(file.get(), &system);
    last = {device, std::ranges::count(kLocal, static_cast<uint32_t>(system.f_type)) != 0};
  }
  return last->second;
}

StoreTimes FileTimesOf(const Descriptor& file, const struct stat& info) {
  constexpr double kMostSkewSeconds = 60;
  const bool is_precise = info.st_ctim.tv_nsec != 0 && KeepsOurTime(file, info.st_dev);
  const double skew = is_precise ? 0 : kMostSkewSeconds;
  timespec coarse{};
  timespec fine{};
  clock_gettime(CLOCK_REALTIME_COARSE, &coarse);
  clock_gettime(CLOCK_REALTIME, &fine);
  return {.changed = SecondsOf(info.st_ctim),
          .written = S_ISREG(info.st_mode) ? SecondsOf(info.st_mtim) : 0,
          .earliest = SecondsOf(coarse) - skew,
          .latest = SecondsOf(fine) + skew,
          .cannot_be_set = true};
}

bool HasSameBytes(const std::string& version, const std::string& later) {
  return version == later || Fingerprint(version).Matches(Fingerprint(later));
}

// As opposed to an error that comes of the path or of the file.
bool IsSystemFault(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsInternal(status) || absl::IsUnknown(status) ||
         absl::IsResourceExhausted(status);
}

class LocalStore final : public Store, public std::enable_shared_from_this<LocalStore> {
 public:
  LocalStore(std::optional<DataRoot> root, std::string location, std::shared_ptr<StoreTally> tally)
      : root_(std::move(root)), location_(std::move(location)), tally_(std::move(tally)) {}

  [[nodiscard]] std::vector<PendingRead> Start(std::span<const ObjectRead> reads) const override {
    std::vector<PendingRead> pending;
    for (const ObjectRead& read : reads) {
      pending.emplace_back([this, read] { return Tallied([&] { return Now(read); }); });
    }
    return pending;
  }

  [[nodiscard]] absl::StatusOr<ObjectInfo> Stat(const std::string& key) const override {
    TENFOLD_ASSIGN_OR_RETURN(const RegularFile file, OpenObject(key));
    return InfoOf(file);
  }

  // Renaming a directory changes the one that holds it.
  [[nodiscard]] bool MayHaveMoved(const std::string& directory, std::span<const std::string> keys,
                                  double since) const override {
    const Descriptor top = OpenDirectory(directory);
    const size_t start = JoinKey(directory, ".").size() - 1;
    const auto has_changed = [&](std::string_view path) {
      struct stat info{};
      if (fstatat(top.get(), std::string(path).c_str(), &info, AT_EMPTY_PATH) == 0) {
        return SecondsOf(info.st_ctim) >= since;
      }
      // The nearest directory that is left tells of a removal.
      return errno != ENOENT;
    };
    std::string_view last;  // The directories that hold one on the way to this have been seen.
    for (const std::string& key : keys) {
      const std::string_view name = std::string_view(key).substr(start);
      for (size_t holder = 0, end = name.find('/'); end != std::string::npos;
           holder = end + 1, end = name.find('/', holder)) {
        const std::string_view path = name.substr(0, holder);
        if ((last.empty() || !last.starts_with(path)) && has_changed(path)) return true;
      }
      last = name;
    }
    return false;
  }

  // Removing an entry changes the nearest directory that is left.
  [[nodiscard]] std::optional<StoreTimes> AbsentSince(const std::string& key) const override {
    for (std::string path = key; !path.empty();) {
      path.pop_back();
      path.resize(path.rfind('/') + 1);
      const Descriptor directory = OpenDirectory(path);
      struct stat info{};
      if (directory.get() >= 0 && fstat(directory.get(), &info) == 0)
        return FileTimesOf(directory, info);
    }
    return std::nullopt;
  }

  [[nodiscard]] absl::StatusOr<std::vector<StoreEntry>> List(
      const std::string& directory) const override {
    std::vector<StoreEntry> entries;
    const absl::StatusOr<DataRoot::Entry> found = Find(directory.empty() ? "." : directory);
    if (absl::IsNotFound(found.status())) return entries;
    TENFOLD_RETURN_IF_ERROR(found.status());
    const int opened = openat(found->directory, found->name.c_str(),
                              O_RDONLY | O_DIRECTORY | O_CLOEXEC | (root_ ? O_NOFOLLOW : 0));
    if (opened < 0 && (errno == ENOENT || errno == ENOTDIR)) return entries;
    if (opened < 0) return FileError(errno, "cannot list the directory");
    const std::unique_ptr<DIR, int (*)(DIR*)> stream(fdopendir(opened), closedir);
    if (stream == nullptr) {
      const Descriptor closing(opened);
      return FileError(errno, "cannot list the directory");
    }
    // NOLINTNEXTLINE(concurrency-mt-unsafe): the stream is this call's own.
    for (errno = 0; const dirent* entry = readdir(stream.get()); errno = 0) {
      if (entry->d_name[0] == '.') continue;
      if (entries.size() == kMaxListedEntries) return TooManyEntries();
      const bool is_unsure = entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN;
      entries.push_back({entry->d_name, is_unsure ? IsDirectory(JoinKey(directory, entry->d_name))
                                                  : entry->d_type == DT_DIR});
    }
    if (errno != 0) return FileError(errno, "cannot list the directory");
    std::ranges::sort(entries, {}, &StoreEntry::name);
    return entries;
  }

  [[nodiscard]] absl::StatusOr<Object> Open(const std::string& key) const override {
    TENFOLD_ASSIGN_OR_RETURN(RegularFile file, Tallied([&] { return OpenObject(key); }));
    ObjectInfo info = InfoOf(file);
    FileSource source =
        SourceOf(std::move(file), [self = shared_from_this(), key] { return self->OpenKey(key); });
    return Object{std::move(source.bytes), std::move(info), source.stamp_tells};
  }

  // The root is held open, so one that was removed, replaced or mounted over would only look empty.
  [[nodiscard]] absl::Status Check() const override {
    struct stat named{};
    struct stat held{};
    if (stat(location_.c_str(), &named) != 0 || access(location_.c_str(), X_OK) != 0 ||
        fstat(OpenDirectory("").get(), &held) != 0) {
      return FileError(errno, "cannot open the directory");
    }
    if (named.st_dev == held.st_dev && named.st_ino == held.st_ino) return absl::OkStatus();
    return absl::FailedPreconditionError(
        "another directory has taken its place; restart the server to read that one");
  }

  [[nodiscard]] bool is_remote() const override { return false; }

  [[nodiscard]] std::string PathOf(const std::string& key) const {
    return root_ ? location_ + "/" + key : key;
  }

  [[nodiscard]] absl::StatusOr<DataRoot::Entry> FindHolder(const std::string& key) const {
    if (root_) return root_->Find(key);
    TENFOLD_RETURN_IF_ERROR(Find(key).status());
    std::error_code error;
    const auto path =
        std::filesystem::weakly_canonical(std::filesystem::absolute(key, error), error);
    Descriptor holder(error ? -1
                            : open(path.parent_path().c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (holder.get() < 0)
      return FileError(error ? error.value() : errno, "cannot open its directory");
    return DataRoot::Entry{holder.get(), path.filename(), std::move(holder)};
  }

 private:
  template <typename Request, typename Answer = std::invoke_result_t<Request>>
  Answer Tallied(const Request& request) const {
    if (tally_ == nullptr) return request();
    const auto start = std::chrono::steady_clock::now();
    Answer answer = request();
    int64_t bytes = 0;
    if constexpr (std::is_same_v<Answer, absl::StatusOr<Blob>>) {
      if (answer.ok()) bytes = std::ssize(answer->bytes);
    }
    tally_->Add(IsSystemFault(answer.status()) ? StoreTally::kFailed : StoreTally::kAnswered, bytes,
                std::chrono::steady_clock::now() - start);
    return answer;
  }

  static ObjectInfo InfoOf(const RegularFile& file) {
    return {file.info.st_size, FileVersion(file.info), FileTimesOf(file.descriptor, file.info)};
  }

  [[nodiscard]] absl::StatusOr<DataRoot::Entry> Find(const std::string& key) const {
    if (root_) return root_->Find(key, kZarrMetadata);
    if (key.find('\0') == std::string::npos) return DataRoot::Entry{AT_FDCWD, key, Descriptor()};
    return absl::InvalidArgumentError("it holds a NUL byte, which no path may");
  }

  // Only to look at it, and at what is below it.
  [[nodiscard]] Descriptor OpenDirectory(const std::string& key) const {
    const absl::StatusOr<DataRoot::Entry> found = Find(JoinKey(key, "."));
    if (!found.ok()) return Descriptor();
    return Descriptor(openat(found->directory, found->name.c_str(), O_PATH | O_CLOEXEC));
  }

  // The type of what `key` names, or 0.
  [[nodiscard]] mode_t TypeOf(const std::string& key, const std::string& name, int flags) const {
    const absl::StatusOr<DataRoot::Entry> found = Find(key);
    struct stat info{};
    return found.ok() &&
                   fstatat(found->directory, JoinKey(found->name, name).c_str(), &info, flags) == 0
               ? info.st_mode & S_IFMT
               : 0;
  }

  [[nodiscard]] bool IsDirectory(const std::string& key) const {
    return TypeOf(key, "", root_ ? AT_SYMLINK_NOFOLLOW : 0) == S_IFDIR;
  }

  [[nodiscard]] bool IsLink(const std::string& key) const {
    const size_t name = key.rfind('/') + 1;
    return TypeOf(key.substr(0, name) + ".", key.substr(name), AT_SYMLINK_NOFOLLOW) == S_IFLNK;
  }

  [[nodiscard]] absl::StatusOr<RegularFile> OpenKey(const std::string& key) const {
    TENFOLD_ASSIGN_OR_RETURN(const DataRoot::Entry entry, Find(key));
    return OpenRegular(entry.directory, entry.name, /*follow=*/!root_);
  }

  [[nodiscard]] absl::StatusOr<RegularFile> OpenObject(const std::string& key) const {
    absl::StatusOr<RegularFile> file = OpenKey(key);
    if (absl::IsInvalidArgument(file.status()) && IsDirectory(key)) {
      return absl::NotFoundError(file.status().message());
    }
    return file;
  }

  [[nodiscard]] absl::StatusOr<Blob> Now(const ObjectRead& read) const {
    const absl::StatusOr<RegularFile> file = OpenKey(read.key);
    if (absl::IsNotFound(file.status())) {
      if (!read.version.empty()) return ChangedWhileRead();
      // As git-annex leaves a chunk that it has not fetched. That one is not absent.
      if (IsLink(read.key)) return absl::DataLossError("it is a symbolic link to nothing");
    }
    TENFOLD_RETURN_IF_ERROR(file.status());
    ObjectInfo info = InfoOf(*file);
    TENFOLD_ASSIGN_OR_RETURN(const ByteRange range, read.range.Within(info.size));
    if (!read.version.empty() && !HasSameBytes(read.version, info.version)) {
      return ChangedWhileRead();
    }
    const bool is_vouched = read.wants_vouching && info.times->changed < info.times->earliest &&
                            WritesChangeCtime(*file);
    const std::shared_ptr<std::byte> buffer = PooledBuffer(range.length);
    const std::span<std::byte> bytes(buffer.get(), range.length);
    TENFOLD_RETURN_IF_ERROR(file->Read(range.offset, bytes));
    if (absl::Status written = file->CheckNotWritten(); !written.ok()) {
      struct stat now{};
      fstat(file->descriptor.get(), &now);
      if (!HasSameBytes(info.version, FileVersion(now))) return written;
    }
    return Blob{
        .bytes = bytes, .owner = buffer, .object = std::move(info), .is_vouched = is_vouched};
  }

  std::optional<DataRoot> root_;
  std::string location_;
  std::shared_ptr<StoreTally> tally_;
};

}  // namespace

SharedStore FileSystemStore() { return std::make_shared<LocalStore>(std::nullopt, "/", nullptr); }

absl::StatusOr<SharedStore> DirectoryStore(const std::string& directory,
                                           std::shared_ptr<StoreTally> tally) {
  TENFOLD_ASSIGN_OR_RETURN(DataRoot root, DataRoot::Open(directory));
  return std::make_shared<LocalStore>(std::move(root), directory, std::move(tally));
}

std::string LocalPath(const Store& store, const std::string& key) {
  const auto* local = dynamic_cast<const LocalStore*>(&store);
  return local != nullptr ? local->PathOf(key) : "";
}

absl::StatusOr<DataRoot::Entry> FindLocalEntry(const Store& store, const std::string& key) {
  return static_cast<const LocalStore&>(store).FindHolder(key);
}

}  // namespace tenfold
