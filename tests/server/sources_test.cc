// Tensors that are already beside the server: stored ones and files.
#include "tenfold/core/io/npy.h"
#include "tests/server/calls.h"

namespace tenfold::testing {
namespace {

using namespace std::chrono_literals;

class Sources : public ::testing::Test {
 protected:
  Sources() {
    options_.data_root = directory_.path() / "root";
    directory_.Write("root/bytes.bin", "\1\2\3\4");
    Restart();
  }

  void TearDown() override { EXPECT_TRUE(server_->BecomesIdle()); }

  void Restart() { channel_ = Dial(server_.emplace(options_).address()); }

  absl::StatusOr<std::string> PutOnes(int64_t count) {
    return Put(channel_, SumOfOnes(count).tensor());
  }

  absl::StatusOr<Result> Sum(const std::string& source) {
    return ResultOf(Reduce(channel_, Parse<v1::ReduceRequest>(source + " spec { ops: OP_SUM }")));
  }

  absl::Status Delete(const std::string& source) {
    return RawCall(channel_, "Delete").Write(Parse<v1::DeleteRequest>(source)).Finish();
  }

  absl::StatusOr<v1::StatResponse> Stat(const std::string& source) {
    return RawCall(channel_, "Stat")
        .Write(Parse<v1::StatRequest>("operand {" + source + "}"))
        .ReadReply<v1::StatResponse>();
  }

  static std::string Handle(const absl::StatusOr<std::string>& handle) {
    return "handle: '" + handle.value() + "' ";
  }

  TempDirectory directory_;
  server::Options options_ = TestOptions();
  std::optional<TestServer> server_;
  Channel channel_;
};

TEST_F(Sources, AStoredTensorCanBeSlicedAndDifferentiated) {
  const std::string handle = Handle(
      Put(channel_,
          Parse<v1::Tensor>(
              R"(dtype: DTYPE_BFLOAT16 shape: 3 data: "\x80\x3f\x00\x40\x80\x40")")));  // 1, 2, 4
  EXPECT_EQ(FirstValue(Sum(handle + "views { slice { ranges { step: 2 } } }")), 5);
  EXPECT_EQ(Stat(handle)->dtype(), v1::DTYPE_BFLOAT16);
  EXPECT_EQ(Stat(handle)->shape(0), 3);
  const auto jvp =
      RawCall(channel_, "Jvp")
          .Write(Parse<v1::JvpRequest>("request { " + handle +
                                       " spec { ops: OP_SUM_SQUARE } } tangent { " + handle + "}"))
          .ReadReply<v1::JvpResponse>();
  ASSERT_TRUE(jvp.ok()) << jvp.status();
  EXPECT_EQ(FirstValue(ResultOf(jvp->tangent())), 42);
}

TEST_F(Sources, HandlesShareOnlyTheirServersPrefix) {
  const std::string first = PutOnes(0).value();
  const std::string second = PutOnes(0).value();
  ASSERT_EQ(first.size(), second.size());
  int differing = 0;
  for (size_t i = 0; i < first.size(); ++i) differing += first[i] != second[i] ? 1 : 0;
  EXPECT_GE(differing, 16);  // Of 32 random digits.
}

TEST_F(Sources, NotFoundGivesTheReason) {
  const auto is_gone = [&](const std::string& handle, const std::string& reason) {
    return IsError(Sum(handle).status(), StatusCode::kNotFound, "handle", reason);
  };
  const std::string deleted = Handle(PutOnes(1));
  const std::string earlier = Handle(PutOnes(1));
  EXPECT_TRUE(Delete(deleted).ok());
  EXPECT_TRUE(is_gone(deleted, "deleted"));
  EXPECT_TRUE(IsError(Delete(deleted), StatusCode::kNotFound, "handle", "deleted"));
  EXPECT_TRUE(is_gone("handle: 'x'", "not a handle"));

  options_.limits.store_idle_timeout = 50ms;
  Restart();
  EXPECT_TRUE(is_gone(earlier, "restart"));
  const std::string idle = Handle(PutOnes(1));
  EXPECT_TRUE(Eventually([&] { return server_->Metric("tenfold_store_expired_total") == 1; }));
  EXPECT_TRUE(is_gone(idle, "expired after 0.05 s"));
}

TEST_F(Sources, UseKeepsATensorFromExpiring) {
  server::TensorStore& store = server_->backend().resources.store;
  const std::string used = PutOnes(1).value();
  const std::string held = PutOnes(1).value();
  const std::string idle = PutOnes(1).value();
  const server::HeldTensor view = store.Find("", held, "").value();
  const auto before_use = server::Clock::now();
  ASSERT_TRUE(store.Find("", used, "").ok());
  store.Expire(before_use + options_.limits.store_idle_timeout - 1ns);
  EXPECT_TRUE(store.Find("", used, "").ok());
  EXPECT_TRUE(store.Find("", held, "").ok());
  EXPECT_FALSE(store.Find("", idle, "").ok());
}

TEST_F(Sources, AFullStoreRefusesAndLeavesRoomForCalls) {
  options_.limits.memory_bytes = 64 * kMiB;
  Restart();
  const server::Limits& limits = server_->backend().limits;
  const int64_t size = limits.store_bytes - server::TensorStore::kEntryBytes;
  const std::string handle = Handle(PutOnes(size));
  const absl::Status full = PutOnes(1).status();
  EXPECT_TRUE(IsError(full, StatusCode::kResourceExhausted, "tensor", "no room"));
  EXPECT_FALSE(RetryDelayOf(full));

  const int64_t largest = limits.max_message_bytes - 100;
  EXPECT_EQ(FirstValue(ResultOf(Reduce(channel_, SumOfOnes(largest)))), largest);
  EXPECT_EQ(FirstValue(Sum(handle)), size);
  ASSERT_TRUE(server_->BecomesIdle());
  EXPECT_TRUE(Delete(handle).ok());
  EXPECT_TRUE(PutOnes(1).ok());
}

TEST_F(Sources, ADeletedTensorLivesUntilItsCallsEnd) {
  const std::string handle = Handle(PutOnes(4 * kMiB));
  auto filler = server_->FillMemory();
  // It finds the tensor, and then waits for memory for its result.
  RawCall call(channel_, "Reduce", {{"tenfold-message-bytes", "100"}});
  call.Write(Parse<v1::ReduceRequest>(handle + R"(views { reshape { shape: [16, -1] } }
                                                  spec { ops: OP_SUM axes { values: 0 } })"));
  ASSERT_TRUE(Eventually([&] { return server_->Metric("tenfold_calls_queued") == 1; }));
  EXPECT_TRUE(Delete(handle).ok());
  EXPECT_GT(server_->Metric("tenfold_stored_bytes"), 4 * kMiB);
  filler.reset();
  EXPECT_EQ(FirstValue(ResultOf(call.ReadReply<v1::ReduceResponse>())), 16);
  EXPECT_TRUE(Eventually([&] { return server_->Metric("tenfold_memory_used_bytes") == 0; }));
  EXPECT_EQ(server_->Metric("tenfold_stored_bytes"), 0);
}

TEST_F(Sources, AFailedUploadStoresNothing) {
  const auto message = Parse<v1::PutRequest>;
  const v1::PutRequest header =
      message("header { tensor { dtype: DTYPE_INT8 shape: 2 } } data: 'a'");
  constexpr StatusCode kInvalid = StatusCode::kInvalidArgument;
  EXPECT_TRUE(IsError(RawCall(channel_, "Put").Write(header).Close().Finish(), kInvalid, "data",
                      "1 of the 2"));
  EXPECT_TRUE(IsError(RawCall(channel_, "Put").Write(header).Write(message("data: 'bc'")).Finish(),
                      kInvalid, "data", "longer"));
  EXPECT_TRUE(IsError(RawCall(channel_, "Put").Close().Finish(), kInvalid, "header"));
  ASSERT_TRUE(server_->BecomesIdle());
  RawCall abandoned(channel_, "Put");
  abandoned.Write(header).Write(message("data: 'b'"));
  ASSERT_TRUE(Eventually([&] { return server_->Metric("tenfold_stored_bytes") > 0; }));
  abandoned.Cancel();
  ASSERT_TRUE(server_->BecomesIdle());
  EXPECT_EQ(server_->Metric("tenfold_stored_bytes"), 0);
}

TEST_F(Sources, FilesOfEachFormatAreRead) {
  const int32_t values[] = {1, 2, 3, 4, 5, 6};
  ASSERT_TRUE(WriteNpy(options_.data_root + "/a.npy",
                       TensorView::Of(std::span<const int32_t>(values), {2, 3}))
                  .ok());
  EXPECT_EQ(
      FirstValue(Sum("file { path: 'a.npy' } views { narrow { axis: 1 start: 2 length: 1 } }")), 9);
  EXPECT_EQ(Stat("file { path: 'a.npy' }")->shape(1), 3);

  const std::string header = R"({"w":{"dtype":"U8","shape":[2],"data_offsets":[0,2]}})";
  directory_.Write("root/m/b.safetensors",
                   static_cast<char>(header.size()) + std::string(7, '\0') + header + "\3\4");
  EXPECT_EQ(FirstValue(Sum("file { path: 'm/b.safetensors' name: 'w' }")), 7);
  EXPECT_EQ(
      FirstValue(Sum(
          "file { path: 'bytes.bin' raw { dtype: DTYPE_INT16 byte_offset: 1 big_endian: true } }")),
      0x0203);
}

TEST_F(Sources, NoPathLeavesTheRoot) {
  const std::string outside = directory_.Write("outside.bin", "\1");
  std::filesystem::create_symlink(outside, options_.data_root + "/link");
  for (const std::string& path : {std::string("../outside.bin"), std::string("link"), outside}) {
    const std::string file = "file { path: '" + path + "' raw { dtype: DTYPE_INT8 } }";
    EXPECT_TRUE(IsError(Sum(file).status(), StatusCode::kPermissionDenied, "file.path"));
    EXPECT_TRUE(IsError(Stat(file).status(), StatusCode::kPermissionDenied, "file.path"));
  }
  EXPECT_TRUE(
      IsError(Sum("file { path: 'absent.npy' }").status(), StatusCode::kNotFound, "file.path"));
}

TEST_F(Sources, AFileThatShrinksUnderACallIsAnError) {
  const std::string path = directory_.Write("root/big.bin", std::string(4 * kMiB, '\1'));
  auto filler = server_->FillMemory();
  RawCall call(channel_, "Reduce", {{"tenfold-message-bytes", "100"}});
  call.Write(Parse<v1::ReduceRequest>(
      R"(file { path: "big.bin" raw { dtype: DTYPE_UINT8 shape: [16, 262144] } }
                                         spec { ops: OP_SUM axes { values: 0 } })"));
  ASSERT_TRUE(Eventually([&] { return server_->Metric("tenfold_calls_queued") == 1; }));
  std::filesystem::resize_file(path, kMiB);
  filler.reset();
  EXPECT_EQ(call.Finish().code(), StatusCode::kDataLoss) << call.Finish();
}

TEST_F(Sources, FilesAreOffWithoutADataRoot) {
  options_.data_root.clear();
  Restart();
  EXPECT_TRUE(IsError(Sum("file { path: 'bytes.bin' }").status(), StatusCode::kFailedPrecondition,
                      "file", "--data-root"));
}

}  // namespace
}  // namespace tenfold::testing
