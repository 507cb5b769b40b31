// Reading partial states that cannot be trusted.
#include <zlib.h>

#include "tests/core/engine/harness.h"

namespace tenfold {
namespace {

using namespace std::string_literals;

std::string WithChecksum(std::string body) {
  const uint32_t checksum = crc32_z(0, reinterpret_cast<const Bytef*>(body.data()), body.size());
  return body.append(reinterpret_cast<const char*>(&checksum), sizeof(checksum));
}

// The example of docs/partial-format.md: the sum of the int8 values 5 and 7, at 1 in a tensor of 3.
struct Tagged {
  std::string header = "\x08\x02\x22\x01\x06\x2a\x01\x00\x32\x01\x06"s;
  std::string spec = "\x3a\x06\x0a\x01\x01\x12\x01\x00"s;
  std::string regions = "\x40\x01\x4a\x02\x02\x04";
  std::string states = "\x52\x14\x08\x01\x1a\x10\x0c" + std::string(15, '\0');

  [[nodiscard]] std::string Bytes() const {
    return WithChecksum("TFPS\x02" + header + spec + regions + states);
  }
};

// The same in version 1.
struct Fields {
  std::string start = "TFPS\x01";
  std::string dtype = "\x02";
  std::string shapes = "\x02\x06\x02\x00\x02\x06"s;
  std::string ops = "\x02\x01";
  std::string flags = "\x00"s;
  std::string axes = "\x02\x00"s;
  std::string options = "\x00\x00\x00\x00\x00"s;
  std::string regions = "\x02\x04\x02\x04";
  std::string states = "\x0c" + std::string(15, '\0');

  [[nodiscard]] std::string Bytes() const {
    return WithChecksum(start + dtype + shapes + ops + flags + axes + options + regions + states);
  }
};

absl::Status Parse(std::string_view bytes) { return Partial::Parse(bytes, {}).status(); }
absl::Status Parse(const Fields& fields) { return Parse(fields.Bytes()); }

TEST(PartialFormat, IsAsDocumented) {
  const Case request = CaseOf({.ops = {Op::kSum}}, DType::kInt8, {3}, {1, 5, 7});
  EXPECT_EQ(PartialOf(request, {{1}, {2}})->Serialize(), Tagged().Bytes());
  EXPECT_EQ(Partial::Parse(Fields().Bytes(), {})->Serialize(), Tagged().Bytes());
}

TEST(PartialFormat, FieldsMayComeInAnyOrder) {
  const Tagged usual;
  const Tagged reversed = {usual.states, usual.regions, usual.spec, usual.header};
  EXPECT_EQ(Partial::Parse(reversed.Bytes(), {})->Serialize(), usual.Bytes());
}

TEST(PartialFormat, RefusesFieldsAndStatesThatItDoesNotKnow) {
  const auto parse = [](const Tagged& fields) { return Parse(fields.Bytes()); };
  const Tagged usual;
  EXPECT_TRUE(IsRefused(parse({.header = usual.header + "\x78\x01"}), "field 15"));
  EXPECT_TRUE(IsRefused(parse({.header = usual.header + "\x08\x02"}), "field 1 is repeated"));
  EXPECT_TRUE(IsRefused(parse({.header = usual.header + "\x10\x63"}), "dtype 99"));
  EXPECT_TRUE(IsRefused(parse({.spec = "\x3a\x03\x0a\x01\x7f"}), "op 127 is unknown"));
  EXPECT_TRUE(IsRefused(parse({.spec = "\x3a\x04\x0a\x02\x81\x02"}), "too large"));
  EXPECT_TRUE(IsRefused(parse({.states = ""}), "its groups"));
  EXPECT_TRUE(IsRefused(parse({.states = usual.states + usual.states}), "its groups"));
  EXPECT_TRUE(
      IsRefused(parse({.states = "\x52\x14\x08\x02" + usual.states.substr(4)}), "its groups"));
}

void ExpectEveryDamageRefused(const std::string& state) {
  for (size_t length = 0; length < state.size(); ++length) {
    EXPECT_TRUE(IsRefused(Parse(state.substr(0, length)), "state: "));
    if (length + 4 >= state.size()) continue;
    EXPECT_TRUE(IsRefused(Parse(WithChecksum(state.substr(0, length))), "state: "));
  }
  for (size_t bit = 0; bit < 8 * state.size(); ++bit) {
    std::string damaged = state;
    damaged[bit / 8] ^= static_cast<char>(1 << bit % 8);
    EXPECT_TRUE(IsRefused(Parse(damaged), bit < 40 ? "state: " : "checksum"));
  }
}

TEST(PartialFormat, RefusesEveryTruncationAndFlippedBit) {
  ExpectEveryDamageRefused(Fields().Bytes());
  ExpectEveryDamageRefused(Tagged().Bytes());
}

TEST(PartialFormat, NamesTheFaultBehindAGoodChecksum) {
  EXPECT_TRUE(IsRefused(Parse({.start = "\x93NUMP"}), "not a Tenfold partial state"));
  EXPECT_TRUE(IsRefused(Parse({.start = "TFPS\x03"}), "version 3"));
  EXPECT_TRUE(IsRefused(Parse({.dtype = "\x10"}), "dtype 16 is unknown"));
  EXPECT_TRUE(IsRefused(Parse({.shapes = "\x42"}), "33 axes"));
  EXPECT_TRUE(IsRefused(Parse({.shapes = std::string(10, '\xff')}), "more than 64 bits"));
  EXPECT_TRUE(IsRefused(Parse({.shapes = "\x02\x06\x02\x00\x02\x04"s}), "part of a reduced axis"));
  EXPECT_TRUE(IsRefused(Parse({.ops = "\x02\x14"}), "op 20 is unknown"));
  EXPECT_TRUE(IsRefused(Parse({.flags = "\x20"}), "unknown flag"));
  EXPECT_TRUE(IsRefused(Parse({.axes = "\x02\x02"}), "axis 1 is out of range"));
  EXPECT_TRUE(IsRefused(Parse({.regions = "\x02\x04\x04\x04"}), "outside the tensor"));
  EXPECT_TRUE(IsRefused(Parse({.regions = "\x04\x08\x02\x04\x04\x02"}), "counted twice"));
  EXPECT_TRUE(IsRefused(Parse({.regions = "\x82\x80\x08"}), "65537 regions"));
  EXPECT_TRUE(IsRefused(Parse({.states = std::string(17, '\0')}), "its groups"));
}

TEST(PartialFormat, ATinyStateCannotAskForMuchMemory) {
  const std::string huge = "\x02\x80\x80\x80\x80\x80\x40";  // The list [2^40].
  const Fields fields{.shapes = huge + "\x02\x00"s + huge, .axes = "\x00"s, .regions = "\x02\x00"s};
  int asked = 0;
  const Context context{.reserve_memory = [&](int64_t) { return ++asked > 0; }};
  EXPECT_TRUE(IsRefused(Partial::Parse(fields.Bytes(), context).status(), "1099511627776 groups"));
  EXPECT_EQ(asked, 0);
}

TEST(PartialFormat, AsksBeforeItAllocates) {
  const Context context{.reserve_memory = [](int64_t) { return false; }};
  EXPECT_TRUE(absl::IsResourceExhausted(Partial::Parse(Fields().Bytes(), context).status()));
}

TEST(PartialFormat, RefusesMoreElementsThanItsRegionsHold) {
  const Case request = CaseOf({.ops = {Op::kCount}}, DType::kInt8, {3}, {1, 5, 7});
  std::string body = PartialOf(request, {{1}, {2}})->Serialize();
  body.resize(body.size() - 4);
  ASSERT_EQ(body[body.size() - 8], 2);
  body[body.size() - 8] = 3;
  EXPECT_TRUE(IsRefused(Parse(WithChecksum(body)), "its groups"));
}

TEST(PartialFormat, AForgedStateIsRefusedOrHarmless) {
  int accepted = 0;
  ForEachSeed(2'000, [&](Random& random) {
    const Case request = reference::RandomCase(random, 40);
    const Dims& shape = request.tensor.layout.shape;
    const auto honest = PartialOf(request, {Dims(shape.size(), 0), shape});
    if (!honest.ok()) return;
    std::string body = honest->Serialize();
    body.resize(body.size() - 4);
    for (int64_t edits = random.Between(1, 3); edits > 0; --edits) {
      body[random.Between(0, std::ssize(body) - 1)] =
          static_cast<char>(random.Pick<uint64_t>({0, 0x7f, 0x80, 0xff, random.Bits()}));
    }
    const auto forged = Partial::Parse(WithChecksum(body), {});
    if (!forged.ok()) {
      EXPECT_TRUE(IsRefused(forged.status(), "state: "));
      return;
    }
    ++accepted;
    const auto again = Partial::Parse(forged->Serialize(), {});
    ASSERT_OK(again.status());
    EXPECT_EQ(BitDifference(forged->Finish(), again->Finish()), "");
  });
  EXPECT_GT(accepted, 0);
}

}  // namespace
}  // namespace tenfold
