#include "tenfold/core/store/local.h"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "tenfold/core/io/file.h"

namespace tenfold {
namespace {

class LocalStore final : public Store {
 public:
  explicit LocalStore(std::string root) : root_(std::move(root)) {}

  [[nodiscard]] std::vector<PendingRead> Start(std::span<const ObjectRead> reads) const override {
    std::vector<PendingRead> pending;
    for (const ObjectRead& read : reads) pending.emplace_back([this, read] { return Now(read); });
    return pending;
  }

  [[nodiscard]] absl::StatusOr<ObjectInfo> Stat(const std::string& key) const override {
    struct stat info{};
    if (stat(JoinKey(root_, key).c_str(), &info) != 0) return FileError(errno, "cannot open it");
    if (S_ISDIR(info.st_mode)) return absl::NotFoundError("it is a directory");
    return ObjectInfo{info.st_size, absl::StrCat(info.st_ino, ".", info.st_mtim.tv_sec, ".",
                                                 info.st_mtim.tv_nsec)};
  }

  [[nodiscard]] absl::StatusOr<std::vector<StoreEntry>> List(
      const std::string& directory) const override {
    std::vector<StoreEntry> entries;
    std::error_code error;
    for (const auto& entry :
         std::filesystem::directory_iterator(JoinKey(root_, directory), error)) {
      const std::string name = entry.path().filename();
      if (name[0] != '.') entries.push_back({name, entry.is_directory(error)});
    }
    std::ranges::sort(entries, {}, &StoreEntry::name);
    return entries;
  }

  [[nodiscard]] absl::StatusOr<Object> Open(const std::string& key) const override {
    TENFOLD_ASSIGN_OR_RETURN(ObjectInfo info, Stat(key));
    TENFOLD_ASSIGN_OR_RETURN(SharedBytes bytes, OpenFile(JoinKey(root_, key)));
    return Object{std::move(bytes), std::move(info)};
  }

  [[nodiscard]] bool is_remote() const override { return false; }

 private:
  [[nodiscard]] absl::StatusOr<Blob> Now(const ObjectRead& read) const {
    TENFOLD_ASSIGN_OR_RETURN(const Object object, Open(read.key));
    if (!read.version.empty() && read.version != object.info.version) {
      return absl::AbortedError("the file changed while it was read");
    }
    TENFOLD_ASSIGN_OR_RETURN(const ByteRange range, read.range.Within(object.info.size));
    const auto buffer = std::make_shared<std::vector<std::byte>>(range.length);
    TENFOLD_RETURN_IF_ERROR(object.bytes->CopyTo(range.offset, *buffer));
    return Blob{*buffer, buffer, object.info};
  }

  std::string root_;
};

}  // namespace

SharedStore FileSystemStore() { return std::make_shared<LocalStore>(""); }

}  // namespace tenfold
