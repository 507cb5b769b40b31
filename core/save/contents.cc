#include "tenfold/core/save/contents.h"

#include <algorithm>
#include <array>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tenfold/core/save/attributes.h"

namespace tenfold::save {
namespace {

using format::Json;

// The same error, for a member of the item's variable.
absl::Status OfItem(const Item& item, const absl::Status& status) {
  if (status.ok()) return status;
  const std::optional<std::string> member = FieldOf(status);
  return FieldError(status.code(), item.field + (member ? "." + *member : ""),
                    Quoted(item.name) + ": " + CauseOf(status));
}

std::optional<Scalar> FillAmong(const Json& attrs) {
  return format::NumberOf(format::Member(attrs, "_FillValue"));
}

// Readers split a list of names at any of Unicode's spaces. No name has a control character.
bool HasSpace(std::string_view name) {
  constexpr auto kSpaces = std::to_array<std::string_view>(
      {" ",      "\u0085", "\u00a0", "\u1680", "\u2000", "\u2001", "\u2002",
       "\u2003", "\u2004", "\u2005", "\u2006", "\u2007", "\u2008", "\u2009",
       "\u200a", "\u2028", "\u2029", "\u202f", "\u205f", "\u3000"});
  return std::ranges::any_of(
      kSpaces, [&](std::string_view space) { return name.find(space) != std::string_view::npos; });
}

class ContentsBuilder {
 public:
  ContentsBuilder(const Request& request, Format format, const Context& context)
      : request_(request), format_(format), context_(context) {}

  absl::StatusOr<Contents> Build() && {
    contents_.attrs = Json::object();
    TENFOLD_RETURN_IF_ERROR(AddAttributes(request_.attrs_json, format_, contents_.attrs));
    const std::vector<Variable>& variables = request_.variables;
    for (const Variable& variable : variables) {
      TENFOLD_RETURN_IF_ERROR(
          Add(variable, absl::StrCat("variables[", contents_.items.size(), "]")));
    }
    if (format_ == Format::kNpy) return std::move(contents_);
    // Coordinates come last, since they find their dimensions among those of the others.
    for (const bool is_coordinate : {false, true}) {
      for (size_t i = 0; i < variables.size(); ++i) {
        if (variables[i].is_coordinate != is_coordinate) continue;
        TENFOLD_RETURN_IF_ERROR(
            OfItem(contents_.items[i], NameAxes(variables[i], contents_.items[i])));
      }
    }
    for (size_t i = 0; i < variables.size(); ++i) {
      for (size_t axis = 0; axis < variables[i].source.coordinates.size(); ++axis) {
        TENFOLD_RETURN_IF_ERROR(AddCoordinate(i, axis));
      }
    }
    for (const Item& item : contents_.items) {
      if (ExtentOf(item.name) && item.dims != std::vector{item.name}) {
        return OfItem(
            item, InvalidField(
                      "name", "a dimension has that name too, so it must lie along just that one"));
      }
    }
    TENFOLD_RETURN_IF_ERROR(NameAuxiliaryCoordinates());
    return std::move(contents_);
  }

 private:
  absl::Status Add(const Variable& variable, std::string field) {
    Item item = {.name = variable.name,
                 .field = std::move(field),
                 .attrs = Json::object(),
                 .array = variable.source.array,
                 .texts = variable.texts,
                 .is_coordinate = variable.is_coordinate,
                 .is_deferred = variable.is_deferred};
    TENFOLD_RETURN_IF_ERROR(CheckName(item.name, format_, item.field + ".name"));
    if (!positions_.emplace(item.name, contents_.items.size()).second) {
      return InvalidField(item.field + ".name", "two variables are named " + Quoted(item.name));
    }
    TENFOLD_RETURN_IF_ERROR(OfItem(item, Describe(variable, item)));
    contents_.items.push_back(std::move(item));
    return absl::OkStatus();
  }

  absl::Status Describe(Variable variable, Item& item) const {
    if (format_ != Format::kNpy) {
      TENFOLD_ASSIGN_OR_RETURN(item.attrs, InheritedAttributes(variable.source));
    }
    const Json own = item.attrs;
    TENFOLD_RETURN_IF_ERROR(AddAttributes(variable.attrs_json, format_, item.attrs));
    for (const char* name : {"units", "calendar"}) {
      if (variable.source.logical_type.is_time() &&
          format::Member(item.attrs, name) != format::Member(own, name)) {
        return InvalidField("attrs_json", absl::StrCat("times are saved with their own ", name,
                                                       "; leave that attribute out"));
      }
    }
    if (!variable.fill_value) variable.fill_value = FillAmong(item.attrs);
    item.attrs.erase("_FillValue");
    if (item.texts) {
      if (format_ == Format::kNpy) return InvalidField("texts", "only Zarr and NetCDF take them");
      for (std::string& text : *item.texts) text = format::ValidUtf8(text);
      const Dims& shape = item.encoding.shape = variable.texts_shape;
      TENFOLD_RETURN_IF_ERROR(CheckShape(shape, "texts.shape"));
      if (ElementCount(shape) != std::ssize(*item.texts)) {
        return InvalidField("texts.shape", absl::StrCat(FormatShape(shape), " is not that of ",
                                                        item.texts->size(), " strings"));
      }
      return absl::OkStatus();
    }
    TENFOLD_RETURN_IF_ERROR(CheckArray(item.array, "node"));
    const std::optional<Scalar> usual_fill =
        FillAmong(format::ParseJson(variable.source.attrs_json).value_or(Json()));
    TENFOLD_ASSIGN_OR_RETURN(item.encoding,
                             ChooseEncoding(variable, usual_fill, format_, context_));
    RoundValueAttributes(item.encoding.dtype, item.attrs);
    // xarray would take the fill for true.
    if (item.array.dtype() == DType::kBool && item.encoding.dtype != DType::kBool &&
        !item.encoding.declares_fill) {
      item.attrs["dtype"] = "bool";
    }
    return absl::OkStatus();
  }

  [[nodiscard]] std::optional<int64_t> ExtentOf(const std::string& dimension) const {
    const auto found = extents_.find(dimension);
    return found != extents_.end() ? std::optional(found->second) : std::nullopt;
  }

  absl::Status NameAxes(const Variable& variable, Item& item) {
    const Dims& shape = item.encoding.shape;
    if (!variable.dims.empty() && variable.dims.size() != shape.size()) {
      return InvalidField("dims", absl::StrCat("there are ", variable.dims.size(),
                                               " names for shape ", FormatShape(shape)));
    }
    item.dims = variable.dims.empty() ? variable.source.dims : variable.dims;
    item.dims.resize(shape.size());
    if (item.is_coordinate && variable.dims.empty() && shape.size() == 1 && ExtentOf(item.name))
      item.dims = {item.name};
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      std::string& name = item.dims[axis];
      if (name.empty() && item.is_coordinate) {
        return InvalidField("dims", "no dimension has its name, so say which ones it lies along");
      }
      for (size_t number = axis; name.empty(); number += shape.size()) {
        const std::string spare = absl::StrCat("dim_", number);
        if (ExtentOf(spare).value_or(shape[axis]) == shape[axis]) name = spare;
      }
      TENFOLD_RETURN_IF_ERROR(CheckName(name, format_, "dims"));
      const auto [known, is_new] = extents_.emplace(name, shape[axis]);
      if (is_new) contents_.dimensions.emplace_back(name, shape[axis]);
      if (known->second != shape[axis]) {
        return InvalidField("dims", absl::StrCat("its dimension ", Quoted(name), " has extent ",
                                                 shape[axis], ", but ", known->second,
                                                 " elsewhere; name one of them otherwise"));
      }
    }
    return absl::OkStatus();
  }

  [[nodiscard]] bool IsGiven(const std::string& name) const {
    return positions_.contains(name) && positions_.at(name) < request_.variables.size();
  }

  absl::Status AddCoordinate(size_t position, size_t axis) {
    const Item& user = contents_.items[position];
    const std::string dimension = user.dims[axis];
    if (IsGiven(dimension)) return absl::OkStatus();
    const absl::StatusOr<source::SharedCoordinate> found =
        request_.variables[position].source.coordinates[axis].Get();
    TENFOLD_RETURN_IF_ERROR(OfItem(user, found.status()));
    if (*found == nullptr) return absl::OkStatus();
    const source::Coordinate& coordinate = **found;
    const std::string name = coordinate.stand_in.empty()
                                 ? dimension
                                 : coordinate.stand_in.substr(coordinate.stand_in.rfind('/') + 1);
    if (IsGiven(name)) return absl::OkStatus();
    if (const auto [known, is_new] = carried_.emplace(name, *found); !is_new) {
      const bool is_alike = contents_.items[positions_.at(name)].dims[0] == dimension &&
                            !FirstDifference(*known->second, coordinate);
      if (is_alike) return absl::OkStatus();
      return OfItem(
          user, InvalidField(
                    "dims",
                    "its coordinate " + Quoted(name) +
                        " differs from another variable's; name one of the dimensions otherwise"));
    }
    Json attrs = Json::object();
    if (!coordinate.units.text.empty()) attrs["units"] = coordinate.units.text;
    if (!coordinate.units.calendar.empty()) attrs["calendar"] = coordinate.units.calendar;
    Variable variable = {.name = name,
                         .texts = coordinate.texts,
                         .texts_shape = {coordinate.size()},
                         .attrs_json = format::DumpJson(attrs),
                         .is_coordinate = true};
    if (!coordinate.texts)
      variable.source.array =
          Array(Layout::RowMajor(coordinate.numbers.dtype(), {coordinate.size()}),
                coordinate.numbers.view().bytes);
    TENFOLD_RETURN_IF_ERROR(Add(variable, user.field));
    contents_.items.back().dims = {dimension};
    return absl::OkStatus();
  }

  // A variable lists the coordinates that lie along its dimensions, but for the dimensions' own.
  // The file lists those that no variable does.
  absl::Status NameAuxiliaryCoordinates() {
    std::map<Json*, std::vector<std::string>> lists;
    for (const Item& coordinate : contents_.items) {
      if (!coordinate.is_coordinate || ExtentOf(coordinate.name)) continue;
      if (HasSpace(coordinate.name)) {
        return OfItem(coordinate,
                      InvalidField("name",
                                   "CF lists auxiliary coordinates with spaces between them, so "
                                   "their names can have none; rename it, as with '_'"));
      }
      bool is_listed = false;
      for (Item& item : contents_.items) {
        const auto has = [&](const std::string& dimension) {
          return std::ranges::count(item.dims, dimension) > 0;
        };
        if (item.is_coordinate || !std::ranges::all_of(coordinate.dims, has)) continue;
        lists[&item.attrs].push_back(coordinate.name);
        is_listed = true;
      }
      if (!is_listed) lists[&contents_.attrs].push_back(coordinate.name);
    }
    for (const auto& [attrs, names] : lists)
      attrs->emplace("coordinates", absl::StrJoin(names, " "));
    return absl::OkStatus();
  }

  const Request& request_;
  const Format format_;
  const Context& context_;
  Contents contents_;
  std::map<std::string, size_t> positions_;  // Of the items.
  std::map<std::string, int64_t> extents_;   // Of the dimensions.
  std::map<std::string, source::SharedCoordinate> carried_;
};

}  // namespace

absl::StatusOr<Contents> ContentsOf(const Request& request, Format format, const Context& context) {
  if (format == Format::kNpy && request.variables.size() != 1) {
    return InvalidField(
        "variables",
        "a .npy file holds one variable and no coordinates; save more as Zarr or NetCDF");
  }
  return ContentsBuilder(request, format, context).Build();
}

}  // namespace tenfold::save
