#include "tenfold/core/format/hdf5_reader/answers.h"

#include <algorithm>
#include <set>

#include "absl/strings/match.h"
#include "tenfold/core/format/cf.h"
#include "tenfold/core/format/hdf5_reader/storage.h"
#include "tenfold/core/format/hdf5_reader/text.h"
#include "tenfold/core/format/names.h"

namespace tenfold::format::hdf5 {
namespace {

constexpr size_t kMaxListedLinks = 1'000'000;
constexpr size_t kMaxGroupPathBytes = 4096;
constexpr size_t kBatchEntries = 1024;
// Finding so many costs less than another request would.
constexpr int64_t kFewChunks = 16;

std::string PathIn(std::string_view group, std::string_view name) {
  std::string path(group);
  if (!path.empty()) path += '/';
  return path.append(name);
}

// Nothing for a bare dimension. What is wrong with an array is left for Describe to say.
std::optional<Entry> EntryOf(const std::string& group, std::string name, hid_t dataset) {
  const auto attribute = [&](const char* key) {
    return ReadAttribute(dataset, key).value_or(Json());
  };
  if (IsBareDimension({{"NAME", attribute("NAME")}})) return std::nullopt;
  if (name.starts_with(kNonCoordinatePrefix)) name.erase(0, kNonCoordinatePrefix.size());
  Entry entry{group, std::move(name), attribute("CLASS") == "DIMENSION_SCALE"};
  for (const char* key : kNamingAttributes) {
    if (Json value = attribute(key); value.is_string()) entry.attrs[key] = std::move(value);
  }
  return entry;
}

// Each group is entered once, and only by a hard link.
absl::StatusOr<Contents> ListContents(hid_t file) {
  Contents contents;
  std::vector<Entry> batch;
  haddr_t root = HADDR_UNDEF;
  TENFOLD_RETURN_IF_ERROR(Check(H5Rcreate(&root, file, "/", H5R_OBJECT, -1)));
  std::set<haddr_t> entered = {root};
  std::vector<std::string> groups = {""};
  for (size_t count = 0; !groups.empty();) {
    const std::string path = std::move(groups.back());
    groups.pop_back();
    TENFOLD_ASSIGN_OR_RETURN(const Id group, OpenObject(file, "/" + path));
    TENFOLD_ASSIGN_OR_RETURN(const std::vector<Link> links, LinksOf(group));
    count += links.size();
    if (count > kMaxListedLinks || path.size() > kMaxGroupPathBytes) {
      return Unsupported("listing a file with so many groups and arrays");
    }
    for (const Link& link : links) {
      const absl::StatusOr<Id> object = OpenObject(group, link.name);
      if (!object.ok()) {
        if (!absl::IsNotFound(object.status())) batch.push_back({path, link.name});
      } else if (H5Iget_type(*object) == H5I_DATASET) {
        if (auto entry = EntryOf(path, link.name, *object)) batch.push_back(*std::move(entry));
      } else if (H5Iget_type(*object) == H5I_GROUP && link.kind == H5L_TYPE_HARD &&
                 entered.insert(link.address).second) {
        groups.push_back(PathIn(path, link.name));
      }
      if (batch.size() == kBatchEntries) contents.batches.push_back(Pack(std::exchange(batch, {})));
    }
  }
  contents.batches.push_back(Pack(batch));
  TENFOLD_ASSIGN_OR_RETURN(contents.attrs, ReadAttributes(file));
  RemoveBookkeeping(contents.attrs);
  return contents;
}

absl::StatusOr<Page> FindChunks(hid_t file, const Request& request) {
  TENFOLD_ASSIGN_OR_RETURN(const Id dataset, OpenObject(file, request.path));
  TENFOLD_ASSIGN_OR_RETURN(const Extent extent, ExtentOf(dataset));
  TENFOLD_ASSIGN_OR_RETURN(const Storage storage, StorageOf(dataset, extent.shape));
  if (storage.kind != Storage::Kind::kChunked) {
    return absl::AbortedError("the file changed while it was read");
  }
  return FindPage(dataset, extent.shape, storage.chunk_shape, request.page);
}

// A save writes every element, and declares a fill for each variable that may have missing ones.
// NetCDF's library gives a fill to the variables that it adds later.
bool IsSavedWithoutFill(hid_t file, const Storage& storage) {
  if (storage.has_own_fill) return false;
  const Json origin = ReadAttribute(file, "_NCProperties").value_or(Json());
  return absl::StrContains(TextOf(origin), ",tenfold=");
}

template <typename T>
absl::StatusOr<std::string> Packed(const absl::StatusOr<T>& answer) {
  TENFOLD_RETURN_IF_ERROR(answer.status());
  return Pack(*answer);
}

}  // namespace

absl::StatusOr<Dataset> OpenedFile::Describe(const std::string& path, bool with_few_chunks) {
  TENFOLD_ASSIGN_OR_RETURN(const Id object, OpenObject(file_, path));
  if (H5Iget_type(object) != H5I_DATASET) return NoSuchArray(path);
  Dataset dataset{.path = path};
  TENFOLD_ASSIGN_OR_RETURN(dataset.attrs, ReadAttributes(object));
  if (IsBareDimension(dataset.attrs)) return NoSuchArray(path);
  TENFOLD_ASSIGN_OR_RETURN(dataset.extent, ExtentOf(object));
  const Dims& shape = dataset.extent.shape;
  TENFOLD_ASSIGN_OR_RETURN(dataset.storage, StorageOf(object, shape));
  TENFOLD_ASSIGN_OR_RETURN(dataset.dimensions,
                           dimensions_.Of(file_, path, object, shape.size(), dataset.attrs));
  dataset.has_netcdf_marks = dataset.attrs.contains("_Netcdf4Coordinates") ||
                             std::ranges::any_of(dataset.dimensions, &Dimension::is_netcdf) ||
                             H5Aexists(file_, "_NCProperties") > 0 ||
                             H5Aexists(file_, "_nc3_strict") > 0;
  dataset.lacks_default_fill = IsSavedWithoutFill(file_, dataset.storage);
  RemoveBookkeeping(dataset.attrs);
  Storage& storage = dataset.storage;
  if (with_few_chunks && storage.kind == Storage::Kind::kChunked &&
      ElementCount(ChunkGrid(shape, storage.chunk_shape)) <= kFewChunks) {
    storage.first_page = FindPage(object, shape, storage.chunk_shape, 0);
  }
  return dataset;
}

absl::StatusOr<std::string> OpenedFile::Answer(const Request& request) {
  switch (request.kind) {
    case Request::Kind::kList:
      return Packed(ListContents(file_));
    case Request::Kind::kChunks:
      return Packed(FindChunks(file_, request));
    case Request::Kind::kTexts: {
      TENFOLD_ASSIGN_OR_RETURN(const Id dataset, OpenObject(file_, request.path));
      return Packed(ReadTextDataset(dataset, request.is_characters));
    }
    case Request::Kind::kDescribe:
      break;
  }
  const absl::StatusOr<Dataset> plain = Describe(request.path, request.with_few_chunks);
  if (!absl::IsNotFound(plain.status())) return Packed(plain);
  const std::string hidden = std::string(kNonCoordinatePrefix).append(BaseName(request.path));
  return Packed(Describe(PathIn(ParentName(request.path), hidden), request.with_few_chunks));
}

}  // namespace tenfold::format::hdf5
