#include "server/methods/coordinates.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "tenfold/core/axes/dates.h"
#include "tenfold/core/axes/grouping.h"
#include "tenfold/core/axes/latitude.h"
#include "tenfold/core/axes/selection.h"
#include "tenfold/core/format/json.h"
#include "tenfold/core/tensor/retry.h"
#include "tenfold/proto/selector.h"
#include "tenfold/proto/tensor.h"

namespace tenfold::server {
namespace {

// A value of a coordinate in a reply: its number and its date, parsed and then encoded.
constexpr int64_t kBytesPerReportedValue = 160;

absl::StatusOr<size_t> AxisCalled(const Axes& axes, const std::string& name,
                                  const std::string& field) {
  const AxisNames names = NamesOf(axes);
  if (int64_t number = 0; std::ranges::count(names, name) == 0 && absl::SimpleAtoi(name, &number)) {
    return NormalizeAxis(number, std::ssize(axes), field);
  }
  TENFOLD_ASSIGN_OR_RETURN(const size_t axis, FindNamedAxis(names, name, field));
  return NormalizeAxis(static_cast<int64_t>(axis), std::ssize(axes), field);
}

// The error of something done to an axis.
absl::Status AboutAxis(const Axes& axes, size_t axis, const std::string& field,
                       const absl::Status& error) {
  if (RetryDelayOf(error)) return error;
  const std::string& name = axes[axis].name;
  return FieldError(error.code(), field,
                    absl::StrCat("axis ", name.empty() ? absl::StrCat(axis) : Quoted(name), ": ",
                                 CauseOf(error)));
}

// Gives `use` the axis's coordinate, or null, with working memory to match.
template <typename Use>
auto UsingCoordinate(const Axes& axes, size_t axis, Memory& memory, const std::string& field,
                     Use use) -> decltype(use(nullptr)) {
  const absl::StatusOr<source::SharedCoordinate> coordinate = axes[axis].coordinate.Get();
  if (!coordinate.ok()) return AboutAxis(axes, axis, field, coordinate.status());
  const int64_t working =
      *coordinate != nullptr ? (*coordinate)->size() * axes::kWorkingBytesPerValue : 0;
  TENFOLD_RETURN_IF_ERROR(memory.GrowNow(working));
  auto outcome = use(coordinate->get());
  memory.Release(working);
  if (!outcome.ok()) return AboutAxis(axes, axis, field, outcome.status());
  return outcome;
}

absl::Status NoCoordinate() { return absl::InvalidArgumentError("it has no coordinate"); }

absl::StatusOr<Array> Broadcasting(const Tensor& values, const Axes& axes, size_t axis,
                                   Memory& memory) {
  TENFOLD_RETURN_IF_ERROR(memory.GrowNow(std::ssize(values.bytes())));
  Dims shape(axes.size(), 1);
  shape[axis] = values.size();
  return Array(Layout::RowMajor(values.dtype(), shape), values.view().bytes);
}

absl::StatusOr<size_t> LatitudeAmong(const Axes& axes, const std::string& field) {
  std::vector<size_t> found;
  // Names come first, since they cost no read.
  for (const bool reads : {false, true}) {
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      TENFOLD_ASSIGN_OR_RETURN(const source::SharedCoordinate coordinate,
                               reads ? axes[axis].coordinate.Get() : nullptr);
      if (axes::IsLatitude(axes[axis].name, coordinate != nullptr ? coordinate->units.text : ""))
        found.push_back(axis);
    }
    if (found.size() == 1) return found[0];
  }
  return InvalidField(
      field,
      absl::StrCat(
          found.empty() ? "no axis is" : "several axes are",
          " latitude by name or units; name one, as in cos(y), or give an array of weights"));
}

}  // namespace

absl::StatusOr<PickedIndices> Locate(const Axes& axes, const Selectors& selectors, Memory& memory,
                                     const std::string& field) {
  PickedIndices all;
  for (const v1::Selector& selector : selectors) {
    const std::string name = absl::StrCat(field, "[", all.size(), "]");
    TENFOLD_ASSIGN_OR_RETURN(const size_t axis, AxisCalled(axes, selector.axis(), name + ".axis"));
    if (std::ranges::count(all, static_cast<int64_t>(axis), &v1::Picked::axis) > 0) {
      return InvalidField(name + ".axis", Quoted(selector.axis()) + " is selected twice");
    }
    const auto pick = [&](const source::Coordinate* coordinate) {
      return axes::Pick(proto::DecodeSelector(selector), axes[axis].name, coordinate,
                        axes[axis].extent);
    };
    TENFOLD_ASSIGN_OR_RETURN(const axes::Picked picked,
                             UsingCoordinate(axes, axis, memory, name, pick));
    TENFOLD_RETURN_IF_ERROR(memory.GrowNow(std::ssize(picked.list) * int64_t{sizeof(int64_t)}));
    v1::Picked& out = *all.Add();
    out.set_axis(static_cast<int64_t>(axis));
    out.set_start(picked.range.first);
    out.set_count(picked.range.count);
    out.mutable_indices()->Assign(picked.list.begin(), picked.list.end());
    out.set_drops_axis(picked.drops_axis);
  }
  return all;
}

absl::StatusOr<CalendarLabels> LabelsBy(const Axes& axes, const std::string& group_by,
                                        Memory& memory) {
  const std::string field = "spec.group_by";
  const size_t dot = group_by.rfind('.');
  if (dot == std::string::npos) {
    return InvalidField(
        field,
        Quoted(group_by) + " is not AXIS.FIELD or AXIS.PERIOD, such as time.month or time.yearly");
  }
  TENFOLD_ASSIGN_OR_RETURN(const size_t axis, AxisCalled(axes, group_by.substr(0, dot), field));
  const auto group = [&](const source::Coordinate* coordinate) {
    return coordinate != nullptr ? axes::GroupDates(*coordinate, group_by.substr(dot + 1))
                                 : NoCoordinate();
  };
  TENFOLD_ASSIGN_OR_RETURN(axes::Grouping grouping,
                           UsingCoordinate(axes, axis, memory, field, group));
  TENFOLD_RETURN_IF_ERROR(memory.GrowNow(grouping.groups.held_bytes()));
  TENFOLD_ASSIGN_OR_RETURN(Array labels, Broadcasting(grouping.labels, axes, axis, memory));
  const auto groups = std::make_shared<const source::Coordinate>(std::move(grouping.groups));
  return CalendarLabels{axis,
                        std::move(labels),
                        {groups->size(), grouping.name.empty() ? axes[axis].name : grouping.name,
                         source::AxisOf(groups)}};
}

absl::StatusOr<Array> WeightsBy(const Axes& axes, const std::string& weight_by, Memory& memory) {
  const std::string field = "spec.weight_by";
  const bool names_axis = weight_by.starts_with("cos(") && weight_by.ends_with(')');
  if (!names_axis && weight_by != "coslat")
    return InvalidField(field, Quoted(weight_by) + " is not coslat or cos(AXIS)");
  TENFOLD_ASSIGN_OR_RETURN(const size_t axis,
                           names_axis
                               ? AxisCalled(axes, weight_by.substr(4, weight_by.size() - 5), field)
                               : LatitudeAmong(axes, field));
  const auto weigh = [](const source::Coordinate* coordinate) {
    return coordinate != nullptr ? axes::CosinesOf(*coordinate) : NoCoordinate();
  };
  TENFOLD_ASSIGN_OR_RETURN(const Tensor cosines, UsingCoordinate(axes, axis, memory, field, weigh));
  return Broadcasting(cosines, axes, axis, memory);
}

absl::Status AddCoordinates(const Axes& axes, Memory& memory, v1::StatResponse& stat) {
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    const absl::StatusOr<source::SharedCoordinate> read = axes[axis].coordinate.Get();
    if (!read.ok()) return AboutAxis(axes, axis, "with_coordinates", read.status());
    if (*read == nullptr) continue;
    const source::Coordinate& coordinate = **read;
    const bool is_plain = !coordinate.texts && !ParseTimeUnits(coordinate.units);
    TENFOLD_RETURN_IF_ERROR(
        memory.GrowNow(3 * coordinate.held_bytes() +
                       coordinate.size() * (is_plain ? 32 : kBytesPerReportedValue)));
    v1::Coordinate& out = *stat.add_coordinates();
    out.set_axis(static_cast<int64_t>(axis));
    out.set_units(format::ValidUtf8(coordinate.units.text));
    if (coordinate.texts) {
      for (const std::string& text : *coordinate.texts) out.add_text(format::ValidUtf8(text));
      continue;
    }
    *out.mutable_numbers() = proto::EncodeTypedTensor(coordinate.numbers);
    const std::optional<axes::Dates> dates = axes::DatesOf(coordinate);
    if (!dates) continue;
    out.set_calendar(source::CanonicalCalendar(coordinate.units.calendar));
    for (const std::optional<axes::Instant>& instant : dates->instants) {
      out.add_dates(instant ? axes::FormatDate(dates->calendar, *instant) : "");
    }
  }
  return absl::OkStatus();
}

}  // namespace tenfold::server
