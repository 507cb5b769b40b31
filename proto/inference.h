// Shape inference's graphs and answers, to and from their messages. Thread-safe.
#pragma once

#include <span>
#include <vector>

#include "tenfold/core/plan/inference.h"
#include "tenfold/v1/tenfold.pb.h"

namespace tenfold::proto {

struct Graph {
  std::vector<DeclaredInput> inputs;
  std::vector<Node> nodes;
};

v1::InferShapesRequest EncodeGraph(std::span<const DeclaredInput> inputs,
                                   std::span<const Node> nodes);
absl::StatusOr<Graph> DecodeGraph(const v1::InferShapesRequest& request);

v1::InferShapesResponse EncodeInferred(std::span<const InferredNode> nodes);
absl::StatusOr<std::vector<InferredNode>> DecodeInferred(const v1::InferShapesResponse& response);

}  // namespace tenfold::proto
