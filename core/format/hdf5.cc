#include "tenfold/core/format/hdf5.h"

#include <algorithm>

#include "tenfold/core/codec/chain.h"
#include "tenfold/core/format/cf.h"
#include "tenfold/core/format/contiguous.h"
#include "tenfold/core/format/hdf5_array.h"
#include "tenfold/core/format/names.h"
#include "tenfold/core/io/text.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::format {
namespace hdf5 {
namespace {

// A reader checks all this too, but a damaged file may have overwritten its memory.
bool IsConsistent(const Dataset& dataset) {
  const Dims& shape = dataset.extent.shape;
  const Storage& storage = dataset.storage;
  if (!CheckStoredShape(shape).ok() || dataset.extent.unlimited.size() != shape.size() ||
      dataset.dimensions.size() != shape.size() || !dataset.attrs.is_object() ||
      std::ranges::count(kDTypes, storage.dtype, &DTypeInfo::dtype) == 0) {
    return false;
  }
  switch (storage.kind) {
    case Storage::Kind::kUnwritten:
      return true;
    case Storage::Kind::kCompact:
      return std::ssize(storage.compact) ==
             SaturatingMultiply(ElementCount(shape), SizeOf(storage.dtype));
    case Storage::Kind::kContiguous:
      return storage.offset >= 0;
    case Storage::Kind::kChunked:
      return storage.chunk_shape.size() == shape.size() &&
             storage.filters.size() <= codec::kMaxCodecs &&
             std::ranges::all_of(storage.chunk_shape, [](int64_t extent) { return extent > 0; });
    case Storage::Kind::kText:
      return storage.text_width >= 0;
  }
  return false;
}

std::vector<std::string> NamesOf(const std::vector<Dimension>& dimensions) {
  std::vector<std::string> names;
  names.reserve(dimensions.size());
  for (const Dimension& dimension : dimensions) names.push_back(dimension.name);
  return names;
}

// Files from before NetCDF 4.4.1 have no mark at their root, and a scalar in one has only its fill.
// An unsigned type's default fill is no sign, since anyone might choose it.
bool IsNetcdf(const Dataset& dataset) {
  const Storage& storage = dataset.storage;
  const std::optional<Scalar> fill = DefaultFill(storage.dtype);
  return dataset.has_netcdf_marks || (fill && KindOf(storage.dtype) != DTypeKind::kUnsigned &&
                                      ToElement(*fill, storage.dtype) == storage.fill);
}

// A NetCDF variable has the length of its unlimited dimension, however much of it was written.
absl::StatusOr<Array> Lengthen(Array array, const Dataset& dataset) {
  const Storage& storage = dataset.storage;
  std::optional<Scalar> given = NumberOf(Member(dataset.attrs, "_FillValue"));
  if (!given) given = DefaultFill(storage.dtype);
  const Element fill = storage.has_own_fill || !given
                           ? storage.fill
                           : ToElement(*given, storage.dtype).value_or(storage.fill);
  for (size_t axis = 0; axis < dataset.dimensions.size(); ++axis) {
    Dims rest = array.shape();
    const int64_t length = dataset.dimensions[axis].unlimited_length;
    if (length <= rest[axis] || !dataset.extent.unlimited[axis]) continue;
    rest[axis] = length - rest[axis];
    TENFOLD_RETURN_IF_ERROR(CheckStoredShape(rest));
    const std::array parts = {array, FilledArray(array.dtype(), rest, fill)};
    TENFOLD_ASSIGN_OR_RETURN(array, Concatenate(parts, static_cast<int64_t>(axis), "shape"));
  }
  return array;
}

absl::StatusOr<Variable> NumberVariable(const std::shared_ptr<const File>& file,
                                        std::string_view name, const Dataset& dataset,
                                        std::optional<bool> decode) {
  const bool is_netcdf = IsNetcdf(dataset);
  const auto read_as = [&](DType dtype) -> absl::StatusOr<Array> {
    TENFOLD_ASSIGN_OR_RETURN(Array array, ArrayOf(file, dataset, dtype));
    return is_netcdf ? Lengthen(std::move(array), dataset) : array;
  };
  return MakeVariable({.dtype = dataset.storage.dtype,
                       .dims = NamesOf(dataset.dimensions),
                       .attrs = dataset.attrs,
                       .chunks = dataset.storage.chunk_shape,
                       .read_as = read_as,
                       .is_netcdf = is_netcdf && !dataset.lacks_default_fill,
                       .name = std::string(name)},
                      decode);
}

absl::StatusOr<Variable> TextVariable(const std::shared_ptr<const File>& file, Dataset dataset,
                                      std::optional<bool> decode) {
  Request request{.kind = Request::Kind::kTexts, .path = dataset.path};
  Dims written = dataset.extent.shape;
  int64_t width = dataset.storage.text_width;
  if (decode != false && width == 1 && !written.empty() && written.back() > 0 &&
      dataset.dimensions.back().is_text_length) {
    request.is_characters = true;
    width = written.back();
    written.pop_back();
    dataset.dimensions.pop_back();
  }
  Dims shape = written;  // As in Lengthen.
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!dataset.has_netcdf_marks || !dataset.extent.unlimited[axis]) continue;
    shape[axis] = std::max(shape[axis], dataset.dimensions[axis].unlimited_length);
  }
  TENFOLD_RETURN_IF_ERROR(CheckStoredShape(shape));
  const auto read = [file, request, written, shape]() -> absl::StatusOr<Texts> {
    TENFOLD_ASSIGN_OR_RETURN(Texts texts, file->Ask<Texts>(request));
    TENFOLD_RETURN_IF_ERROR(file->stored().object.bytes->CheckUnchanged());
    if (std::ssize(texts) != ElementCount(written)) return File::Garbled();
    Texts all(ElementCount(shape));
    int64_t bytes = 0;
    TENFOLD_RETURN_IF_ERROR(
        PlaceTexts(std::move(texts), written, Dims(shape.size()), all, shape, bytes));
    return all;
  };
  const LogicalType type =
      width == 0 ? LogicalType{LogicalType::Kind::kString} : FixedText{width}.type();
  return MakeTextVariable(
      {.dims = NamesOf(dataset.dimensions), .attrs = dataset.attrs, .logical_type = type}, shape,
      DescribeArray(dataset.path, file->stored().key), read);
}

class Hdf5 final : public Container {
 public:
  explicit Hdf5(StoredFile file) : file_(std::make_shared<File>(std::move(file))) {}

  [[nodiscard]] absl::StatusOr<Listing> List() const override {
    TENFOLD_ASSIGN_OR_RETURN(const Contents contents,
                             file_->Ask<Contents>({.kind = Request::Kind::kList}));
    ListingBuilder listing;
    for (const std::string& batch : contents.batches) {
      const auto entries = Unpack<std::vector<Entry>>(batch);
      if (!entries) return File::Garbled();
      for (const Entry& entry : *entries) {
        listing.Add(JoinKey(entry.group, entry.name),
                    std::vector<std::string>(entry.is_scale ? 1 : 0, entry.name), entry.attrs);
      }
    }
    return std::move(listing).Finish(contents.attrs);
  }

  [[nodiscard]] absl::StatusOr<Variable> Open(std::string_view name,
                                              std::optional<bool> decode) const override {
    if (name.starts_with('/')) name.remove_prefix(1);
    if (name.empty() || name.find('\0') != std::string_view::npos) return NoSuchArray(name);
    // In a remote file, finding chunks that may not be wanted could cost another round trip.
    absl::StatusOr<Dataset> dataset =
        file_->Ask<Dataset>({.kind = Request::Kind::kDescribe,
                             .path = std::string(name),
                             .with_few_chunks = !file_->stored().store->is_remote()});
    if (absl::IsNotFound(dataset.status())) return NoSuchArray(name);
    if (dataset.ok() && !IsConsistent(*dataset)) dataset = File::Garbled();
    TENFOLD_RETURN_IF_ERROR(About(Quoted(name), dataset.status()));
    return About(Quoted(name), dataset->storage.kind == Storage::Kind::kText
                                   ? TextVariable(file_, *std::move(dataset), decode)
                                   : NumberVariable(file_, name, *dataset, decode));
  }

 private:
  std::shared_ptr<const File> file_;
};

}  // namespace
}  // namespace hdf5

absl::StatusOr<SharedContainer> OpenHdf5(StoredFile file) {
  return std::make_shared<const hdf5::Hdf5>(std::move(file));
}

}  // namespace tenfold::format
