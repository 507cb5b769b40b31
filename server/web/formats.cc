#include "server/web/formats.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "server/web/cells.h"
#include "tenfold/core/io/npy.h"
#include "tenfold/core/save/attributes.h"
#include "tenfold/core/tensor/saturating.h"
#include "tenfold/proto/spec.h"

namespace tenfold::web {
namespace {

using CheckStop = std::function<absl::Status()>;
using LabelledAxes = std::vector<LabelledAxis>;

// JSON spells a byte with six at most, and a number of one byte with fewer.
constexpr int64_t kJsonExpansion = 6;
constexpr int64_t kBodyOverheadBytes = 64 << 10;
constexpr int64_t kMostDateBytes = 64;
constexpr size_t kDraftBytes = 16 << 10;
constexpr int64_t kBytesPerKeptLabel = 48;  // Beside its text.

// Text on its way to a body. Cells are too small to be added one by one.
struct Draft {
  absl::Status HandOverIfFull() {
    return text.size() < kDraftBytes ? absl::OkStatus() : HandOver();
  }
  absl::Status HandOver() {
    body.Add(text);
    text.clear();
    return check_stop();
  }

  Body& body;
  const CheckStop& check_stop;
  std::string text;
};

// Writes `open`, each item with commas between, and `close`.
template <typename Items, typename AddItem>
void AddEach(Body& body, std::string_view open, const Items& items, AddItem add,
             std::string_view close) {
  body.Add(open);
  bool is_first = true;
  for (const auto& item : items) {
    if (!std::exchange(is_first, false)) body.Add(",");
    add(item);
  }
  body.Add(close);
}

LabelledAxes WithoutPoints(LabelledAxes axes) {
  std::erase_if(axes, [](const LabelledAxis& axis) { return axis.is_point; });
  return axes;
}

void AddDims(Body& body, const LabelledAxes& axes) {
  AddEach(
      body, R"("dims":[)", WithoutPoints(axes),
      [&](const LabelledAxis& axis) { body.AddQuoted(axis.name); }, "]");
}

// The members that describe an array.
void AddType(Body& body, const v1::StatResponse& stat, const LabelledAxes& axes,
             const std::string& attrs_json) {
  AddDims(body, axes);
  AddEach(
      body, R"(,"shape":[)", WithoutPoints(axes),
      [&](const LabelledAxis& axis) { body.Add(absl::StrCat(axis.extent)); }, R"(],"dtype":)");
  body.AddQuoted(stat.logical_type().empty() ? NameOf(static_cast<DType>(stat.dtype()))
                                             : std::string_view(stat.logical_type()));
  body.Add(R"(,"attrs":)");
  body.Add(attrs_json.empty() ? std::string_view("{}") : attrs_json);
}

void AddCoordinate(Body& body, const LabelledAxis& axis) {
  const v1::Coordinate& coordinate = *axis.coordinate;
  body.AddQuoted(axis.name);
  body.Add(":{");
  AddDims(body, {axis});
  body.Add(R"(,"attrs":{)");
  const bool has_dates = !coordinate.calendar().empty();
  if (has_dates || !coordinate.units().empty()) {
    body.Add(has_dates ? R"("calendar":)" : R"("units":)");
    body.AddQuoted(has_dates ? coordinate.calendar() : coordinate.units());
  }
  body.Add(axis.is_point ? R"(},"data":)" : R"(},"data":[)");
  for (int64_t index = 0; index < axis.extent; ++index) {
    if (index > 0) body.Add(",");
    body.Add(LabelCell(axis, index, Format::kJson));
  }
  body.Add(axis.is_point ? "}" : "]}");
}

void AddCoordinates(Body& body, LabelledAxes axes) {
  std::erase_if(axes, [](const LabelledAxis& axis) { return axis.coordinate == nullptr; });
  AddEach(
      body, R"("coords":{)", axes, [&](const LabelledAxis& axis) { AddCoordinate(body, axis); },
      "}");
}

// The elements from `next` on, as lists within lists.
absl::Status AddNested(Draft& draft, const LabelledResult::Variable& variable,
                       std::span<const LabelledAxis> axes, int64_t& next) {
  if (axes.empty()) {
    AppendValue(draft.text, variable, next++, Format::kJson);
    return absl::OkStatus();
  }
  draft.text += '[';
  for (int64_t index = 0; index < axes[0].extent; ++index) {
    if (index > 0) draft.text += ',';
    TENFOLD_RETURN_IF_ERROR(AddNested(draft, variable, axes.subspan(1), next));
    TENFOLD_RETURN_IF_ERROR(draft.HandOverIfFull());
  }
  draft.text += ']';
  return absl::OkStatus();
}

// It has the layout of xarray's Dataset.to_dict.
absl::StatusOr<Body> JsonBody(const LabelledResult& result, const CheckStop& check_stop) {
  Body body;
  const LabelledAxes shown = WithoutPoints(result.axes);
  const auto add_extent = [&](const LabelledAxis& axis) {
    body.AddQuoted(axis.name);
    body.Add(absl::StrCat(":", axis.extent));
  };
  AddEach(body, R"({"dims":{)", shown, add_extent, "},");
  AddCoordinates(body, result.axes);
  absl::Status status;
  const auto add_variable = [&](const LabelledResult::Variable& variable) {
    body.AddQuoted(variable.name);
    body.Add(":{");
    // A scale_factor beside unpacked values would be applied again.
    const v1::StatResponse& stat = *variable.stat;
    AddType(body, stat, shown,
            format::DumpJson(save::AttributesThatHold(
                stat.attrs_json(), variable.dtype, stat.may_miss(), stat.logical_type().empty())));
    body.Add(R"(,"data":)");
    int64_t next = 0;
    Draft draft{body, check_stop};
    if (status.ok()) status = AddNested(draft, variable, shown, next);
    status.Update(draft.HandOver());
    body.Add("}");
  };
  AddEach(body, R"(,"data_vars":{)", result.variables, add_variable, "}}\n");
  TENFOLD_RETURN_IF_ERROR(status);
  return body;
}

// A row for each element, with a column for each axis and then for each variable.
absl::StatusOr<Body> CsvBody(const LabelledResult& result, const CheckStop& check_stop) {
  Body body("text/csv; charset=utf-8");
  Draft draft{body, check_stop};
  std::string& text = draft.text;
  const auto end_row = [&] {
    text.back() = '\r';  // In place of the last comma.
    text += '\n';
    return draft.HandOverIfFull();
  };
  const LabelledAxes& axes = result.axes;
  for (const LabelledAxis& axis : axes) text += TextCell(axis.name, Format::kCsv) + ',';
  for (const LabelledResult::Variable& variable : result.variables) text += variable.name + ',';
  TENFOLD_RETURN_IF_ERROR(end_row());

  // Labels that are in several rows are spelt once.
  const int64_t rows = result.variables[0].size();
  std::vector<std::vector<std::string>> kept(axes.size());
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (axes[axis].extent >= rows) continue;
    kept[axis].reserve(axes[axis].extent);
    for (int64_t index = 0; index < axes[axis].extent; ++index)
      kept[axis].push_back(LabelCell(axes[axis], index, Format::kCsv));
  }
  Dims place(axes.size(), 0);
  for (int64_t row = 0; row < rows; ++row) {
    const size_t start = text.size();
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      if (kept[axis].empty()) {
        text += LabelCell(axes[axis], place[axis], Format::kCsv);
      } else {
        text += kept[axis][place[axis]];
      }
      text += ',';
    }
    for (const LabelledResult::Variable& variable : result.variables) {
      AppendValue(text, variable, row, Format::kCsv);
      text += ',';
    }
    // A blank line would be no row at all.
    if (text.size() == start + 1) text.insert(start, "\"\"");
    TENFOLD_RETURN_IF_ERROR(end_row());
    for (size_t axis = axes.size(); axis-- > 0;) {
      if (++place[axis] < axes[axis].extent) break;
      place[axis] = 0;
    }
  }
  TENFOLD_RETURN_IF_ERROR(draft.HandOver());
  return body;
}

// The format has no bfloat16, and float32 holds that exactly.
DType NpyDTypeFor(DType dtype) { return dtype == DType::kBfloat16 ? DType::kFloat32 : dtype; }

absl::StatusOr<Body> NpyBody(const LabelledResult& result) {
  const LabelledResult::Variable& variable = result.variables[0];
  if (!variable.missing.empty() && IsInteger(variable.dtype)) {
    return InvalidField(
        "format",
        "some of these integers are missing, which a .npy file cannot mark; ask for JSON or CSV");
  }
  Dims shape;
  for (const LabelledAxis& axis : WithoutPoints(result.axes)) shape.push_back(axis.extent);
  Body body("application/octet-stream");
  body.Add(NpyPreamble(NpyDTypeFor(variable.dtype), shape, variable.type));
  const std::string_view bytes(reinterpret_cast<const char*>(variable.values.data()),
                               variable.values.size());
  if (variable.dtype != DType::kBfloat16) {
    body.Add(bytes);
    return body;
  }
  // Each is the upper half of its float32.
  for (size_t at = 0; at < bytes.size(); at += 2)
    body.Add(std::string{'\0', '\0', bytes[at], bytes[at + 1]});
  return body;
}

// The most that JSON takes for the axis's labels.
int64_t MostLabelBytes(const LabelledAxis& axis) {
  if (axis.coordinate == nullptr) return 0;
  const v1::Coordinate& coordinate = *axis.coordinate;
  int64_t bytes = 5 * axis.extent + kJsonExpansion * std::ssize(coordinate.units());
  for (const std::string& date : coordinate.dates()) bytes += std::ssize(date);
  for (const std::string& text : coordinate.text()) bytes += kJsonExpansion * std::ssize(text);
  if (coordinate.has_numbers() && coordinate.dates().empty())
    bytes += axis.extent * MostCellBytes(static_cast<DType>(coordinate.numbers().dtype()));
  return bytes;
}

// The most that CSV takes for one of them.
int64_t WidestLabel(const LabelledAxis& axis) {
  size_t widest = 0;
  const int64_t first = axis.coordinate != nullptr ? 0 : axis.extent - 1;
  for (int64_t index = first; index < axis.extent; ++index)
    widest = std::max(widest, LabelCell(axis, index, Format::kCsv).size());
  return static_cast<int64_t>(widest);
}

void AddListing(Body& body, const v1::ListResponse& listing) {
  const auto add = [&](const v1::ListResponse::Entry& entry) {
    body.Add(R"({"name":)");
    body.AddQuoted(entry.name());
    body.Add(entry.has_stat() ? "," : R"(,"refusal":)");
    if (entry.has_stat()) {
      AddType(body, entry.stat(), AxesToShow(entry.stat()), entry.stat().attrs_json());
    } else {
      body.AddQuoted(entry.refusal());
    }
    body.Add("}");
  };
  AddEach(body, R"("arrays":[)", listing.entries(), add, R"(],"attrs":)");
  body.Add(listing.attrs_json().empty() ? std::string_view("{}") : listing.attrs_json());
}

void AddFolder(Body& body, const v1::BrowseResponse& folder) {
  const auto add = [&](const v1::BrowseResponse::Entry& entry) {
    body.Add(R"({"name":)");
    body.AddQuoted(entry.name());
    body.Add(R"(,"path":)");
    body.AddQuoted(UrlPathOf(entry.path()));
    body.Add(entry.is_folder() ? R"(,"is_folder":true})" : R"(,"is_folder":false})");
  };
  AddEach(body, R"("entries":[)", folder.entries(), add,
          folder.is_dataset() ? R"(],"is_dataset":true)" : R"(],"is_dataset":false)");
  if (folder.next().empty()) return;
  body.Add(R"(,"next":)");
  body.AddQuoted(folder.next());
}

}  // namespace

int64_t MostBodyBytes(const v1::ComputeResponse& first, Format format) {
  const LabelledAxes axes = AxesToShow(first.outputs(0));
  const int64_t rows = ElementCount(proto::DecodeDims(first.outputs(0).shape()));
  int64_t bytes = kBodyOverheadBytes;
  const auto add = [&](int64_t count, int64_t each) {
    bytes = SaturatingAdd(bytes, SaturatingMultiply(count, each));
  };
  for (const v1::StatResponse& stat : first.outputs()) {
    const auto dtype = static_cast<DType>(stat.dtype());
    const int64_t cell =
        stat.logical_type().starts_with("datetime64") ? kMostDateBytes : MostCellBytes(dtype);
    add(rows, format == Format::kNpy ? SizeOf(NpyDTypeFor(dtype)) : cell + 2);
    add(1, std::ssize(stat.attrs_json()));
  }
  int64_t lists = 1;
  for (const LabelledAxis& axis : axes) {
    add(first.outputs_size() + 3, kJsonExpansion * std::ssize(axis.name));
    if (format == Format::kJson) {
      add(1, MostLabelBytes(axis));
      add(lists, int64_t{3} * first.outputs_size());
      lists = SaturatingMultiply(lists, axis.extent);
    } else if (format == Format::kCsv) {
      const int64_t widest = WidestLabel(axis);
      add(rows, widest + 1);
      if (axis.extent < rows) add(axis.extent, widest + kBytesPerKeptLabel);
    }
  }
  return bytes;
}

absl::StatusOr<Body> ResultBody(const LabelledResult& result, Format format,
                                const CheckStop& check_stop) {
  if (format == Format::kNpy) return NpyBody(result);
  return format == Format::kCsv ? CsvBody(result, check_stop) : JsonBody(result, check_stop);
}

int64_t MostBodyBytes(const google::protobuf::Message& description) {
  return kJsonExpansion * static_cast<int64_t>(description.ByteSizeLong()) + kBodyOverheadBytes;
}

Body DescriptionBody(const google::protobuf::Message& description) {
  Body body;
  body.Add("{");
  if (description.GetDescriptor() == v1::ListResponse::descriptor()) {
    AddListing(body, static_cast<const v1::ListResponse&>(description));
  } else if (description.GetDescriptor() == v1::BrowseResponse::descriptor()) {
    AddFolder(body, static_cast<const v1::BrowseResponse&>(description));
  } else {
    const auto& stat = static_cast<const v1::StatResponse&>(description);
    const LabelledAxes axes = AxesToShow(stat);
    AddType(body, stat, axes, stat.attrs_json());
    body.Add(",");
    AddCoordinates(body, axes);
  }
  body.Add("}\n");
  return body;
}

}  // namespace tenfold::web
