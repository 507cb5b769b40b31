// What a Derived source records. Immutable.
#pragma once

#include "tenfold/client/source.h"
#include "tenfold/v1/tenfold.pb.h"

namespace tenfold::client_internal {

struct Derivation {
  struct Join {
    int64_t axis = 0;
  };
  struct Function {
    std::string name;
    std::optional<DType> dtype;
  };

  // A node's positions count among `inputs`.
  std::variant<std::vector<View>, Join, Function, Scalar, v1::Expression::Node> kind;
  std::vector<Source> inputs;
};

}  // namespace tenfold::client_internal
