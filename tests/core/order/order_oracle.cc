#include "tests/core/order/order_oracle.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "tenfold/core/plan/views.h"
#include "tests/core/order/definitions.h"

namespace tenfold {
namespace {

std::vector<Wide> HistogramOf(const Members& members, const std::vector<double>& edges) {
  std::vector<mpq_class> finite(edges.size() - 1);
  std::vector<Wide> totals(finite.size());
  for (const auto [value, index, weight] : members) {
    if (!(value >= edges.front() && value <= edges.back())) continue;
    const auto bin = std::upper_bound(edges.begin(), edges.end() - 1, value) - edges.begin() - 1;
    if (weight == 1) {
      ++finite[bin];
    } else if (std::isfinite(weight)) {
      finite[bin] += Rational(weight);
    } else {
      totals[bin] += weight;
    }
  }
  for (size_t bin = 0; bin < totals.size(); ++bin) {
    if (totals[bin] == 0 && finite[bin] != 0) totals[bin] = RoundedToOdd(finite[bin]);
  }
  return totals;
}

std::vector<Members> GroupsOf(const OrderCase& request, Dims& result_shape) {
  const ReduceSpec& spec = request.spec;
  const Dims& shape = request.values.shape();
  const auto numbers = [&](const std::optional<Tensor>& tensor) {
    const std::vector<View> views = {BroadcastView{shape}};
    return tensor ? reference::NumbersOf(*ApplyViews(tensor->view(), views))
                  : std::vector<Number>();
  };
  const auto values = numbers(request.values);
  const auto mask = numbers(request.mask);
  const auto weights = numbers(request.weights);
  const auto labels = numbers(request.labels);
  const auto is_reduced = [&](int64_t axis) { return std::ranges::count(*spec.axes, axis) != 0; };
  const int64_t rank = std::ssize(shape);
  const int64_t label_axis = spec.axes->empty() ? rank : std::ranges::min(*spec.axes);

  int64_t place_step = 1;
  int64_t index_step = 1;
  int64_t label_step = 0;
  Dims place_steps(rank);
  Dims index_steps(rank);
  for (int64_t axis = rank; axis >= 0; --axis) {
    if (request.labels && axis == label_axis) {
      label_step = std::exchange(place_step, place_step * *spec.groups);
      result_shape.insert(result_shape.begin(), *spec.groups);
    }
    if (axis == rank) continue;
    int64_t& step = is_reduced(axis) ? index_step : place_step;
    (is_reduced(axis) ? index_steps : place_steps)[axis] = std::exchange(step, step * shape[axis]);
    if (!is_reduced(axis)) result_shape.insert(result_shape.begin(), shape[axis]);
  }
  std::vector<int64_t> places;
  std::vector<int64_t> indices;
  reference::ForEachAddress(shape, place_steps, 0, [&](int64_t at) { places.push_back(at); });
  reference::ForEachAddress(shape, index_steps, 0, [&](int64_t at) { indices.push_back(at); });

  const MissingSpec missing = spec.missing.value_or(MissingSpec{});
  std::vector<Members> groups(place_step);
  for (size_t i = 0; i < values.size(); ++i) {
    const Wide value = values[i].real;
    const Wide weight = weights.empty() ? 1 : weights[i].real;
    const auto label = static_cast<int64_t>(labels.empty() ? 0 : labels[i].real);
    const auto is_fill = [&](const Scalar& fill) { return value == ToDouble(fill); };
    if ((!mask.empty() && mask[i].real != 0) || (missing.nan && std::isunordered(value, weight)) ||
        label < 0 || std::ranges::any_of(missing.fill_values, is_fill)) {
      continue;
    }
    groups[places[i] + label * label_step].push_back({value, indices[i], weight});
  }
  return groups;
}

template <typename T>
bool IsAmong(T value, std::initializer_list<T> list) {
  return std::ranges::count(list, value) != 0;
}

DType DTypeFor(Op op, const OrderCase& request) {
  const DType input = request.values.dtype();
  if (request.spec.dtype) return *request.spec.dtype;
  if (op == Op::kHistogram && request.weights) {
    const DType weights = request.weights->dtype();
    if (IsFloat(weights)) return weights;
    if (KindOf(weights) == DTypeKind::kUnsigned) return DType::kUint64;
  }
  using enum Op;
  using enum QuantileMethod;
  if (IsAmong(op, {kHistogram, kCount, kLongestRun, kCountRuns})) return DType::kInt64;
  if (IsAmong(op, {kTopk, kFirst, kLast, kMode})) return input;
  const auto method = op == kQuantile ? request.spec.quantiles->method : kLinear;
  if (IsAmong(method, {kLower, kHigher, kNearest, kInvertedCdf, kClosestObservation})) return input;
  const DType promoted = request.weights ? Promote(input, request.weights->dtype()) : input;
  return IsFloat(promoted) ? promoted : DType::kFloat64;
}

// Fewer values than the op's width leave the other slots empty.
std::vector<Wide> ValuesOf(Op op, const OrderCase& request, Members& members) {
  const ReduceSpec& spec = request.spec;
  std::ranges::sort(members, {}, &Member::index);
  if (op == Op::kFirst) return {members.front().value};
  if (op == Op::kLast) return {members.back().value};
  if (op == Op::kSkew || op == Op::kKurtosis) return {ShapeStatisticOf(op, members)};
  if (op == Op::kLongestRun || op == Op::kCountRuns) {
    return {RunsOf(op, members, spec.min_length.value_or(1))};
  }
  if (op == Op::kCount) return {static_cast<Wide>(members.size())};
  if (op == Op::kHistogram) return HistogramOf(members, spec.bins->edges);
  std::vector<Wide> values;
  if (op == Op::kTopk) {
    std::sort(members.begin(), members.end(), [&](const Member& a, const Member& b) {
      if (std::isnan(a.value) != std::isnan(b.value)) return std::isnan(a.value);
      if (std::isnan(a.value) || a.value == b.value) return a.index < b.index;
      return (a.value < b.value) == spec.top->smallest;
    });
    for (const Member& member : members) values.push_back(member.value);
    return values;
  }
  const std::vector<Wide> sorted = Sorted(members);
  if (op == Op::kMode) return {ModeOf(sorted)};
  if (op == Op::kMad) return {MadOf(sorted)};
  const Quantiles wanted = op == Op::kMedian ? Quantiles{{0.5}} : *spec.quantiles;
  if (request.weights) return WeightedQuantilesOf(members, wanted);
  for (const double q : wanted.q) values.push_back(QuantileOf(sorted, q, wanted.method));
  return values;
}

}  // namespace

Input OrderCase::AsInput() const {
  Input input = {values.view()};
  if (mask) input.mask = mask->view();
  if (weights) input.weights = weights->view();
  if (labels) input.labels = labels->view();
  return input;
}

std::string OrderCase::Describe() const {
  std::string text = absl::StrCat(std::string(NameOf(values.dtype())), FormatShape(values.shape()),
                                  " over ", FormatShape(*spec.axes));
  for (const Op op : spec.ops) absl::StrAppend(&text, " ", std::string(NameOf(op)));
  if (labels) absl::StrAppend(&text, " by ", FormatShape(labels->shape()), " of ", *spec.groups);
  return absl::StrCat(text, mask ? " masked" : "", weights ? " weighted" : "",
                      spec.missing ? " missing" : "");
}

absl::StatusOr<Result> ExpectedOf(const OrderCase& request) {
  const ReduceSpec& spec = request.spec;
  Dims shape;
  std::vector<Members> groups = GroupsOf(request, shape);
  const int64_t count = std::ssize(groups);
  const bool may_miss = spec.missing || request.mask || request.labels;
  const int64_t least = may_miss ? spec.missing.value_or(MissingSpec{}).min_count : 0;
  Result result;
  for (const Op op : spec.ops) {
    const DType dtype = DTypeFor(op, request);
    Dims full = shape;
    int64_t width = 1;
    if (op == Op::kTopk) full.push_back(width = spec.top->k);
    if (op == Op::kHistogram) full.push_back(width = std::ssize(spec.bins->edges) - 1);
    if (op == Op::kQuantile) full.insert(full.begin(), width = std::ssize(spec.quantiles->q));
    std::vector<Number> values(count * width, IsFloat(dtype) ? reference::kNan : 0);
    std::vector<Number> indices(values.size(), -1);
    for (int64_t group = 0; group < count; ++group) {
      if (std::ssize(groups[group]) < least && op != Op::kCount) continue;
      const std::vector<Wide> found = ValuesOf(op, request, groups[group]);
      for (int64_t slot = 0; slot < std::min(width, std::ssize(found)); ++slot) {
        if (IsInteger(dtype) && !(found[slot] >= reference::LowestOf(dtype) &&
                                  found[slot] <= reference::HighestOf(dtype))) {
          return absl::OutOfRangeError("a sum of weights, or a weighted quantile that is NaN");
        }
        const int64_t at = op == Op::kQuantile ? slot * count + group : group * width + slot;
        values[at] = found[slot];
        if (op == Op::kTopk) indices[at] = static_cast<Wide>(groups[group][slot].index);
      }
    }
    result.outputs.push_back({op, reference::TensorOf(dtype, full, values)});
    if (op == Op::kTopk) {
      result.outputs.back().indices = reference::TensorOf(DType::kInt64, full, indices);
    }
    if (op == Op::kHistogram) {
      const std::vector<Number> edges(spec.bins->edges.begin(), spec.bins->edges.end());
      result.outputs.back().edges = reference::TensorOf(spec.bins->edge_dtype, {width + 1}, edges);
    }
  }
  if (!may_miss) return result;
  std::vector<Number> counts;
  std::vector<Number> marks;
  for (const Members& members : groups) {
    counts.emplace_back(members.size());
    marks.emplace_back(std::ssize(members) < least ? 1 : 0);
  }
  result.counts = reference::TensorOf(DType::kInt64, shape, counts);
  result.missing = reference::TensorOf(DType::kBool, shape, marks);
  return result;
}

std::vector<PendingChunk> CountedChunks::Fetch(std::span<const Dims> positions) const {
  std::vector<PendingChunk> chunks;
  for (const Dims& position : positions) {
    TensorView view = tensor_.view();
    for (size_t axis = 0; axis < position.size(); ++axis) {
      const int64_t start = position[axis] * chunk_shape()[axis];
      view.layout.offset += start * view.layout.strides[axis];
      view.layout.shape[axis] = std::min(chunk_shape()[axis], shape()[axis] - start);
    }
    chunks.emplace_back().decode = ([this, view] {
      elements_ += ElementCount(view.layout.shape);
      return view;
    });
  }
  return chunks;
}

}  // namespace tenfold
