#include "client/cli/reduce/labelled.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "client/cli/number_text.h"
#include "client/cli/reduce/operands.h"
#include "client/cli/terminal.h"

namespace tenfold::cli {
namespace {

constexpr int64_t kMostShownLabels = 12;

// The reduction for one of the results, without the options that its op would refuse.
Reduction Alone(Reduction reduction, const NamedResult& result) {
  ReduceSpec& spec = reduction.spec;
  const OpFamily family = FamilyOf(result.op);
  if (result.quantile && spec.quantiles)
    spec.quantiles =
        Quantiles{{spec.quantiles->q[*result.quantile]}, false, spec.quantiles->method};
  if (spec.ops.size() > 1) {
    if (result.op != Op::kQuantile) spec.quantiles.reset();
    if (family != OpFamily::kHistogram) spec.bins.reset();
    if (family != OpFamily::kTop) spec.top.reset();
    if (family != OpFamily::kExtreme) spec.initial.reset();
    if (result.op != Op::kCountRuns) spec.min_length.reset();
  }
  spec.ops = {result.op};
  return reduction;
}

// One result keeps the input's name, as in CDO.
std::vector<SaveVariable> VariablesOf(const ReduceFlags& flags, const Reduction& reduction) {
  const std::string input = InputName(flags);
  std::vector<SaveVariable> variables;
  for (const NamedResult& result : flags.results) {
    const std::string name = input.empty()               ? result.name
                             : flags.results.size() == 1 ? input
                                                         : input + "_" + result.name;
    const Reduction alone = Alone(reduction, result);
    const OpFamily family = FamilyOf(result.op);
    variables.push_back({name, Reduced(alone)});
    if (family == OpFamily::kExtremeWithIndex || family == OpFamily::kTop) {
      variables.push_back({name + "_indices", Reduced(alone, TensorOfResult::kIndices)});
    } else if (family == OpFamily::kHistogram) {
      variables.push_back({name + "_edges", Reduced(alone, TensorOfResult::kEdges), {"edge"}});
    }
  }
  return variables;
}

SaveVariable CoordinateToSave(const std::string& dim, const AxisLabels& labels) {
  SaveVariable coordinate{.name = dim, .dims = {dim}};
  nlohmann::json attrs = nlohmann::json::object();
  if (!labels.units.empty()) attrs["units"] = labels.units;
  if (!labels.calendar.empty()) attrs["calendar"] = labels.calendar;
  coordinate.attrs_json = attrs.dump();
  if (labels.numbers) {
    coordinate.source = labels.numbers->view();
  } else {
    coordinate.texts = labels.text;
  }
  return coordinate;
}

// Has the server compute the variables, and puts their values and coordinates in their place.
absl::Status FetchVariables(const Client& server, const CallOptions& options, SaveSpec& spec) {
  std::vector<Source> sources;
  for (SaveVariable& variable : spec.variables) {
    sources.push_back(variable.source);
    TENFOLD_ASSIGN_OR_RETURN(const TensorInfo info,
                             server.StatWithCoordinates(variable.source, options));
    if (!info.logical_type.empty())
      return absl::InvalidArgumentError("times from a server can be saved only as .npy or .npz");
    if (variable.dims.empty()) variable.dims = info.dims;
    variable.attrs_json = info.attrs_json;
    for (const AxisLabels& labels : info.coordinates) {
      const std::string dim = info.dims.empty() ? "" : info.dims[labels.axis];
      if (!dim.empty() && std::ranges::count(spec.coordinates, dim, &SaveVariable::name) == 0) {
        spec.coordinates.push_back(CoordinateToSave(dim, labels));
      }
    }
  }
  TENFOLD_ASSIGN_OR_RETURN(const std::vector<Elements> computed, server.Compute(sources, options));
  for (size_t at = 0; at < computed.size(); ++at) {
    const Elements& elements = computed[at];
    spec.variables[at].source =
        elements.missing ? Elementwise("masked", {elements.values.view(), elements.missing->view()})
                         : elements.values.view();
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<TensorInfo> AxesOfGroups(const Client& client, const Reduction& reduction,
                                        const CallOptions& options) {
  const ReduceSpec& spec = reduction.spec;
  Reduction counting = reduction;
  counting.spec = {.ops = {Op::kCount}, .axes = spec.axes, .keepdims = spec.keepdims};
  counting.spec.groups = spec.groups;
  counting.spec.batch_rank = spec.batch_rank;
  counting.spec.batch_axes = spec.batch_axes;
  counting.spec.all_batch_axes = spec.all_batch_axes;
  // A count takes no second input, which may have more axes than the first.
  if (counting.second) counting.spec.ops = {Op::kDot};
  if (counting.second && (counting.weights || !counting.weight_by.empty()))
    counting.spec.ops = {Op::kCov};
  return client.StatWithCoordinates(Reduced(counting), options);
}

std::string CoordinatesText(const TensorInfo& axes) {
  std::string text;
  for (const AxisLabels& labels : axes.coordinates) {
    const auto shown = [&](int64_t index) {
      if (!labels.text.empty() || !labels.numbers) return Printable(labels.text[index]);
      return FormatNumber(labels.numbers->ScalarAt(index), labels.numbers->dtype());
    };
    const int64_t count = axes.shape[labels.axis];
    text +=
        axes.dims.empty() ? absl::StrCat("axis ", labels.axis) : Printable(axes.dims[labels.axis]);
    for (int64_t index = 0; index < (count > kMostShownLabels ? 2 : count); ++index) {
      absl::StrAppend(&text, index == 0 ? ": " : ", ", shown(index));
    }
    text += count > kMostShownLabels ? ", ..., " + shown(count - 1) + "\n" : "\n";
  }
  return text;
}

absl::Status SaveLabelled(const ReduceFlags& flags, const Client& client,
                          const Reduction& reduction, const CallOptions& options) {
  TENFOLD_RETURN_IF_ERROR(CheckNotAnInput(flags.output, InputPaths(flags)));
  SaveSpec spec{
      .path = flags.output, .variables = VariablesOf(flags, reduction), .overwrite = true};
  if (!flags.connection.remote()) return client.Save(spec, options).status();
  TENFOLD_RETURN_IF_ERROR(FetchVariables(client, options, spec));
  TENFOLD_ASSIGN_OR_RETURN(const Client here, Client::Connect(kEmbedded));
  return here.Save(spec).status();
}

}  // namespace tenfold::cli
