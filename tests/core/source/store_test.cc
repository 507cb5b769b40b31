// One contract for every store, and each fault of a remote one.
#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <filesystem>
#include <fstream>
#include <latch>

#include "tenfold/core/store/local.h"
#include "tenfold/core/store/lru_cache.h"
#include "tenfold/core/store/remote.h"
#include "tenfold/core/tensor/wait_scope.h"
#include "tests/core/base/checks.h"
#include "tests/core/source/mock_server.h"

namespace tenfold {
namespace {

using absl::StatusCode;
using testing::HasSubstr;

const std::string kDigits = "0123456789";

SharedStore BucketAt(const MockServer& server) {
  const auto credentials = std::make_shared<Credentials>(AwsKeys{"id", "secret", "token"});
  return S3Store("s3://bucket/top", {.endpoint = server.url(), .credentials = credentials}).value();
}

std::string S3Error(int status, const std::string& code, const std::string& headers = "") {
  return Reply(status, "<Error><Code>" + code + "</Code></Error>", headers);
}

std::string TextOf(const absl::StatusOr<Blob>& blob) {
  return blob.ok() ? std::string(blob->text()) : blob.status().ToString();
}

// Precondition: it holds "digits" and "empty".
void ExpectRanges(const Store& store) {
  EXPECT_EQ(TextOf(store.Read({"digits", ByteRange::Exact(3, 4)})), "3456");
  EXPECT_EQ(TextOf(store.Read({"digits", ByteRange::Exact(10, 0)})), "");
  EXPECT_EQ(TextOf(store.Read({"digits", ByteRange::First(2)})), "01");
  EXPECT_EQ(TextOf(store.Read({"digits", ByteRange::Last(3)})), "789");
  for (const ByteRange& all : {ByteRange::First(99), ByteRange::Last(99), ByteRange::Whole(10)}) {
    EXPECT_EQ(TextOf(store.Read({"digits", all})), kDigits);
    EXPECT_EQ(TextOf(store.Read({"empty", all})), "");
  }
  for (const ByteRange& past :
       {ByteRange::Exact(8, 3), ByteRange::Exact(20, 1), ByteRange::Whole(9),
        ByteRange::Exact(-1, 2), ByteRange::Exact(INT64_MAX, INT64_MAX)}) {
    EXPECT_EQ(store.Read({"digits", past}).status().code(), StatusCode::kDataLoss) << past.offset;
  }
  EXPECT_EQ(store.Stat("digits").value().size, 10);
  EXPECT_EQ(store.Stat("empty").value().size, 0);
  EXPECT_EQ(store.Stat("absent").status().code(), StatusCode::kNotFound);
  EXPECT_EQ(store.Read({"absent", {}, "1 \"1\""}).status().code(), StatusCode::kAborted);
  EXPECT_EQ(store.Read({"digits", {}, "10 \"other\""}).status().code(), StatusCode::kAborted);
  EXPECT_EQ(store.Read({"../digits"}).status().code(), StatusCode::kPermissionDenied);
}

class DirectoryOfFiles : public testing::Test {
 protected:
  DirectoryOfFiles() {
    std::string name = std::filesystem::temp_directory_path() / "tenfold-XXXXXX";
    root_ = mkdtemp(name.data());
    std::filesystem::create_directory(root_ / "sub");
    for (const char* file : {"digits", ".env", "sub/.zarray"})
      std::ofstream(root_ / file) << kDigits;
    std::ofstream(root_ / "empty") << "";
    store_ = DirectoryStore(root_).value();
  }
  ~DirectoryOfFiles() override { std::filesystem::remove_all(root_); }

  std::filesystem::path root_;
  SharedStore store_;
};

TEST_F(DirectoryOfFiles, GivesRanges) { ExpectRanges(*store_); }

TEST_F(DirectoryOfFiles, HidesAllButZarrsMetadata) {
  std::filesystem::create_symlink("sub", root_ / "link");
  EXPECT_EQ(TextOf(store_->Read({"sub/.zarray", ByteRange::Whole(99)})), kDigits);
  EXPECT_EQ(store_->Stat(".env").status().code(), StatusCode::kPermissionDenied);
  EXPECT_EQ(store_->List("..").status().code(), StatusCode::kPermissionDenied);
  const std::vector<StoreEntry> entries = store_->List("").value();
  std::string names;
  for (const StoreEntry& entry : entries) names += entry.name + (entry.is_directory ? "/ " : " ");
  EXPECT_EQ(names, "digits empty link/ sub/ ");
}

TEST_F(DirectoryOfFiles, ALinkToNothingIsNotAbsent) {
  std::filesystem::create_symlink("gone", root_ / "sub/0.0");
  EXPECT_TRUE(Refused(store_->Read({"sub/0.0"}), "", "link to nothing", StatusCode::kDataLoss));
}

TEST_F(DirectoryOfFiles, OpensMoreFilesThanItHasDescriptors) {
  rlimit before{};
  getrlimit(RLIMIT_NOFILE, &before);
  const rlimit few{64, before.rlim_max};
  setrlimit(RLIMIT_NOFILE, &few);
  std::vector<absl::StatusOr<Store::Object>> objects(200);
  for (auto& object : objects) object = store_->Open("digits");
  setrlimit(RLIMIT_NOFILE, &before);
  const ByteSource& last = *objects.back().value().bytes;
  std::byte byte{};
  EXPECT_TRUE(last.CopyTo(7, {&byte, 1}).ok());
  EXPECT_EQ(byte, std::byte{'7'});
  std::filesystem::rename(root_ / ".env", root_ / "digits");
  EXPECT_EQ(last.CopyTo(7, {&byte, 1}).code(), StatusCode::kAborted);
}

// `answer` is given each request for an object that exists.
MockServer::Handler Holding(const std::function<std::string(MockRequest, std::string)>& answer) {
  return [answer](const MockRequest& request) {
    if (request.target().ends_with("/absent")) return S3Error(404, "NoSuchKey");
    return answer(request, request.target().ends_with("/empty") ? "" : kDigits);
  };
}

std::string ServeDigits(const MockRequest& request) { return Serve(request, kDigits); }

TEST(RemoteStore, GivesRanges) {
  const MockServer server(
      Holding([](const auto& request, const auto& object) { return Serve(request, object); }));
  ExpectRanges(*WebStore(server.url()).value());
  ExpectRanges(*BucketAt(server));
}

TEST(RemoteStore, GivesRangesWhenTheServerIgnoresThem) {
  const MockServer sized(
      Holding([](const auto&, const auto& object) { return Reply(200, object); }));
  ExpectRanges(*WebStore(sized.url()).value());
  const MockServer unsized(
      Holding([](const auto&, const auto& object) { return "HTTP/1.0 200 X\r\n\r\n" + object; }));
  ExpectRanges(*WebStore(unsized.url()).value());
}

TEST(RemoteStore, RefusesAnotherRangeThanItAskedFor) {
  for (const char* range : {"bytes 4-7/10", "bytes 3-6/*", ""}) {
    const MockServer server([&](const MockRequest&) {
      return Reply(206, "4567", absl::StrCat("Content-Range: ", range, "\r\n"));
    });
    EXPECT_EQ(BucketAt(server)->Read({"k", ByteRange::Exact(3, 4)}).status().code(),
              StatusCode::kDataLoss);
  }
}

TEST(RemoteStore, OnlyNoSuchKeyIsAbsent) {
  const std::vector<std::tuple<std::string, StatusCode, const char*>> cases = {
      {S3Error(404, "NoSuchKey"), StatusCode::kNotFound, "no such object"},
      {S3Error(404, "NoSuchBucket"), StatusCode::kFailedPrecondition, "NoSuchBucket"},
      {Reply(404), StatusCode::kFailedPrecondition, "404"},
      {S3Error(403, "AccessDenied"), StatusCode::kPermissionDenied, "right to list"}};
  for (const auto& [reply, code, text] : cases) {
    const MockServer server([answer = reply](const MockRequest&) { return answer; });
    EXPECT_TRUE(Refused(BucketAt(server)->Stat("k"), "", text, code));
    EXPECT_EQ(server.requests().size(), 1);
  }
}

TEST(RemoteStore, GoesToAnotherRegionOnlyOnce) {
  const MockServer server([](const MockRequest& request) {
    return S3Error(301, "PermanentRedirect",
                   absl::StrCat("x-amz-bucket-region: r", request.number, "\r\nLocation: /x\r\n"));
  });
  EXPECT_TRUE(Refused(BucketAt(server)->Stat("k"), "", "the bucket is in 'r1'",
                      StatusCode::kFailedPrecondition));
  EXPECT_THAT(server.requests().at(1).Header("Authorization"), HasSubstr("/r0/s3/"));
  EXPECT_EQ(S3Settings().BucketUrl("b", "eu-west-1"), "https://b.s3.eu-west-1.amazonaws.com/");
  EXPECT_EQ(S3Settings().BucketUrl("b.c", "eu-west-1"), "https://s3.eu-west-1.amazonaws.com/b.c");
}

TEST(RemoteStore, StalledCallsHoldUpNoOther) {
  constexpr int kStalledCalls = 16;
  std::latch released(1);
  std::latch saturated(128);
  std::atomic<int> stalled = 0;
  const MockServer server([&](const MockRequest& request) {
    if (request.target().ends_with("/quick")) return ServeDigits(request);
    if (++stalled <= 128) saturated.count_down();
    released.wait();
    return ServeDigits(request);
  });
  const SharedStore store = BucketAt(server);
  const std::vector<ObjectRead> reads(64, {"slow", ByteRange::First(1)});
  const std::array<WaitScope::Check, kStalledCalls> calls;
  std::vector<std::vector<PendingRead>> pending;
  for (const WaitScope::Check& call : calls) {
    const WaitScope scope(call);
    pending.push_back(store->Start(reads));
  }
  saturated.wait();
  EXPECT_EQ(TextOf(store->Read({"quick", ByteRange::First(2)})), "01");
  EXPECT_LE(stalled, 128 + 4 * kStalledCalls);
  pending.clear();
  released.count_down();
}

TEST(RemoteStore, RetriesServerErrorsAndCutConnections) {
  const MockServer server([](const MockRequest& request) -> std::string {
    const std::string whole = ServeDigits(request);
    const std::vector<std::string> replies = {S3Error(503, "SlowDown"), "",
                                              whole.substr(0, whole.size() - 2), Reply(429), whole};
    return replies.at(request.number);
  });
  EXPECT_EQ(TextOf(BucketAt(server)->Read({"k", ByteRange::Exact(1, 8)})), "12345678");
}

TEST(RemoteStore, GivesUpInTheEnd) {
  const MockServer server([](const MockRequest&) { return S3Error(500, "InternalError"); });
  EXPECT_TRUE(Refused(BucketAt(server)->Stat("k"), "", "InternalError", StatusCode::kUnavailable));
  EXPECT_EQ(server.requests().size(), 6);
}

TEST(RemoteStore, NeverMixesTwoVersions) {
  const std::string object(200'000, 'x');
  const MockServer server([&](const MockRequest& request) {
    return Serve(request, object, request.number == 0 ? "\"old\"" : "\"new\"");
  });
  const SharedBytes bytes = BucketAt(server)->Open("k").value().bytes;
  std::byte byte{};
  EXPECT_TRUE(bytes->CopyTo(10, {&byte, 1}).ok());
  EXPECT_EQ(bytes->CopyTo(199'999, {&byte, 1}).code(), StatusCode::kAborted);
  EXPECT_EQ(server.requests().at(1).Header("If-Match"), "\"old\"");
}

TEST(RemoteStore, MergesAdjacentRangesAndFetchesTheRestAtOnce) {
  std::latch all_asked(3);
  const MockServer server([&](const MockRequest& request) {
    all_asked.arrive_and_wait();
    return Serve(request, kDigits + std::string(5000, '-') + kDigits);
  });
  const SharedStore store = BucketAt(server);
  const std::vector<ObjectRead> reads = {{"a", ByteRange::Exact(4, 3)},
                                         {"b", ByteRange::Exact(7, 1)},
                                         {"a", ByteRange::Exact(5011, 2)},
                                         {"a", ByteRange::Exact(1, 3)}};
  std::string texts;
  for (const PendingRead& read : store->Start(reads)) texts += TextOf(read()) + " ";
  EXPECT_EQ(texts, "456 7 12 123 ");
  EXPECT_EQ(server.requests().size(), 3);
}

TEST(RemoteStore, FollowsRedirectsOnlyUnderItsRoot) {
  const MockServer elsewhere(ServeDigits);
  std::string location;
  std::mutex mutex;
  const MockServer server([&](const MockRequest& request) {
    const std::scoped_lock lock(mutex);
    return request.target() == "/top/k" ? Reply(302, "", "Location: " + location + "\r\n")
                                        : ServeDigits(request);
  });
  const auto stat = [&](const std::string& to, bool roams = false) {
    {
      const std::scoped_lock lock(mutex);
      location = to;
    }
    return WebStore(server.url() + "/top", {.roams = roams}).value()->Stat("k").status().code();
  };
  EXPECT_EQ(stat("/top/moved"), StatusCode::kOk);
  EXPECT_EQ(stat("/top/k"), StatusCode::kFailedPrecondition);
  for (const std::string& to : {std::string("/topmost"), std::string("/top/../secret"),
                                std::string("/top/%2e%2e%2fsecret"), elsewhere.url() + "/top/k"}) {
    EXPECT_EQ(stat(to), StatusCode::kPermissionDenied) << to;
  }
  EXPECT_TRUE(elsewhere.requests().empty());
  EXPECT_EQ(stat(elsewhere.url() + "/k", /*roams=*/true), StatusCode::kOk);
}

TEST(RemoteStore, ListsPageByPage) {
  const MockServer server([](const MockRequest& request) {
    return Reply(200,
                 absl::StrCat("<ListBucketResult>",
                              request.number == 0
                                  ? "<IsTruncated>true</IsTruncated><NextContinuationToken>a+/="
                                    "</NextContinuationToken><Contents><Key>top/d/x&amp;y</Key>"
                                    "</Contents><Contents><Key>top/d/.env</Key></Contents>"
                                  : "<CommonPrefixes><Prefix>top/d/sub/</Prefix>"
                                    "</CommonPrefixes><Contents><Key>other</Key></Contents>",
                              "</ListBucketResult>"));
  });
  const std::vector<StoreEntry> entries = BucketAt(server)->List("d").value();
  ASSERT_EQ(entries.size(), 2);
  EXPECT_TRUE(entries[0].name == "sub" && entries[0].is_directory);
  EXPECT_TRUE(entries[1].name == "x&y" && !entries[1].is_directory);
  EXPECT_EQ(server.requests().at(1).target(),
            "/bucket?continuation-token=a%2B%2F%3D&delimiter=%2F&list-type=2&prefix=top%2Fd%2F");
}

TEST(RemoteStore, SignsAndEncodesItsRequests) {
  const MockServer server(ServeDigits);
  ASSERT_TRUE(BucketAt(server)->Stat("a b/c=d?e#f").ok());
  const MockRequest request = server.requests().at(0);
  EXPECT_EQ(request.target(), "/bucket/top/a%20b/c%3Dd%3Fe%23f");
  EXPECT_THAT(request.Header("Authorization"), HasSubstr("AWS4-HMAC-SHA256 Credential=id/"));
  EXPECT_THAT(request.Header("Authorization"), HasSubstr("x-amz-security-token"));
  EXPECT_THAT(request.text, testing::Not(HasSubstr("secret")));
}

TEST(RemoteStore, WorksInAForkedChild) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "ThreadSanitizer starts no thread after a fork";
#endif
  const MockServer server(ServeDigits);
  const SharedStore store = BucketAt(server);
  ASSERT_TRUE(store->Stat("k").ok());
  const pid_t child = fork();
  if (child == 0) _exit(TextOf(store->Read({"k", ByteRange::Last(2)})) == "89" ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(store->Stat("k").ok());
}

TEST(LruCache, DropsWhatWasUnusedLongest) {
  LruCache<int> cache(25'000);
  cache.Put("a", std::make_shared<int>(1), 10'000);
  cache.Put("b", std::make_shared<int>(2), 10'000);
  EXPECT_EQ(*cache.Find("a"), 1);
  cache.Put("c", std::make_shared<int>(3), 10'000);
  cache.Put("huge", std::make_shared<int>(4), 30'000);
  EXPECT_TRUE(cache.Find("a") && !cache.Find("b") && cache.Find("c") && !cache.Find("huge"));
}

}  // namespace
}  // namespace tenfold
