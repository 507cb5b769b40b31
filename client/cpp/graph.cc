#include "tenfold/client/graph.h"

#include "client/cpp/internal/derivation.h"
#include "tenfold/proto/selector.h"
#include "tenfold/proto/spec.h"

namespace tenfold {
namespace {

using client_internal::Derivation;

// A node whose positions count among `inputs`.
struct NodeBuilder {
  int Add(Source input) {
    inputs.push_back(std::move(input));
    return static_cast<int>(inputs.size()) - 1;
  }

  v1::Reduction& Reduce(const Reduction& reduction) {
    v1::Reduction& out = *node.mutable_reduction();
    out.set_input(Add(reduction.views.empty() ? reduction.source
                                              : Viewed(reduction.source, reduction.views)));
    if (reduction.second) out.set_second(Add(*reduction.second));
    if (reduction.weights) out.set_weights(Add(*reduction.weights));
    if (reduction.labels) out.set_labels(Add(*reduction.labels));
    if (reduction.mask) out.set_mask(Add(*reduction.mask));
    *out.mutable_spec() = proto::EncodeSpec(reduction.spec);
    for (const std::string& name : reduction.axis_names) out.mutable_spec()->add_axis_names(name);
    out.mutable_spec()->set_group_by(reduction.group_by);
    out.mutable_spec()->set_weight_by(reduction.weight_by);
    return out;
  }

  Source Finish() {
    return Derived{
        std::make_shared<const Derivation>(Derivation{std::move(node), std::move(inputs)})};
  }

  v1::Expression::Node node;
  std::vector<Source> inputs;
};

}  // namespace

Source Reduced(const Reduction& reduction, TensorOfResult which) {
  NodeBuilder builder;
  builder.Reduce(reduction).set_part(static_cast<v1::Reduction::Part>(which));
  return builder.Finish();
}

Source Coarsened(const Reduction& reduction, const Coarsening& coarsening) {
  NodeBuilder builder;
  v1::Coarsening& out = *builder.Reduce(reduction).mutable_coarsening();
  out.set_boundary(static_cast<v1::Coarsening::Boundary>(coarsening.boundary));
  for (const auto& [axis, size] : coarsening.windows) {
    v1::Coarsening::Window& window = *out.add_windows();
    window.set_axis(axis);
    window.set_size(size);
  }
  return builder.Finish();
}

Source Rolled(const Reduction& reduction, int64_t axis, int64_t size, bool center) {
  NodeBuilder builder;
  v1::Rolling& out = *builder.Reduce(reduction).mutable_rolling();
  out.set_axis(axis);
  out.set_size(size);
  out.set_center(center);
  return builder.Finish();
}

Source Cumulated(const Reduction& reduction, int64_t axis) {
  NodeBuilder builder;
  builder.Reduce(reduction).mutable_cumulative()->set_axis(axis);
  return builder.Finish();
}

Source Selected(Source source, const std::vector<Selector>& selectors) {
  NodeBuilder builder;
  v1::Select& out = *builder.node.mutable_select();
  out.set_input(builder.Add(std::move(source)));
  for (const Selector& selector : selectors) *out.add_selectors() = proto::EncodeSelector(selector);
  return builder.Finish();
}

Source Taken(Source source, Source indices, int64_t axis) {
  return TakenAt(std::move(source), {std::move(indices)}, {axis});
}

Source TakenAt(Source source, std::vector<Source> indices, const Dims& axes) {
  NodeBuilder builder;
  v1::Take& out = *builder.node.mutable_take();
  out.set_input(builder.Add(std::move(source)));
  for (Source& list : indices) out.add_indices(builder.Add(std::move(list)));
  proto::EncodeDims(axes, *out.mutable_axes());
  return builder.Finish();
}

Source Stacked(std::vector<Source> parts, int64_t axis, const std::string& name) {
  NodeBuilder builder;
  v1::Join& out = *builder.node.mutable_join();
  for (Source& part : parts) out.add_inputs(builder.Add(std::move(part)));
  out.set_axis(axis);
  out.set_stack(true);
  out.set_name(name);
  return builder.Finish();
}

Source Padded(Source source, const Padding& padding) {
  NodeBuilder builder;
  v1::Pad& out = *builder.node.mutable_pad();
  out.set_input(builder.Add(std::move(source)));
  out.set_mode(static_cast<v1::Pad::Mode>(padding.mode));
  if (padding.value) proto::EncodeScalar(*padding.value, *out.mutable_value());
  for (const auto& [axis, before, after] : padding.widths) {
    v1::Pad::Width& width = *out.add_widths();
    width.set_axis(axis);
    width.set_before(before);
    width.set_after(after);
  }
  return builder.Finish();
}

Source Shifted(Source source, int64_t axis, int64_t by, const std::optional<Scalar>& fill) {
  NodeBuilder builder;
  v1::Shift& out = *builder.node.mutable_shift();
  out.set_input(builder.Add(std::move(source)));
  out.set_axis(axis);
  out.set_by(by);
  if (fill) proto::EncodeScalar(*fill, *out.mutable_value());
  return builder.Finish();
}

Source Differenced(Source source, int64_t axis, int64_t order) {
  NodeBuilder builder;
  v1::Diff& out = *builder.node.mutable_diff();
  out.set_input(builder.Add(std::move(source)));
  out.set_axis(axis);
  out.set_order(order);
  return builder.Finish();
}

}  // namespace tenfold
