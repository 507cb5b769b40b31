// The input is a URL. Its request must be sound, and its selectors and grouping are then tried on a
// coordinate of each kind, which reads their labels as numbers, dates, text and positions.
#include <algorithm>
#include <cmath>

#include "server/web/query.h"
#include "tenfold/core/axes/grouping.h"
#include "tenfold/core/axes/selection.h"
#include "tenfold/proto/selector.h"
#include "tenfold/v1/tenfold.pb.h"
#include "tests/fuzz/fuzzer.h"

namespace tenfold {
namespace {

constexpr int64_t kExtent = 5;

template <typename T>
source::Coordinate Numbers(const std::vector<T>& values, source::Units units = {}) {
  Tensor tensor(DTypeOf<T>(), {kExtent});
  std::ranges::copy(values, tensor.mutable_values<T>().begin());
  return source::Coordinate::Of(tensor, std::move(units));
}

const std::vector<source::Coordinate>& Coordinates() {
  static const std::vector<source::Coordinate> all = {
      Numbers<float>({70, 52.5, 35, 0.1F, -90}),
      Numbers<double>({3, NAN, 1, 3, HUGE_VAL}),
      Numbers<double>({-1, 0, 0.25, 59, 400}, {"days since 2000-01-01", "360_day"}),
      Numbers<int64_t>({400, 300, 277, 276, -9}, {"days since 1582-01-01", "standard"}),
      Numbers<int64_t>({5, INT64_MIN, -1, INT64_MAX, 5}, {"nanoseconds since 1970-01-01"}),
      {.texts = std::vector<std::string>{"Oslo", "a:b", "", "Bergen", "2000"}}};
  return all;
}

void TrySelector(const Selector& selector, const source::Coordinate* coordinate) {
  const absl::StatusOr<axes::Picked> picked =
      axes::Pick(selector, selector.axis, coordinate, kExtent);
  if (!picked.ok()) return Check(absl::IsInvalidArgument(picked.status()));
  const auto [first, count, step] = picked->range;
  Check(!picked->list.empty() ||
        (first >= 0 && count > 0 && first + count <= kExtent && step == 1));
  for (const int64_t index : picked->list) Check(index >= 0 && index < kExtent);
}

void TryGrouping(const std::string& rule, const source::Coordinate& coordinate) {
  const absl::StatusOr<axes::Grouping> grouping = axes::GroupDates(coordinate, rule);
  if (!grouping.ok()) return Check(absl::IsInvalidArgument(grouping.status()));
  for (const int32_t label : grouping->labels.values<int32_t>())
    Check(label >= -1 && label < grouping->groups.size());
}

}  // namespace

bool Fuzz(std::string_view input) {
  const absl::StatusOr<web::Query> query = web::ParseUrl(input);
  if (!query.ok()) {
    const auto is_printable = [](char c) { return c >= ' ' && c <= '~'; };
    Check(FieldOf(query.status()).has_value() &&
          std::ranges::all_of(query.status().message(), is_printable));
    return false;
  }
  // Protobuf's parser refuses text that is not UTF-8.
  const std::unique_ptr<google::protobuf::Message> copy(query->request->New());
  Check(copy->ParseFromString(query->request->SerializeAsString()));
  if (query->method != "Compute") return true;

  const auto& header = static_cast<const v1::ComputeRequest&>(*copy).header();
  Check(header.outputs_size() == std::ssize(query->names));
  const auto& nodes = header.graph().nodes();
  const std::string& group_by = nodes[nodes.size() - 1].reduction().spec().group_by();
  for (const v1::Selector& selector : nodes[std::min(1, nodes.size() - 1)].select().selectors()) {
    TrySelector(proto::DecodeSelector(selector), nullptr);
    for (const source::Coordinate& coordinate : Coordinates())
      TrySelector(proto::DecodeSelector(selector), &coordinate);
  }
  for (const source::Coordinate& coordinate : Coordinates())
    TryGrouping(group_by.substr(group_by.rfind('.') + 1), coordinate);
  return true;
}

}  // namespace tenfold
