#include <blosc.h>
#include <bzlib.h>
#include <libdeflate.h>
#include <lz4.h>
#include <zstd.h>

#include <cstring>
#include <random>

extern "C" {
#include <lzf.h>
}

#include "tenfold/core/codec/byte_order.h"
#include "tenfold/core/codec/chain.h"
#include "tenfold/core/tensor/buffer_pool.h"
#include "tests/core/base/checks.h"

namespace tenfold::codec {
namespace {

constexpr auto kDataLoss = absl::StatusCode::kDataLoss;

std::string Noise(size_t size, unsigned levels = 256) {
  std::mt19937 random(size);
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random() % levels);
  return bytes;
}

std::string Word(uint32_t value) { return {reinterpret_cast<const char*>(&value), sizeof(value)}; }

absl::StatusOr<std::string> Decoded(const std::vector<Codec>& codecs, const std::string& stored,
                                    size_t size, uint32_t skipped = 0) {
  const Chain chain{.shape = {static_cast<int64_t>(size)}, .codecs = codecs};
  TENFOLD_ASSIGN_OR_RETURN(const TensorView view,
                           chain.Decode({std::as_bytes(std::span(stored))}, skipped));
  std::string plain(size, '\0');
  TENFOLD_RETURN_IF_ERROR(CopyElements(view, 0, std::as_writable_bytes(std::span(plain))));
  return plain;
}

// By the library that writers use.
std::string Compressed(std::string_view name, std::string in) {
  std::string out(2 * in.size() + 1000, '\0');
  size_t length = 0;
  if (name == "zstd") {
    ZSTD_CCtx* context = ZSTD_createCCtx();
    ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
    length = ZSTD_compress2(context, out.data(), out.size(), in.data(), in.size());
    ZSTD_freeCCtx(context);
  } else if (name == "blosc") {
    length = blosc_compress_ctx(5, 1, 4, in.size(), in.data(), out.data(), out.size(), "lz4", 0, 1);
  } else if (name == "lz4") {
    out.replace(0, 4, Word(in.size()));
    length = 4 + LZ4_compress_default(in.data(), &out[4], in.size(), out.size() - 4);
  } else if (name == "bz2") {
    unsigned room = out.size();
    BZ2_bzBuffToBuffCompress(out.data(), &room, in.data(), in.size(), 1, 0, 0);
    length = room;
  } else if (name == "lzf") {
    length = lzf_compress(in.data(), in.size(), out.data(), out.size());
  } else {
    libdeflate_compressor* context = libdeflate_alloc_compressor(6);
    length = (name == "gzip" ? libdeflate_gzip_compress : libdeflate_zlib_compress)(
        context, in.data(), in.size(), out.data(), out.size());
    libdeflate_free_compressor(context);
  }
  return out.substr(0, length);
}

std::vector<Codec> Compressors() { return {Zstd(), Blosc(), Gzip(), Zlib(), Lz4(), Bz2(), Lzf()}; }

TEST(Compressors, GiveBackTheBytes) {
  for (const Codec& codec : Compressors()) {
    for (const std::string& plain : {Noise(1), Noise(1000, 3), Noise(70'001)}) {
      EXPECT_EQ(Decoded({codec}, Compressed(codec.name, plain), plain.size()).value(), plain)
          << codec.name;
    }
  }
}

TEST(Compressors, MustGiveExactlyAChunk) {
  for (const Codec& codec : Compressors()) {
    const std::string stored = Compressed(codec.name, std::string(20'000, 'a'));
    EXPECT_TRUE(Refused(Decoded({codec}, stored, 19'999), "", codec.name, kDataLoss));
    EXPECT_TRUE(Refused(Decoded({codec}, stored, 8), "", codec.name, kDataLoss));
    EXPECT_TRUE(Refused(Decoded({codec}, stored, 20'001), "", "20000 bytes, not 20001", kDataLoss));
  }
  EXPECT_TRUE(Refused(Decoded({}, "abc", 2), "", "at most 2", kDataLoss));
  EXPECT_TRUE(Refused(Decoded({}, "abc", 4), "", "3 bytes, not 4", kDataLoss));
}

TEST(Compressors, RefuseEveryTruncation) {
  for (const Codec& codec : Compressors()) {
    const std::string stored = Compressed(codec.name, Noise(400, 4));
    for (size_t length = 0; length < stored.size(); ++length) {
      EXPECT_EQ(Decoded({codec}, stored.substr(0, length), 400).status().code(), kDataLoss)
          << codec.name << " " << length;
    }
  }
}

TEST(Compressors, WithChecksumsNeverGiveOtherBytes) {
  const std::string plain = Noise(300, 16);
  for (const Codec& codec : {Zstd(), Gzip(), Zlib(), Bz2()}) {
    const std::string stored = Compressed(codec.name, plain);
    for (size_t at = 0; at < stored.size(); ++at) {
      std::string damaged = stored;
      damaged[at] = static_cast<char>(damaged[at] ^ 1 << at % 8);
      EXPECT_EQ(Decoded({codec}, damaged, plain.size()).value_or(plain), plain) << codec.name << at;
    }
  }
}

TEST(Compressors, TakeStreamsEndToEndAndEachOthersOutput) {
  for (const Codec& codec : {Zstd(), Gzip()}) {
    const std::string stored = Compressed(codec.name, "ab") + Compressed(codec.name, "cde");
    EXPECT_EQ(Decoded({codec}, stored, 5).value(), "abcde");
  }
  EXPECT_EQ(Decoded({Gzip(), Lz4()}, Compressed("lz4", Compressed("gzip", "abc")), 3).value(),
            "abc");
}

TEST(Compressors, SzipRefusesParametersThatItWouldDivideBy) {
  EXPECT_TRUE(Refused(Decoded({Szip({})}, Word(4) + "abcd", 4), "", "parameters", kDataLoss));
}

TEST(Checksums, MatchTheStandardCheckValues) {
  const std::string digits = "123456789";
  const std::vector<std::pair<Codec (*)(bool), uint32_t>> cases = {
      {Crc32, 0xCBF43926}, {Crc32c, 0xE3069283}, {Adler32, 0x091E01DE}};
  for (const auto& [make, sum] : cases) {
    EXPECT_EQ(Decoded({make(true)}, Word(sum) + digits, 9).value(), digits);
    EXPECT_EQ(Decoded({make(false)}, digits + Word(sum), 9).value(), digits);
    EXPECT_TRUE(Refused(Decoded({make(false)}, digits + Word(sum + 1), 9), "", "match", kDataLoss));
    EXPECT_TRUE(Refused(Decoded({make(false)}, "abc", 9), "", "no checksum", kDataLoss));
  }
}

TEST(Checksums, Fletcher32AddsWithAnEndAroundCarry) {
  for (const std::string& plain :
       {Noise(1), Noise(512), Noise(5001), std::string(2000, '\xff'), std::string(600, '\0')}) {
    const auto add = [](uint32_t a, uint32_t b) { return (a + b) % 65536 + (a + b) / 65536; };
    uint32_t low = 0;
    uint32_t high = 0;
    for (size_t at = 0; at < plain.size(); at += 2) {
      low = add(low, static_cast<uint8_t>(plain[at]) * 256 + static_cast<uint8_t>(plain[at + 1]));
      high = add(high, low);
    }
    EXPECT_TRUE(Decoded({Fletcher32()}, plain + Word(high << 16 | low), plain.size()).ok());
    EXPECT_FALSE(Decoded({Fletcher32()}, plain + Word(high << 16 | (low ^ 1)), plain.size()).ok());
  }
}

TEST(ByteOrder, UnshufflesEveryWidthAndLength) {
  for (const size_t width : {1, 2, 3, 4, 8, 16}) {
    for (size_t size = 1; size < 1200; size += 1 + size / 20) {
      const std::string plain = Noise(size);
      std::string stored = plain;
      const size_t count = size / width;
      for (size_t at = 0; at < count * width; ++at) {
        stored[at % width * count + at / width] = plain[at];
      }
      ASSERT_EQ(Decoded({Shuffle(width)}, stored, size).value(), plain) << width << " " << size;
    }
  }
}

TEST(ByteOrder, SwapsUnalignedWordsInPlace) {
  for (const size_t width : {1, 2, 4, 8}) {
    std::string bytes = Noise(1 + 203 * width);
    std::string expected = bytes;
    for (size_t at = 1; at < bytes.size(); at += width) {
      std::reverse(&expected[at], &expected[at] + width);
    }
    const auto words = std::as_writable_bytes(std::span(bytes)).subspan(1);
    SwapBytes(words, width, words.data());
    EXPECT_EQ(bytes, expected);
  }
}

TEST(Delta, WidensStepsAndWraps) {
  EXPECT_EQ(Decoded({Delta({DType::kInt16, true}, {DType::kInt8})}, "\x7f\x7f\x7f\xff", 8).value(),
            std::string("\x00\x7f\x00\xfe\x01\x7d\x01\x7c", 8));
  EXPECT_EQ(Decoded({Delta({DType::kInt8}, {DType::kInt8})}, "\x7f\x02", 2).value(), "\x7f\x81");
}

TEST(Chain, LeavesOutTheCodecsThatTheWriterSkipped) {
  const std::vector<Codec> codecs = {Shuffle(2), Zlib()};
  EXPECT_EQ(Decoded(codecs, Compressed("zlib", "acbd"), 4).value(), "abcd");
  EXPECT_EQ(Decoded(codecs, Compressed("zlib", "abcd"), 4, 0b01).value(), "abcd");
  EXPECT_EQ(Decoded(codecs, "acbd", 4, 0b10).value(), "abcd");
}

TEST(Chain, CapsAndChargesTheDeclaredSize) {
  Chain chain{.type = {DType::kFloat64}, .shape = {1 << 20}, .codecs = {Shuffle(8), Zstd()}};
  EXPECT_TRUE(chain.CheckSize().ok());
  EXPECT_GE(chain.decoding_bytes(), chain.stored_bound() + (8 << 20));
  chain.shape = {1 << 30, 1 << 30};
  EXPECT_TRUE(Refused(chain.CheckSize(), "", "over the limit", absl::StatusCode::kUnimplemented));
}

TEST(BufferPool, RecyclesALargeBufferButNeverOneInUse) {
  const std::byte* freed = PooledBuffer(1'000'000).get();
  const std::shared_ptr<std::byte> again = PooledBuffer(1'000'001);
  EXPECT_EQ(again.get(), freed);
  EXPECT_NE(PooledBuffer(1'000'000).get(), freed);
}

}  // namespace
}  // namespace tenfold::codec
