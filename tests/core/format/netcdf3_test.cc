#include "tenfold/core/format/netcdf3.h"

#include "tests/core/format/reading.h"

namespace tenfold::format {
namespace {

std::string BigEndian(int64_t value, int bytes) {
  std::string text;
  while (bytes-- > 0) text += static_cast<char>(value >> 8 * bytes);
  return text;
}

std::string Shorts(std::initializer_list<int> values) {
  std::string text;
  for (const int value : values) text += BigEndian(value, 2);
  return text;
}

// short x(x), then short a(t, x) and perhaps b(t, x), where x is 3 and t counts 2 records.
std::string ClassicFile(int version, bool has_b, int64_t records = 2) {
  const auto count = [&](int64_t value) { return BigEndian(value, version == 5 ? 8 : 4); };
  const auto word = [](int64_t value) { return BigEndian(value, 4); };
  const auto name = [&](std::string text) {
    const std::string length = count(std::ssize(text));
    text.resize((text.size() + 3) / 4 * 4);
    return length + text;
  };
  const std::string none = word(0) + count(0);
  const std::string fill =
      word(12) + count(1) + name("_FillValue") + word(3) + count(1) + Shorts({2, 0});
  const auto place = [&](int64_t offset) {
    return word(3) + count(8) + BigEndian(offset, version == 1 ? 4 : 8);
  };
  std::string file = "CDF" + BigEndian(version, 1) + count(records);
  file += word(10) + count(2) + name("t") + count(0) + name("x") + count(3);
  file += word(12) + count(1) + name("title") + word(2) + name("test");
  file += word(11) + count(has_b ? 3 : 2) + name("x") + count(1) + count(1) + none + place(400);
  file += name("a") + count(2) + count(0) + count(1) + fill + place(408);
  if (has_b) file += name("b") + count(2) + count(0) + count(1) + none + place(416);
  file.resize(400);
  file += Shorts({10, 20, 30, 0});
  return file + (has_b ? Shorts({1, 2, 3, 0, -1, -2, -3, 0, 4, 5, -32767, 0, -4, -5, -32767})
                       : Shorts({1, 2, 3, 4, 5, -32767}));
}

absl::StatusOr<SharedContainer> OpenClassic(const std::string& bytes, bool remote = false) {
  const auto store = std::make_shared<MemoryStore>();
  store->remote = remote;
  store->objects["f.nc"] = bytes;
  return OpenNetcdf3(store->File("f.nc"));
}

TEST(Netcdf3, ReadsEachVersionWithPaddedAndUnpaddedRecords) {
  for (const int version : {1, 2, 5}) {
    for (const int choice : {0, 1, 2, 3, 4, 5, 6, 7}) {
      const bool has_b = (choice & 1) != 0;
      const int64_t records = (choice & 2) != 0 ? -1 : 2;  // -1: the file was streamed.
      const SharedContainer file =
          OpenClassic(ClassicFile(version, has_b, records), (choice & 4) != 0).value();
      EXPECT_EQ(Names(file), has_b ? "a b x*" : "a x*");
      EXPECT_EQ(file->List()->attrs_json, R"({"title":"test"})");
      EXPECT_THAT(file->Open("a", {})->dims, testing::ElementsAre("t", "x"));
      EXPECT_EQ(OrError(Values(file, "x")), "10 20 30");
      EXPECT_EQ(OrError(Values(file, "a", false)), "1 2 3 4 5 -32767");
    }
  }
}

TEST(Netcdf3, TheDefaultFillIsMissingOnlyWithoutAFillValue) {
  const SharedContainer file = OpenClassic(ClassicFile(1, true)).value();
  EXPECT_EQ(OrError(Values(file, "a")), "1 _ 3 4 5 -32767");
  EXPECT_EQ(OrError(Values(file, "b")), "-1 -2 -3 -4 -5 _");
}

TEST(Netcdf3, EveryTruncationIsDataLoss) {
  const std::string whole = ClassicFile(2, true);
  for (size_t length = 0; length < whole.size(); ++length) {
    const absl::StatusOr<SharedContainer> file = OpenClassic(whole.substr(0, length));
    EXPECT_EQ((file.ok() ? Values(*file, "b").status() : file.status()).code(),
              StatusCode::kDataLoss)
        << length;
  }
  EXPECT_TRUE(Refused(Values(*OpenClassic(ClassicFile(5, true, int64_t{1} << 60)), "a"), "",
                      "truncated", StatusCode::kDataLoss));
}

}  // namespace
}  // namespace tenfold::format
