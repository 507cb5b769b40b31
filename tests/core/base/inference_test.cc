#include "tenfold/core/plan/inference.h"

#include "tests/core/base/checks.h"

namespace tenfold {
namespace {

using Operation = decltype(Node::op);
using Shapes = std::vector<Dims>;
using Nodes = std::vector<Node>;

constexpr int64_t kHugeExtent = int64_t{1} << 62;

absl::StatusOr<Dims> Infer(const Operation& op, const Shapes& shapes) {
  std::vector<DeclaredInput> inputs;
  Node node{.name = "out", .op = op};
  for (const Dims& shape : shapes) {
    node.inputs.push_back("in" + std::to_string(inputs.size()));
    inputs.push_back({node.inputs.back(), DType::kFloat32, shape});
  }
  TENFOLD_ASSIGN_OR_RETURN(const auto inferred, InferShapes(inputs, Nodes{node}));
  return inferred.at(0).shape;
}

testing::AssertionResult Mismatched(const Operation& op, const Shapes& shapes,
                                    std::string_view text) {
  return Refused(Infer(op, shapes), "nodes[0].inputs", text);
}

TEST(Inference, ArithmeticBroadcasts) {
  for (const char* name : {"add", "sub", "mul", "div"}) {
    const NamedOp op{name};
    EXPECT_EQ(Infer(op, {{3, 1}, {2, 1, 4}}).value(), Dims({2, 3, 4}));
    EXPECT_EQ(Infer(op, {{1, 0}, {5, 1}}).value(), Dims({5, 0}));
    EXPECT_TRUE(Mismatched(op, {{2, 3}, {2}}, "(2, 3) and (2,)"));
    EXPECT_TRUE(Refused(Infer(op, {{kHugeExtent, 1}, {2}}), "nodes[0]", "overflows"));
  }
}

TEST(Inference, UnaryOpsKeepTheShape) {
  for (const char* name : {"neg", "exp", "log", "sqrt", "silu", "gelu", "rope", "layer_norm",
                           "rms_norm", "constant", "parameter"}) {
    EXPECT_EQ(Infer(NamedOp{name}, {{2, 0, 3}}).value(), Dims({2, 0, 3}));
    EXPECT_TRUE(Mismatched(NamedOp{name}, {{2}, {2}}, "takes 1"));
    EXPECT_TRUE(Refused(Infer(NamedOp{name, 0}, {{2}}), "nodes[0].named.axis", "takes no axis"));
  }
}

TEST(Inference, SoftmaxNeedsItsAxis) {
  EXPECT_EQ(Infer(NamedOp{"softmax", -2}, {{2, 3}}).value(), Dims({2, 3}));
  EXPECT_TRUE(Refused(Infer(NamedOp{"softmax", 2}, {{2, 3}}), "nodes[0].named.axis", "rank 2"));
  EXPECT_TRUE(Refused(Infer(NamedOp{"softmax"}, {{2, 3}}), "nodes[0].named.axis", "needs an axis"));
}

TEST(Inference, ScaledMaskedSoftmaxNeedsAMatrix) {
  EXPECT_EQ(Infer(NamedOp{"scaled_masked_softmax"}, {{2, 3}}).value(), Dims({2, 3}));
  EXPECT_TRUE(Mismatched(NamedOp{"scaled_masked_softmax"}, {{1, 2, 3}}, "rank 2"));
}

TEST(Inference, VjpOpsNeedOneShape) {
  for (const char* name :
       {"layer_norm_vjp", "rms_norm_vjp", "softmax_vjp", "silu_vjp", "gelu_vjp"}) {
    EXPECT_EQ(Infer(NamedOp{name}, {{2, 3}, {2, 3}}).value(), Dims({2, 3}));
    EXPECT_TRUE(Mismatched(NamedOp{name}, {{2, 3}, {1, 3}}, "one shape"));
  }
}

TEST(Inference, Matmul) {
  const NamedOp op{"matmul"};
  EXPECT_EQ(Infer(op, {{2, 3}, {3, 4}}).value(), Dims({2, 4}));
  EXPECT_TRUE(Mismatched(op, {{2, 3}, {4, 3}}, "(M, K)"));
  EXPECT_TRUE(Mismatched(op, {{3}, {3, 4}}, "(M, K)"));
  EXPECT_TRUE(Refused(Infer(op, {{kHugeExtent, 0}, {0, kHugeExtent}}), "nodes[0]", "overflows"));
}

TEST(Inference, Attention) {
  const NamedOp op{"attention"};
  EXPECT_EQ(Infer(op, {{2, 8}, {5, 8}, {5, 8}}).value(), Dims({2, 8}));
  EXPECT_TRUE(Mismatched(op, {{2, 7}, {5, 8}, {5, 8}}, "(Tq, D)"));
  EXPECT_TRUE(Mismatched(op, {{2, 8}, {5, 8}, {4, 8}}, "(5, 8) and (4, 8)"));
  EXPECT_TRUE(Mismatched(op, {{8}, {8}, {8}}, "(Tq, D)"));
}

TEST(Inference, Embedding) {
  EXPECT_EQ(Infer(NamedOp{"embedding"}, {{100, 8}, {5}}).value(), Dims({5, 8}));
  EXPECT_TRUE(Mismatched(NamedOp{"embedding"}, {{100, 8}, {5, 1}}, "indices"));
  EXPECT_TRUE(Mismatched(NamedOp{"embedding"}, {{100}, {5}}, "table"));
}

TEST(Inference, Concatenate) {
  const NamedOp op{"concatenate", -1};
  EXPECT_EQ(Infer(op, {{2, 3}, {2, 0}, {2, 4}}).value(), Dims({2, 7}));
  EXPECT_TRUE(Mismatched(op, {{2, 3}, {2, 3}, {3, 3}}, "(2, 3) and (3, 3)"));
  EXPECT_TRUE(Mismatched(op, {{2, 3}, {2}}, "ranks"));
  EXPECT_TRUE(Mismatched(op, {{kHugeExtent}, {kHugeExtent}}, "overflows"));
  EXPECT_TRUE(Mismatched(op, {}, "1 or more"));
}

TEST(Inference, Views) {
  const auto check = [](const View& good, const Dims& shape, const View& bad, const char* member) {
    EXPECT_EQ(Infer(good, {{2, 1, 3}}).value(), shape);
    EXPECT_TRUE(Refused(Infer(bad, {{2, 1, 3}}), std::string("nodes[0].view.") + member, "'out'"));
    EXPECT_TRUE(Mismatched(good, {}, "takes 1"));
  };
  check(ReshapeView{{-1, 2}}, {3, 2}, ReshapeView{{5}}, "reshape.shape");
  check(TransposeView{}, {3, 1, 2}, TransposeView{Dims{0, 1}}, "transpose.permutation");
  check(BroadcastView{{4, 2, 5, 3}}, {4, 2, 5, 3}, BroadcastView{{1, 1, 3}}, "broadcast.shape");
  check(NarrowView{2, 1, 2}, {2, 1, 2}, NarrowView{2, 2, 2}, "narrow.length");
  check(SliceView{{{{}, {}, -2}}}, {1, 1, 3}, SliceView{{{{}, {}, 0}}}, "slice.ranges[0].step");
}

TEST(Inference, ReductionsAreValidatedAsRequestsAre) {
  const std::vector<DeclaredInput> inputs = {{"x", DType::kUint8, {2, 3, 4}}};
  const ReduceSpec spec{.ops = {Op::kSum, Op::kStd}, .axes = Dims{0}, .batch_rank = 1};
  const Nodes nodes = {{"r", {"x"}, spec}, {"n", {"r"}, NamedOp{"neg"}}};
  const auto inferred = InferShapes(inputs, nodes).value();
  EXPECT_EQ(inferred[0].shape, Dims({2, 4}));
  EXPECT_EQ(inferred[0].dtypes, std::vector({DType::kUint64, DType::kFloat64}));
  EXPECT_EQ(inferred[0].batch_rank, 1);
  EXPECT_EQ(inferred[1].name, "n");
  EXPECT_EQ(inferred[1].dtypes, std::vector({DType::kUint64}));
  EXPECT_TRUE(Refused(Infer(spec, {{2}}), "nodes[0].reduce.axes[0]", "axis 0 is out of range"));
}

TEST(Inference, DTypesAreGivenOnlyWhereTheyAreSettled) {
  const std::vector<DeclaredInput> inputs = {
      {"table", DType::kFloat16, {9, 3}}, {"ids", DType::kInt32, {3}}, {"any", {}, {3}}};
  Nodes nodes = {{"rows", {"table", "ids"}, NamedOp{"embedding"}},
                 {"mixed", {"table", "ids"}, NamedOp{"add"}},
                 {"ratio", {"ids", "ids"}, NamedOp{"div"}},
                 {"open", {"ids", "any"}, NamedOp{"mul"}}};
  const auto inferred = InferShapes(inputs, nodes).value();
  EXPECT_EQ(inferred[0].dtypes, std::vector({DType::kFloat16}));
  for (size_t index = 1; index < nodes.size(); ++index) EXPECT_TRUE(inferred[index].dtypes.empty());
  nodes.push_back({"sum", {"mixed"}, ReduceSpec{{Op::kSum}}});
  EXPECT_TRUE(Refused(InferShapes(inputs, nodes), "nodes[4].inputs[0]", "dtype of 'mixed'"));
}

TEST(Inference, BadGraphsAreRefused) {
  using Inputs = std::vector<DeclaredInput>;
  const Inputs x = {{"x", {}, {2}}};
  const NamedOp neg{"neg"};
  EXPECT_TRUE(Refused(InferShapes(x, Nodes{{"a", {"a"}, neg}}), "nodes[0].inputs[0]", "'a'"));
  EXPECT_TRUE(Refused(InferShapes(x, Nodes{{"x", {"x"}, neg}}), "nodes[0].name", "taken"));
  EXPECT_TRUE(Refused(InferShapes(x, Nodes{{"", {"x"}, neg}}), "nodes[0].name", "empty"));
  EXPECT_TRUE(Refused(Infer(NamedOp{"co\nnv"}, {}), "nodes[0].named.op", R"('co\nnv' is unknown)"));
  EXPECT_TRUE(Refused(InferShapes(Inputs{x[0], x[0]}, {}), "inputs[1].name", "taken"));
  EXPECT_TRUE(Refused(Infer(neg, {{-1}}), "inputs[0].shape[0]", "negative"));
  EXPECT_TRUE(Refused(InferShapes(x, Nodes(kMaxInferenceNodes + 1)), "nodes", "limit is 10000"));
  EXPECT_TRUE(Refused(InferShapes(Inputs(kMaxInferenceNodes + 1), {}), "inputs", "limit"));
}

}  // namespace
}  // namespace tenfold
