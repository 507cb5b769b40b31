// The elementwise node of nodes.h.
#include "absl/strings/str_cat.h"
#include "server/methods/nodes.h"
#include "server/methods/pairing.h"
#include "server/methods/reduction.h"
#include "tenfold/core/graph/key_index.h"
#include "tenfold/core/graph/logical_array.h"
#include "tenfold/core/graph/window.h"
#include "tenfold/proto/spec.h"

namespace tenfold::server {
namespace {

// The first input, broadcast to the second's axes. The second's elements are not read.
absl::StatusOr<OpenedArray> BroadcastLike(std::span<const OpenedArray* const> inputs,
                                          const std::string& field) {
  if (inputs.size() != 2) return InvalidField(field + ".inputs", "broadcast_like takes 2");
  Axes axes = AxesOf(*inputs[1]);
  OpenedArray out{.logical_type = inputs[0]->logical_type};
  TENFOLD_ASSIGN_OR_RETURN(out.array, PairWith(axes, *inputs[0], field + ".inputs[0]"));
  TENFOLD_ASSIGN_OR_RETURN(out.array, BroadcastTo(out.array, inputs[1]->array.shape(), field));
  SetAxes(axes, out);
  return out;
}

// The list of a step, in memory. One that is too long is left for the step to refuse.
absl::StatusOr<Array> LoadedList(const Opener& opener, const Array& list,
                                 const std::string& field) {
  const int64_t count = ElementCount(list.shape());
  auto& memory = opener.scope().memory;
  TENFOLD_RETURN_IF_ERROR(memory.GrowNow(graph::KeyIndex::BytesFor(count)));
  if (count > kMaxLabels || graph::WindowsOf({&list.node(), 1}).empty()) return list;
  if (opener.only_describes()) return Placeholder(list.dtype(), {0});
  TENFOLD_RETURN_IF_ERROR(memory.GrowNow(count * (SizeOf(list.dtype()) + 1)));
  TENFOLD_ASSIGN_OR_RETURN(const Result read, ReadWhileOpening(opener, list));
  const Array values = read.outputs[0].values.view();
  return read.missing ? WithMask(values, read.missing->view(), field) : values;
}

}  // namespace

absl::StatusOr<OpenedArray> OpenNode(const Opener& opener, const v1::Expression::Step& step,
                                     EarlierNodes earlier, const std::string& field) {
  std::vector<const OpenedArray*> inputs;
  std::vector<LogicalType> types;
  TENFOLD_RETURN_IF_ERROR(CheckCount(step.inputs_size(), kMaxFusedNodes, field + ".inputs"));
  for (const int input : step.inputs()) {
    inputs.push_back(&earlier[input]);
    types.push_back(earlier[input].logical_type);
  }
  if (step.function() == "broadcast_like") return BroadcastLike(inputs, field);
  std::optional<DType> dtype;
  if (step.dtype() != v1::DTYPE_UNSPECIFIED) {
    TENFOLD_ASSIGN_OR_RETURN(dtype, proto::DecodeDType(step.dtype(), field + ".dtype"));
  }
  // A list pairs with nothing.
  const bool has_list = graph::TakesList(step.function()) && inputs.size() == 2;
  const auto field_of = [&](size_t input) { return absl::StrCat(field, ".inputs[", input, "]"); };
  TENFOLD_ASSIGN_OR_RETURN(
      Paired paired, PairAll(std::span(inputs).first(has_list ? 1 : inputs.size()), field_of));
  if (has_list) {
    TENFOLD_ASSIGN_OR_RETURN(paired.arrays.emplace_back(),
                             LoadedList(opener, inputs[1]->array, field_of(1)));
  }
  OpenedArray out;
  TENFOLD_ASSIGN_OR_RETURN(out.logical_type,
                           TypeAfterStep(step.function(), paired.arrays, types, field));
  TENFOLD_ASSIGN_OR_RETURN(out.array, ApplyStep(step.function(), paired.arrays, dtype, field));
  SetAxes(paired.axes, out);
  return out;
}

}  // namespace tenfold::server
