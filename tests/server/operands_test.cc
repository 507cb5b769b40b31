// Operands from every source and in every role, and the methods that list and read them.
#include <gmock/gmock.h>

#include "tests/server/operands.h"

namespace tenfold::testing {
namespace {

using ::testing::ElementsAre;

std::string Bools(const std::string& shape, const std::string& values) {
  return absl::Substitute(" tensor { dtype: DTYPE_BOOL shape: $0 bool_values: $1 } ", shape,
                          values);
}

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
      {"spec { ops: OP_VAR ddof: 2.5 }", {5}},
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

  std::string long_one;
  for (int i = 0; i < 1000; ++i)
    long_one += "nodes { step { function: 'abs' inputs: " + std::to_string(i) + " } }";
  EXPECT_TRUE(IsInvalid(sum("expression { nodes { scalar { int_value: 1 } }" + long_one + "}"),
                        "expression.nodes[1000].step", "1000"));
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

TEST_F(Operands, StepsAndConcatenationsAlignByName) {
  const std::string area = " file { path: 'set.zarr' name: 'area' } ";
  EXPECT_THAT(
      ValuesOf(Run(absl::Substitute(
          "expression { nodes { operand { $0 } } nodes { operand { $1 } } nodes { step { "
          "function: 'multiply' inputs: [0, 1] } } } spec { ops: OP_SUM axis_names: 'lon' }",
          area, kGrid))),
      ElementsAre(9, 70));
  EXPECT_THAT(ValuesOf(Run(absl::Substitute(
                  "concatenation { parts { $0 } parts { $0 views { transpose {} } } } "
                  "spec { ops: OP_SUM axis_names: 'lon' }",
                  kGrid))),
              ElementsAre(3, 70, 3, 70));
}

TEST_F(Operands, CoordinatesThatARequestGivesMustAgree) {
  const auto mean = [&](const std::string& labels) {
    return Run(Ints("2", "[5, 25]") + "views { coordinate { text: ['Oslo', 'Cairo'] } } weights {" +
               Ints("2", "[1, 0]") + "views { coordinate { " + labels +
               " } } } spec { ops: OP_MEAN }");
  };
  EXPECT_THAT(ValuesOf(mean("text: ['Oslo', 'Cairo']")), ElementsAre(5));
  EXPECT_TRUE(IsInvalid(mean("text: ['Cairo', 'Oslo']").status(), "weights", "other labels"));
  EXPECT_TRUE(IsInvalid(mean("text: ['a', 'b', 'c']").status(), "weights.views[0].coordinate"));
  EXPECT_TRUE(IsInvalid(mean("axis: 1").status(), "weights.views[0].coordinate.axis"));
  EXPECT_TRUE(IsInvalid(mean(Ints("[1, 2]", "[0, 1]")).status(), "weights.views[0].coordinate"));
  EXPECT_TRUE(IsInvalid(
      Run(absl::StrCat(kGrid,
                       "views { reshape { shape: 4 keep_names: true } } spec { ops: OP_SUM }"))
          .status(),
      "views[0].reshape.keep_names"));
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

}  // namespace
}  // namespace tenfold::testing
