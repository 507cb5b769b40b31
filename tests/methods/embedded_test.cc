// The methods inside this process.
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <thread>

#include "absl/strings/str_cat.h"
#include "server/embedded/engine.h"
#include "tests/methods/requests.h"

namespace tenfold::testing {
namespace {

using embedded::Engine;
using embedded::Replies;

constexpr int64_t kLarge = 3 << 20;  // Enough for the pool.

std::string Bytes(int64_t count) {
  return absl::StrCat("tensor { dtype: DTYPE_UINT8 shape: ", count, R"( data: "\0\0\0\0" } )");
}

class Embedded : public ::testing::Test {
 protected:
  absl::StatusOr<double> Sum(const std::string& source,
                             const std::vector<SharedBytes>& payloads = {},
                             const embedded::Hooks& hooks = {}) {
    TENFOLD_ASSIGN_OR_RETURN(
        const Replies replies,
        engine_->Run("Reduce",
                     Request<v1::ReduceRequest>(source + " spec { ops: OP_SUM }", payloads),
                     hooks));
    const auto& reply = dynamic_cast<const v1::ReduceResponse&>(*replies.at(0).message);
    return std::get<Result>(proto::DecodeOutcome(reply, &replies[0].payloads).value())
        .outputs[0]
        .values.DoubleAt(0);
  }

  std::string PutOnes() {
    const auto text = absl::StrCat("header { tensor { dtype: DTYPE_UINT8 shape: ", kLarge,
                                   R"( } } data: "\0\0\0\0")");
    const Replies replies =
        engine_->Run("Put", Request<v1::PutRequest>(text, {Borrow(ones_)})).value();
    return "handle: '" + dynamic_cast<const v1::PutResponse&>(*replies.at(0).message).handle() +
           "'";
  }

  std::unique_ptr<Engine> engine_ = Engine::Create({.threads = 3}).value();
  std::vector<uint8_t> ones_ = std::vector<uint8_t>(kLarge, 1);
};

// Memory that counts the bytes copied out of it.
class Watched final : public ByteSource {
 public:
  explicit Watched(SharedBytes inner) : inner_(std::move(inner)) {}
  [[nodiscard]] int64_t size() const override { return inner_->size(); }
  [[nodiscard]] const std::byte* InPlace(int64_t offset, int64_t length) const override {
    return inner_->InPlace(offset, length);
  }
  absl::Status CopyTo(int64_t offset, std::span<std::byte> out) const override {
    copied += std::ssize(out);
    return inner_->CopyTo(offset, out);
  }

  mutable std::atomic<int64_t> copied = 0;

 private:
  SharedBytes inner_;
};

TEST_F(Embedded, ReadsItsInputInPlace) {
  const auto watched = std::make_shared<Watched>(Borrow(ones_));
  EXPECT_EQ(Sum(Bytes(kLarge), {watched}).value(), kLarge);
  EXPECT_EQ(watched->copied, 0);
  EXPECT_EQ(watched.use_count(), 1);
}

TEST_F(Embedded, PutCopiesItsInput) {
  const std::string handle = PutOnes();
  std::ranges::fill(ones_, 2);
  EXPECT_EQ(Sum(handle).value(), kLarge);
}

TEST_F(Embedded, AResultIsOnePayloadThatOutlivesTheEngine) {
  const Replies replies =
      engine_
          ->Run("Read",
                Request<v1::ReadRequest>("operand { " + Bytes(kLarge) + "}", {Borrow(ones_)}))
          .value();
  engine_.reset();
  ASSERT_EQ(replies.size(), 1U);
  const SharedBytes values = replies[0].payloads.all()[0];
  ASSERT_EQ(values->size(), kLarge);
  EXPECT_EQ(std::memcmp(values->InPlace(0, kLarge), ones_.data(), kLarge), 0);
}

TEST_F(Embedded, HasNoLimitOnExpansion) {
  const std::string broadcast = "views { broadcast { shape: [400, 3145728] } }";
  EXPECT_EQ(Sum(Bytes(kLarge) + broadcast, {Borrow(ones_)}).value(), 400.0 * kLarge);
}

TEST_F(Embedded, OpensAnyPath) {
  const std::string path = absl::StrCat(::testing::TempDir(), "embedded-", getpid(), ".bin");
  std::ofstream(path) << "\1\2\3";
  EXPECT_EQ(Sum("file { path: '" + path + "' raw { dtype: DTYPE_UINT8 shape: 3 } }").value(), 6);
  std::filesystem::remove(path);
}

TEST_F(Embedded, StopsWhenAsked) {
  std::atomic<int> polls = 0;
  const embedded::Hooks hooks{.check_stop = [&] {
    return ++polls > 5 ? absl::CancelledError("Ctrl-C") : absl::OkStatus();
  }};
  const std::string endless = "views { broadcast { shape: [1000000000, 3145728] } }";
  EXPECT_EQ(Sum(Bytes(kLarge) + endless, {Borrow(ones_)}, hooks).status(),
            absl::CancelledError("Ctrl-C"));
}

TEST_F(Embedded, ReportsProgressToTheEnd) {
  std::atomic<bool> reached_end = false;
  const embedded::Hooks hooks{.on_progress = [&](int64_t done, int64_t elements) {
    EXPECT_EQ(elements, kLarge);
    if (done == kLarge) reached_end = true;
  }};
  EXPECT_EQ(Sum(Bytes(kLarge), {Borrow(ones_)}, hooks).value(), kLarge);
  EXPECT_TRUE(reached_end);
}

TEST_F(Embedded, ServesManyThreads) {
  const std::string handle = PutOnes();
  std::vector<std::jthread> threads;
  for (int i = 1; i <= 6; ++i) {
    threads.emplace_back([&, i] {
      const std::string part = absl::StrCat(" views { narrow { length: ", kLarge / i, " } }");
      for (int call = 0; call < 20; ++call) EXPECT_EQ(Sum(handle + part).value(), kLarge / i);
    });
  }
}

TEST_F(Embedded, ChangingItsThreadsKeepsTheStoreAndRunningCalls) {
  const std::string handle = PutOnes();
  embedded::Call earlier = engine_->Start("Describe").value();
  engine_->SetThreads(5);
  const auto threads = [](const Replies& replies) {
    return dynamic_cast<const v1::DescribeResponse&>(*replies.at(0).message).threads();
  };
  EXPECT_EQ(threads(engine_->Run("Describe", Request<v1::DescribeRequest>("")).value()), 5);
  EXPECT_TRUE(earlier.Send("").ok());
  EXPECT_EQ(threads(earlier.Finish().value()), 3);
  EXPECT_EQ(Sum(handle).value(), kLarge);
}

TEST_F(Embedded, WorksInAChildThatWasForkedDuringOtherCalls) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "ThreadSanitizer lets no such child start threads";
#endif
  const std::string handle = PutOnes();
  ASSERT_EQ(Sum(handle).value(), kLarge);
  const std::jthread busy([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) EXPECT_EQ(Sum(handle).value(), kLarge);
  });
  for (int i = 0; i < 10; ++i) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      const bool right = Sum(handle).value_or(0) == kLarge;
      const auto threads =
          std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
      engine_.reset();
      _exit(right && threads >= 3 ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    ASSERT_EQ(status, 0);
  }
}

TEST_F(Embedded, RefusesWhatIsNoRequestOfTheMethod) {
  EXPECT_TRUE(absl::IsUnimplemented(engine_->Start("Reduces").status()));
  EXPECT_EQ(FieldOf(engine_->Run("Reduce", Request<v1::StatRequest>("")).status()), "message");
  EXPECT_EQ(FieldOf(engine_->Start("Reduce")->Send("\xff")), "message");
  EXPECT_EQ(FieldOf(engine_->Start("Reduce")->Finish().status()), "message");
  EXPECT_EQ(FieldOf(Sum(Bytes(3)).status()), "tensor.data");  // Its payload was left out.

  embedded::Call call = engine_->Start("Describe").value();
  EXPECT_TRUE(call.Send("").ok());
  EXPECT_EQ(FieldOf(call.Send("")), "message");
  EXPECT_EQ(FieldOf(call.Finish().status()), "message");
}

}  // namespace
}  // namespace tenfold::testing
