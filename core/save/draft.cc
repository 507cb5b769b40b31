#include "tenfold/core/save/draft.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <ctime>
#include <fstream>

#include "tenfold/core/save/disk.h"

namespace tenfold::save {
namespace {

constexpr char kFolderPrefix[] = ".tenfold-draft-";
constexpr char kContentsName[] = "contents";
constexpr time_t kAbandonedSeconds = time_t{24} * 60 * 60;

// The flags of renameat2, which older C libraries lack.
constexpr unsigned kNoReplace = 1;
constexpr unsigned kExchange = 2;

bool RenameWith(unsigned flags, int from, const std::string& old_name, int to,
                const std::string& new_name) {
  return syscall(SYS_renameat2, from, old_name.c_str(), to, new_name.c_str(), flags) == 0;
}

// As on NFS.
bool LacksRenameFlags() { return errno == EINVAL || errno == ENOSYS || errno == EOPNOTSUPP; }

std::string SharedPrefix() { return std::string(kFolderPrefix) + "shared-"; }

// A lock on a directory shows only on its own machine, so a folder's name says which that is.
std::string PrefixOfThisMachine() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  return kFolderPrefix + (boot.empty() ? RandomName() : boot).substr(0, 13) + "-";
}

// False only if another holds it. Some file systems have no locks.
bool TryToLock(const Descriptor& folder) {
  return flock(folder.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

// A folder is renamed first, so that nobody commits a part of it.
void SweepAbandoned(int directory) {
  const std::string ours = PrefixOfThisMachine();
  for (const std::string& name : NamesIn(directory).value_or(std::vector<std::string>())) {
    if (!name.starts_with(kFolderPrefix)) continue;
    const Descriptor folder = OpenDirectory(directory, name);
    struct stat info{};
    if (fstat(folder.get(), &info) != 0) continue;
    const bool is_old = time(nullptr) - info.st_mtime > kAbandonedSeconds;
    const bool is_abandoned =
        is_old ? TryToLock(folder)
               : name.starts_with(ours) && flock(folder.get(), LOCK_EX | LOCK_NB) == 0;
    const std::string doomed = ours + RandomName();
    if (is_abandoned && renameat(directory, name.c_str(), directory, doomed.c_str()) == 0)
      RemoveTree(directory, doomed);
  }
}

std::string PathOfOpenFile(int file) { return "/proc/self/fd/" + std::to_string(file); }

bool LinkOpenFile(int file, int directory, const std::string& name) {
  return linkat(AT_FDCWD, PathOfOpenFile(file).c_str(), directory, name.c_str(),
                AT_SYMLINK_FOLLOW) == 0;
}

absl::Status NoSuchDraft() {
  return FieldError(absl::StatusCode::kNotFound, "draft",
                    "there is none of that name beside the path; it was committed or abandoned, or "
                    "this engine sees another directory");
}

}  // namespace

absl::Status Draft::MakeFolder(const std::string& prefix) {
  const int directory = target_.directory.get();
  // Until it is locked, another save may take it for abandoned.
  for (int attempt = 0; attempt < 16; ++attempt) {
    folder_name_ = prefix + RandomName();
    if (mkdirat(directory, folder_name_.c_str(), 0777) != 0) return WriteError();
    owns_folder_ = true;
    folder_ = OpenDirectory(directory, folder_name_);
    if (folder_.get() < 0 && errno != ENOENT) return WriteError();
    if (TryToLock(folder_) && faccessat(directory, folder_name_.c_str(), F_OK, 0) == 0)
      return absl::OkStatus();
  }
  return absl::AbortedError("its draft was removed as soon as it was made");
}

absl::Status Draft::Create(Kind kind) {
  kind_ = kind;
  SweepAbandoned(target_.directory.get());
  if (kind == Kind::kFile) {
    contents_ =
        Descriptor(openat(target_.directory.get(), ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666));
    if (contents() >= 0 && access(PathOfOpenFile(contents()).c_str(), F_OK) == 0)
      return absl::OkStatus();
  }
  TENFOLD_RETURN_IF_ERROR(
      MakeFolder(kind == Kind::kSharedStore ? SharedPrefix() : PrefixOfThisMachine()));
  if (kind != Kind::kFile && mkdirat(folder(), kContentsName, 0777) != 0) return WriteError();
  contents_ = kind == Kind::kFile
                  ? Descriptor(openat(folder(), kContentsName,
                                      O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666))
                  : OpenDirectory(folder(), kContentsName);
  return contents() >= 0 ? absl::OkStatus() : WriteError();
}

absl::Status Draft::Join(const std::string& shared_name) {
  if (shared_name.size() != RandomName().size() ||
      shared_name.find_first_not_of("0123456789abcdef") != std::string::npos) {
    return InvalidField("draft", Quoted(shared_name) + " is not a name that STAGE_BEGIN gives");
  }
  folder_name_ = SharedPrefix() + shared_name;
  folder_ = OpenDirectory(target_.directory.get(), folder_name_);
  if (folder() >= 0) contents_ = OpenDirectory(folder(), kContentsName);
  if (contents() < 0) return errno == ENOENT ? NoSuchDraft() : WriteError();
  Touch();
  return absl::OkStatus();
}

void Draft::Touch() const {
  if (folder() >= 0) futimens(folder(), nullptr);
}

std::string Draft::Share() {
  owns_folder_ = false;
  flock(folder(), LOCK_UN);
  return folder_name_.substr(SharedPrefix().size());
}

absl::Status Draft::Claim() {
  const int directory = target_.directory.get();
  const std::string own = PrefixOfThisMachine() + RandomName();
  // A sweep holds the lock for a moment, and another claim until the draft is gone.
  while (flock(folder(), LOCK_EX) != 0 && errno == EINTR) continue;
  if (renameat(directory, folder_name_.c_str(), directory, own.c_str()) != 0) {
    return errno == ENOENT ? NoSuchDraft() : WriteError();
  }
  folder_name_ = own;
  owns_folder_ = true;
  return absl::OkStatus();
}

absl::Status Draft::Commit(bool overwrite) {
  const bool is_store = kind_ != Kind::kFile;
  TENFOLD_ASSIGN_OR_RETURN(const std::optional<struct stat> old,
                           target_.FindReplaced(is_store, overwrite));
  if (!is_store) TENFOLD_RETURN_IF_ERROR(CheckWritten(contents()));
  if (old) {
    fchmod(contents(), old->st_mode & (is_store ? 07777 : 0777));
    // The old result goes only once a power cut could not take the new one.
    if (is_store) TENFOLD_RETURN_IF_ERROR(SyncTree(folder(), kContentsName));
    if (!is_store && fsync(contents()) != 0) return WriteError();
  }
  TENFOLD_RETURN_IF_ERROR(old && is_store ? ReplaceStore()
                                          : Rename(/*replaces=*/overwrite && !is_store));
  if (old) fsync(target_.directory.get());
  Discard();
  return absl::OkStatus();
}

absl::Status Draft::Rename(bool replaces) {
  const int directory = target_.directory.get();
  const char* name = target_.name.c_str();
  if (folder() < 0) {
    if (LinkOpenFile(contents(), directory, name)) return absl::OkStatus();
    if (errno != EEXIST || !replaces) return WriteError();
    TENFOLD_RETURN_IF_ERROR(MakeFolder(PrefixOfThisMachine()));
    if (!LinkOpenFile(contents(), folder(), kContentsName)) return WriteError();
  }
  if (!replaces) {
    if (RenameWith(kNoReplace, folder(), kContentsName, directory, name)) return absl::OkStatus();
    if (!LacksRenameFlags()) return WriteError();
  }
  return renameat(folder(), kContentsName, directory, name) == 0 ? absl::OkStatus() : WriteError();
}

// The old store ends up in the folder.
absl::Status Draft::ReplaceStore() {
  const int directory = target_.directory.get();
  const char* name = target_.name.c_str();
  if (RenameWith(kExchange, folder(), kContentsName, directory, name)) return absl::OkStatus();
  if (!LacksRenameFlags()) return WriteError();
  // A death between these two renames leaves the old store in plain sight, where no sweep takes it.
  const std::string aside = target_.name + ".replaced-" + RandomName().substr(0, 8);
  if (renameat(directory, name, directory, aside.c_str()) != 0) return WriteError();
  const absl::Status status =
      renameat(folder(), kContentsName, directory, name) == 0 ? absl::OkStatus() : WriteError();
  renameat(directory, aside.c_str(), status.ok() ? folder() : directory,
           status.ok() ? kContentsName : name);
  return status;
}

void Draft::Discard() {
  contents_ = Descriptor();
  if (std::exchange(owns_folder_, false)) RemoveTree(target_.directory.get(), folder_name_);
  folder_ = Descriptor();
}

}  // namespace tenfold::save
