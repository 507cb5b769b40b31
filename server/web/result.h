// A Compute's replies, seen as arrays of one shape with named axes. For one thread at a
// time.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "server/web/query.h"
#include "tenfold/core/tensor/logical_type.h"
#include "tenfold/core/tensor/tensor.h"
#include "tenfold/proto/wire.h"
#include "tenfold/v1/tenfold.pb.h"

namespace tenfold::web {

struct LabelledAxis {
  std::string name;  // No other has it.
  int64_t extent = 1;
  const v1::Coordinate* coordinate = nullptr;
  bool is_point = false;  // Whether one label picked it, so that it is shown as a scalar.
};

// They refer to `stat`, which describes the result of `query`. An axis without a name is called
// after its number in the array, before any was reduced.
std::vector<LabelledAxis> AxesToShow(const v1::StatResponse& stat, const Query& query = {});

// It refers to the replies, which must outlive it.
struct LabelledResult {
  struct Variable {
    [[nodiscard]] bool IsMissing(int64_t index) const {
      return !missing.empty() && missing[index] != std::byte{0};
    }
    [[nodiscard]] int64_t size() const { return std::ssize(values) / SizeOf(dtype); }
    [[nodiscard]] Scalar At(int64_t index) const {
      return LoadScalar(dtype, &values[index * SizeOf(dtype)]);
    }

    std::string name;
    const v1::StatResponse* stat;
    DType dtype;
    LogicalType type;
    std::span<const std::byte> values;
    std::span<const std::byte> missing;  // Empty unless some element is.
  };

  // Precondition: the reply has an output for each of the query's names.
  absl::Status Start(const v1::ComputeResponse& first, const Query& query);
  // Precondition: the block is all of its output, in one piece of memory.
  absl::Status Add(const v1::ComputeResponse::Block& block, const proto::Payloads& payloads);

  std::vector<LabelledAxis> axes;
  std::vector<Variable> variables;
};

}  // namespace tenfold::web
