// The calls by which torch.save describes a tensor, as they stand in a pickle's graph. Thread-safe.
#pragma once

#include <optional>
#include <string>

#include "tenfold/core/format/torch.h"
#include "tenfold/core/io/pickle.h"

namespace tenfold::format {

// Such as "collections.OrderedDict", cut short if long. Empty unless the node is a global.
std::string GlobalName(const Pickle& pickle, const PickleNode& node);

// Nothing if the object is no tensor, and an error if it is one that cannot be read.
std::optional<absl::StatusOr<TorchTensor>> TensorOfObject(const Pickle& pickle,
                                                          const PickleNode& object);

}  // namespace tenfold::format
