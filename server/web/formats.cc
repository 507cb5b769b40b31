#include "server/web/formats.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "absl/strings/str_cat.h"
#include "server/web/cells.h"
#include "tenfold/core/io/npy.h"
#include "tenfold/core/tensor/saturating.h"
#include "tenfold/proto/spec.h"

namespace tenfold::web {
namespace {

using CheckStop = std::function<absl::Status()>;
using LabelledAxes = std::vector<LabelledAxis>;

constexpr int64_t kValuesBetweenChecks = 1 << 16;
// JSON spells a byte with six at most, and a number of one byte with fewer.
constexpr int64_t kJsonExpansion = 6;
constexpr int64_t kBodyOverheadBytes = 16 << 10;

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
void AddType(Body& body, const v1::StatResponse& stat, const LabelledAxes& axes) {
  AddDims(body, axes);
  AddEach(
      body, R"(,"shape":[)", WithoutPoints(axes),
      [&](const LabelledAxis& axis) { body.Add(absl::StrCat(axis.extent)); }, R"(],"dtype":)");
  body.AddQuoted(stat.logical_type().empty() ? NameOf(static_cast<DType>(stat.dtype()))
                                             : std::string_view(stat.logical_type()));
  body.Add(R"(,"attrs":)");
  body.Add(stat.attrs_json().empty() ? std::string_view("{}") : stat.attrs_json());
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
absl::Status AddNested(Body& body, const LabelledResult::Variable& variable,
                       std::span<const LabelledAxis> axes, int64_t& next,
                       const CheckStop& check_stop) {
  if (axes.empty()) {
    body.Add(ValueCell(variable, next++, Format::kJson));
    return next % kValuesBetweenChecks == 0 ? check_stop() : absl::OkStatus();
  }
  body.Add("[");
  for (int64_t index = 0; index < axes[0].extent; ++index) {
    if (index > 0) body.Add(",");
    TENFOLD_RETURN_IF_ERROR(AddNested(body, variable, axes.subspan(1), next, check_stop));
  }
  body.Add("]");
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
    AddType(body, *variable.stat, shown);
    body.Add(R"(,"data":)");
    int64_t next = 0;
    if (status.ok()) status = AddNested(body, variable, shown, next, check_stop);
    body.Add("}");
  };
  AddEach(body, R"(,"data_vars":{)", result.variables, add_variable, "}}\n");
  TENFOLD_RETURN_IF_ERROR(status);
  return body;
}

// A row for each element, with a column for each axis and then for each variable.
absl::StatusOr<Body> CsvBody(const LabelledResult& result, const CheckStop& check_stop) {
  Body body("text/csv; charset=utf-8");
  std::vector<std::string> row;
  const auto add_row = [&] {
    // A blank line would be no row at all.
    if (row.size() == 1 && row[0].empty()) row[0] = "\"\"";
    AddEach(
        body, "", row, [&](const std::string& cell) { body.Add(cell); }, "\r\n");
  };
  for (const LabelledAxis& axis : result.axes) row.push_back(TextCell(axis.name, Format::kCsv));
  for (const LabelledResult::Variable& variable : result.variables) row.push_back(variable.name);
  add_row();
  const size_t rank = result.axes.size();
  for (int64_t element = 0; element < result.variables[0].values.size(); ++element) {
    if (element % kValuesBetweenChecks == 0) TENFOLD_RETURN_IF_ERROR(check_stop());
    // An axis has a new label only where all later ones start over.
    int64_t rest = element;
    for (size_t axis = rank; axis-- > 0; rest /= result.axes[axis].extent) {
      const int64_t index = rest % result.axes[axis].extent;
      row[axis] = LabelCell(result.axes[axis], index, Format::kCsv);
      if (index != 0) break;
    }
    for (size_t column = rank; column < row.size(); ++column) {
      row[column] = ValueCell(result.variables[column - rank], element, Format::kCsv);
    }
    add_row();
  }
  return body;
}

absl::StatusOr<Body> NpyBody(const LabelledResult& result) {
  const LabelledResult::Variable& variable = result.variables[0];
  if (variable.missing && IsInteger(variable.values.dtype())) {
    return absl::InvalidArgumentError(
        "some of these integers are missing, which a .npy file cannot mark; ask for JSON or CSV");
  }
  Dims shape;
  for (const LabelledAxis& axis : WithoutPoints(result.axes)) shape.push_back(axis.extent);
  const Descriptor file(memfd_create("tenfold-npy", MFD_CLOEXEC));
  TENFOLD_RETURN_IF_ERROR(WriteNpy(
      file, {Layout::RowMajor(variable.values.dtype(), shape), variable.values.view().bytes},
      LogicalTypeNamed(variable.stat->logical_type()).value_or(LogicalType())));
  Body body("application/octet-stream");
  std::string piece(kBodyOverheadBytes, '\0');
  while (true) {
    const ssize_t count = pread(file.get(), piece.data(), piece.size(), body.size());
    if (count < 0) return FileError(errno, "cannot read the result back");
    if (count == 0) return body;
    body.Add(std::string_view(piece).substr(0, count));
  }
}

void AddListing(Body& body, const v1::ListResponse& listing) {
  const auto add = [&](const v1::ListResponse::Entry& entry) {
    body.Add(R"({"name":)");
    body.AddQuoted(entry.name());
    body.Add(entry.has_stat() ? "," : R"(,"refusal":)");
    if (entry.has_stat()) {
      AddType(body, entry.stat(), AxesToShow(entry.stat()));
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
  int64_t each = 0;
  for (const v1::StatResponse& stat : first.outputs()) {
    const auto dtype = static_cast<DType>(stat.dtype());
    // A .npy file is held twice, and bfloat16 is widened.
    each +=
        format == Format::kNpy ? 2 * std::max<int64_t>(SizeOf(dtype), 4) : MostCellBytes(dtype) + 3;
  }
  int64_t rows = 1;
  int64_t lists = 0;
  for (const LabelledAxis& axis : axes) {
    lists = SaturatingAdd(lists, rows);
    rows = SaturatingMultiply(rows, axis.extent);
    if (format != Format::kCsv || axis.extent == 0) continue;
    size_t widest = LabelCell(axis, axis.extent - 1, format).size();
    for (int64_t index = 0; axis.coordinate != nullptr && index < axis.extent; ++index) {
      widest = std::max(widest, LabelCell(axis, index, format).size());
    }
    each += static_cast<int64_t>(widest) + 1;
  }
  const int64_t brackets =
      format == Format::kJson ? SaturatingMultiply(lists, int64_t{3} * first.outputs_size()) : 0;
  return SaturatingAdd(SaturatingAdd(SaturatingMultiply(rows, each), brackets),
                       MostBodyBytes(first));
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
    AddType(body, stat, axes);
    body.Add(",");
    AddCoordinates(body, axes);
  }
  body.Add("}\n");
  return body;
}

}  // namespace tenfold::web
