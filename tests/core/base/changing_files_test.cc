// Files that are written, cut or replaced while they are read, and those that must not be read.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>

#include "tenfold/core/io/data_root.h"
#include "tenfold/core/io/npy.h"
#include "tests/core/base/checks.h"

namespace tenfold {
namespace {

constexpr int64_t kFileBytes = 4 << 20;

// Reads as the engine does: in place if it can.
std::string HalfOf(const ByteSource& file, int half) {
  std::string bytes(kFileBytes / 2, '?');
  if (const std::byte* memory = file.InPlace(half * kFileBytes / 2, kFileBytes / 2)) {
    std::copy_n(reinterpret_cast<const char*>(memory), bytes.size(), bytes.data());
  } else {
    file.CopyTo(half * kFileBytes / 2, std::as_writable_bytes(std::span(bytes))).IgnoreError();
  }
  return bytes;
}

// A file of ones, on a disk or in memory.
class ChangingFile : public testing::TestWithParam<const char*> {
 protected:
  ChangingFile() {
    std::string name = std::string(GetParam()) + "/tenfold-XXXXXX";
    directory_ = mkdtemp(name.data());
    path_ = directory_ / "file";
    std::ofstream(path_) << std::string(kFileBytes, 1);
  }
  ~ChangingFile() override {
    if (map_ != nullptr) munmap(map_, kFileBytes);
    std::filesystem::remove_all(directory_);
  }

  void Map() {
    const Descriptor file(open(path_.c_str(), O_RDWR));
    map_ = static_cast<char*>(
        mmap(nullptr, kFileBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0));
  }
  void Store(char value) { std::fill_n(map_, kFileBytes, value); }

  // Whether a change in the middle of a reading is reported.
  [[nodiscard]] bool Notices(const std::function<void()>& change) const {
    const SharedBytes file = OpenFile(path_).value();
    const std::string first = HalfOf(*file, 0);
    change();
    return first != HalfOf(*file, 1) && absl::IsAborted(file->CheckUnchanged());
  }

  std::filesystem::path directory_;
  std::filesystem::path path_;
  char* map_ = nullptr;
};

INSTANTIATE_TEST_SUITE_P(Places, ChangingFile, testing::Values("/var/tmp", "/dev/shm"));

TEST_P(ChangingFile, AMapWithDirtyPagesIsNoticed) {
  Map();
  Store(1);
  EXPECT_TRUE(Notices([&] { Store(2); }));
}

TEST_P(ChangingFile, AMapThatComesAndGoesIsNoticed) {
  EXPECT_TRUE(Notices([&] {
    Map();
    for (volatile char& byte : std::span(map_, kFileBytes)) byte = static_cast<char>(byte + 1);
    munmap(std::exchange(map_, nullptr), kFileBytes);
  }));
}

TEST_P(ChangingFile, AMapOfAnotherUsersFileIsNoticed) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can read as another user";
  Map();
  Store(1);
  std::filesystem::permissions(directory_, std::filesystem::perms::all);
  const pid_t child = fork();
  if (child == 0) _exit(setuid(65534) == 0 && Notices([&] { Store(2); }) ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST_P(ChangingFile, AWriteThatPutsTheTimeBackIsNoticed) {
  const auto time = std::filesystem::last_write_time(path_);
  EXPECT_TRUE(Notices([&] {
    std::fstream(path_) << std::string(kFileBytes, 2);
    std::filesystem::last_write_time(path_, time);
  }));
}

TEST_P(ChangingFile, AnIdleWriterIsNoError) {
  Map();
  Store(3);
  const SharedBytes file = OpenFile(path_).value();
  EXPECT_TRUE(HalfOf(*file, 1) == std::string(kFileBytes / 2, 3));
  EXPECT_EQ(file->CheckUnchanged(), absl::OkStatus());
}

TEST_P(ChangingFile, OneThatIsRenamedOverKeepsItsValues) {
  const SharedBytes file = OpenFile(path_).value();
  std::ofstream(directory_ / "new") << "new";
  std::filesystem::rename(directory_ / "new", path_);
  EXPECT_TRUE(HalfOf(*file, 1) == std::string(kFileBytes / 2, 1));
  EXPECT_EQ(file->CheckUnchanged(), absl::OkStatus());
}

TEST_P(ChangingFile, ShrinkingIsDataLossWhoeverHandledBusErrorsLast) {
  HalfOf(*OpenFile(path_).value(), 0);
  const auto earlier = std::signal(SIGBUS, [](int) { _exit(1); });
  const TensorView tensor =
      OpenTensorFile(path_, {.raw = RawFormat{DType::kInt8, {kFileBytes}}}).value();
  HalfOf(*tensor.bytes, 0);
  std::filesystem::resize_file(path_, 5);
  HalfOf(*tensor.bytes, 1);
  constexpr auto kLoss = absl::StatusCode::kDataLoss;
  EXPECT_TRUE(Refused(tensor.bytes->CheckUnchanged(), "", "truncated", kLoss));
  EXPECT_TRUE(Refused(Tensor::CopyOf(tensor), "", "truncated", kLoss));
  EXPECT_TRUE(Refused(WriteNpy(directory_ / "out", tensor), "", "truncated", kLoss));
  std::signal(SIGBUS, earlier);
}

TEST_P(ChangingFile, OtherBusErrorsReachTheEarlierHandler) {
  const auto fault = [&] {
    std::signal(SIGBUS, [](int) { _exit(7); });
    HalfOf(*OpenFile(path_).value(), 0);
    Map();
    std::filesystem::resize_file(path_, 0);
    Store(2);
  };
  EXPECT_EXIT(fault(), testing::ExitedWithCode(7), "");
}

TEST_P(ChangingFile, HiddenFilesUnderARootAreNotRead) {
  std::filesystem::create_directory(directory_ / ".git");
  for (const char* name : {".env", ".git/config", ".zattrs"}) std::ofstream(directory_ / name) << 1;
  std::filesystem::create_symlink(".env", directory_ / "link");
  const DataRoot root = DataRoot::Open(directory_).value();
  for (const char* path :
       {".env", "./.env", ".git/config", ".git/../file", "link", ".zattrs", ".absent"}) {
    EXPECT_TRUE(Refused(root.OpenTensor(path, {.raw = RawFormat{DType::kInt8, {1}}}, "file"),
                        "file.path", "hidden", absl::StatusCode::kPermissionDenied))
        << path;
  }
}

}  // namespace
}  // namespace tenfold
