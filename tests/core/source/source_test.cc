// What opening and reading cost: descriptors, requests and pages.
#include "tenfold/core/source/source.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/vfs.h>

#include <filesystem>
#include <fstream>
#include <future>
#include <numeric>

#include "tenfold/core/engine/reduce.h"
#include "tenfold/core/source/place.h"
#include "tenfold/core/tensor/wait_scope.h"
#include "tests/core/base/checks.h"
#include "tests/core/source/mock_server.h"

namespace tenfold {
namespace {

class SourceFiles : public testing::Test {
 protected:
  SourceFiles() {
    std::string name = "/var/tmp/tenfold-XXXXXX";
    root_ = mkdtemp(name.data());
  }
  ~SourceFiles() override { std::filesystem::remove_all(root_); }

  std::filesystem::path root_;
};

// Raw int32 values that count from 0.
std::string Counting(int64_t count) {
  std::vector<int32_t> values(count);
  std::iota(values.begin(), values.end(), 0);
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(int32_t)};
}

absl::StatusOr<std::vector<double>> ValuesOf(const absl::StatusOr<OpenedArray>& opened,
                                             const std::vector<View>& views = {}) {
  TENFOLD_RETURN_IF_ERROR(opened.status());
  TENFOLD_ASSIGN_OR_RETURN(const Array array, ApplyViews(opened->array, views));
  TENFOLD_ASSIGN_OR_RETURN(const Result result, Read(array));
  return Doubles(result.outputs[0].values.view());
}

TEST_F(SourceFiles, AThousandJoinUnderAFewDescriptors) {
  std::vector<double> expected(1000);
  std::iota(expected.begin(), expected.end(), 0);
  for (const double& value : expected) {
    std::ofstream(root_ / absl::StrCat("t", value)).write(reinterpret_cast<const char*>(&value), 8);
  }
  rlimit before{};
  getrlimit(RLIMIT_NOFILE, &before);
  const rlimit few{64, before.rlim_max};
  setrlimit(RLIMIT_NOFILE, &few);
  const auto values = ValuesOf(
      Sources::Create({.data_root = root_})
          ->Open({.paths = {"t*"}, .raw = RawFormat{DType::kFloat64, {1}}, .concat = "0"}, "file"));
  setrlimit(RLIMIT_NOFILE, &before);
  EXPECT_EQ(values.value(), expected);
}

int64_t BytesCopiedFromFiles() {
  std::string name;
  int64_t bytes = 0;
  std::ifstream("/proc/self/io") >> name >> bytes;
  return bytes;
}

TEST_F(SourceFiles, OneColumnDoesNotCopyTheFile) {
  std::ofstream(root_ / "x") << Counting(1 << 22);
  const int64_t before = BytesCopiedFromFiles();
  const auto opened = Sources::Create({.data_root = root_})
                          ->Open({{"x"}, "", RawFormat{DType::kInt32, {1 << 12, 1 << 10}}}, "file");
  EXPECT_EQ(ValuesOf(opened, {NarrowView{1, 7, 1}}).value().at(3), 3 * 1024 + 7);
  EXPECT_LT(BytesCopiedFromFiles() - before, 1 << 20);
}

TEST_F(SourceFiles, OneColumnBringsInOnlyItsPages) {
  constexpr int64_t kRows = 256;
  constexpr int64_t kColumns = 1 << 15;
  constexpr size_t kBytes = 4 * kRows * kColumns;
  std::ofstream(root_ / "x") << Counting(kRows * kColumns);
  const Descriptor file(open((root_ / "x").c_str(), O_RDONLY));
  const auto cached_pages = [&] {
    std::vector<unsigned char> pages(kBytes / getpagesize());
    void* map = mmap(nullptr, kBytes, PROT_READ, MAP_SHARED, file.get(), 0);
    mincore(map, kBytes, pages.data());
    munmap(map, kBytes);
    return std::ranges::count_if(pages, [](unsigned char page) { return page % 2 == 1; });
  };
  const auto opened = Sources::Create({.data_root = root_})
                          ->Open({{"x"}, "", RawFormat{DType::kInt32, {kRows, kColumns}}}, "file");
  fsync(file.get());
  posix_fadvise(file.get(), 0, 0, POSIX_FADV_DONTNEED);
  struct statfs system{};
  fstatfs(file.get(), &system);
  if (system.f_type != EXT4_SUPER_MAGIC || cached_pages() > 0)
    GTEST_SKIP() << "it needs a cold ext4";

  const View column = NarrowView{1, 7, 1};
  const Result result =
      Reduce({.ops = {Op::kMax}}, {ApplyViews(opened.value().array, {&column, 1}).value()}).value();
  EXPECT_EQ(result.outputs[0].values.DoubleAt(0), (kRows - 1) * kColumns + 7);
  EXPECT_LE(cached_pages(), 2 * kRows);
}

Sources MountOf(const MockServer& server) {
  return Sources::Create({.mounts = {"web=" + server.url()}}).value();
}

TEST(RemoteSource, FetchesOnlyWhatAViewNeedsAndNamesWhatFails) {
  const std::string object = Counting(1 << 22);
  const MockServer server([&](const MockRequest& request) {
    return request.Header("Range").starts_with("bytes=2097152-") ? Reply(403)
                                                                 : Serve(request, object);
  });
  const auto opened =
      MountOf(server).Open({{"web:x"}, "", RawFormat{DType::kInt32, {1 << 12, 1 << 10}}}, "file");
  EXPECT_EQ(ValuesOf(opened, {NarrowView{0, 4000, 1}}).value().at(1), 4000 * 1024 + 1);
  EXPECT_EQ(server.requests().size(), 2);
  EXPECT_TRUE(Refused(ValuesOf(opened, {NarrowView{0, 600, 1}}), "", "bytes 2097152 to 4194304",
                      absl::StatusCode::kPermissionDenied));
}

TEST(RemoteSource, AHeaderIsReadAgainOnlyWhenItsObjectChanges) {
  constexpr size_t kRequestsToParse = 2;  // The header is longer than what opening fetches.
  const MockServer server([](const MockRequest& request) {
    const bool is_new = request.number > kRequestsToParse;
    std::string header = absl::StrCat(R"({"t":{"dtype":"U8","data_offsets":[0,1],"shape":)",
                                      is_new ? "[1]}}" : "[]}}");
    header.resize(0x20000, ' ');
    return Serve(request, std::string("\0\0\2\0\0\0\0\0", 8) + header + "x",
                 is_new ? "\"2\"" : "\"1\"");
  });
  const Sources sources = MountOf(server);
  EXPECT_EQ(sources.Open({{"web:x"}}, "file").value().array.shape(), Dims());
  EXPECT_EQ(sources.Open({{"web:x"}}, "file").value().array.shape(), Dims());
  EXPECT_EQ(server.requests().size(), kRequestsToParse + 1);
  EXPECT_EQ(sources.Open({{"web:x"}}, "file").value().array.shape(), Dims({1}));
}

constexpr char kZarray[] =
    R"({"zarr_format":2,"shape":[1],"chunks":[1],"dtype":"|u1","order":"C"})";

TEST(RemoteSource, AZarrArrayOpensInOneRoundTrip) {
  std::promise<void> asked;
  const std::shared_future<void> array_was_asked_for = asked.get_future();
  const MockServer server([&](const MockRequest& request) {
    if (request.target() == "/x.zarr/a/.zarray") {
      asked.set_value();
      return Serve(request, kZarray);
    }
    if (request.target() != "/x.zarr/.zgroup") return Reply(404);
    const bool is_together =
        array_was_asked_for.wait_for(std::chrono::seconds(10)) == std::future_status::ready;
    return is_together ? Serve(request, "{}") : Reply(400);
  });
  EXPECT_EQ(MountOf(server).Open({{"web:x.zarr"}, "a"}, "file").status(), absl::OkStatus());
}

TEST(RemoteSource, ACallStopsWhileTheServerSaysNothing) {
  std::atomic<bool> stalled = false;
  std::promise<void> done;
  const std::shared_future<void> test_is_done = done.get_future();
  const MockServer server([&](const MockRequest& request) {
    if (request.target() == "/x.zarr/.zarray") return Serve(request, kZarray);
    if (request.target() == "/x.zarr/0" || request.target().ends_with(".npy")) {
      stalled = true;
      test_is_done.wait_for(std::chrono::seconds(10));
    }
    return Reply(404);
  });
  const WaitScope::Check check_stop = [&] {
    return stalled ? absl::CancelledError() : absl::OkStatus();
  };
  const Sources sources = MountOf(server);
  const Array array = sources.Open({{"web:x.zarr"}}, "file").value().array;
  EXPECT_EQ(Read(array, {.check_stop = check_stop}).status().code(), absl::StatusCode::kCancelled);

  stalled = false;
  const WaitScope scope(check_stop);
  EXPECT_EQ(
      sources.Open({.paths = {"web:1.npy", "web:2.npy"}, .concat = "0"}, "file").status().code(),
      absl::StatusCode::kCancelled);
  done.set_value();
}

TEST(Mounts, APlaceSaysWhatItsMountAndItsCallerAllow) {
  const Sources all =
      Sources::Create({.data_root = ".", .mounts = {"out=.#writable", "old=.#immutable"}}).value();
  const auto find = [&](const SourceRights& rights, const std::string& path) {
    return all.For(rights).value().places().Find(path).value().Child("x");
  };
  EXPECT_TRUE(find({"ana"}, "out:a").may_write);
  EXPECT_FALSE(find({.caller = "ana", .is_read_only = true}, "out:a").may_write);
  EXPECT_FALSE(find({"ana"}, "old:a").may_write);
  EXPECT_FALSE(find({"ana"}, "a").may_write);
  EXPECT_TRUE(find({"ana"}, "old:a").is_immutable());
  EXPECT_FALSE(find({"ana"}, "out:a").is_immutable());
  EXPECT_NE(find({"ana"}, "old:a").login, find({"bob"}, "old:a").login);
}

TEST(Mounts, BadOnesAreRefused) {
  const auto create = [](std::vector<std::string> mounts) {
    return Sources::Create({.mounts = std::move(mounts)});
  };
  EXPECT_TRUE(Refused(create({"/tmp"}), "", "NAME=LOCATION"));
  EXPECT_TRUE(Refused(create({"a="}), "", "NAME=LOCATION"));
  EXPECT_TRUE(Refused(create({"a=.", "a=."}), "", "two mounts"));
  EXPECT_TRUE(Refused(create({"a=file:///tmp"}), "", "s3, http and https"));
  EXPECT_TRUE(Refused(create({"a=s3://"}), "", "s3://BUCKET"));
  EXPECT_TRUE(Refused(create({"a=absent"}), "", "mount 'a'", absl::StatusCode::kNotFound));
}

}  // namespace
}  // namespace tenfold
