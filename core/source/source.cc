#include "tenfold/core/source/source.h"

#include <algorithm>
#include <set>

#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"
#include "tenfold/core/graph/node.h"
#include "tenfold/core/io/shown_path.h"
#include "tenfold/core/source/growth.h"
#include "tenfold/core/source/join.h"
#include "tenfold/core/source/opened_files.h"
#include "tenfold/core/tensor/retry.h"
#include "tenfold/core/tensor/storage_meter.h"

namespace tenfold {
namespace {

using source::JoinPlan;
using source::Part;

// What one array of a listing takes, apart from its name and attributes.
constexpr int64_t kListedBytes = 1 << 10;

absl::Status Under(std::string_view field, const absl::Status& error) {
  if (RetryDelayOf(error)) return error;
  const std::optional<std::string> member = FieldOf(error);
  return FieldError(error.code(), std::string(field) + (member ? "." + *member : ""),
                    CauseOf(error));
}

std::vector<std::string> NamesIn(const format::Listing& listing, bool with_coordinates) {
  std::vector<std::string> names;
  for (const format::Listing::Entry& entry : listing.entries) {
    if (with_coordinates || !entry.is_coordinate) names.push_back(entry.name);
  }
  return names;
}

absl::StatusOr<std::string> OnlyName(const Part& part) {
  const absl::StatusOr<format::Listing> listing = part.dataset->List();
  TENFOLD_RETURN_IF_ERROR(ErrorIn(part, listing.status()));
  const std::vector<std::string> all = NamesIn(*listing, /*with_coordinates=*/true);
  const std::vector<std::string> data = NamesIn(*listing, /*with_coordinates=*/false);
  if (data.size() == 1) return data[0];
  if (all.size() == 1) return all[0];
  // A dict may have that key, as one of a module's parts by their names does.
  if (std::ranges::count(all, "") > 0) return "";
  return ErrorIn(part, NoSuchTensor("", data.empty() ? all : data));
}

// For a name that some file lacks. If none has it, the error says what the first one holds.
absl::Status NoSuchName(std::span<const Part> parts, const std::string& name,
                        const absl::Status& error) {
  const auto lacks_it = [&](const Part& part) {
    return absl::IsNotFound(part.dataset->Open(name, false).status());
  };
  if (std::ranges::all_of(parts, lacks_it)) {
    const absl::StatusOr<format::Listing> listing = parts[0].dataset->List();
    const auto names = listing.ok() ? NamesIn(*listing, true) : std::vector{name};
    if (std::ranges::count(names, name) == 0) return ErrorIn(parts[0], NoSuchTensor(name, names));
  }
  return FieldError(absl::StatusCode::kNotFound, "name", CauseOf(error));
}

absl::Status CheckVersion(const source::Version& now, const SourceSpec& spec, const Part& part) {
  if (spec.version.empty() || now.Accepts(source::WithoutGrowthSuffix(spec.version)))
    return absl::OkStatus();
  return ErrorIn(part, FieldError(absl::StatusCode::kFailedPrecondition, "version",
                                  "it has changed since it was opened; open it again"));
}

// With no meter, its coordinates are left out.
absl::StatusOr<OpenedArray> OpenLone(const Part& part, const std::string& name,
                                     const SourceSpec& spec, const MemoryMeter* meter) {
  absl::StatusOr<source::Found> found = part.dataset->Open(name, spec.decode);
  TENFOLD_RETURN_IF_ERROR(ErrorIn(part, found.status()));
  const source::Version version = VersionOf(*found);
  format::Variable& variable = found->variable;
  const std::optional<Dims> earlier = source::ShapeBeforeGrowth(variable, spec.version);
  if (!earlier) TENFOLD_RETURN_IF_ERROR(CheckVersion(version, spec, part));
  OpenedArray opened{
      .array = variable.array,
      .dims = variable.dims,
      .attrs_json = variable.attrs_json == "{}" ? "" : variable.attrs_json,
      .chunks = variable.chunks,
      .version = earlier ? spec.version : version.ToString() + source::GrowthSuffix(variable),
      .logical_type = variable.logical_type,
      .origins = {found->origin},
      .stored_dtype = variable.stored_dtype};
  if (meter != nullptr) {
    opened.coordinates = LazyCoordinatesOf(part.place, part.dataset, name, variable, *meter);
    AddAuxiliaries(part.place, part.dataset, name, {}, *meter, opened);
  }
  if (earlier) {
    opened.array = Array(graph::Slice(opened.array.node(), {Dims(earlier->size(), 0), *earlier}));
    for (size_t axis = 0; axis < opened.coordinates.size(); ++axis) {
      opened.coordinates[axis].shown.count = (*earlier)[axis];
    }
  }
  return opened;
}

// The names in any of the files, in order, and the first one's attributes.
absl::StatusOr<SourceListing> ListNames(std::span<const Part> parts, MemoryCharge& charge) {
  SourceListing listing;
  std::set<std::string> names;
  Mutex mutex;
  const auto list = [&](size_t index) -> absl::Status {
    absl::StatusOr<format::Listing> held = parts[index].dataset->List();
    TENFOLD_RETURN_IF_ERROR(ErrorIn(parts[index], held.status()));
    const Lock lock(mutex);
    int64_t bytes = 0;
    if (index == 0 && held->attrs_json != "{}") {
      bytes += std::ssize(listing.attrs_json = std::move(held->attrs_json));
    }
    if (index == 0) {
      listing.skipped = std::move(held->skipped);
      for (const auto& [name, type] : listing.skipped) bytes += 64 + std::ssize(name + type);
    }
    for (format::Listing::Entry& entry : held->entries) {
      const int64_t size = kListedBytes + std::ssize(entry.name);
      if (names.insert(std::move(entry.name)).second) bytes += size;
    }
    return charge.Add(bytes);
  };
  TENFOLD_RETURN_IF_ERROR(
      source::ForEachPart(parts.size(), parts[0].place.store->is_remote(), list));
  listing.entries.reserve(names.size());
  while (!names.empty()) {
    listing.entries.emplace_back().name = std::move(names.extract(names.begin()).value());
  }
  for (const Part& part : parts) listing.paths.push_back(part.place.Path());
  return listing;
}

// A plan describes its files to whoever finds it, so the key says who may.
std::string KeyOfJoin(const source::Places& places, const SourceSpec& spec, const std::string& name,
                      const std::string& version) {
  const RawFormat raw = spec.raw.value_or(RawFormat{});
  return absl::StrCat(places.identity(), "\n", version, " ",
                      absl::HashOf(spec.paths, name, spec.concat, spec.more_concat, spec.overlap,
                                   spec.decode.has_value(), spec.decode.value_or(false),
                                   spec.raw.has_value(), raw.byte_offset, raw.big_endian));
}

// For the call's line in the log.
void NoteSources(const SourceSpec& spec) {
  if (StorageMeter::Current() == nullptr) return;
  constexpr size_t kMostBytes = 512;
  const std::string name = spec.name.empty() ? "" : "::" + spec.name.substr(0, kMostBytes);
  for (const std::string& path : spec.paths) {
    StorageMeter::NoteSource(PathAsShown(path).substr(0, kMostBytes) + name);
  }
}

}  // namespace

// What all callers' entries lie in.
struct Sources::Caches {
  explicit Caches(int64_t bytes) : headers(bytes), joins(bytes / 2) {}

  source::HeaderCache headers;
  // Apart from the headers, so that opening a join's files cannot push its plan out.
  LruCache<JoinPlan> joins;
};

struct Sources::State {
  State(source::Places found, std::shared_ptr<Caches> shared)
      : places(std::move(found)), caches(std::move(shared)) {}

  // `given_name` is what a later call will ask for, which may be "".
  absl::StatusOr<OpenedArray> OpenJoined(source::Joiner& joiner, const Part& first,
                                         const SourceSpec& spec, const std::string& name,
                                         const std::string& given_name, MemoryCharge& charge) {
    TENFOLD_ASSIGN_OR_RETURN(source::Joiner::Joined joined, joiner.Join(name, charge));
    TENFOLD_RETURN_IF_ERROR(CheckVersion(joined.version, spec, first));
    if (joined.plan != nullptr) {
      const std::string& version = spec.version.empty() ? joined.plan->version : spec.version;
      joins.Put(KeyOfJoin(places, spec, given_name, version), joined.plan,
                joined.plan->held_bytes());
    }
    joined.opened.join = std::move(joined.plan);
    return std::move(joined.opened);
  }

  absl::StatusOr<OpenedArray> Open(const SourceSpec& spec, const MemoryMeter& meter,
                                   source::OpenedFiles* files = nullptr) {
    MemoryCharge charge(meter);
    TENFOLD_ASSIGN_OR_RETURN(std::vector<Part> parts, FindParts(places, spec));
    if (spec.raw || !spec.concat.empty()) files = nullptr;
    if (files != nullptr) parts[0].dataset = files->Find(spec.paths[0]);
    if (parts[0].dataset == nullptr) TENFOLD_RETURN_IF_ERROR(OpenParts(parts, spec, cache, charge));
    TENFOLD_ASSIGN_OR_RETURN(const std::string name,
                             spec.name.empty() ? OnlyName(parts[0]) : spec.name);
    absl::StatusOr<OpenedArray> opened;
    if (spec.concat.empty()) {
      opened = OpenLone(parts[0], name, spec, &meter);
    } else {
      source::Joiner joiner(parts, spec, meter);
      opened = OpenJoined(joiner, parts[0], spec, name, spec.name, charge);
    }
    if (files != nullptr && opened.ok() && parts[0].dataset->may_be_shared()) {
      files->Keep(spec.paths[0], parts[0].dataset);
    } else if (files != nullptr) {
      files->Forget(spec.paths[0]);
    }
    if (absl::IsNotFound(opened.status())) return NoSuchName(parts, name, opened.status());
    TENFOLD_RETURN_IF_ERROR(opened.status());
    TENFOLD_RETURN_IF_ERROR(CheckNoneReplaced(parts));
    // One file's header is the cache's, which a batch may name for each of its tensors.
    if (!spec.concat.empty()) charge.Keep();
    return opened;
  }

  // FAILED_PRECONDITION if a file is not as the plan found it.
  absl::StatusOr<OpenedArray> OpenCells(const SourceSpec& spec, const JoinPlan& plan,
                                        std::span<const size_t> cells, const MemoryMeter& meter) {
    const auto changed = [] { return absl::FailedPreconditionError("the join has changed"); };
    if (cells.size() == plan.cells.size()) {
      TENFOLD_ASSIGN_OR_RETURN(const std::vector<Part> matched, FindParts(places, spec));
      if (HashOfPaths(matched) != plan.paths_hash) return changed();
    }
    std::vector<Part> parts;
    for (const size_t cell : cells) {
      const JoinPlan::Cell& file = plan.cells[cell];
      const std::string& path =
          file.matched_path.empty() ? spec.paths[file.given] : file.matched_path;
      TENFOLD_ASSIGN_OR_RETURN(source::Place place, places.Find(path));
      parts.push_back({std::move(place), file.given});
    }
    MemoryCharge charge(meter);
    TENFOLD_RETURN_IF_ERROR(OpenParts(parts, spec, cache, charge));
    std::vector<Array> arrays(parts.size());
    std::vector<std::shared_ptr<const source::Origin>> origins(parts.size());
    const auto open = [&](size_t index) -> absl::Status {
      const source::Dataset& dataset = *parts[index].dataset;
      TENFOLD_ASSIGN_OR_RETURN(const source::Found found, dataset.Open(plan.name, plan.decode));
      TENFOLD_RETURN_IF_ERROR(charge.Add(source::OpenedBytes(found.variable)));
      MemoryCharge reading(meter);
      const auto coordinate_of = [&](const std::string& dim) {
        return ReadDimensionCoordinate(dataset, plan.name, dim, reading);
      };
      TENFOLD_ASSIGN_OR_RETURN(const source::Version version,
                               CellVersion(dataset, found, plan.dims, coordinate_of));
      if (version != plan.cells[cells[index]].version) return changed();
      origins[index] = found.origin;
      TENFOLD_ASSIGN_OR_RETURN(arrays[index], plan.Fit(found.variable.array, cells[index]));
      return absl::OkStatus();
    };
    TENFOLD_RETURN_IF_ERROR(
        source::ForEachPart(parts.size(), !parts.empty() && parts[0].place.store->is_remote(),
                            [&](size_t index) { return ErrorIn(parts[index], open(index)); }));
    TENFOLD_RETURN_IF_ERROR(CheckNoneReplaced(parts));
    TENFOLD_ASSIGN_OR_RETURN(Array array, plan.Assemble(cells, arrays));
    charge.Keep();
    OpenedArray opened = plan.Describe(std::move(array));
    for (const size_t axis : plan.axes_with_long_coordinates) {
      const auto read = [=, this]() -> absl::StatusOr<source::SharedCoordinate> {
        TENFOLD_ASSIGN_OR_RETURN(const OpenedArray whole, Open(spec, meter));
        return whole.coordinates[axis].Get();
      };
      opened.coordinates[axis] = {
          std::make_shared<source::LazyCoordinate>(read, absl::StrCat(plan.version, " ", axis)),
          {0, plan.shape[axis]}};
    }
    if (!parts.empty()) {
      AddAuxiliaries(parts[0].place, parts[0].dataset, plan.name, plan.JoinedAxes(), meter, opened);
    }
    opened.origins = std::move(origins);
    return opened;
  }

  absl::StatusOr<SourceListing> List(const SourceSpec& spec, const ListOptions& options) {
    constexpr char kUnused[] = "it would be unused; a listing is of every array in the file";
    if (!spec.name.empty()) return InvalidField("name", kUnused);
    if (spec.raw) return InvalidField("raw", kUnused);
    if (!spec.version.empty()) return InvalidField("version", kUnused);
    MemoryCharge charge(options.meter);
    TENFOLD_ASSIGN_OR_RETURN(std::vector<Part> parts, FindParts(places, spec));
    TENFOLD_RETURN_IF_ERROR(OpenParts(parts, spec, cache, charge));
    TENFOLD_ASSIGN_OR_RETURN(SourceListing listing, ListNames(parts, charge));
    source::Joiner joiner(parts, spec, options.meter);
    if (!spec.concat.empty()) TENFOLD_RETURN_IF_ERROR(joiner.CheckOrder());

    const auto open = [&](size_t index) -> absl::Status {
      auto& [name, opened] = listing.entries[index];
      MemoryCharge joining(options.meter);
      opened = spec.concat.empty() ? OpenLone(parts[0], name, spec, nullptr)
                                   : OpenJoined(joiner, parts[0], spec, name, name, joining);
      if (!opened.ok()) return IsPassing(opened.status()) ? opened.status() : absl::OkStatus();
      if (options.only_describes && opened->join != nullptr) {
        TENFOLD_ASSIGN_OR_RETURN(opened->array, opened->join->Assemble({}, {}));
        opened->join = nullptr;
        opened->coordinates.clear();
        opened->origins = {};
      } else {
        joining.Keep();
      }
      return opened->attrs_json.empty() ? absl::OkStatus()
                                        : charge.Add(std::ssize(opened->attrs_json));
    };
    TENFOLD_RETURN_IF_ERROR(source::ForEachPart(
        listing.entries.size(), spec.concat.empty() && parts[0].place.store->is_remote(), open));
    charge.Keep();
    return listing;
  }

  source::Places places;
  const std::shared_ptr<Caches> caches;
  source::HeaderCache& cache = caches->headers;
  LruCache<JoinPlan>& joins = caches->joins;
};

absl::StatusOr<Sources> Sources::Create(const SourceOptions& options) {
  TENFOLD_ASSIGN_OR_RETURN(source::Places places, source::Places::Create(options));
  return Sources(
      std::make_shared<State>(std::move(places), std::make_shared<Caches>(options.cache_bytes)));
}

absl::StatusOr<Sources> Sources::For(const SourceRights& rights) const {
  TENFOLD_ASSIGN_OR_RETURN(source::Places places, state_->places.For(rights));
  return Sources(std::make_shared<State>(std::move(places), state_->caches));
}

const source::Places& Sources::places() const { return state_->places; }

bool Sources::enabled() const { return state_->places.CheckAny().ok(); }

std::vector<std::string> Sources::mount_names() const { return state_->places.mount_names(); }

bool Sources::IsRemote(const std::string& path) const {
  const absl::StatusOr<source::Place> place = state_->places.Find(path);
  return place.ok() && place->store->is_remote();
}

absl::StatusOr<OpenedArray> Sources::Open(const SourceSpec& spec, std::string_view field,
                                          const MemoryMeter& meter,
                                          source::OpenedFiles* files) const {
  NoteSources(spec);
  absl::StatusOr<OpenedArray> opened = state_->Open(spec, meter, files);
  if (opened.ok()) return opened;
  const absl::Status& error = opened.status();
  // These were right when the version was given.
  const std::optional<std::string> member = FieldOf(error);
  const bool has_changed =
      !spec.version.empty() && (member == "name" || member == "raw.shape" || member == "overlap");
  if (!has_changed) return Under(field, error);
  return Under(field, FieldError(absl::StatusCode::kFailedPrecondition, "version",
                                 "the file has changed since it was opened: " + CauseOf(error)));
}

std::shared_ptr<const JoinPlan> Sources::FindJoin(const SourceSpec& spec) const {
  if (spec.version.empty()) return nullptr;
  return state_->joins.Find(KeyOfJoin(state_->places, spec, spec.name, spec.version));
}

absl::StatusOr<OpenedArray> Sources::OpenCells(const SourceSpec& spec, const JoinPlan& plan,
                                               std::span<const size_t> cells,
                                               std::string_view field,
                                               const MemoryMeter& meter) const {
  NoteSources(spec);
  absl::StatusOr<OpenedArray> opened = state_->OpenCells(spec, plan, cells, meter);
  if (opened.ok()) return opened;
  if (IsPassing(opened.status())) return Under(field, opened.status());
  // Only all the files can tell what has changed, and whether that matters.
  return Open(spec, field, meter);
}

absl::StatusOr<SourceListing> Sources::List(const SourceSpec& spec, std::string_view field,
                                            const ListOptions& options) const {
  NoteSources(spec);
  absl::StatusOr<SourceListing> listing = state_->List(spec, options);
  if (listing.ok()) return listing;
  return Under(field, listing.status());
}

}  // namespace tenfold
