// The cache's own rules: its hash, the order of eviction, and who waits for whom.
#include "tenfold/core/cache/cache.h"

#include <gtest/gtest.h>

#include <string>
#include <thread>
#include <vector>

namespace tenfold::cache {
namespace {

SharedEntry EntryOfSize(int64_t bytes) {
  return std::make_shared<Entry>(Entry{.tensors = {Tensor(DType::kUint8, {bytes}).view()}});
}

// The values are those of Python's hashlib.blake2b.
TEST(CacheDigest, IsBlake2b) {
  const auto of_letters = [](size_t count) {
    const std::string text(count, 'a');
    const auto bytes = std::as_bytes(std::span(text));
    return Hasher().AddBytes(bytes.first(count / 3)).AddBytes(bytes.subspan(count / 3)).Finish();
  };
  EXPECT_EQ(of_letters(0), (Digest{0xb243e526c051570e, 0xa1da9960b02eabe8, 0x87778f7747dfe5d1,
                                   0xa8e32ff1cd45abfa}));
  EXPECT_EQ(of_letters(128), (Digest{0x4c5c880785a42aae, 0x956f07b209b80f95, 0xd26daa68e9fde9c,
                                     0x50c4da33df87359a}));
  EXPECT_EQ(of_letters(1000), (Digest{0xafcde2f1db0d0be0, 0xea26885e1a8e895c, 0x8d472acf9b332c3a,
                                      0x726612ffa9fce5a2}));
}

TEST(CacheDigest, TellsWhereEachValueEnds) {
  using Texts = std::vector<std::string>;
  EXPECT_NE(DigestOf(Texts{"ab", "c"}), DigestOf(Texts{"a", "bc"}));
  EXPECT_NE(DigestOf(Texts{"a"}, Texts{}), DigestOf(Texts{}, Texts{"a"}));
  EXPECT_NE(DigestOf(std::optional<int>(0)), DigestOf(std::optional<int>()));
  EXPECT_NE(DigestOf(0.0), DigestOf(-0.0));
}

TEST(CacheRoom, ChunksGoBeforeResultsAndTheUnusedBeforeTheUsed) {
  const auto cache = std::make_shared<Cache>(1 << 20);
  cache->Put(Kind::kResult, DigestOf(-1), EntryOfSize(100 << 10), /*to_disk=*/false);
  for (int key = 0; key < 30; ++key) {
    cache->Put(Kind::kChunk, DigestOf(key), EntryOfSize(100 << 10), /*to_disk=*/false);
    EXPECT_NE(cache->FindInMemory(DigestOf(0)), nullptr);
  }
  EXPECT_EQ(cache->FindInMemory(DigestOf(1)), nullptr);
  cache->SetRoom(150 << 10);
  EXPECT_EQ(cache->counts(Kind::kChunk).bytes, 0);
  EXPECT_NE(cache->FindInMemory(DigestOf(-1)), nullptr);
  cache->Put(Kind::kResult, DigestOf(-2), EntryOfSize(200 << 10), /*to_disk=*/false);
  EXPECT_NE(cache->FindInMemory(DigestOf(-1)), nullptr) << "what cannot fit pushes nothing out";
}

TEST(CacheFlight, AFollowerGetsWhatIsLandedEvenIfTheCacheHasNoRoom) {
  const auto cache = std::make_shared<Cache>(0);
  const std::shared_ptr<Flight> flight = cache->FlightFor(DigestOf(1));
  ASSERT_TRUE(flight->TryLead());
  EXPECT_FALSE(cache->FlightFor(DigestOf(1))->TryLead());
  EXPECT_TRUE(absl::IsCancelled(flight->Await([] { return absl::CancelledError(); })));
  const SharedEntry entry = EntryOfSize(1);
  const std::jthread leader([&] { flight->Land(entry); });
  ASSERT_TRUE(flight->Await(nullptr).ok());
  EXPECT_EQ(flight->last(), entry);
  EXPECT_TRUE(flight->TryLead());
}

}  // namespace
}  // namespace tenfold::cache
