// A Compute's replies, put together as arrays of one shape with named axes. For one thread at a
// time.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/web/query.h"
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

// They refer to `stat`.
std::vector<LabelledAxis> AxesToShow(const v1::StatResponse& stat,
                                     const std::vector<std::string>& point_axes = {});

struct LabelledResult {
  struct Variable {
    [[nodiscard]] bool IsMissing(int64_t index) const {
      return missing && missing->bytes()[index] != std::byte{0};
    }

    std::string name;
    const v1::StatResponse* stat;
    Tensor values;
    std::optional<Tensor> missing;
  };

  // What Start allocates.
  static int64_t BytesFor(const v1::ComputeResponse& first);
  // The first reply must outlive it. Precondition: that has an output for each of the query's
  // names.
  absl::Status Start(const v1::ComputeResponse& first, const Query& query);
  absl::Status Add(const v1::ComputeResponse::Block& block, const proto::Payloads& payloads);

  std::vector<LabelledAxis> axes;
  std::vector<Variable> variables;
};

}  // namespace tenfold::web
