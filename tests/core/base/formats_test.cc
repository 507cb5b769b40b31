#include <numeric>

#include "tenfold/core/io/npy.h"
#include "tenfold/core/io/safetensors.h"
#include "tenfold/core/io/tensor_file.h"
#include "tests/core/base/checks.h"

namespace tenfold {
namespace {

using List = std::vector<double>;

absl::StatusOr<TensorView> Fixture(const std::string& name) {
  return OpenTensorFile("tests/core/base/data/" + name);
}

absl::StatusOr<TensorView> Parse(std::string bytes, const FileSelection& selection = {}) {
  const auto owner = std::make_shared<std::string>(std::move(bytes));
  return ParseTensorFile(MemorySource(std::as_bytes(std::span(*owner)), owner), selection);
}

std::string Length(size_t length, int width) {
  std::string bytes;
  for (; width > 0; --width, length >>= 8) bytes.push_back(static_cast<char>(length));
  return bytes;
}

std::string Npy(const std::string& header, const std::string& data = "") {
  return std::string(kNpyMagic) + Length(1, 2) + Length(header.size(), 2) + header + data;
}

std::string NpyOf(const std::string& descr, const std::string& shape,
                  const std::string& data = "") {
  return Npy("{'descr': '" + descr + "', 'fortran_order': False, 'shape': " + shape + ", }", data);
}

std::string Safetensors(const std::string& header, const std::string& data = "") {
  return Length(header.size(), 8) + header + data;
}

TEST(Npy, ReadsEveryVersion) {
  for (const char* name : {"version1.npy", "version2.npy", "version3.npy"}) {
    const TensorView tensor = Fixture(name).value();
    EXPECT_EQ(tensor.layout, Layout::RowMajor(DType::kFloat32, {2, 3}));
    EXPECT_EQ(tensor.bytes->size(), 24);
    EXPECT_EQ(Doubles(tensor), List({0, 1, 2, 3, 4, 5}));
  }
}

TEST(Npy, ReadsFortranOrder) {
  List expected(24);
  std::iota(expected.begin(), expected.end(), 0);
  const TensorView tensor = Fixture("fortran.npy").value();
  EXPECT_EQ(tensor.layout.shape, Dims({2, 3, 4}));
  EXPECT_EQ(Doubles(tensor), expected);
}

TEST(Npy, SwapsEachPartOfABigEndianComplexNumber) {
  const Tensor tensor = Tensor::CopyOf(Fixture("big_complex.npy").value()).value();
  EXPECT_EQ(tensor.ScalarAt(1), Scalar(std::complex<double>(3, -4)));
}

TEST(Npy, ReadsRankZeroAndEmptyArrays) {
  EXPECT_EQ(Fixture("scalar.npy").value().layout.shape, Dims());
  EXPECT_EQ(Doubles(Fixture("scalar.npy").value()), List({2.5}));
  EXPECT_EQ(Fixture("empty.npy").value().layout, Layout::RowMajor(DType::kBool, {0, 3}));
}

TEST(Npy, ReadsOtherWritersSpellings) {
  const std::string header = R"({"shape":(2L,),"fortran_order":True,"descr":"u1"})";
  EXPECT_EQ(Doubles(Parse(Npy(header, "\1\2\3")).value()), List({1, 2}));
}

TEST(Npy, ReadsNumPysOtherNamesForDTypes) {
  const std::vector<std::pair<const char*, DType>> names = {
      {"<d", DType::kFloat64},    {"?", DType::kBool},        {"B", DType::kUint8},
      {"b", DType::kInt8},        {"|b1", DType::kBool},      {"float64", DType::kFloat64},
      {"=f", DType::kFloat32},    {"e", DType::kFloat16},     {"<q", DType::kInt64},
      {"i", DType::kInt32},       {"H", DType::kUint16},      {"D", DType::kComplex128},
      {"float", DType::kFloat64}, {"uint32", DType::kUint32}, {"bool", DType::kBool}};
  for (const auto& [descr, dtype] : names) {
    EXPECT_EQ(Parse(NpyOf(descr, "(0,)")).value().layout.dtype, dtype) << descr;
  }
  EXPECT_EQ(Doubles(Parse(NpyOf(">h", "(1,)", "\1\2")).value()), List({258}));
  for (const char* descr : {"", "<", "g", "bfloat16", "l q"}) {
    EXPECT_TRUE(Refused(Parse(NpyOf(descr, "(0,)")), "", "not supported")) << descr;
  }
}

TEST(Npy, NamesWhatItCannotRead) {
  EXPECT_TRUE(Refused(Fixture("objects.npy"), "", "pickled"));
  EXPECT_TRUE(Refused(Fixture("structured.npy"), "", "is structured"));
  EXPECT_TRUE(Refused(Fixture("text.npy"), "", "holds text"));
  EXPECT_TRUE(Refused(Fixture("bfloat16.npy"), "", "ml_dtypes"));
  EXPECT_TRUE(Refused(Fixture("archive.npz"), "", "such as .npz"));
  EXPECT_TRUE(Refused(Parse(NpyOf("|V2", "()")), "", "ml_dtypes"));
  EXPECT_TRUE(Refused(Parse(NpyOf("<M8[s]", "()")), "", "times"));
  EXPECT_TRUE(Refused(Parse(NpyOf("<f16", "()")), "", "'<f16' is not supported"));
  EXPECT_TRUE(Refused(Parse("\x80\x04 and so on"), "", "pickle"));
  EXPECT_TRUE(Refused(Parse("version https://git-lfs.github.com/spec/v1\n"), "", "git lfs pull"));
  EXPECT_TRUE(Refused(Parse("\n<!DOCTYPE html>"), "", "web page"));
  EXPECT_TRUE(Refused(Parse("\x1f\x8b\x08 and so on"), "", "gzip"));
  EXPECT_TRUE(Refused(Parse("GRIB and so on"), "", "GRIB"));
  EXPECT_TRUE(Refused(Parse("1,2,3\n4,5,6\n"), "", "such as CSV"));
  EXPECT_TRUE(Refused(Parse("\x01\x02 and so on"), "", "neither"));
  EXPECT_TRUE(Refused(Parse(""), "", "empty"));
  EXPECT_TRUE(Refused(Parse(std::string(kNpyMagic) + Length(4, 6)), "", "version 4.0"));
  EXPECT_TRUE(Refused(Parse(NpyOf("|u1", "()", "x"), {"w"}), "name", "only a .safetensors"));
}

TEST(Npy, EveryCutIsReportedAsTruncation) {
  const std::string whole = NpyOf("<i2", "(2,)", "abcd");
  EXPECT_TRUE(Parse(whole).ok());
  for (size_t length = 1; length < whole.size(); ++length) {
    EXPECT_TRUE(Refused(Parse(whole.substr(0, length)), "", "truncated")) << length;
  }
}

TEST(Npy, RefusesMalformedHeaders) {
  for (const char* header :
       {"[]", "{}", "{'descr", "{'descr': 4}", "{'shape': (), 'shape': ()}", "{'other': 1}",
        "{'shape': 3}", "{'shape': (1 2)}", "{'shape': (99999999999999999999,)}",
        "{'fortran_order': 0}", "{'shape': () 'descr': '<f4'}",
        "{'shape': (), 'fortran_order': True, 'descr': '<f4'} x"}) {
    EXPECT_TRUE(Refused(Parse(Npy(header)), "", "malformed")) << header;
  }
  EXPECT_TRUE(Refused(Parse(NpyOf("<f4", "(-1,)")), "", "negative"));
  EXPECT_TRUE(Refused(Parse(NpyOf("<f4", "(4294967296, 4294967296)")), "", "overflows"));
  EXPECT_TRUE(Refused(Parse(NpyOf("<f4", "(4611686018427387904,)")), "", "needs over"));
  EXPECT_TRUE(
      Refused(Parse(std::string(kNpyMagic) + Length(2, 2) + Length(1 << 30, 4)), "", "limit"));
}

TEST(Safetensors, ReadsTheNamedTensor) {
  const std::string file = Safetensors(
      R"({"__metadata__": {"shape": "x"},
          "a": {"dtype": "F6_E2M3", "shape": [1], "data_offsets": [0, 1]},
          "b": {"data_offsets": [1, 5], "more": [{"shape": [7]}], "shape": [1, 2], "dtype": "BF16"}} )",
      "?\x80\x3f\x40\xc0");
  const TensorView tensor = Parse(file, {"b"}).value();
  EXPECT_EQ(tensor.layout, Layout::RowMajor(DType::kBfloat16, {1, 2}));
  EXPECT_EQ(Doubles(tensor), List({1, -3}));
  EXPECT_TRUE(Refused(Parse(file, {"a"}), "", "'F6_E2M3' is not supported"));
  EXPECT_TRUE(Refused(Parse(file), "name", "holds 2: 'a', 'b'"));
  EXPECT_TRUE(Refused(Parse(file, {"c"}), "name", "named 'c'", absl::StatusCode::kNotFound));
  EXPECT_TRUE(Refused(Parse(file.substr(0, file.size() - 1), {"b"}), "", "truncated"));
  EXPECT_TRUE(Refused(Parse(file.substr(0, 20), {"b"}), "", "truncated"));
}

absl::StatusOr<TensorView> ParseEntry(const std::string& shape, const std::string& offsets) {
  return Parse(Safetensors(
      R"({"t": {"dtype": "I8", "shape": )" + shape + R"(, "data_offsets": )" + offsets + "}}",
      "\xff"));
}

TEST(Safetensors, ALoneTensorNeedsNoName) {
  EXPECT_EQ(Doubles(ParseEntry("[]", "[0, 1]").value()), List({-1}));
}

TEST(Safetensors, TheHeaderMayStartWithWhiteSpace) {
  const std::string header = R"({"t": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]}})";
  for (const char* space : {" ", "\n\t  "}) {
    EXPECT_EQ(Doubles(Parse(Safetensors(space + header, "\7")).value()), List({7}));
  }
}

TEST(Raw, DoesNotStartAtAHeader) {
  const FileSelection raw{.raw = RawFormat{DType::kUint8, {4}}};
  for (const std::string& file : {Safetensors(R"({"t": {}})"), Safetensors(R"( {"t": {}})"),
                                  std::string("\x89HDF\r\n\x1a\n"), std::string("CDF\2")}) {
    EXPECT_TRUE(Refused(Parse(file, raw), "raw.byte_offset", "header would be read"));
  }
  // The int64 values 1000 and 8827 only look like the start of one.
  EXPECT_TRUE(Parse(Length(1000, 8) + Length(8827, 8), raw).ok());
}

TEST(Safetensors, RefusesMalformedHeaders) {
  for (const char* shape : {"[-1]", "[1.0]", "[[1]]", "[\"1\"]", "[9223372036854775808]"}) {
    EXPECT_TRUE(Refused(ParseEntry(shape, "[0, 1]"), "", "shape must hold integers")) << shape;
  }
  EXPECT_TRUE(Refused(ParseEntry("1", "[0, 1]"), "", "needs a dtype, a shape"));
  EXPECT_TRUE(Refused(ParseEntry("[1]", "[0]"), "", "two data_offsets"));
  EXPECT_TRUE(Refused(ParseEntry("[1]", "[1, 0]"), "", "do not span"));
  EXPECT_TRUE(Refused(ParseEntry("[4294967296, 4294967296]", "[0, 0]"), "", "overflows"));
  EXPECT_TRUE(
      Refused(ParseEntry("[1]", "[9223372036854775806, 9223372036854775807]"), "", "truncated"));
  EXPECT_TRUE(Refused(Parse(Safetensors("{}")), "", "no tensors"));
  EXPECT_TRUE(Refused(Parse(Safetensors("{\"t\xff")), "", "not valid JSON"));
  EXPECT_TRUE(Refused(Parse(Safetensors(R"({"t": {}, "t": {}})"), {"t"}), "", "twice"));
  EXPECT_TRUE(Refused(Parse(Safetensors("{\"t\":" + std::string(1 << 20, '['))), "", "nests"));
  EXPECT_TRUE(Refused(Parse(Length(kMaxSafetensorsHeaderBytes + 1, 8) + "{"), "", "limit"));
}

TEST(Raw, ReadsAtAnyOffsetInEitherByteOrder) {
  const auto read = [](const RawFormat& format) { return Parse("?\1\2\3\4?", {.raw = format}); };
  EXPECT_EQ(Doubles(read({DType::kUint16, {2}, 1}).value()), List({0x0201, 0x0403}));
  EXPECT_EQ(Doubles(read({DType::kUint16, {2}, 1, true}).value()), List({0x0102, 0x0304}));
  EXPECT_TRUE(Refused(read({DType::kUint16, {3}, 1}), "raw.shape", "needs 6 bytes"));
  EXPECT_TRUE(Refused(read({DType::kUint16, {-3}, 1}), "raw.shape[0]", "negative"));
  EXPECT_TRUE(Refused(read({DType::kUint16, {0}, 7}), "raw.byte_offset", "outside"));
  EXPECT_TRUE(Refused(read({DType::kUint16, {0}, -1}), "raw.byte_offset", "outside"));
}

}  // namespace
}  // namespace tenfold
