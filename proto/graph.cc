#include "tenfold/proto/graph.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"

namespace tenfold::proto {
namespace {

using GraphNode = v1::Expression::Node;
using google::protobuf::FieldDescriptor;

// The fields that hold the positions of other nodes, in any kind of node.
constexpr std::array<std::string_view, 7> kInputFields = {"input",   "inputs", "indices", "second",
                                                          "weights", "labels", "mask"};

const FieldDescriptor* KindOf(const GraphNode& node) {
  return GraphNode::descriptor()->FindFieldByNumber(node.kind_case());
}

}  // namespace

std::string NameOfKind(const GraphNode& node) {
  return KindOf(node) != nullptr ? std::string(KindOf(node)->name()) : "";
}

absl::Status MapInputs(GraphNode& node,
                       absl::FunctionRef<absl::StatusOr<int>(int, const std::string&)> map) {
  if (KindOf(node) == nullptr) return absl::OkStatus();
  google::protobuf::Message& message = *node.GetReflection()->MutableMessage(&node, KindOf(node));
  const google::protobuf::Reflection& fields = *message.GetReflection();
  for (int index = 0; index < message.GetDescriptor()->field_count(); ++index) {
    const FieldDescriptor* field = message.GetDescriptor()->field(index);
    const std::string name(field->name());
    if (std::ranges::count(kInputFields, name) == 0) continue;
    if (field->is_repeated()) {
      for (int at = 0; at < fields.FieldSize(message, field); ++at) {
        TENFOLD_ASSIGN_OR_RETURN(const int mapped, map(fields.GetRepeatedInt32(message, field, at),
                                                       absl::StrCat(name, "[", at, "]")));
        fields.SetRepeatedInt32(&message, field, at, mapped);
      }
    } else if (!field->has_presence() || fields.HasField(message, field)) {
      TENFOLD_ASSIGN_OR_RETURN(const int mapped, map(fields.GetInt32(message, field), name));
      fields.SetInt32(&message, field, mapped);
    }
  }
  return absl::OkStatus();
}

}  // namespace tenfold::proto
