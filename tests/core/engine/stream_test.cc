#include "tenfold/core/engine/stream.h"

#include <algorithm>
#include <cstring>
#include <memory>

#include "tests/core/engine/harness.h"

namespace tenfold {
namespace {

using reference::RandomCuts;
constexpr int64_t kWindow = BlockStream::kWindowBytes;

SharedBytes Zeros(int64_t size) {
  const auto zeros = std::make_shared<std::vector<std::byte>>(size);
  return MemorySource(*zeros, zeros);
}

absl::Status Ignore(const Input& /*block*/, const Dims& /*origin*/) { return absl::OkStatus(); }

StreamShape Bytes(int64_t count, bool mask_is_streamed = false) {
  return {Layout::RowMajor(DType::kUint8, {count}), count, std::nullopt, mask_is_streamed};
}

// A few thousand elements spread over `buffer_elements`, with strides of any sign and overlap.
Layout SparseLayout(Random& random, DType dtype, int64_t buffer_elements) {
  Layout layout{dtype, reference::RandomShape(random, 3'000)};
  int64_t room = buffer_elements - 1;
  for (const int64_t extent : layout.shape) {
    const int64_t steps = std::max<int64_t>(extent - 1, 1);
    const int64_t stride = random.OneIn(4) ? std::min(random.Between(0, 2), room / steps)
                                           : random.Between(0, room / steps);
    room -= stride * steps;
    layout.strides.push_back(random.OneIn(3) ? -stride : stride);
    if (layout.strides.back() < 0) layout.offset += stride * steps;
  }
  layout.offset += random.Between(0, room);
  return layout;
}

TEST(Stream, GivesTheRightResultWhateverTheCuts) {
  ForEachSeed(300, [](Random& random) {
    const Case request = reference::RandomCase(random, random.LogUniform(20'000));
    const auto result = ReduceStreamed(request, RandomCuts(random, request.tensor.bytes));
    EXPECT_EQ(Mismatch(Expect(request), result), "") << request.Describe();
    EXPECT_EQ(BitDifference(result, ReduceStreamed(request, {request.tensor.bytes})), "")
        << request.Describe();
  });
}

TEST(Stream, GivesTheRightResultForAnyLayoutAcrossWindows) {
  std::vector<std::byte> buffer(3 * kWindow + 1'008);
  ForEachSeed(150, [&](Random& random) {
    const DType dtype = reference::RandomDType(random);
    const int64_t size = SizeOf(dtype);
    const Layout layout = SparseLayout(random, dtype, std::ssize(buffer) / size);
    Case request = reference::RandomCase(random, reference::RandomOps(random), dtype, layout.shape);
    const std::vector<Number> numbers = reference::NumbersOf(request.tensor);
    auto next = numbers.begin();
    reference::ForEachAddress(layout.shape, layout.strides, layout.offset, [&](int64_t address) {
      reference::Store(dtype, *next++, &buffer[address * size]);
    });
    request.tensor = {layout, MemorySource(buffer)};
    const auto result = ReduceStreamed(request, RandomCuts(random, request.tensor.bytes));
    EXPECT_EQ(Mismatch(Expect(request), result), "") << request.Describe();
    EXPECT_EQ(BitDifference(result, ReduceStreamed(request, {request.tensor.bytes})), "")
        << request.Describe();
  });
}

TEST(Stream, GivesTheRightResultForDenseTensorsOfSeveralWindows) {
  ForEachSeed(3, [](Random& random) {
    const Case request =
        reference::RandomCase(random, {Op::kSum, Op::kArgmax, Op::kStd}, DType::kFloat64,
                              {random.Between(90, 99), random.Between(90, 99), 67});
    EXPECT_EQ(
        Mismatch(Expect(request),
                 ReduceStreamed(request, RandomCuts(random, request.tensor.bytes), OnThreads(2))),
        "")
        << request.Describe();
  });
}

TEST(Stream, StreamedMaskFollowsTheBuffer) {
  constexpr int64_t kElements = 2 * kWindow / 4 + 77;
  std::vector<uint32_t> values(kElements);
  std::vector<uint8_t> marks(kElements);
  for (int64_t i = 0; i < kElements; ++i) marks[i] = (values[i] = i) % 3;
  const SharedBytes data = MemorySource(std::as_bytes(std::span(values)));
  const SharedBytes mask = MemorySource(std::as_bytes(std::span(marks)));
  ForEachSeed(20, [&](Random& random) {
    Case request{{.ops = {Op::kSum, Op::kArgmax}, .missing = MissingSpec{}},
                 {SparseLayout(random, DType::kUint32, kElements), data}};
    const Layout& layout = request.tensor.layout;
    request.mask = {{DType::kBool, layout.shape, layout.strides, layout.offset}, mask};
    Accumulator accumulator(*MakePlan(request.spec, layout.dtype, layout.shape), {});
    auto stream = BlockStream::Create({layout, data->size(), std::nullopt, true},
                                      std::bind_front(&Accumulator::Update, &accumulator));
    const std::vector<SharedBytes> data_pieces = RandomCuts(random, data);
    const std::vector<SharedBytes> mask_pieces = RandomCuts(random, mask);
    int64_t lead = 0;
    auto next_mask = mask_pieces.begin();
    for (const SharedBytes& piece : data_pieces) {
      for (lead += piece->size(); lead > kWindow; lead -= 4 * (*next_mask++)->size()) {
        ASSERT_OK(stream->Append(nullptr, *next_mask));
      }
      ASSERT_OK(stream->Append(piece));
      ASSERT_OK(stream->Drain());
    }
    while (next_mask != mask_pieces.end()) ASSERT_OK(stream->Append(nullptr, *next_mask++));
    ASSERT_OK(stream->Close());
    EXPECT_EQ(Mismatch(Expect(request), accumulator.Finish()), "") << request.Describe();
  });
}

TEST(Stream, AWindowOfARowMajorTensorIsAFewBlocks) {
  const Dims shape = {7, 11, 13, 17, 1'009};
  int64_t blocks = 0;
  int64_t elements = 0;
  auto stream = BlockStream::Create({Layout::RowMajor(DType::kUint8, shape), ElementCount(shape)},
                                    [&](const Input& block, const Dims&) {
                                      ++blocks;
                                      elements += ElementCount(block.values.tensor()->layout.shape);
                                      return absl::OkStatus();
                                    });
  ASSERT_OK(stream->Append(Zeros(ElementCount(shape))));
  ASSERT_OK(stream->Close());
  EXPECT_EQ(elements, ElementCount(shape));
  EXPECT_LE(blocks, (ElementCount(shape) / kWindow + 1) * 2 * std::ssize(shape));
}

TEST(Stream, ReadsLargePiecesInPlaceAndThenReleasesThem) {
  const SharedBytes piece = Zeros(kWindow);
  const std::byte* seen = nullptr;
  auto stream = BlockStream::Create(Bytes(2 * kWindow), [&](const Input& block, const Dims&) {
    seen = block.values.tensor()->bytes->InPlace(0, kWindow);
    return absl::OkStatus();
  });
  EXPECT_FALSE(stream->ready());
  ASSERT_OK(stream->Append(piece));
  EXPECT_TRUE(stream->ready());
  EXPECT_EQ(seen, nullptr);
  ASSERT_OK(stream->Drain());
  EXPECT_EQ(seen, piece->InPlace(0, kWindow));
  EXPECT_EQ(piece.use_count(), 1);
  EXPECT_FALSE(stream->ready());
}

TEST(Stream, JoinsTinyPiecesAndKeepsNone) {
  constexpr int64_t kCount = 100'000;
  const SharedBytes piece = Zeros(1);
  bool contiguous = false;
  auto stream = BlockStream::Create(Bytes(kCount), [&](const Input& block, const Dims&) {
    contiguous = block.values.tensor()->bytes->InPlace(0, kCount) != nullptr;
    return absl::OkStatus();
  });
  for (int64_t i = 0; i < kCount; ++i) ASSERT_TRUE(stream->Append(piece).ok());
  EXPECT_EQ(piece.use_count(), 1);
  ASSERT_OK(stream->Close());
  EXPECT_TRUE(contiguous);
}

TEST(Stream, IndexesPastTwoToThe32) {
  constexpr int64_t kCount = (int64_t{1} << 32) + 2 * kWindow;
  int64_t next = 0;
  auto stream = BlockStream::Create(Bytes(kCount), [&](const Input& block, const Dims& origin) {
    EXPECT_EQ(origin[0], next);
    next += block.values.tensor()->layout.shape[0];
    return absl::OkStatus();
  });
  const SharedBytes piece = Zeros(kWindow);
  for (int64_t sent = 0; sent < kCount; sent += kWindow) ASSERT_OK(stream->Append(piece));
  ASSERT_OK(stream->Close());
  EXPECT_EQ(next, kCount);
}

TEST(Stream, RefusesAShortStream) {
  auto stream = BlockStream::Create(Bytes(10), Ignore);
  ASSERT_OK(stream->Append(Zeros(9)));
  EXPECT_TRUE(IsRefused(stream->Close(), "data: the stream ended after 9 of the 10 bytes"));
}

TEST(Stream, RefusesALongStreamForGood) {
  auto stream = BlockStream::Create(Bytes(10), Ignore);
  ASSERT_OK(stream->Append(Zeros(10)));
  EXPECT_TRUE(IsRefused(stream->Append(Zeros(1)), "data: the stream is longer than the 10 bytes"));
  EXPECT_TRUE(IsRefused(stream->Close(), "longer"));
}

TEST(Stream, RefusesAShortOrUndeclaredMask) {
  auto stream = BlockStream::Create(Bytes(10, true), Ignore);
  ASSERT_OK(stream->Append(Zeros(10), Zeros(9)));
  EXPECT_FALSE(stream->ready());
  EXPECT_TRUE(IsRefused(stream->Close(), "mask_data: the stream ended after 9"));
  EXPECT_TRUE(
      IsRefused(BlockStream::Create(Bytes(10), Ignore)->Append(nullptr, Zeros(1)), "mask_data"));
}

TEST(Stream, RefusesDataOrMaskTooFarAhead) {
  const SharedBytes lead = Zeros(BlockStream::kMaxLeadBytes);
  auto stream = BlockStream::Create(Bytes(9 * kWindow, true), Ignore);
  ASSERT_OK(stream->Append(lead));
  EXPECT_TRUE(IsRefused(stream->Append(Zeros(1)), "ahead of the mask"));
  stream = BlockStream::Create(Bytes(9 * kWindow, true), Ignore);
  ASSERT_OK(stream->Append(nullptr, lead));
  EXPECT_TRUE(IsRefused(stream->Append(nullptr, Zeros(1)), "ahead of the data"));
}

TEST(Stream, RefusesABadHeader) {
  const auto create = [](const StreamShape& shape) {
    return BlockStream::Create(shape, Ignore).status();
  };
  const Layout ten = Layout::RowMajor(DType::kUint8, {10});
  const auto mask = [](DType dtype, int64_t extent) {
    return TensorView{Layout::RowMajor(dtype, {extent}), Zeros(extent)};
  };
  EXPECT_TRUE(IsRefused(create({ten, 9}), "tensor"));
  EXPECT_TRUE(IsRefused(create({ten, -1}), "header.buffer_bytes"));
  EXPECT_TRUE(IsRefused(create({ten, 10, mask(DType::kBool, 3)}), "mask.shape"));
  EXPECT_TRUE(IsRefused(create({ten, 10, mask(DType::kInt8, 10)}), "mask.dtype"));
  EXPECT_TRUE(IsRefused(create({ten, 10, mask(DType::kBool, 10), true}), "mask_is_streamed"));
}

TEST(Stream, RefusesStridesThatShatterAWindow) {
  auto stream = BlockStream::Create(
      {{DType::kUint8, Dims(32, 2), Dims(32, 1), kWindow - 16}, kWindow + 17}, Ignore);
  ASSERT_OK(stream->Append(Zeros(kWindow + 17)));
  EXPECT_TRUE(IsRefused(stream->Close(), "overlap too much"));
}

TEST(Stream, EndsWithTheConsumersError) {
  auto stream = BlockStream::Create(
      Bytes(1), [](const Input&, const Dims&) { return absl::CancelledError("enough"); });
  ASSERT_OK(stream->Append(Zeros(1)));
  EXPECT_EQ(stream->Drain(), absl::CancelledError("enough"));
  EXPECT_EQ(stream->Close(), absl::CancelledError("enough"));
}

}  // namespace
}  // namespace tenfold
