// Something in a PyTorch file that is neither a tensor nor a plain value, and was passed over.
#pragma once

#include <string>

namespace tenfold {

struct SkippedObject {
  std::string name;  // Made as a tensor's is.
  std::string type;  // The class or function that the file names, such as "argparse.Namespace".
};

}  // namespace tenfold
