// A store through a memory map moves a file's times only when it finds its page write-protected. So
// the times tell of every write if no writer has the file open yet, or once its dirty pages are
// written back. Otherwise only a second reading tells.
#include "tenfold/core/io/file_source.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstring>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/hash/hash.h"
#include "tenfold/core/io/mapping.h"
#include "tenfold/core/tensor/prefetch.h"

namespace tenfold {
namespace {

// Below this, copying costs less than mapping.
constexpr int64_t kLeastMappedBytes = int64_t{1} << 20;

// A write in the same tick of the clock as the last one would leave the times as they are.
void OutwaitTick(const timespec& changed) {
  using std::chrono::nanoseconds;
  using std::chrono::seconds;
  const auto since_epoch = [](const timespec& time) {
    return seconds(time.tv_sec) + nanoseconds(time.tv_nsec);
  };
  timespec now{};
  timespec tick{};
  clock_gettime(CLOCK_REALTIME_COARSE, &now);
  clock_getres(CLOCK_REALTIME_COARSE, &tick);
  if (std::abs(now.tv_sec - changed.tv_sec) > 2) return;
  // Some file systems keep whole seconds, or even ones.
  const nanoseconds step = changed.tv_nsec == 0 ? seconds(2) : since_epoch(tick);
  const nanoseconds ahead = since_epoch(changed) - since_epoch(now);
  if (ahead > -step && ahead <= 2 * step) std::this_thread::sleep_for(ahead + step);
}

// Whether every later write to the file will change its ctime. With `may_sync`, it may wait for a
// disk to make that so.
bool EnsureWritesChangeCtime(const RegularFile& file, bool may_sync) {
  const int descriptor = file.descriptor.get();
  struct statfs system{};
  fstatfs(descriptor, &system);
  const auto type = static_cast<uint32_t>(system.f_type);
  // These never write-protect a page.
  if (type == TMPFS_MAGIC || type == RAMFS_MAGIC || type == HUGETLBFS_MAGIC) return false;
  if (may_sync) OutwaitTick(file.info.st_ctim);

  // A read lease is refused while there is a writer. One who comes during the instant that it is
  // held raises a signal, so that is one which is ignored by default.
  const bool leased =
      fcntl(descriptor, F_SETSIG, SIGURG) == 0 && fcntl(descriptor, F_SETLEASE, F_RDLCK) == 0;
  // NFS refuses it for other reasons too.
  if (!leased && errno == EAGAIN && type != NFS_SUPER_MAGIC) return false;
  if (leased) fcntl(descriptor, F_SETLEASE, F_UNLCK);
  // An overlay's mappings belong to the file below it, which only a full sync reaches.
  if (type == OVERLAYFS_SUPER_MAGIC)
    return may_sync && (fdatasync(descriptor) == 0 || errno == EINVAL);
  if (leased) return true;

  // Only a file's owner may ask for a lease. Seeking data waits for a write that is under way.
  lseek(descriptor, 0, SEEK_DATA);
  constexpr int kWriteBack =
      SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER;
  return sync_file_range(descriptor, 0, 0, kWriteBack) == 0;
}

// A file that is kept open, or else opened anew for each use.
class FileHandle {
 public:
  FileHandle(RegularFile file, ReopenFile reopen)
      : file_(std::move(file)), reopen_(std::move(reopen)) {
    if (!reopen_) return;
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    if (kept_open++ >= std::min<rlim_t>(limit.rlim_cur / 8, 1024)) {
      --kept_open;
      file_.descriptor = Descriptor();
    }
  }
  FileHandle(const FileHandle&) = delete;
  FileHandle& operator=(const FileHandle&) = delete;
  ~FileHandle() {
    if (reopen_ && file_.descriptor.get() >= 0) --kept_open;
  }

  [[nodiscard]] int64_t size() const { return file_.info.st_size; }
  // Negative unless it is kept open.
  [[nodiscard]] int descriptor() const { return file_.descriptor.get(); }

  template <typename Use>
  absl::Status With(const Use& use) const {
    if (file_.descriptor.get() >= 0) return use(file_);
    absl::StatusOr<RegularFile> again = reopen_();
    if (!again.ok()) return absl::IsNotFound(again.status()) ? ChangedWhileRead() : again.status();
    if (again->info.st_ino != file_.info.st_ino) return ChangedWhileRead();
    again->info = file_.info;
    TENFOLD_RETURN_IF_ERROR(again->CheckNotWritten());
    return use(*again);
  }

  absl::Status Read(int64_t offset, std::span<std::byte> out) const {
    return With([&](const RegularFile& file) { return file.Read(offset, out); });
  }
  [[nodiscard]] absl::Status CheckNotWritten() const {
    return With([](const RegularFile& file) { return file.CheckNotWritten(); });
  }

 private:
  static inline std::atomic<rlim_t> kept_open;

  RegularFile file_;
  ReopenFile reopen_;
};

class QuietFile final : public ByteSource, public Prefetchable {
 public:
  QuietFile(RegularFile file, ReopenFile reopen) : file_(std::move(file), std::move(reopen)) {}

  [[nodiscard]] int64_t size() const override { return file_.size(); }

  [[nodiscard]] const std::byte* InPlace(int64_t offset, int64_t /*length*/) const override {
    const Mapping* mapping = Mapped();
    return mapping != nullptr ? mapping->data() + offset : nullptr;
  }

  absl::Status CopyTo(int64_t offset, std::span<std::byte> out) const override {
    return file_.Read(offset, out);
  }

  [[nodiscard]] int64_t cheap_gap_bytes() const override { return 4096; }
  [[nodiscard]] bool may_block() const override { return true; }

  [[nodiscard]] absl::Status CheckUnchanged() const override {
    TENFOLD_RETURN_IF_ERROR(file_.CheckNotWritten());
    const Mapping* mapping = mapped_;
    if (mapping == nullptr || !mapping->failed()) return absl::OkStatus();
    return absl::DataLossError("part of the file was truncated or unreadable while it was read");
  }

  [[nodiscard]] bool IsCached(int64_t offset) const override {
    char byte = 0;
    const iovec one{&byte, 1};
    return preadv2(file_.descriptor(), &one, 1, offset, RWF_NOWAIT) == 1 || errno != EAGAIN;
  }
  void Prefetch(int64_t offset, int64_t length) const override {
    posix_fadvise(file_.descriptor(), offset, length, POSIX_FADV_WILLNEED);
  }

 private:
  // Not until it is needed: many files are opened only for their headers.
  [[nodiscard]] const Mapping* Mapped() const {
    if (const Mapping* mapping = mapped_; mapping != nullptr || size() < kLeastMappedBytes) {
      return mapping;
    }
    std::call_once(mapping_tried_, [this] {
      const auto map = [this](const RegularFile& file) {
        TENFOLD_RETURN_IF_ERROR(file.CheckNotWritten());
        mapping_ = Mapping::Of(file.descriptor.get(), size());
        return absl::OkStatus();
      };
      if (file_.With(map).ok()) mapped_ = mapping_.get();
    });
    return mapped_;
  }

  FileHandle file_;
  mutable std::once_flag mapping_tried_;
  mutable std::unique_ptr<Mapping> mapping_;
  mutable std::atomic<const Mapping*> mapped_ = nullptr;
};

// Keeps a hash of each block as it was first read. If all are the same after the last read, there
// was a moment at which the file held all that was read.
class TwiceReadFile final : public ByteSource {
 public:
  TwiceReadFile(RegularFile file, ReopenFile reopen)
      : file_(std::move(file), std::move(reopen)),
        block_bytes_(std::max<int64_t>(4096, file_.size() >> 18)) {}

  [[nodiscard]] int64_t size() const override { return file_.size(); }

  [[nodiscard]] const std::byte* InPlace(int64_t /*offset*/, int64_t /*length*/) const override {
    return nullptr;
  }

  absl::Status CopyTo(int64_t offset, std::span<std::byte> out) const override {
    std::vector<std::byte> blocks;
    while (!out.empty()) {
      const int64_t skip = offset % block_bytes_;
      const int64_t length = std::min(std::ssize(out), kRunBlocks * block_bytes_ - skip);
      TENFOLD_RETURN_IF_ERROR(
          ReadBlocks(offset / block_bytes_, (skip + length - 1) / block_bytes_ + 1, blocks));
      std::memcpy(out.data(), &blocks[skip], length);
      out = out.subspan(length);
      offset += length;
    }
    ++reads_;
    return absl::OkStatus();
  }

  [[nodiscard]] int64_t cheap_gap_bytes() const override { return 2 * block_bytes_; }
  [[nodiscard]] bool may_block() const override { return true; }

  // Each tensor of a checkpoint asks, and one answer serves until more is read.
  [[nodiscard]] absl::Status CheckUnchanged() const override {
    const int64_t reads = reads_;
    if (reads == checked_reads_) return file_.CheckNotWritten();
    std::vector<std::byte> blocks;
    for (int64_t first = 0; first < std::ssize(hashes_); ++first) {
      int64_t count = 0;
      while (count < kRunBlocks && first + count < std::ssize(hashes_) &&
             hashes_[first + count] != 0) {
        ++count;
      }
      if (count == 0) continue;
      TENFOLD_RETURN_IF_ERROR(ReadBlocks(first, count, blocks));
      first += count - 1;
    }
    checked_reads_ = reads;
    return file_.CheckNotWritten();
  }

 private:
  static constexpr int64_t kRunBlocks = 16;

  absl::Status ReadBlocks(int64_t first, int64_t count, std::vector<std::byte>& blocks) const {
    blocks.resize(std::min(count * block_bytes_, size() - first * block_bytes_));
    TENFOLD_RETURN_IF_ERROR(file_.Read(first * block_bytes_, blocks));
    const std::string_view text(reinterpret_cast<const char*>(blocks.data()), blocks.size());
    for (int64_t index = 0; index < count; ++index) {
      const size_t hash =
          absl::Hash<std::string_view>()(text.substr(index * block_bytes_, block_bytes_)) | 1;
      size_t before = 0;
      if (!hashes_[first + index].compare_exchange_strong(before, hash) && before != hash) {
        return ChangedWhileRead();
      }
    }
    return absl::OkStatus();
  }

  FileHandle file_;
  int64_t block_bytes_;
  mutable std::atomic<int64_t> reads_ = 0;
  mutable std::atomic<int64_t> checked_reads_ = 0;
  // 0 for a block that has not been read.
  mutable std::vector<std::atomic<size_t>> hashes_ =
      std::vector<std::atomic<size_t>>(file_.size() / block_bytes_ + 1);
};

}  // namespace

bool WritesChangeCtime(const RegularFile& file) {
  return EnsureWritesChangeCtime(file, /*may_sync=*/false);
}

FileSource SourceOf(RegularFile file, ReopenFile reopen) {
  if (EnsureWritesChangeCtime(file, /*may_sync=*/true)) {
    return {std::make_shared<QuietFile>(std::move(file), std::move(reopen)), true};
  }
  return {std::make_shared<TwiceReadFile>(std::move(file), std::move(reopen)), false};
}

}  // namespace tenfold
