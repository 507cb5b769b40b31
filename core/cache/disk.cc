#include "tenfold/core/cache/disk.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <fstream>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"

namespace tenfold::cache {
namespace {

namespace fs = std::filesystem;

// The number changes with the files' form.
constexpr std::string_view kEntrySuffix = ".tfc1";
constexpr std::string_view kDraftSuffix = ".tfc-draft";
constexpr size_t kMostWaitingWrites = 1 << 14;
constexpr size_t kMostFiles = 1 << 17;  // Their index takes 16 MiB.
constexpr int64_t kDiskBlockBytes = 4096;
constexpr std::chrono::seconds kClosingTime(3);
constexpr int kWriterNiceness = 10;

int64_t BytesOnDisk(int64_t size) { return (size / kDiskBlockBytes + 1) * kDiskBlockBytes; }

std::string HexOf(const Digest& name) {
  return absl::StrFormat("%016x%016x%016x%016x", name[0], name[1], name[2], name[3]);
}

std::optional<Digest> DigestNamed(const std::string& hex) {
  Digest name = {};
  if (hex.size() != 2 * sizeof(name)) return std::nullopt;
  for (size_t i = 0; i < name.size(); ++i) {
    std::from_chars(hex.data() + 16 * i, hex.data() + 16 * (i + 1), name[i], 16);
  }
  return HexOf(name) == hex ? std::optional(name) : std::nullopt;
}

// Entries hold callers' data, so only the server's user may read them.
void MakeDirectory(const fs::path& directory) {
  std::error_code ignored;
  if (fs::create_directories(directory, ignored)) {
    fs::permissions(directory, fs::perms::owner_all, ignored);
  }
}

bool WriteFully(int file, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(file, bytes.data(), bytes.size());
    if (count <= 0) return false;
    bytes = bytes.subspan(count);
  }
  return true;
}

}  // namespace

absl::StatusOr<std::unique_ptr<DiskTier>> DiskTier::Open(const std::string& directory,
                                                         int64_t capacity_bytes,
                                                         std::string build) {
  MakeDirectory(directory);
  std::error_code ignored;
  if (!fs::is_directory(directory, ignored) || access(directory.c_str(), R_OK | W_OK | X_OK) != 0) {
    return absl::InvalidArgumentError(Quoted(directory) +
                                      " is not a directory that can be written");
  }
  return std::unique_ptr<DiskTier>(new DiskTier(directory, capacity_bytes, std::move(build)));
}

DiskTier::DiskTier(fs::path directory, int64_t capacity_bytes, std::string build)
    : directory_(std::move(directory)), capacity_(capacity_bytes), build_(std::move(build)) {
  TakeOverFiles();
  MakeRoom(0);
  writer_ = std::thread([this] { WriteAll(); });
}

DiskTier::~DiskTier() {
  {
    const Lock lock(mutex_);
    closes_at_ = std::chrono::steady_clock::now() + kClosingTime;
  }
  has_news_.notify_one();
  writer_.join();
}

fs::path DiskTier::PathOf(const Digest& name) const {
  return directory_ / HexOf(name).append(kEntrySuffix);
}

void DiskTier::TakeOverFiles() {
  std::vector<std::pair<int64_t, File>> found;
  std::error_code error;
  for (fs::directory_iterator next(directory_, error), end; !error && next != end;
       next.increment(error)) {
    const fs::path& path = next->path();
    const std::optional<Digest> name = DigestNamed(path.stem());
    struct stat info{};
    if (!name || lstat(path.c_str(), &info) != 0 || !S_ISREG(info.st_mode)) continue;
    if (path.extension() == kDraftSuffix) unlink(path.c_str());
    if (path.extension() != kEntrySuffix) continue;
    found.emplace_back(info.st_mtim.tv_sec, File{*name, BytesOnDisk(info.st_size)});
  }
  std::ranges::sort(found, {}, &std::pair<int64_t, File>::first);
  const Lock lock(mutex_);
  for (const auto& [time, file] : found) Remember(file);
}

void DiskTier::Remember(const File& file) {
  Forget(file.name);
  files_.push_front(file);
  index_[file.name] = files_.begin();
  usage_.bytes += file.bytes;
}

void DiskTier::Forget(const Digest& name) {
  const auto found = index_.find(name);
  if (found == index_.end()) return;
  usage_.bytes -= found->second->bytes;
  files_.erase(found->second);
  index_.erase(found);
}

void DiskTier::MakeRoom(int64_t bytes) {
  for (;;) {
    Digest oldest;
    {
      const Lock lock(mutex_);
      if (files_.empty() || (usage_.bytes + bytes <= capacity_ && files_.size() < kMostFiles)) {
        return;
      }
      oldest = files_.back().name;
      Forget(oldest);
    }
    unlink(PathOf(oldest).c_str());
  }
}

SharedEntry DiskTier::Read(const Digest& key, int64_t most_bytes) {
  const Digest name = DigestOf(build_, key);
  {
    const Lock lock(mutex_);
    const auto found = index_.find(name);
    if (found == index_.end() || found->second->bytes > BytesOnDisk(most_bytes)) return nullptr;
    files_.splice(files_.begin(), files_, found->second);
  }
  const fs::path path = PathOf(name);
  std::error_code is_gone;
  const uintmax_t size = fs::file_size(path, is_gone);
  std::optional<Entry> entry;
  if (!is_gone && std::cmp_less_equal(size, BytesOnDisk(most_bytes))) {
    Tensor buffer(DType::kUint8, {static_cast<int64_t>(size)});
    std::ifstream file(path, std::ios::binary);
    if (file.read(reinterpret_cast<char*>(buffer.mutable_bytes().data()), buffer.size())) {
      entry = ParseEntry(name, buffer.bytes(), buffer.view().bytes);
    }
  }
  // The next start tells by its date how lately it was used.
  entry ? utimensat(AT_FDCWD, path.c_str(), nullptr, 0) : unlink(path.c_str());
  const Lock lock(mutex_);
  if (entry) {
    ++usage_.reads;
    return std::make_shared<const Entry>(*std::move(entry));
  }
  if (!is_gone) ++usage_.damaged;
  Forget(name);
  return nullptr;
}

void DiskTier::WriteLater(const Digest& key, const SharedEntry& entry) {
  if (entry->bytes() > capacity_ / 4) return;
  const Digest name = DigestOf(build_, key);
  const Lock lock(mutex_);
  if (waiting_.size() < kMostWaitingWrites) waiting_.emplace_back(name, entry);
  has_news_.notify_one();
}

void DiskTier::WriteAll() {
  setpriority(PRIO_PROCESS, 0, kWriterNiceness);  // On Linux, of this thread alone.
  for (;;) {
    Digest name;
    SharedEntry entry;
    {
      Lock lock(mutex_);
      while (waiting_.empty() && !closes_at_) has_news_.wait(lock);
      if (waiting_.empty() || (closes_at_ && std::chrono::steady_clock::now() > *closes_at_)) {
        return;
      }
      name = waiting_.front().first;
      entry = waiting_.front().second.lock();
      waiting_.pop_front();
    }
    if (entry == nullptr || Write(name, *entry)) continue;
    const Lock lock(mutex_);
    ++usage_.failed_writes;
  }
}

// Nothing is synced: what a crash leaves unfinished fails its checksum.
bool DiskTier::Write(const Digest& name, const Entry& entry) {
  MakeRoom(BytesOnDisk(entry.bytes()));
  MakeDirectory(directory_);
  const fs::path draft = PathOf(name).replace_extension(kDraftSuffix);
  const int file =
      open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (file < 0) return false;
  bool is_whole = true;
  int64_t size = 0;
  WriteEntry(name, entry, [&](std::span<const std::byte> bytes) {
    is_whole = is_whole && WriteFully(file, bytes);
    size += std::ssize(bytes);
  });
  if (close(file) != 0 || !is_whole || rename(draft.c_str(), PathOf(name).c_str()) != 0) {
    unlink(draft.c_str());
    return false;
  }
  const Lock lock(mutex_);
  Remember({name, BytesOnDisk(size)});
  return true;
}

DiskTier::Usage DiskTier::usage() const {
  const Lock lock(mutex_);
  return usage_;
}

}  // namespace tenfold::cache
