// The unary methods: what they return and what they refuse.
#include "google/protobuf/descriptor.pb.h"
#include "grpc/health/v1/health.pb.h"
#include "grpc/reflection/v1/reflection.pb.h"
#include "tests/server/calls.h"

namespace tenfold::testing {
namespace {

using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;

class Api : public ::testing::Test {
 protected:
  void TearDown() override { EXPECT_TRUE(server_.BecomesIdle()); }

  absl::StatusOr<v1::ReduceResponse> Call(const std::string& text) {
    return Reduce(channel_, Parse<v1::ReduceRequest>(text));
  }

  template <typename Request, typename Reply>
  absl::StatusOr<Reply> Call(const std::string& method, const std::string& text) {
    return RawCall(channel_, method).Write(Parse<Request>(text)).template ReadReply<Reply>();
  }

  template <typename Reply>
  static void ExpectReply(const absl::StatusOr<Reply>& reply, const std::string& text) {
    ASSERT_TRUE(reply.ok()) << reply.status();
    EXPECT_EQ(reply->SerializeAsString(), Parse<Reply>(text).SerializeAsString())
        << reply->DebugString();
  }

  TestServer server_;
  Channel channel_ = Dial(server_.address());
};

constexpr char kMatrix[] = "tensor { dtype: DTYPE_INT32 shape: [2, 2] int_values: [1, 2, 3, 4] } ";

TEST_F(Api, TypedListsGetTypedLists) {
  ExpectReply(
      Call(std::string(kMatrix) + "spec { ops: [OP_MEAN, OP_MAX_WITH_INDEX] axes { values: 1 } }"),
      R"(outputs { op: OP_MEAN values { dtype: DTYPE_FLOAT64 shape: 2 float_values: [1.5, 3.5] } }
                 outputs { op: OP_MAX_WITH_INDEX
                           values { dtype: DTYPE_INT32 shape: 2 int_values: [2, 4] }
                           indices { dtype: DTYPE_INT64 shape: 2 int_values: [1, 1] } })");
  ExpectReply(Call("tensor { dtype: DTYPE_COMPLEX64 shape: 2 float_values: [1, 2, 3, 4] } spec { "
                   "ops: OP_SUM }"),
              "outputs { op: OP_SUM values { dtype: DTYPE_COMPLEX64 float_values: [4, 6] } }");
  ExpectReply(
      Call("tensor { dtype: DTYPE_FLOAT16 shape: 2 float_values: [2049, 1] } spec { ops: OP_MAX }"),
      "outputs { op: OP_MAX values { dtype: DTYPE_FLOAT16 float_values: 2048 } }");
  ExpectReply(
      Call("tensor { dtype: DTYPE_BOOL shape: 2 bool_values: [false, true] } spec { ops: OP_ANY }"),
      "outputs { op: OP_ANY values { dtype: DTYPE_BOOL bool_values: true } }");
}

TEST_F(Api, BytesGetBytes) {
  ExpectReply(Call(R"(tensor { dtype: DTYPE_UINT8 shape: 3 data: "\5\7\6" } spec { ops: OP_MAX })"),
              R"(outputs { op: OP_MAX values { dtype: DTYPE_UINT8 data: "\7" } })");
}

TEST_F(Api, AMaskTurnsOnMissingData) {
  ExpectReply(Call(std::string(kMatrix) + R"(spec { ops: OP_SUM axes { values: 0 } }
                      mask_operand { tensor { dtype: DTYPE_BOOL shape: 2 bool_values: [true, false] } })"),
              R"(outputs { op: OP_SUM values { dtype: DTYPE_INT64 shape: 2 int_values: [0, 6] } }
                 counts { dtype: DTYPE_INT64 shape: 2 int_values: [0, 2] }
                 missing { dtype: DTYPE_BOOL shape: 2 bool_values: [true, false] })");
}

TEST_F(Api, ViewsApplyInOrder) {
  ExpectReply(Call(std::string(kMatrix) + R"(views { transpose {} } views { reshape { shape: -1 } }
                      views { slice { ranges { start: 1 stop: 3 } } } spec { ops: OP_MIN axes {} })"),
              "outputs { op: OP_MIN values { dtype: DTYPE_INT32 shape: 2 int_values: [3, 2] } }");
}

TEST_F(Api, ErrorsNameTheFieldAndTheValue) {
  const auto matrix = [](const std::string& rest) { return kMatrix + rest; };
  const auto sum_of = [](const std::string& tensor) {
    return "spec { ops: OP_SUM } tensor { " + tensor + " }";
  };
  const struct {
    std::string request, field, text;
  } cases[] = {
      {matrix("spec { ops: OP_SUM axes { values: [0, 5] } }"), "spec.axes[1]",
       "axis 5 is out of range for rank 2"},
      {matrix("spec { ops: OP_SUM axes { values: [1, -1] } }"), "spec.axes[1]", "-1"},
      {matrix("spec {}"), "spec.ops", ""},
      {matrix("spec { ops: [OP_SUM, 99] }"), "spec.ops[1]",
       "99 is not a known Op; use one of OP_SUM"},
      {matrix("spec { ops: OP_SUM dtype: 77 }"), "spec.dtype", "77"},
      {matrix("spec { ops: OP_MAX initial {} }"), "spec.initial", "no value"},
      {matrix("spec { ops: OP_SUM } views {}"), "views[0]", "no kind"},
      {matrix("spec { ops: OP_SUM } mask_operand { tensor { dtype: DTYPE_INT8 int_values: 1 } }"),
       "mask.dtype", "int8"},
      {matrix("spec { ops: OP_SUM } mask_operand { tensor { dtype: DTYPE_BOOL shape: 3 data: 'abc' "
              "} }"),
       "mask.shape", "(3,)"},
      {"spec { ops: OP_SUM }", "tensor", "set tensor, handle, file"},
      {sum_of("shape: 0"), "tensor.dtype", "not set"},
      {sum_of("dtype: 42"), "tensor.dtype", "42"},
      {sum_of("dtype: DTYPE_INT8 shape: [2, -3]"), "tensor.shape[1]", "-3"},
      {sum_of("dtype: DTYPE_INT8 shape: [4294967296, 4294967296]"), "tensor.shape", "4294967296"},
      {sum_of("dtype: DTYPE_INT64 shape: 4611686018427387904"), "tensor.shape", "overflows"},
      {sum_of("dtype: DTYPE_INT16 shape: 3 data: 'abcd'"), "tensor.data",
       "got 4 bytes, but shape (3,) of int16 needs exactly 6"},
      {sum_of("dtype: DTYPE_INT16 shape: 1 data: 'abcd'"), "tensor.data", "needs exactly 2"},
      {sum_of("dtype: DTYPE_INT16 shape: 1 strides: 1 data: 'abc'"), "tensor.data", "whole number"},
      {sum_of("dtype: DTYPE_INT8 shape: 3 strides: 2 data: 'abcd'"), "tensor.strides", "(2,)"},
      {sum_of("dtype: DTYPE_INT8 shape: 3 strides: -1 data: 'abcd'"), "tensor.strides", "(-1,)"},
      {sum_of("dtype: DTYPE_INT8 shape: [2, 2] strides: 1 data: 'abcd'"), "tensor.strides", ""},
      {sum_of("dtype: DTYPE_INT8 shape: 2 int_values: [1, 128]"), "tensor.int_values[1]",
       "128 does not fit int8"},
      {sum_of("dtype: DTYPE_INT8 shape: 2 int_values: 1"), "tensor.int_values", "got 1 values"},
      {sum_of("dtype: DTYPE_INT8 float_values: 1"), "tensor.float_values", "takes int_values"},
      {sum_of("dtype: DTYPE_INT8 int_values: 1 data: 'a'"), "tensor.int_values", "only one"},
      {sum_of("dtype: DTYPE_COMPLEX64 float_values: 1"), "tensor.float_values", "pairs"},
      // Tiny requests for huge work or a huge result.
      {sum_of("dtype: DTYPE_INT8 shape: 1099511627776 strides: 0 data: 'a'"), "tensor.shape",
       "1099511627776"},
      {matrix("spec { ops: OP_SUM } views { broadcast { shape: [1099511627776, 2, 2] } }"), "views",
       "limit"},
      {"tensor { dtype: DTYPE_INT8 shape: [0, 1099511627776] } spec { ops: OP_SUM axes { values: 0 "
       "} }",
       "spec.axes", "8796093022208 bytes"},
      {R"(tensor { dtype: DTYPE_INT8 shape: [0, 1099511627776] } spec { ops: OP_SUM axes { values: 0 } }
          partial { full_shape: [0, 1099511627776] origin: [0, 0] })",
       "spec.axes", "limit"},
  };
  for (const auto& [request, field, text] : cases) {
    EXPECT_TRUE(IsError(Call(request).status(), StatusCode::kInvalidArgument, field, text))
        << request;
  }
}

TEST_F(Api, AnIntegerResultThatDoesNotFitIsOutOfRange) {
  const auto reply = Call(
      "tensor { dtype: DTYPE_INT64 shape: 2 int_values: [9223372036854775807, 1] } spec { ops: "
      "OP_SUM }");
  EXPECT_EQ(reply.status().code(), StatusCode::kOutOfRange);
}

TEST_F(Api, ReshapesThatGatherAreLimited) {
  const std::string gather =
      "views { transpose {} } views { reshape { shape: 4 } } views { reshape { shape: [2, 2] } } ";
  const std::string twice = kMatrix + gather + gather + "spec { ops: OP_SUM } ";
  EXPECT_EQ(FirstValue(ResultOf(Call(twice))), 10);
  EXPECT_TRUE(
      IsError(Call(twice + gather).status(), StatusCode::kInvalidArgument, "views", "limit is 2"));
}

TEST_F(Api, UnknownFieldsAreRefused) {
  v1::ReduceRequest request = SumOfOnes(3);
  v1::ReduceSpec::GetReflection()->MutableUnknownFields(request.mutable_spec())->AddVarint(99, 1);
  EXPECT_TRUE(
      IsError(Reduce(channel_, request).status(), StatusCode::kInvalidArgument, "spec", "99"));
}

TEST_F(Api, MalformedOrAbsentMessagesAreInvalid) {
  EXPECT_TRUE(IsError(RawCall(channel_, "Reduce").WriteBytes("\x0a\x7f\x01").Finish(),
                      StatusCode::kInvalidArgument, "message",
                      "not a valid tenfold.v1.ReduceRequest"));
  EXPECT_TRUE(IsError(RawCall(channel_, "Reduce").Close().Finish(), StatusCode::kInvalidArgument,
                      "message"));
  EXPECT_TRUE(
      IsError(RawCall(channel_, "Nothing").Finish(), StatusCode::kUnimplemented, "", "Nothing"));
}

TEST_F(Api, MetadataIsCappedBeforeItIsParsed) {
  v1::ReduceRequest dims = SumOfOnes(1);
  for (int i = 0; i < 2 * kMiB; ++i) dims.mutable_tensor()->add_shape(1);
  EXPECT_TRUE(IsError(Reduce(channel_, dims).status(), StatusCode::kResourceExhausted, "message",
                      "1048576"));
  std::string empty_views;
  for (int i = 0; i < kMiB; ++i) empty_views.append("\x22\x00", 2);
  EXPECT_TRUE(IsError(RawCall(channel_, "Reduce").WriteBytes(empty_views).Finish(),
                      StatusCode::kResourceExhausted, "message"));

  auto list = Parse<v1::ReduceRequest>(
      "tensor { dtype: DTYPE_FLOAT64 shape: 100000 } spec { ops: OP_SUM }");
  for (int i = 0; i < 100'000; ++i) list.mutable_tensor()->add_float_values(0.5);
  EXPECT_EQ(FirstValue(ResultOf(Reduce(channel_, list))), 50'000);
}

TEST_F(Api, DerivativesTakeTies) {
  const std::string request =
      R"(request { tensor { dtype: DTYPE_FLOAT32 shape: 3 float_values: [1, 3, 3] }
                                           spec { ops: OP_MAX } } )";
  const auto vjp = [&](const std::string& rest) {
    return Call<v1::VjpRequest, v1::VjpResponse>("Vjp", request + rest);
  };
  const auto jvp = [&](const std::string& rest) {
    return Call<v1::JvpRequest, v1::JvpResponse>("Jvp", request + rest);
  };
  const std::string one = "cotangent { tensor { dtype: DTYPE_FLOAT32 float_values: 1 } } ";
  ExpectReply(vjp(one), "cotangent { dtype: DTYPE_FLOAT32 shape: 3 float_values: [0, 0.5, 0.5] }");
  ExpectReply(vjp(one + "ties: TIES_FIRST"),
              "cotangent { dtype: DTYPE_FLOAT32 shape: 3 float_values: [0, 1, 0] }");
  ExpectReply(jvp("tangent { tensor { dtype: DTYPE_FLOAT32 shape: 3 float_values: [1, 2, 4] } } "
                  "ties: TIES_ALL"),
              "tangent { outputs { op: OP_MAX values { dtype: DTYPE_FLOAT32 float_values: 6 } } }");
  EXPECT_TRUE(IsError(vjp(one + "ties: 9").status(), StatusCode::kInvalidArgument, "ties", "9"));
  EXPECT_TRUE(IsError(jvp("").status(), StatusCode::kInvalidArgument, "tangent.tensor"));
  EXPECT_TRUE(
      IsError(jvp("tangent { tensor { dtype: DTYPE_FLOAT32 float_values: 1 } views { narrow {} } }")
                  .status(),
              StatusCode::kInvalidArgument, "tangent.views[0].narrow.axis"));
  EXPECT_EQ(jvp("tangent { tensor { dtype: DTYPE_FLOAT32 float_values: 1 } }").status().code(),
            StatusCode::kInvalidArgument);
}

TEST_F(Api, AHugeCotangentIsRefused) {
  const auto reply = Call<v1::VjpRequest, v1::VjpResponse>(
      "Vjp",
      R"(request { tensor { dtype: DTYPE_FLOAT32 shape: 1000000000 strides: 0 data: "abcd" } spec { ops: OP_SUM } }
                cotangent { tensor { dtype: DTYPE_FLOAT32 float_values: 1 } })");
  EXPECT_TRUE(
      IsError(reply.status(), StatusCode::kInvalidArgument, "tensor.shape", "4000000000 bytes"));
}

TEST_F(Api, InferShapesNamesTheNodeThatFails) {
  const auto infer = [&](const std::string& text) {
    return Call<v1::InferShapesRequest, v1::InferShapesResponse>("InferShapes", text);
  };
  const std::string graph = R"(inputs { name: "x" dtype: DTYPE_INT8 shape: [2, 3] }
                               nodes { name: "t" inputs: "x" view { transpose {} } } )";
  ExpectReply(
      infer(graph + R"(nodes { name: "s" inputs: "t" reduce { ops: OP_SUM axes { values: 1 } } })"),
      R"(nodes { name: "t" shape: [3, 2] dtypes: DTYPE_INT8 } nodes { name: "s" shape: 3 dtypes: DTYPE_INT64 })");
  const absl::Status status =
      infer(graph + R"(nodes { name: "m" inputs: ["t", "t"] named { op: "matmul" } })").status();
  EXPECT_TRUE(FieldOf(status).value_or("").starts_with("nodes[1]")) << status;

  v1::InferShapesRequest many;
  for (int i = 0; i <= 10'000; ++i) many.add_nodes();
  EXPECT_TRUE(IsError(RawCall(channel_, "InferShapes").Write(many).Finish(),
                      StatusCode::kInvalidArgument, "nodes", "10000"));
}

TEST_F(Api, DescribeGivesTheLimits) {
  const auto reply = Call<v1::DescribeRequest, v1::DescribeResponse>("Describe", "");
  ASSERT_TRUE(reply.ok()) << reply.status();
  EXPECT_FALSE(reply->version().empty());
  EXPECT_FALSE(reply->simd_target().empty());
  EXPECT_EQ(reply->threads(), 2);
  EXPECT_FALSE(reply->files_enabled());
  EXPECT_EQ(reply->limits().max_message_bytes(), 64 * kMiB);
  EXPECT_EQ(reply->limits().memory_limit_bytes(), 1024 * kMiB);
}

TEST_F(Api, HealthKnowsTheServerAndItsService) {
  const auto check = [&](const std::string& service) {
    return Call<HealthCheckRequest, HealthCheckResponse>(kHealthCheck,
                                                         "service: '" + service + "'");
  };
  ExpectReply(check(""), "status: SERVING");
  ExpectReply(check("tenfold.v1.TenfoldService"), "status: SERVING");
  EXPECT_TRUE(IsError(check("other").status(), StatusCode::kNotFound, "service"));
}

TEST_F(Api, ReflectionDescribesEveryServiceThatItLists) {
  using grpc::reflection::v1::ServerReflectionRequest;
  for (const std::string version : {"v1", "v1alpha"}) {
    RawCall call(channel_,
                 "/grpc.reflection." + version + ".ServerReflection/ServerReflectionInfo");
    const auto ask = [&](const std::string& text) {
      grpc::reflection::v1::ServerReflectionResponse reply;
      EXPECT_TRUE(reply.ParseFromString(
          BytesOf(call.Write(Parse<ServerReflectionRequest>(text)).Read().value())));
      return reply;
    };
    std::map<std::string, int> files;
    const auto listed = ask("list_services: ''");
    for (const auto& service : listed.list_services_response().service()) {
      const auto reply = ask("file_containing_symbol: '" + service.name() + "'");
      files[service.name()] = reply.file_descriptor_response().file_descriptor_proto_size();
    }
    EXPECT_EQ(files["tenfold.v1.TenfoldService"], 8);  // With its imports.
    EXPECT_EQ(files["grpc.health.v1.Health"], 1);
    EXPECT_TRUE(ask("file_containing_symbol: 'grpc.health.v1.Health.Check'")
                    .has_file_descriptor_response());
    EXPECT_TRUE(ask("file_by_filename: 'tenfold/v1/errors.proto'").has_file_descriptor_response());
    EXPECT_EQ(ask("file_by_filename: 'none.proto'").error_response().error_code(),
              grpc::StatusCode::NOT_FOUND);
    EXPECT_TRUE(call.Close().Finish().ok());
  }
}

TEST_F(Api, ReflectionDescribesTheDetailsOfErrors) {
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

TEST_F(Api, MetricsCountCallsAndHoldNoCallersText) {
  const v1::ReduceRequest request = SumOfOnes(1000);
  ASSERT_TRUE(Reduce(channel_, request).ok());
  ASSERT_FALSE(
      Call(std::string(kMatrix) + "spec { ops: [OP_MIN, OP_MAX] axes { values: 7 } }").ok());
  ASSERT_FALSE(RawCall(channel_, "Marmalade").Finish().ok());
  ASSERT_TRUE(server_.BecomesIdle());
  EXPECT_EQ(
      server_.Metric(R"(tenfold_calls_total{dtype="uint8",method="Reduce",op="sum",status="OK"})"),
      1);
  EXPECT_EQ(
      server_.Metric(
          R"(tenfold_calls_total{dtype="int32",method="Reduce",op="multiple",status="INVALID_ARGUMENT"})"),
      1);
  EXPECT_EQ(server_.Metric(R"(tenfold_call_duration_seconds_count{method="Reduce"})"), 2);
  EXPECT_GT(server_.Metric(R"(tenfold_compute_duration_seconds_sum{method="Reduce"})"), 0);
  EXPECT_GT(server_.Metric(R"(tenfold_received_bytes_total{method="Reduce"})"),
            request.ByteSizeLong());
  EXPECT_EQ(server_.Scrape().find("Marmalade"), std::string::npos);
}

TEST_F(Api, ARequestIdIsKeptIfItIsPlain) {
  const auto id_for = [&](const Metadata& metadata) {
    RawCall call(channel_, "Describe", metadata);
    EXPECT_TRUE(call.WriteBytes("").Finish().ok());
    return call.Trailer("x-request-id");
  };
  EXPECT_EQ(id_for({{"x-request-id", "job-7.a"}}), "job-7.a");
  EXPECT_EQ(id_for({{"x-request-id", "<b>"}}).find('<'), std::string::npos);
  EXPECT_NE(id_for({}), id_for({}));
}

}  // namespace
}  // namespace tenfold::testing
