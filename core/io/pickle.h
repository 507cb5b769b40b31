// What a Python pickle describes, as a graph of plain data. Where Python would import a name or
// call it, the graph only records that it would. The pickle is untrusted.
#pragma once

#include <cstdint>
#include <deque>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "tenfold/core/tensor/status.h"

namespace tenfold {

inline constexpr int64_t kMaxPickleBytes = 32 << 20;
// The most memory that its graph may take.
inline constexpr int64_t kMaxPickleGraphBytes = 256 << 20;

struct PickleNode {
  enum class Kind : uint8_t {
    kNone,
    kBool,
    kInt,
    kFloat,  // `number` has its bits.
    kText,
    kList,
    kTuple,
    kDict,          // Each key is followed by its value.
    kGlobal,        // The items are the text of a module, and of a name in it.
    kPersistentId,  // The one item names something outside the pickle.
    kObject,        // What a call gives. Its items are those of `Part`.
    kOther,         // `text` is its type, such as "bytes" or "set".
  };
  // The last three are None unless the pickle sets them: any value, a dict and a list.
  enum Part : uint8_t { kCallee, kArguments, kState, kEntries, kAppended, kPartCount };

  Kind kind = Kind::kNone;
  int64_t number = 0;
  std::string_view text;                   // It lies in the pickle, and may not be UTF-8.
  absl::InlinedVector<uint32_t, 2> items;  // Indices of nodes. They may form cycles.
};

struct Pickle {
  [[nodiscard]] const PickleNode& Item(const PickleNode& node, size_t index) const {
    return nodes[index < node.items.size() ? node.items[index] : 0];
  }

  std::deque<PickleNode> nodes;  // The first is None.
  uint32_t root = 0;
};

// Protocols 0 to 5, in linear time. `take` is told of memory as it is taken, and may refuse it.
// DATA_LOSS if the pickle is malformed. The bytes must outlive the result.
absl::StatusOr<Pickle> ParsePickle(std::string_view bytes,
                                   absl::FunctionRef<absl::Status(int64_t)> take);

}  // namespace tenfold
