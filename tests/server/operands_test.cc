// Operands from every source and in every role, and the methods that list, read and batch them.
#include <gmock/gmock.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "google/protobuf/descriptor.pb.h"
#include "grpc/reflection/v1/reflection.pb.h"
#include "tests/server/calls.h"

namespace tenfold::testing {
namespace {

using ::testing::ElementsAre;
using Values = std::vector<double>;

std::string Ints(const std::string& shape, const std::string& values) {
  return absl::Substitute(" tensor { dtype: DTYPE_INT32 shape: $0 int_values: $1 } ", shape,
                          values);
}

std::string Bools(const std::string& shape, const std::string& values) {
  return absl::Substitute(" tensor { dtype: DTYPE_BOOL shape: $0 bool_values: $1 } ", shape,
                          values);
}

Values ValuesOf(const Tensor& tensor) {
  Values out;
  for (int64_t i = 0; i < tensor.size(); ++i) out.push_back(tensor.DoubleAt(i));
  return out;
}

Values ValuesOf(const absl::StatusOr<Result>& result) {
  EXPECT_TRUE(result.ok()) << result.status();
  return result.ok() ? ValuesOf(result->outputs[0].values) : Values();
}

constexpr char kGrid[] = " file { path: 'set.zarr' name: 'grid' } ";

class Operands : public ::testing::Test {
 protected:
  Operands() {
    directory_.Write("root/set.zarr/.zgroup", R"({"zarr_format": 2})");
    directory_.Write("root/set.zarr/.zattrs", R"({"title": "t"})");
    WriteZarr("grid", "[2, 2]", "[1, 2]", R"("_ARRAY_DIMENSIONS": ["lat", "lon"], "units": "K")");
    directory_.Write("root/set.zarr/grid/0.0", "\1\2");
    directory_.Write("root/set.zarr/grid/1.0", "\x1e\x28");  // 30, 40
    WriteZarr("area", "[2]", "[2]", R"("_ARRAY_DIMENSIONS": ["lat"])");
    directory_.Write("root/set.zarr/area/0", "\3\1");
    WriteZarr("void", "[1000000000, 1000000000]", "[1000, 1000]", "");
    directory_.Write("other/bytes.bin", "\1\2\3");
    options_.data_root = directory_.path() / "root";
    options_.mounts = {"other=" + (directory_.path() / "other").string()};
    Restart();
  }

  void TearDown() override { EXPECT_TRUE(server_->BecomesIdle()); }

  void Restart() { channel_ = Dial(server_.emplace(options_).address()); }

  void WriteZarr(const std::string& name, const char* shape, const char* chunks,
                 const char* attributes) {
    directory_.Write(
        "root/set.zarr/" + name + "/.zarray",
        absl::Substitute(
            R"({"zarr_format": 2, "shape": $0, "chunks": $1, "dtype": "|u1", "order": "C",)"
            R"( "compressor": null, "filters": null, "fill_value": null})",
            shape, chunks));
    directory_.Write("root/set.zarr/" + name + "/.zattrs", absl::StrCat("{", attributes, "}"));
  }

  absl::StatusOr<Result> Run(const std::string& request) {
    return ResultOf(Reduce(channel_, Parse<v1::ReduceRequest>(request)));
  }

  // Sends each byte in a message of its own.
  absl::StatusOr<Result> Stream(const std::string& header, const std::string& data,
                                const std::string& mask = "") {
    RawCall call(channel_, "ReduceStream");
    call.Write(Parse<v1::ReduceStreamRequest>("header {" + header + "}"));
    for (size_t i = 0; i < data.size(); ++i) {
      v1::ReduceStreamRequest piece;
      piece.set_data(data.substr(i, 1));
      if (i < mask.size()) piece.set_mask_data(mask.substr(i, 1));
      call.Write(piece);
    }
    return ResultOf(call.ReadPieces());
  }

  absl::StatusOr<std::string> Store(const std::string& request) {
    TENFOLD_ASSIGN_OR_RETURN(const auto reply, RawCall(channel_, "Put")
                                                   .Write(Parse<v1::PutRequest>(request))
                                                   .ReadReply<v1::PutResponse>());
    return " handle: '" + reply.handle() + "' ";
  }

  absl::StatusOr<v1::StatResponse> Stat(const std::string& request) {
    return RawCall(channel_, "Stat")
        .Write(Parse<v1::StatRequest>(request))
        .ReadReply<v1::StatResponse>();
  }

  absl::StatusOr<Result> Read(const std::string& operand) {
    return ResultOf(RawCall(channel_, "Read")
                        .Write(Parse<v1::ReadRequest>("operand {" + operand + "}"))
                        .ReadPieces());
  }

  std::vector<v1::BatchResponse::Item> Batch(const std::string& items) {
    RawCall call(channel_, "Batch");
    call.Write(Parse<v1::BatchRequest>(items)).Close();
    std::vector<v1::BatchResponse::Item> outcomes;
    while (const std::optional<grpc::ByteBuffer> bytes = call.Read()) {
      EXPECT_LT(bytes->Length(), 4U << 20);
      v1::BatchResponse reply;
      EXPECT_TRUE(reply.ParseFromString(BytesOf(*bytes)));
      outcomes.insert(outcomes.end(), reply.items().begin(), reply.items().end());
    }
    EXPECT_EQ(call.Finish(), absl::OkStatus());
    return outcomes;
  }

  static ::testing::AssertionResult IsInvalid(const absl::Status& status, const std::string& field,
                                              const std::string& text = "") {
    return IsError(status, StatusCode::kInvalidArgument, field, text);
  }

  TempDirectory directory_;
  server::Options options_ = TestOptions();
  std::optional<TestServer> server_;
  Channel channel_;
};

TEST_F(Operands, AStoredTensorKeepsItsMask) {
  const std::string handle = Store("header { tensor { dtype: DTYPE_INT8 shape: 3 } mask {" +
                                   Bools("3", "[0, 0, 1]") + R"(} } data: "\1\2\x9c")")
                                 .value();
  EXPECT_TRUE(Stat(handle)->may_miss());
  EXPECT_THAT(ValuesOf(Run(handle + "spec { ops: OP_MEAN }")), ElementsAre(1.5));
  EXPECT_THAT(
      ValuesOf(Run(handle + "views { slice { ranges { step: -2 } } } spec { ops: OP_MEAN }")),
      ElementsAre(1));
  EXPECT_THAT(ValuesOf(Run(handle + "mask_operand {" + Bools("3", "[1, 0, 0]") +
                           "} spec { ops: OP_MEAN }")),
              ElementsAre(2));
  EXPECT_THAT(ValuesOf(Read(handle)->missing.value()), ElementsAre(0, 0, 1));
  EXPECT_TRUE(IsInvalid(
      Store("header { tensor { dtype: DTYPE_INT8 shape: 3 } mask {" + Bools("2", "[0, 1]") + "} }")
          .status(),
      "mask.shape"));
}

TEST_F(Operands, AMaskMayBeLargerThanAnyMessage) {
  options_.limits.max_message_bytes = 2 * kMiB;
  Restart();
  constexpr int64_t kCount = 5 * kMiB;
  v1::Tensor mask = SumOfOnes(kCount).tensor();
  mask.set_dtype(v1::DTYPE_BOOL);
  for (int64_t i = 0; i < kCount; i += 5) (*mask.mutable_data())[i] = 0;
  directory_.Write("root/mask.bin", mask.data());
  const std::string ones = "handle: '" + Put(channel_, SumOfOnes(kCount).tensor()).value() + "'";
  for (const std::string& source :
       {"handle: '" + Put(channel_, mask).value() + "'",
        absl::StrCat("file { path: 'mask.bin' raw { dtype: DTYPE_BOOL shape: ", kCount, " } }")}) {
    const std::string rest = " mask_operand {" + source + "} spec { ops: OP_SUM }";
    EXPECT_THAT(ValuesOf(Run(ones + rest)), ElementsAre(kMiB));

    RawCall call(channel_, "ReduceStream");
    call.Write(Parse<v1::ReduceStreamRequest>(absl::StrCat(
        "header { request { tensor { dtype: DTYPE_UINT8 shape: ", kCount, " }", rest, "} }")));
    for (char value = 1; value <= 5; ++value) {
      v1::ReduceStreamRequest piece;
      piece.set_data(std::string(kMiB, value));
      call.Write(piece);
    }
    int64_t expected = 0;
    for (int64_t i = 0; i < kCount; i += 5) expected += 1 + i / kMiB;
    EXPECT_THAT(ValuesOf(ResultOf(call.ReadPieces())), ElementsAre(expected));
  }
}

TEST_F(Operands, EveryRoleWorksWholeAndOnAStream) {
  const std::pair<std::string, Values> cases[] = {
      {"weights {" + Ints("3", "[1, 0, 3]") + "} spec { ops: OP_MEAN axes { values: 1 } }",
       {2.5, 5.5}},
      {"labels {" + Ints("3", "[1, 0, 1]") + "} spec { ops: OP_SUM }", {7, 14}},
      {"second {" + Ints("3", "[1, 10, 100]") + "} spec { ops: OP_DOT axes { values: 1 } }",
       {321, 654}},
      {"second {" + Ints("[2, 1, 1]", "[1, 10]") + "} spec { ops: OP_DOT }", {231}},
      {"spec { ops: OP_MEDIAN }", {3.5}},
      {"spec { ops: OP_QUANTILE quantiles { q: [0, 0.5] method: METHOD_LOWER } }", {1, 3}},
      {"spec { ops: OP_HISTOGRAM bins { count: 2 } }", {3, 3}},
      {"spec { ops: OP_HISTOGRAM bins { edges: [0, 2, 10] } }", {1, 5}},
      {"spec { ops: OP_TOPK top { k: 2 smallest: true } }", {1, 2}},
      {"spec { ops: OP_VAR real_ddof: 2.5 }", {5}},
  };
  for (const auto& [rest, expected] : cases) {
    SCOPED_TRACE(rest);
    EXPECT_EQ(ValuesOf(Run(Ints("[2, 3]", "[1, 2, 3, 4, 5, 6]") + rest)), expected);
    EXPECT_EQ(ValuesOf(Stream("request { tensor { dtype: DTYPE_INT8 shape: [2, 3] }" + rest + "}",
                              "\1\2\3\4\5\6")),
              expected);
  }
}

TEST_F(Operands, AStreamThatIsKeptTakesAMaskAndMustBeWhole) {
  const std::string header =
      "request { tensor { dtype: DTYPE_INT8 shape: 3 } spec { ops: OP_HISTOGRAM bins { count: 2 } "
      "} } mask_is_streamed: true";
  const std::string mask("\0\0\1", 3);
  EXPECT_THAT(ValuesOf(Stream(header, "\1\3\x7f", mask).value().outputs[0].edges.value()),
              ElementsAre(1, 2, 3));
  EXPECT_TRUE(IsInvalid(Stream(header, "\1\3", mask).status(), "data", "ended"));
  EXPECT_TRUE(IsInvalid(Stream(header, "\1\3\4", "\1").status(), "mask_data", "ended"));
}

TEST_F(Operands, PartialStatesTakeWeightsAndLabels) {
  RawCall merge(channel_, "Merge");
  for (const auto& [origin, values] : {std::pair(0, "[1, 2]"), std::pair(2, "[5, 10]")}) {
    const auto reply = Reduce(
        channel_,
        Parse<v1::ReduceRequest>(absl::StrCat(
            Ints("2", values), "weights {", Ints("1", origin == 0 ? "3" : "1"), "} labels {",
            Ints("2", "[0, 1]"),
            "} spec { ops: OP_MEAN groups: 2 } partial { full_shape: -1 origin: ", origin, " }")));
    v1::MergeRequest state;
    state.set_data(reply.value().state());
    state.set_state_bytes(std::ssize(state.data()));
    merge.Write(state);
  }
  EXPECT_THAT(ValuesOf(ResultOf(merge.ReadPieces())), ElementsAre(2, 4));
}

TEST_F(Operands, ExpressionsAndConcatenationsNest) {
  const std::string joined =
      absl::StrCat("concatenation { parts {", kGrid, "} parts {", Ints("[1, 2]", "[-5, 7]"), "} }");
  const std::string above = "expression { nodes { operand {" + joined +
                            "} } nodes { scalar { int_value: 2 } } nodes { step { function: "
                            "'greater' inputs: [0, 1] } } }";
  EXPECT_THAT(ValuesOf(Read(joined)), ElementsAre(1, 2, 30, 40, -5, 7));
  EXPECT_THAT(ValuesOf(Run(above + "spec { ops: OP_SUM axis_names: 'lat' }")), ElementsAre(1, 2));
  EXPECT_THAT(ValuesOf(Run(joined + "mask_operand {" + above + "} spec { ops: OP_SUM }")),
              ElementsAre(-2));
}

TEST_F(Operands, BadOnesAreRefusedByName) {
  const std::string one = Ints("1", "1");
  const auto sum = [&](const std::string& input) {
    return Run(input + " spec { ops: OP_SUM }").status();
  };
  EXPECT_TRUE(IsInvalid(sum("expression {}"), "expression.nodes"));
  EXPECT_TRUE(IsInvalid(sum("expression { nodes {} }"), "expression.nodes[0]"));
  EXPECT_TRUE(IsInvalid(sum("expression { nodes { step { function: 'abs' inputs: 0 } } }"),
                        "expression.nodes[0].step.inputs[0]"));
  EXPECT_TRUE(IsInvalid(sum("concatenation { parts {" + one + "} parts {} }"),
                        "concatenation.parts[1].tensor"));
  EXPECT_TRUE(IsInvalid(sum(one + "weights {" + one + "views { narrow { length: 2 } } }"),
                        "weights.views[0].narrow.length"));
  EXPECT_TRUE(IsInvalid(sum(one + "mask { dtype: DTYPE_BOOL bool_values: 1 } mask_operand {}"),
                        "mask_operand"));

  std::string long_one;
  for (int i = 0; i < 257; ++i) long_one += "nodes { scalar { int_value: 1 } }";
  EXPECT_TRUE(IsInvalid(sum("expression {" + long_one + "}"), "expression.nodes", "256"));
  v1::ReduceRequest deep;
  v1::Concatenation* inner = deep.mutable_concatenation();
  for (int i = 0; i < 200; ++i) inner = inner->add_parts()->mutable_concatenation();
  EXPECT_TRUE(IsInvalid(RawCall(channel_, "Reduce").Write(deep).Finish(), "message", "deep"));
}

TEST_F(Operands, WorkIsLimitedByElementsHoweverItIsDescribed) {
  options_.limits.max_expanded_elements = 150;
  Restart();
  const std::string hundred = " handle: '" + Put(channel_, SumOfOnes(100).tensor()).value() + "' ";
  const std::string column = hundred + "views { reshape { shape: [100, 1] } }";
  EXPECT_TRUE(IsInvalid(Run(hundred + "second {" + column + "} spec { ops: OP_DOT }").status(),
                        "handle", "150"));
  EXPECT_TRUE(
      IsInvalid(Read("concatenation { parts {" + hundred + "} parts {" + hundred + "} }").status(),
                "operand", "150"));
  EXPECT_TRUE(IsInvalid(Run("file { path: 'set.zarr' name: 'void' } spec { ops: OP_SUM }").status(),
                        "file", "limit"));
  EXPECT_THAT(ValuesOf(Run("file { path: 'set.zarr' name: 'void' } views { slice { ranges { stop: "
                           "9 } ranges { stop: 9 } } } spec { ops: OP_COUNT }")),
              ElementsAre(81));
}

TEST_F(Operands, AxisNamesFollowViews) {
  const auto sum_over = [&](const std::string& views, const std::string& name) {
    return Run(kGrid + views + " spec { ops: OP_SUM axis_names: '" + name + "' }");
  };
  const std::string row = "views { narrow { start: 1 length: 1 } }";
  EXPECT_THAT(ValuesOf(sum_over("", "lat")), ElementsAre(31, 42));
  EXPECT_THAT(ValuesOf(sum_over("views { transpose {} }", "lon")), ElementsAre(3, 70));
  EXPECT_THAT(ValuesOf(sum_over("views { broadcast { shape: [1, 2, 2] } }", "lon")),
              ElementsAre(3, 70));
  EXPECT_THAT(ValuesOf(sum_over(row, "lon")), ElementsAre(70));
  EXPECT_TRUE(IsInvalid(sum_over(row, "time").status(), "spec.axis_names[0]", "'lon'"));
  EXPECT_TRUE(IsInvalid(sum_over("views { reshape { shape: 4 } }", "lat").status(),
                        "spec.axis_names[0]", "no names"));
  EXPECT_THAT(
      ValuesOf(Run(absl::StrCat(kGrid, "spec { ops: OP_SUM batch_rank: 1 axis_names: 'lat' }"))),
      ElementsAre(31, 42));
}

TEST_F(Operands, NamedAxesAlignByName) {
  const std::string area =
      "weights { file { path: 'set.zarr' name: 'area' } } spec { ops: OP_SUM }";
  EXPECT_THAT(ValuesOf(Run(kGrid + area)), ElementsAre(3 * (1 + 2) + 30 + 40));
}

TEST_F(Operands, StatListAndPutDescribeAFile) {
  const v1::StatResponse stat = Stat(kGrid).value();
  EXPECT_THAT(stat.dims(), ElementsAre("lat", "lon"));
  EXPECT_THAT(stat.chunks(), ElementsAre(1, 2));
  EXPECT_THAT(stat.attrs_json(), ::testing::HasSubstr("units"));

  const auto list = RawCall(channel_, "List")
                        .Write(Parse<v1::ListRequest>("file { path: 'set.zarr' }"))
                        .ReadReply<v1::ListResponse>()
                        .value();
  ASSERT_EQ(list.entries_size(), 3);
  EXPECT_EQ(list.entries(1).name(), "grid");
  EXPECT_EQ(list.entries(1).stat().SerializeAsString(), stat.SerializeAsString());
  EXPECT_THAT(list.attrs_json(), ::testing::HasSubstr("title"));

  const std::string stored =
      Store(absl::StrCat("header { operand {", kGrid, "views { transpose {} } } }")).value();
  std::filesystem::remove_all(directory_.path() / "root/set.zarr");
  EXPECT_THAT(Stat(stored).value().dims(), ElementsAre("lon", "lat"));
  EXPECT_THAT(ValuesOf(Read(stored)), ElementsAre(1, 30, 2, 40));
  EXPECT_TRUE(IsInvalid(Store("header { operand {" + stored + "} } data: 'x'").status(), "data"));
}

TEST_F(Operands, AMountedFileThatWasReplacedSinceStatIsRefused) {
  const std::string file = "file { path: 'other:bytes.bin' raw { dtype: DTYPE_UINT8 shape: 3 } ";
  const std::string request =
      file + "version: '" + Stat(file + "}").value().version() + "' } spec { ops: OP_SUM }";
  EXPECT_THAT(ValuesOf(Run(request)), ElementsAre(6));
  directory_.Write("other/bytes.bin", "\4\5\6");
  EXPECT_TRUE(
      IsError(Run(request).status(), StatusCode::kFailedPrecondition, "file.version", "changed"));
}

TEST_F(Operands, ResultsComeAsTypedListsWhenAsked) {
  const std::string request = absl::StrCat(kGrid, "spec { ops: OP_MEAN } typed_results: true");
  EXPECT_THAT(Reduce(channel_, Parse<v1::ReduceRequest>(request))
                  .value()
                  .outputs(0)
                  .values()
                  .float_values(),
              ElementsAre(18.25));
  EXPECT_TRUE(IsInvalid(Stream("request {" + request + "}", "").status(), "typed_results"));
}

TEST_F(Operands, EachItemOfABatchSucceedsOrFailsAlone) {
  const std::string pair = "tensor { dtype: DTYPE_FLOAT32 shape: 2 float_values: [3, 4] }";
  const std::string requests[] = {
      absl::StrCat(kGrid, "spec { ops: OP_SUM axis_names: 'lat' }"),
      absl::StrCat(kGrid, "spec { ops: OP_SUM axes { values: 7 } }"),
      absl::StrCat(kGrid, "spec { ops: OP_SUM dtype: DTYPE_INT8 } weights {", Ints("1", "9"), "}"),
      "handle: 'gone' spec { ops: OP_SUM }",
      pair + "spec { ops: OP_L2 }",
      absl::StrCat(
          kGrid,
          "views { transpose {} } spec { ops: OP_MAX axes { values: 0 } } typed_results: true"),
      absl::StrCat(kGrid, "spec { ops: OP_SUM } partial { full_shape: [4, 2] origin: [0, 0] }"),
  };
  std::string items;
  for (const std::string& request : requests) items += "items { reduce {" + request + "} }";
  const auto outcomes = Batch(absl::StrCat(
      items, "items { jvp { request {", pair, "spec { ops: OP_SUM } } tangent {", pair, "} } }",
      "items { vjp { request {", pair,
      "spec { ops: OP_MAX } } cotangent { tensor { dtype: DTYPE_FLOAT32 float_values: 2 } } } }",
      "items { stat {", kGrid, "} } items { infer_shapes {} } items {}"));

  ASSERT_EQ(outcomes.size(), 12U);
  for (size_t i = 0; i < std::size(requests); ++i) {
    const auto alone = Reduce(channel_, Parse<v1::ReduceRequest>(requests[i]));
    EXPECT_EQ(alone.ok(), i == 0 || i > 3) << requests[i];
    EXPECT_EQ(proto::DecodeStatus(outcomes[i].error()), alone.status());
    EXPECT_EQ(outcomes[i].reduce().SerializeAsString(),
              alone.value_or(v1::ReduceResponse()).SerializeAsString());
  }
  EXPECT_THAT(outcomes[7].jvp().tangent().outputs(0).values().float_values(), ElementsAre(7));
  EXPECT_THAT(outcomes[8].vjp().cotangent().float_values(), ElementsAre(0, 2));
  EXPECT_THAT(outcomes[9].stat().shape(), ElementsAre(2, 2));
  EXPECT_TRUE(outcomes[10].has_infer_shapes());
  EXPECT_TRUE(IsInvalid(proto::DecodeStatus(outcomes[11].error()), "items"));
}

TEST_F(Operands, ProgressComesBeforeTheResultWhenAsked) {
  const std::string request = absl::StrCat(kGrid, "spec { ops: OP_SUM }");
  RawCall stream(channel_, "ReduceStream");
  stream.Write(
      Parse<v1::ReduceStreamRequest>("header { report_progress: true request {" + request + "} }"));
  v1::ReduceStreamResponse first;
  ASSERT_TRUE(first.ParseFromString(BytesOf(stream.Close().Read().value())));
  EXPECT_GT(first.progress().done(), 0);
  EXPECT_EQ(first.progress().elements(), 4);
  EXPECT_THAT(ValuesOf(ResultOf(stream.ReadPieces())), ElementsAre(73));

  RawCall batch(channel_, "Batch");
  const std::string item = "items { reduce {" + request + "} }";
  batch.Write(Parse<v1::BatchRequest>(item + item + "report_progress: true"));
  EXPECT_EQ(batch.ReadReply<v1::BatchResponse>().value().progress().elements(), 8);
}

TEST_F(Operands, ALongBatchComesInOrderAndInSmallMessages) {
  const std::string ones = " handle: '" + Put(channel_, SumOfOnes(10'000).tensor()).value() + "' ";
  std::string items;
  for (int i = 0; i < 2000; ++i) {
    absl::StrAppend(&items, "items { reduce {", ones, "views { narrow { length: ", i,
                    " } } spec { ops: OP_SUM axes {} } } }");
  }
  const auto outcomes = Batch(items);
  ASSERT_EQ(outcomes.size(), 2000U);
  for (int i = 0; i < 2000; ++i)
    EXPECT_THAT(outcomes[i].reduce().outputs(0).values().shape(), ElementsAre(i));
  EXPECT_TRUE(Batch("").empty());
}

TEST_F(Operands, ABatchIsAdmittedByItsWholeCost) {
  const std::string large =
      "items { reduce {" + Ints("1", "1") +
      "views { broadcast { shape: 1000000 } } spec { ops: OP_SUM axes {} } } }";
  std::string items;
  for (int i = 0; i < 200; ++i) items += large;
  EXPECT_TRUE(IsError(RawCall(channel_, "Batch").Write(Parse<v1::BatchRequest>(items)).Finish(),
                      StatusCode::kResourceExhausted, "", "memory"));
}

TEST_F(Operands, ReflectionDescribesTheDetailsOfErrors) {
  for (const std::string name : {"google.rpc.BadRequest", "google.rpc.RetryInfo"}) {
    const auto reply =
        RawCall(channel_, "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo")
            .Write(Parse<grpc::reflection::v1::ServerReflectionRequest>(
                "file_containing_symbol: '" + name + "'"))
            .ReadReply<grpc::reflection::v1::ServerReflectionResponse>()
            .value();
    google::protobuf::DescriptorPool pool;
    const auto& files = reply.file_descriptor_response().file_descriptor_proto();
    for (auto bytes = files.rbegin(); bytes != files.rend(); ++bytes) {
      google::protobuf::FileDescriptorProto file;
      ASSERT_TRUE(file.ParseFromString(*bytes));
      ASSERT_NE(pool.BuildFile(file), nullptr);
    }
    EXPECT_NE(pool.FindMessageTypeByName(name), nullptr);
  }
}

}  // namespace
}  // namespace tenfold::testing
