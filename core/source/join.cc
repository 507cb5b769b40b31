#include "tenfold/core/source/join.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tenfold/core/format/names.h"
#include "tenfold/core/graph/logical_array.h"
#include "tenfold/core/source/join_agreement.h"
#include "tenfold/core/source/join_grid.h"
#include "tenfold/core/source/join_units.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::source {
namespace {

absl::Status NoSuchDimension(const std::vector<std::string>& dims, const std::string& concat) {
  const auto add = [](std::string* out, const std::string& dim) { *out += Quoted(dim); };
  return InvalidField("concat", "the array has no dimension " + Quoted(concat) + "; it has " +
                                    absl::StrJoin(dims, ", ", add));
}

// Whether a name for a new dimension is more likely a typo for `dim`.
bool IsTypo(std::string concat, std::string dim) {
  absl::AsciiStrToLower(&concat);
  absl::AsciiStrToLower(&dim);
  if (dim.starts_with(concat)) return true;
  std::string_view shorter = concat;
  std::string_view longer = dim;
  if (shorter.size() > longer.size()) std::swap(shorter, longer);
  if (shorter.size() < 3) return false;  // Names as short as x and y all differ by one letter.
  if (longer.starts_with(shorter) || longer.ends_with(shorter)) return true;
  // One letter is added, dropped or changed, or two are swapped.
  const size_t at = std::ranges::mismatch(shorter, longer).in1 - shorter.begin();
  const std::string_view a = shorter.substr(at);
  const std::string_view b = longer.substr(at);
  return a == b.substr(1) || a.substr(1) == b.substr(1) ||
         (a.size() > 1 && a[0] == b[1] && a[1] == b[0] && a.substr(2) == b.substr(2));
}

}  // namespace

class Joiner::OneVariable {
 public:
  OneVariable(Joiner& joiner, const std::string& name, MemoryCharge& charge)
      : joiner_(joiner), files_(joiner.files_), parts_(files_.parts()), charge_(charge) {
    plan_->name = name;
    plan_->decode = joiner.spec_.decode;
    plan_->paths_hash = HashOfPaths(parts_);
  }

  absl::StatusOr<Joined> Join() {
    TENFOLD_RETURN_IF_ERROR(OpenInEachFile());
    TENFOLD_RETURN_IF_ERROR(FindOwner());
    TENFOLD_RETURN_IF_ERROR(FindDimensions());
    TENFOLD_RETURN_IF_ERROR(CheckShapes());
    TENFOLD_RETURN_IF_ERROR(OrderDimensions());
    TENFOLD_RETURN_IF_ERROR(CheckUnits(parts_, variables_, plan_->decode == false));
    TENFOLD_RETURN_IF_ERROR(FillCells());
    const bool has_all_dimensions = dimensions_.size() == joiner_.concat_.size();
    TENFOLD_ASSIGN_OR_RETURN(
        auxiliaries_, CheckCoordinates({files_, name(), variables_, dimensions_, has_all_dimensions,
                                        plan_->new_axes > 0},
                                       joiner_.auxiliary_checks_));
    Describe();
    TENFOLD_RETURN_IF_ERROR(FindCoordinates());
    if (model().logical_type.is_number()) {
      TENFOLD_RETURN_IF_ERROR(
          ShiftTimes(variables_, owner_.empty() ? variables_ : owners_, file_of_cell_, *plan_));
    }
    if (plan_->decode != joiner_.spec_.decode) TENFOLD_RETURN_IF_ERROR(OpenInEachFile());
    return Assemble();
  }

 private:
  [[nodiscard]] const std::string& name() const { return plan_->name; }
  [[nodiscard]] const format::Variable& model() const { return *variables_[0]; }
  [[nodiscard]] bool is_grid() const { return joiner_.concat_.size() > 1; }

  absl::Status OpenInEachFile() {
    variables_.assign(parts_.size(), std::nullopt);
    versions_.resize(parts_.size());
    origins_.resize(parts_.size());
    const auto open = [&](size_t index) {
      absl::StatusOr<Found> found = parts_[index].dataset->Open(name(), plan_->decode);
      if (!found.ok()) return absl::IsNotFound(found.status()) ? absl::OkStatus() : found.status();
      versions_[index] = found->version;
      origins_[index] = found->origin;
      return charge_.Add(OpenedBytes(variables_[index].emplace(std::move(found->variable))));
    };
    TENFOLD_RETURN_IF_ERROR(ErrorIn(parts_[0], open(0)));
    // Coordinates are read in the same visit, since not all the files can stay parsed.
    TENFOLD_RETURN_IF_ERROR(files_.ReadCoordinates(
        name(), variables_[0] ? model().dims : std::vector<std::string>(),
        [&](size_t index) { return index > 0 ? open(index) : absl::OkStatus(); }));
    const auto has =
        std::ranges::find_if(variables_, [](const auto& one) { return one.has_value(); });
    const auto lacks = std::ranges::find_if(variables_, [](const auto& one) { return !one; });
    if (lacks == variables_.end()) return absl::OkStatus();
    std::string cause = "it has no array " + Quoted(name());
    if (has != variables_.end()) {
      cause += ", which " + Quoted(parts_[has - variables_.begin()].place.shown) + " has";
    }
    return ErrorIn(parts_[lacks - variables_.begin()], absl::NotFoundError(cause));
  }

  // The bounds of a time are in its units, and need not say so.
  absl::Status FindOwner() {
    const Dims& shape = model().array.shape();
    if (model().dims.empty() || shape.back() != 2) return absl::OkStatus();
    std::vector<std::string> likely = joiner_.concat_;
    likely.push_back(model().dims[0]);
    TENFOLD_ASSIGN_OR_RETURN(owner_, files_.OwnerOfBounds(name(), std::move(likely)));
    if (owner_.empty()) return absl::OkStatus();
    TENFOLD_ASSIGN_OR_RETURN(owners_, files_.FindInEach(name(), owner_, charge_));
    for (size_t file = 0; file < parts_.size(); ++file) {
      if (!owners_[file]) continue;
      format::Variable& bounds = *variables_[file];
      if (bounds.units.empty()) bounds.units = owners_[file]->units;
      if (bounds.calendar.empty()) bounds.calendar = owners_[file]->calendar;
    }
    return absl::OkStatus();
  }

  // Whether the variable gains an axis for `concat`, which it does not have.
  absl::StatusOr<bool> GainsDimension(const std::string& concat) {
    const std::vector<std::string>& dims = model().dims;
    const bool is_scalar = model().array.shape().empty();
    if (dims.empty() && !is_scalar) return true;  // The format has no dimensions to share.
    TENFOLD_ASSIGN_OR_RETURN(const bool is_old, files_.HasDimension(name(), concat));
    if (is_old || is_scalar) return !is_old;
    TENFOLD_ASSIGN_OR_RETURN(const auto coordinates, files_.CoordinatesOf(name(), concat));
    const auto is_misspelt = [&](const std::string& dim) { return IsTypo(concat, dim); };
    if (coordinates[0] == nullptr &&
        (parts_.size() == 1 || std::ranges::any_of(dims, is_misspelt))) {
      return NoSuchDimension(dims, concat);
    }
    // The files share their grid, but each has its own scalars and the bounds of those.
    if (!owner_.empty()) return owners_[0]->array.shape().empty();
    TENFOLD_ASSIGN_OR_RETURN(const bool is_coordinate, files_.IsCoordinate(name()));
    return !is_coordinate && dims != std::vector{std::string(format::BaseName(name()))};
  }

  absl::Status FindDimensions() {
    const std::vector<std::string>& dims = model().dims;
    for (const std::string& concat : joiner_.concat_) {
      JoinedDimension dimension{concat};
      if (const auto named = std::ranges::find(dims, concat); named != dims.end()) {
        dimension.axis = named - dims.begin();
      } else if (int64_t number = 0; absl::SimpleAtoi(concat, &number)) {
        TENFOLD_ASSIGN_OR_RETURN(
            const int axis, NormalizeAxis(number, std::ssize(model().array.shape()), "concat"));
        dimension = {dims.empty() ? "" : dims[axis], axis};
      } else {
        TENFOLD_ASSIGN_OR_RETURN(const bool gains, GainsDimension(concat));
        if (!gains) continue;
        ++plan_->new_axes;
      }
      if (!dimension.name.empty() &&
          (std::ranges::count(dimensions_, dimension.name, &JoinedDimension::name) != 0 ||
           std::ranges::count(dims, dimension.name) > 1)) {
        return InvalidField("concat", "the dimension " + Quoted(dimension.name) + " repeats");
      }
      dimensions_.push_back(std::move(dimension));
    }
    return absl::OkStatus();
  }

  [[nodiscard]] absl::Status CheckShapes() const {
    const Dims& expected = model().array.shape();
    for (size_t file = 1; file < parts_.size(); ++file) {
      const format::Variable& variable = *variables_[file];
      Dims shape = variable.array.shape();
      for (const JoinedDimension& dimension : dimensions_) {
        const size_t axis = dimension.axis.value_or(shape.size());
        if (axis < shape.size()) shape[axis] = expected[axis];
      }
      if (shape != expected) {
        return Disagreement(parts_[file], "shape", FormatShape(variable.array.shape()), parts_[0],
                            FormatShape(expected));
      }
      if (variable.dims != model().dims) {
        return Disagreement(parts_[file], "dimensions", Quoted(absl::StrJoin(variable.dims, ", ")),
                            parts_[0], Quoted(absl::StrJoin(model().dims, ", ")));
      }
      if (variable.logical_type.kind != model().logical_type.kind) {
        return Disagreement(parts_[file], "elements of",
                            TypeName(variable.logical_type, variable.array.dtype()), parts_[0],
                            TypeName(model().logical_type, model().array.dtype()));
      }
    }
    return absl::OkStatus();
  }

  absl::Status OrderDimensions() {
    size_t next_new_axis = 0;
    for (JoinedDimension& dimension : dimensions_) {
      std::vector<int64_t> extents;
      for (const auto& variable : variables_) {
        extents.push_back(dimension.axis ? variable->array.shape()[*dimension.axis] : 1);
      }
      TENFOLD_RETURN_IF_ERROR(FindBands(files_, name(), is_grid(), extents, dimension));
      JoinPlan::Axis& axis = plan_->axes.emplace_back();
      axis.position = dimension.axis ? plan_->new_axes + *dimension.axis : next_new_axis++;
      axis.band_count = dimension.bands.size();
      const Overlap overlap = joiner_.spec_.overlap;
      std::vector<std::string> likely = NamesInAttribute(model().attrs_json, "coordinates");
      likely.emplace_back(format::BaseName(name()));
      TENFOLD_ASSIGN_OR_RETURN(
          axis.runs, is_grid() || !dimension.axis
                         ? OrderBands(dimension.bands, dimension.name, overlap, files_.meter())
                         : OrderRows(files_, name(), dimension, overlap, std::move(likely)));
    }
    return absl::OkStatus();
  }

  absl::Status FillCells() {
    const bool is_shared = dimensions_.size() < joiner_.concat_.size();
    TENFOLD_ASSIGN_OR_RETURN(
        file_of_cell_,
        FileOfEachCell(parts_, dimensions_, is_shared ? Overlap::kFirst : joiner_.spec_.overlap));
    for (const size_t file : file_of_cell_) {
      const Part& part = parts_[file];
      plan_->cells.push_back({part.given, part.is_matched ? part.place.shown : ""});
    }
    const bool is_own_coordinate =
        model().dims == std::vector{std::string(format::BaseName(name()))};
    if (!is_shared || is_own_coordinate) return absl::OkStatus();
    return files_.CheckSameValues(name(), variables_, CellOfEachFile(parts_.size(), dimensions_));
  }

  // The attributes and chunks are those of the file that comes first.
  void Describe() {
    size_t first_cell = 0;
    for (const JoinPlan::Axis& axis : plan_->axes) {
      first_cell = first_cell * axis.band_count + axis.runs[0].which;
    }
    const format::Variable& first = *variables_[file_of_cell_[first_cell]];
    plan_->attrs_json = first.attrs_json == "{}" ? "" : first.attrs_json;
    plan_->dtype = first.array.dtype();
    plan_->stored_dtype = first.stored_dtype;
    for (const size_t file : file_of_cell_) {
      plan_->dtype = Promote(plan_->dtype, variables_[file]->array.dtype());
      if (variables_[file]->stored_dtype != first.stored_dtype) plan_->stored_dtype.clear();
    }
    plan_->shape = first.array.shape();
    plan_->shape.insert(plan_->shape.begin(), plan_->new_axes, 1);
    plan_->chunks = first.chunks;
    if (!first.chunks.empty()) plan_->chunks.insert(plan_->chunks.begin(), plan_->new_axes, 1);
    plan_->dims = first.dims;
    if (plan_->new_axes > 0) {
      plan_->dims.resize(first.array.shape().size());
      plan_->dims.insert(plan_->dims.begin(), plan_->new_axes, "");
    }
    for (size_t depth = 0; depth < dimensions_.size(); ++depth) {
      const JoinPlan::Axis& axis = plan_->axes[depth];
      if (!dimensions_[depth].axis) plan_->dims[axis.position] = dimensions_[depth].name;
      int64_t& extent = plan_->shape[axis.position] = 0;
      for (const CoordinateRun& run : axis.runs) extent = SaturatingAdd(extent, run.count);
    }
  }

  absl::Status FindCoordinates() {
    TENFOLD_RETURN_IF_ERROR(CheckShape(plan_->shape, "concat"));
    for (size_t position = 0; position < plan_->dims.size(); ++position) {
      const std::string& dim = plan_->dims[position];
      TENFOLD_ASSIGN_OR_RETURN(const auto in_files, files_.CoordinatesOf(name(), dim));
      const auto some =
          std::ranges::find_if(in_files, [](const auto& one) { return one != nullptr; });
      const auto axis = std::ranges::find(plan_->axes, position, &JoinPlan::Axis::position);
      SharedCoordinate coordinate;
      if (axis != plan_->axes.end()) {
        std::vector<SharedCoordinate> of_bands;
        int64_t bytes = 0;
        for (const Band& band : dimensions_[axis - plan_->axes.begin()].bands) {
          of_bands.push_back(band.coordinate);
          bytes += band.coordinate != nullptr ? SplicedBytes(*band.coordinate) : 0;
        }
        TENFOLD_RETURN_IF_ERROR(charge_.Add(bytes));
        coordinate = Splice(of_bands, axis->runs);
      } else if (some != in_files.end()) {
        coordinate = *some;
      } else {
        TENFOLD_ASSIGN_OR_RETURN(
            coordinate, ReadStandIn(*parts_[0].dataset, name(), auxiliaries_, dim, charge_));
      }
      const bool fits = coordinate != nullptr && coordinate->size() == plan_->shape[position];
      coordinates_.push_back(AxisOf(fits ? coordinate : nullptr));
      const bool is_long = fits && coordinate->held_bytes() > JoinPlan::kMaxCoordinateBytes;
      if (is_long) plan_->axes_with_long_coordinates.push_back(position);
      plan_->coordinates.push_back(fits && !is_long ? coordinate : nullptr);
    }
    return charge_.Add(plan_->held_bytes());
  }

  absl::StatusOr<Joined> Assemble() {
    Joined joined;
    std::vector<Array> arrays;
    std::vector<LogicalType> types;
    for (size_t cell = 0; cell < file_of_cell_.size(); ++cell) {
      const size_t file = file_of_cell_[cell];
      const auto coordinate_of = [&](const std::string& dim) -> absl::StatusOr<SharedCoordinate> {
        TENFOLD_ASSIGN_OR_RETURN(const auto in_files, files_.CoordinatesOf(name(), dim));
        return in_files[file];
      };
      const Found found{*variables_[file], versions_[file]};
      TENFOLD_ASSIGN_OR_RETURN(plan_->cells[cell].version, CellVersion(*parts_[file].dataset, found,
                                                                       plan_->dims, coordinate_of));
      joined.version.Add(plan_->cells[cell].version);
      TENFOLD_ASSIGN_OR_RETURN(arrays.emplace_back(), plan_->Fit(found.variable.array, cell));
      types.push_back(found.variable.logical_type);
    }
    joined.version.AddContent(FormatShape(plan_->shape));
    plan_->version = joined.version.ToString();

    TENFOLD_ASSIGN_OR_RETURN(const LogicalType type, UnifyTypes(arrays, types, "concat"));
    std::vector<size_t> all_cells(arrays.size());
    std::iota(all_cells.begin(), all_cells.end(), 0);
    TENFOLD_ASSIGN_OR_RETURN(const Array array, plan_->Assemble(all_cells, arrays));
    plan_->may_miss = array.may_miss();
    joined.opened = plan_->Describe(array);
    joined.opened.logical_type = type;
    joined.opened.coordinates = coordinates_;
    AddAuxiliaries(parts_[0].place, parts_[0].dataset, name(), plan_->JoinedAxes(), files_.meter(),
                   joined.opened);
    for (const size_t file : file_of_cell_) joined.opened.origins.push_back(origins_[file]);
    if (type.is_number()) joined.plan = plan_;
    return joined;
  }

  Joiner& joiner_;
  JoinedFiles& files_;
  std::span<const Part> parts_;
  MemoryCharge& charge_;

  InEachFile variables_;  // Every file has it.
  std::vector<Version> versions_;
  std::vector<std::shared_ptr<const Origin>> origins_;
  std::string owner_;  // The coordinate whose bounds it is, if any.
  InEachFile owners_;
  std::vector<std::string> auxiliaries_;     // Its coordinates, other than its dimensions'.
  std::vector<JoinedDimension> dimensions_;  // One for each of the plan's axes.
  std::vector<size_t> file_of_cell_;
  std::vector<AxisCoordinate> coordinates_;
  std::shared_ptr<JoinPlan> plan_ = std::make_shared<JoinPlan>();
};

Joiner::Joiner(std::span<const Part> parts, const SourceSpec& spec, const MemoryMeter& meter)
    : files_(parts, meter), spec_(spec), concat_{spec.concat} {
  concat_.insert(concat_.end(), spec.more_concat.begin(), spec.more_concat.end());
}

absl::Status Joiner::CheckOrder() {
  for (const std::string& concat : concat_) {
    TENFOLD_ASSIGN_OR_RETURN(const bool has_coordinate, files_.IsCoordinate(concat));
    if (!has_coordinate) continue;
    TENFOLD_ASSIGN_OR_RETURN(const auto coordinates, files_.CoordinatesOf(concat, concat));
    if (std::ranges::count(coordinates, nullptr) != 0) continue;
    std::vector<int64_t> extents;
    for (const SharedCoordinate& coordinate : coordinates) extents.push_back(coordinate->size());
    JoinedDimension dimension{concat};
    TENFOLD_RETURN_IF_ERROR(FindBands(files_, concat, concat_.size() > 1, extents, dimension));
    const auto runs = concat_.size() > 1
                          ? OrderBands(dimension.bands, concat, spec_.overlap, files_.meter())
                          : OrderRows(files_, concat, dimension, spec_.overlap, {});
    TENFOLD_RETURN_IF_ERROR(runs.status());
  }
  return absl::OkStatus();
}

absl::StatusOr<Joiner::Joined> Joiner::Join(const std::string& name, MemoryCharge& charge) {
  if (concat_.size() > kMaxRank) {
    return InvalidField("more_concat",
                        absl::StrCat("at most ", kMaxRank, " dimensions are joined"));
  }
  return OneVariable(*this, name, charge).Join();
}

}  // namespace tenfold::source
