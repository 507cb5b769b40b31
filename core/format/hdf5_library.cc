#include "tenfold/core/format/hdf5_library.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "tenfold/core/format/names.h"
#include "tenfold/core/store/lru_cache.h"

#ifndef H5_HAVE_THREADSAFE
#error "Tenfold needs a thread-safe HDF5, since other code in the process may use it too."
#endif

namespace tenfold::format::hdf5 {
namespace {

constexpr int64_t kBlockBytes = int64_t{32} << 10;
constexpr size_t kKeptBlocks = 32;
constexpr int64_t kMaxFetchedBytes = int64_t{256} << 20;
constexpr const char* kDriverName = "tenfold";

// The metadata of remote files, under one bound however many of them are cached.
LruCache<File::Blocks>& KeptBlocks() {
  static auto* const kCache = new LruCache<File::Blocks>(int64_t{32} << 20);
  return *kCache;
}

// One attempt at File::With.
struct Session {
  const StoredFile& file;
  const File::Blocks& blocks;
  absl::Status failure;
  std::optional<ByteRange> wanted;  // The first remote bytes that were not there.
  ChunkPlace* finding = nullptr;    // A read into this only notes where it would read.
};
Session* current_session = nullptr;  // Guarded by LockLibrary().

bool CopyFromBlocks(const File::Blocks& blocks, int64_t offset, std::span<std::byte> out) {
  while (!out.empty()) {
    const auto found = blocks.find(offset / kBlockBytes);
    if (found == blocks.end()) return false;
    const auto rest = std::span(*found->second).subspan(offset % kBlockBytes);
    const size_t length = std::min(rest.size(), out.size());
    std::memcpy(out.data(), rest.data(), length);
    out = out.subspan(length);
    offset += static_cast<int64_t>(length);
  }
  return true;
}

herr_t DriverRead(H5FD_t* /*file*/, H5FD_mem_t /*type*/, hid_t /*transfer*/, haddr_t offset,
                  size_t length, void* buffer) {
  Session& session = *current_session;
  if (buffer == session.finding) {
    session.finding->offset = offset;
    session.finding->length = length;
    return 0;
  }
  if (Interrupted()) return -1;
  const auto size = static_cast<uint64_t>(session.file.object.info.size);
  const std::span out(static_cast<std::byte*>(buffer), length);
  if (offset > size || length > size - offset) {
    session.failure =
        absl::DataLossError("the HDF5 file is truncated: it ends within its metadata");
  } else if (!session.file.store->is_remote()) {
    session.failure = session.file.object.bytes->CopyTo(offset, out);
  } else if (!CopyFromBlocks(session.blocks, offset, out)) {
    session.wanted = ByteRange::Exact(offset, length);
  }
  return Interrupted() ? -1 : 0;
}

struct DriverFile {
  H5FD_t base;
  haddr_t allocated_end;
  haddr_t size;
};

H5FD_class_t DriverClass() {
  H5FD_class_t driver{};
#if H5_VERSION_GE(1, 14, 0)
  driver.version = H5FD_CLASS_VERSION;
  driver.value = 510;  // From the range that is left for private use.
#endif
  driver.name = kDriverName;
  driver.maxaddr = INT64_MAX;
  driver.fc_degree = H5F_CLOSE_STRONG;
  driver.open = [](const char* name, unsigned /*flags*/, hid_t /*access*/, haddr_t /*most*/) {
    const auto size = static_cast<haddr_t>(current_session->file.object.info.size);
    return std::strcmp(name, kDriverName) == 0 ? &(new DriverFile{{}, 0, size})->base : nullptr;
  };
  driver.close = [](H5FD_t* file) -> herr_t {
    delete reinterpret_cast<DriverFile*>(file);
    return 0;
  };
  driver.get_eoa = [](const H5FD_t* file, H5FD_mem_t /*type*/) {
    return reinterpret_cast<const DriverFile*>(file)->allocated_end;
  };
  driver.set_eoa = [](H5FD_t* file, H5FD_mem_t /*type*/, haddr_t end) -> herr_t {
    reinterpret_cast<DriverFile*>(file)->allocated_end = end;
    return 0;
  };
  driver.get_eof = [](const H5FD_t* file, H5FD_mem_t /*type*/) {
    return reinterpret_cast<const DriverFile*>(file)->size;
  };
  driver.read = DriverRead;
  driver.write = [](H5FD_t*, H5FD_mem_t, hid_t, haddr_t, size_t, const void*) { return -1; };
  return driver;
}

// While it lives, the library prints no errors and finds no plugins. h5py may share the library, so
// both are put back. HDF5's own switch would not stop a failed open from loading every plugin.
class Confinement {
 public:
  Confinement() {
    H5Eget_auto2(H5E_DEFAULT, &printer_, &printer_data_);
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
    unsigned count = 0;
    H5PLsize(&count);
    while (count-- > 0) {
      std::string path(std::max<ssize_t>(H5PLget(count, nullptr, 0), 0), '\0');
      H5PLget(count, path.data(), path.size() + 1);
      if (H5PLremove(count) >= 0) plugin_paths_.push_back(std::move(path));
    }
  }
  Confinement(const Confinement&) = delete;
  Confinement& operator=(const Confinement&) = delete;
  ~Confinement() {
    for (const std::string& path : plugin_paths_) H5PLprepend(path.c_str());
    H5Eclear2(H5E_DEFAULT);
    H5Eset_auto2(H5E_DEFAULT, printer_, printer_data_);
  }

 private:
  H5E_auto2_t printer_ = nullptr;
  void* printer_data_ = nullptr;
  std::vector<std::string> plugin_paths_;  // The last comes first.
};

absl::Status Attempt(absl::FunctionRef<absl::Status(hid_t)> work) {
  const Confinement confinement;
  const H5FD_class_t driver_class = DriverClass();
  TENFOLD_ASSIGN_OR_RETURN(const Id driver, Own(H5FDregister(&driver_class)));
  TENFOLD_ASSIGN_OR_RETURN(const Id access, Own(H5Pcreate(H5P_FILE_ACCESS)));
  TENFOLD_RETURN_IF_ERROR(Check(H5Pset_driver(access, driver, nullptr)));
  TENFOLD_ASSIGN_OR_RETURN(const Id file, Own(H5Fopen(kDriverName, H5F_ACC_RDONLY, access)));
  return work(file);
}

// The innermost entry of this thread's error stack.
struct Cause {
  hid_t minor = H5I_INVALID_HID;
  std::string text;
};

Cause LastCause() {
  Cause cause;
  const auto take = [](unsigned /*depth*/, const H5E_error2_t* error, void* out) -> herr_t {
    *static_cast<Cause*>(out) = {error->min_num, error->desc == nullptr ? "" : error->desc};
    return H5_ITER_STOP;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, take, &cause);
  return cause;
}

absl::Status Damaged(const Cause& cause) {
  return absl::DataLossError("HDF5 cannot read the file: " + Quoted(cause.text));
}

}  // namespace

std::unique_lock<std::mutex> LockLibrary() {
  static std::mutex mutex;
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
  return std::unique_lock(mutex);
}

File::File(StoredFile stored) : stored_(std::move(stored)) {
  static std::atomic<uint64_t> count;
  id_ = absl::StrCat(count++);
}

absl::Status File::With(absl::FunctionRef<absl::Status(hid_t)> work) const {
  std::unique_lock lock = LockLibrary();
  // Each attempt adds to its own blocks, so it cannot lose them to another thread's.
  const std::shared_ptr<const Blocks> kept = KeptBlocks().Find(id_);
  Blocks blocks = kept != nullptr ? *kept : Blocks();
  while (true) {
    Session session{stored_, blocks};
    current_session = &session;
    const absl::Status status = Attempt(work);
    current_session = nullptr;
    if (!session.wanted) {
      if (!blocks.empty() && blocks.size() <= kKeptBlocks) {
        KeptBlocks().Put(id_, std::make_shared<Blocks>(blocks), std::ssize(blocks) * kBlockBytes);
      }
      return session.failure.ok() ? status : session.failure;
    }
    lock.unlock();
    const int64_t first = session.wanted->offset / kBlockBytes;
    const int64_t last = (session.wanted->offset + session.wanted->length - 1) / kBlockBytes;
    if ((std::ssize(blocks) + last - first) * kBlockBytes > kMaxFetchedBytes) {
      return Unsupported(absl::StrCat("over ", kMaxFetchedBytes, " bytes of remote HDF5 metadata"));
    }
    std::vector<std::byte> bytes(std::min((last + 1) * kBlockBytes, stored_.object.info.size) -
                                 first * kBlockBytes);
    TENFOLD_RETURN_IF_ERROR(stored_.object.bytes->CopyTo(first * kBlockBytes, bytes));
    for (int64_t at = 0; at < std::ssize(bytes); at += kBlockBytes) {
      const auto end = bytes.begin() + std::min(at + kBlockBytes, std::ssize(bytes));
      blocks[first + at / kBlockBytes] =
          std::make_shared<const std::vector<std::byte>>(bytes.begin() + at, end);
    }
    lock.lock();
  }
}

bool Interrupted() { return current_session->wanted || !current_session->failure.ok(); }

absl::Status Check(int64_t result) { return result < 0 ? Damaged(LastCause()) : absl::OkStatus(); }

absl::StatusOr<Id> Own(hid_t result) {
  TENFOLD_RETURN_IF_ERROR(Check(result));
  return Id(result);
}

absl::StatusOr<Id> OpenObject(hid_t file, const std::string& path) {
  bool is_external = false;
  const auto refuse = [](const char*, const char*, const char*, const char*, unsigned*, hid_t,
                         void* met) -> herr_t {
    *static_cast<bool*>(met) = true;
    return -1;
  };
  TENFOLD_ASSIGN_OR_RETURN(const Id access, Own(H5Pcreate(H5P_LINK_ACCESS)));
  TENFOLD_RETURN_IF_ERROR(Check(H5Pset_elink_cb(access, refuse, &is_external)));
  const hid_t object = H5Oopen(file, path.c_str(), access);
  if (object >= 0) return Id(object);
  if (is_external) return Unsupported("an external link, which leads to another file,");
  const Cause cause = LastCause();
  if (cause.minor == H5E_NOTFOUND || cause.minor == H5E_NLINKS) return NoSuchArray(path);
  return Damaged(cause);
}

// H5Dget_chunk_info_by_coord scans the whole index, and in 1.10 forgets the user block. The driver
// learns the place from a read that it does not make.
absl::StatusOr<ChunkPlace> FindChunk(hid_t dataset, const hsize_t* first_element) {
  ChunkPlace place;
  current_session->finding = &place;
  const herr_t result =
      H5Dread_chunk(dataset, H5P_DEFAULT, first_element, &place.skipped_filters, &place);
  current_session->finding = nullptr;
  if (result >= 0) {
    if (place.length == 0) return absl::DataLossError("the index gives it no bytes");
    return place;
  }
  // Only the text tells a chunk that is absent from an index that is damaged.
  const Cause cause = LastCause();
  if (cause.text == "chunk address isn't defined" || cause.text == "storage is not initialized") {
    return ChunkPlace{};
  }
  return Damaged(cause);
}

}  // namespace tenfold::format::hdf5
