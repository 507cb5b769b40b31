// What a Derived source records. Immutable.
#pragma once

#include "tenfold/client/source.h"

namespace tenfold::client_internal {

struct Derivation {
  struct Join {
    int64_t axis = 0;
  };
  struct Function {
    std::string name;
    std::optional<DType> dtype;
  };

  std::variant<std::vector<View>, Join, Function, Scalar> kind;
  std::vector<Source> inputs;
};

}  // namespace tenfold::client_internal
