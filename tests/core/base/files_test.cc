#include <fcntl.h>
#include <sys/stat.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <thread>

#include "tenfold/core/io/data_root.h"
#include "tenfold/core/io/npy.h"
#include "tests/core/base/checks.h"

namespace tenfold {
namespace {

namespace fs = std::filesystem;
using absl::StatusCode;

std::string Contents(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

// A fresh directory that holds root/sub/file, of 6 bytes, and beside the root outside/file, of 2.
class Files : public testing::Test {
 protected:
  Files() {
    std::string name = fs::canonical(fs::temp_directory_path()) / "tenfold-XXXXXX";
    top_ = mkdtemp(name.data());
    root_ = top_ / "root";
    fs::create_directories(root_ / "sub");
    fs::create_directories(top_ / "outside");
    std::ofstream(root_ / "sub/file") << "inside";
    std::ofstream(top_ / "outside/file") << "no";
  }
  ~Files() override { fs::remove_all(top_); }

  [[nodiscard]] absl::StatusOr<SharedBytes> Open(std::string_view path) const {
    return DataRoot::Open(root_).value().OpenFile(path);
  }

  fs::path top_;
  fs::path root_;
};

TEST_F(Files, PathsAndLinksThatStayInsideAreFollowed) {
  fs::create_symlink("../sub/file", root_ / "sub/relative");
  fs::create_symlink(root_ / "sub", root_ / "sub/absolute");
  fs::create_symlink(root_, root_ / "sub/top");
  for (const char* path : {"sub/file", "./sub//../sub/file", "sub/relative", "sub/absolute/file",
                           "sub/top/sub/absolute/relative"}) {
    EXPECT_EQ(Open(path).value()->size(), 6) << path;
  }
}

TEST_F(Files, NothingLeavesTheRoot) {
  fs::create_symlink("../outside", root_ / "relative");
  fs::create_symlink(top_ / "outside/file", root_ / "absolute");
  fs::create_symlink(root_ / "../outside/file", root_ / "through");
  fs::create_symlink(root_.string() + "2/file", root_ / "sibling");
  fs::create_symlink(".", root_ / "self");
  for (const std::string& path : std::vector<std::string>{
           "../outside/file", "sub/../../root/sub/file", "relative/file", "absolute", "through",
           "sibling", "self/../outside/file", "../absent", root_ / "sub/file"}) {
    EXPECT_TRUE(Refused(Open(path), "", "outside the data root", StatusCode::kPermissionDenied))
        << path;
  }
}

TEST_F(Files, SwappingADirectoryForALinkNeverLeadsOutside) {
  fs::create_symlink("../outside", root_ / "link");
  const DataRoot root = DataRoot::Open(root_).value();
  const std::jthread swapper([this](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      for (const char* name : {"sub", "link"}) {
        fs::rename(root_ / name, root_ / "either");
        fs::rename(root_ / "either", root_ / name);
      }
    }
  });
  for (int attempt = 0; attempt < 20'000; ++attempt) {
    const auto file = root.OpenFile("either/file");
    ASSERT_TRUE(!file.ok() || (*file)->size() == 6);
  }
}

TEST_F(Files, OnlyRegularFilesOpen) {
  ASSERT_EQ(mkfifo((root_ / "fifo").c_str(), 0600), 0);
  EXPECT_TRUE(Refused(Open("fifo"), "", "a FIFO"));
  EXPECT_TRUE(Refused(OpenFile(root_ / "fifo"), "", "a FIFO"));
  EXPECT_TRUE(Refused(OpenFile("/dev/null"), "", "a device"));
  for (const char* path : {"sub", "sub/", ".", "sub/.."}) {
    EXPECT_TRUE(Refused(Open(path), "", "a directory")) << path;
  }
}

TEST_F(Files, BadPathsAreRefused) {
  fs::create_symlink("loop", root_ / "loop");
  std::string deep;
  for (int depth = 0; depth < 65; ++depth) deep += "d/";
  fs::create_directories(root_ / deep);
  EXPECT_TRUE(Refused(Open("loop"), "", "symbolic links"));
  EXPECT_TRUE(Refused(Open(deep + "file"), "", "too deep"));
  EXPECT_TRUE(Refused(Open(""), "", "0 bytes"));
  EXPECT_TRUE(Refused(Open(std::string(5000, 'a')), "", "5000 bytes"));
  EXPECT_TRUE(Refused(Open(std::string("sub/file\0x", 10)), "", "NUL"));
  EXPECT_TRUE(Refused(Open("sub/file/"), "", "Not a directory", StatusCode::kNotFound));
  EXPECT_TRUE(Refused(DataRoot::Open(top_ / "absent"), "", "data root", StatusCode::kNotFound));
}

TEST_F(Files, TensorErrorsNameAFieldAndNotTheRoot) {
  fs::create_symlink(root_ / "absent", root_ / "dangling");
  const DataRoot root = DataRoot::Open(root_).value();
  EXPECT_EQ(root.OpenTensor("dangling", {}, "file").status().message(),
            "file.path: 'dangling': cannot open the file: No such file or directory");
  EXPECT_TRUE(Refused(root.OpenTensor("sub/file", {}, "file"), "file.path", "neither"));
  EXPECT_TRUE(Refused(root.OpenTensor("sub/file", {.raw = RawFormat{DType::kInt8, {7}}}, "file"),
                      "file.raw.shape", "needs 7 bytes"));
}

TEST_F(Files, TruncationDuringUseIsAnError) {
  const FileSelection raw{.raw = RawFormat{DType::kInt8, {6}}};
  const TensorView tensor = OpenTensorFile(root_ / "sub/file", raw).value();
  fs::resize_file(root_ / "sub/file", 3);
  EXPECT_TRUE(Refused(Tensor::CopyOf(tensor), "", "truncated", StatusCode::kDataLoss));

  // The failed write leaves the old file, and nothing else.
  EXPECT_TRUE(
      Refused(WriteNpy(top_ / "outside/file", tensor), "", "truncated", StatusCode::kDataLoss));
  EXPECT_EQ(Contents(top_ / "outside/file"), "no");
  EXPECT_EQ(std::distance(fs::directory_iterator(top_ / "outside"), {}), 1);
}

TEST_F(Files, WritesTheBytesThatNumPyDoes) {
  for (const char* name : {"version1.npy", "empty.npy"}) {
    const fs::path original = fs::path("tests/core/base/data") / name;
    ASSERT_TRUE(WriteNpy(top_ / name, OpenTensorFile(original).value()).ok());
    EXPECT_EQ(Contents(top_ / name), Contents(original));
  }
}

TEST_F(Files, EveryDTypeSurvivesWritingAndReading) {
  std::vector<uint8_t> bytes(96);
  for (size_t index = 0; index < bytes.size(); ++index) bytes[index] = index;
  for (const DTypeInfo& info : kDTypes) {
    const TensorView tensor{{info.dtype, {3, 2}, {1, 3}},
                            MemorySource(std::as_bytes(std::span(bytes)))};
    ASSERT_TRUE(WriteNpy(top_ / "out.npy", tensor).ok());
    const TensorView read = OpenTensorFile(top_ / "out.npy").value();
    const DType stored = info.dtype == DType::kBfloat16 ? DType::kFloat32 : info.dtype;
    EXPECT_EQ(read.layout, Layout::RowMajor(stored, {3, 2}));
    EXPECT_EQ(Doubles(read), Doubles(tensor)) << info.name;
  }
}

TEST_F(Files, WritingKeepsLinksPermissionsAndPipes) {
  const TensorView empty = Tensor().view();
  fs::permissions(root_ / "sub/file", fs::perms::owner_all);
  fs::create_symlink("sub/file", root_ / "link");
  ASSERT_TRUE(WriteNpy(root_ / "link", empty).ok());
  EXPECT_TRUE(OpenTensorFile(root_ / "sub/file").ok());
  EXPECT_EQ(fs::status(root_ / "sub/file").permissions(), fs::perms::owner_all);

  ASSERT_EQ(mkfifo((root_ / "fifo").c_str(), 0600), 0);
  const Descriptor reader(open((root_ / "fifo").c_str(), O_RDONLY | O_NONBLOCK));
  EXPECT_TRUE(WriteNpy(root_ / "fifo", empty).ok());
  EXPECT_TRUE(fs::is_fifo(root_ / "fifo"));
  EXPECT_TRUE(Refused(WriteNpy(root_ / "absent/x.npy", empty), "", "x.npy", StatusCode::kNotFound));
}

}  // namespace
}  // namespace tenfold
