// The formats that are one file.
#include <algorithm>
#include <array>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tenfold/core/format/hdf5.h"
#include "tenfold/core/format/netcdf3.h"
#include "tenfold/core/image/fits.h"
#include "tenfold/core/image/tiff.h"
#include "tenfold/core/io/npy.h"
#include "tenfold/core/io/tensor_file.h"
#include "tenfold/core/source/cached_storage.h"
#include "tenfold/core/source/checkpoint.h"
#include "tenfold/core/source/dataset.h"
#include "tenfold/core/source/first_block.h"
#include "tenfold/core/source/kept_coordinates.h"
#include "tenfold/core/store/local.h"
#include "tenfold/core/store/object_source.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::source {
namespace {

constexpr int64_t kMaxKeptVariableBytes = 128 << 10;

// A format of named arrays has one of the two functions. A container keeps a way to read its file,
// and an archive is only a header.
struct RegisteredFormat {
  FileFormat format;
  absl::StatusOr<format::SharedContainer> (*open_container)(format::StoredFile,
                                                            const image::TakeMemory&) = nullptr;
  absl::StatusOr<SharedArchive> (*parse_archive)(const format::StoredFile&,
                                                 MemoryCharge&) = nullptr;
};

// For a format that limits the memory of its parsing in another way.
template <auto kOpen>
absl::StatusOr<format::SharedContainer> Uncharged(format::StoredFile file,
                                                  const image::TakeMemory& /*take*/) {
  return kOpen(std::move(file));
}

constexpr auto kFormatRegistry = std::to_array<RegisteredFormat>({
    {FileFormat::kHdf5, Uncharged<format::OpenHdf5>},
    {FileFormat::kNetcdf3, Uncharged<format::OpenNetcdf3>},
    {FileFormat::kTiff, image::OpenTiff},
    {FileFormat::kFits, image::OpenFits},
    {FileFormat::kGzip, nullptr, ParseGzippedFits},
    {FileFormat::kSafetensors, nullptr, ParseSafetensorsArchive},
    {FileFormat::kGguf, nullptr, ParseGgufArchive},
    {FileFormat::kZip, nullptr, ParseZipArchive},
});

// Without functions if the format is not there.
RegisteredFormat Registered(FileFormat format) {
  const auto* found = std::ranges::find(kFormatRegistry, format, &RegisteredFormat::format);
  return found != kFormatRegistry.end() ? *found : RegisteredFormat{format};
}

absl::StatusOr<format::SharedContainer> OpenContainer(FileFormat format, const Place& place,
                                                      const Store::Object& object,
                                                      const image::TakeMemory& take = {}) {
  const auto open = Registered(format).open_container;
  if (open == nullptr) return ChangedWhileRead();
  return open({place.store, place.key, object}, take);
}

absl::Status ReadContent(const Place& place, Store::Object object, const MemoryMeter& meter,
                         FileHeader& header) {
  const ByteSource& file = *object.bytes;
  TENFOLD_ASSIGN_OR_RETURN(const FileFormat format, DetectFormat(file));
  const RegisteredFormat registered = Registered(format);
  MemoryCharge parsing(meter);
  if (registered.parse_archive != nullptr) {
    TENFOLD_ASSIGN_OR_RETURN(header.content,
                             registered.parse_archive({place.store, place.key, object}, parsing));
  } else if (registered.open_container != nullptr) {
    if (object.version_tells && !place.store->is_remote()) {
      object.bytes = ObjectSource(place.store, place.key, object.info);
    }
    const auto take = [&](int64_t bytes) { return parsing.Add(bytes); };
    TENFOLD_ASSIGN_OR_RETURN(header.content, OpenContainer(format, place, object, take));
  } else if (format == FileFormat::kNpy) {
    TENFOLD_ASSIGN_OR_RETURN(header.content, DescribeNpy(file));
  } else if (format == FileFormat::kUnknown && absl::EndsWithIgnoreCase(place.key, ".json")) {
    // One that is over the limit is refused before it takes anything.
    if (file.size() <= kMaxCheckpointIndexBytes) {
      TENFOLD_RETURN_IF_ERROR(parsing.Add(kParsingBytesPerJsonByte * file.size()));
    }
    TENFOLD_ASSIGN_OR_RETURN(header.content, ReadCheckpointIndex(file));
  } else {
    return UnreadFormat(format, file);
  }
  return absl::OkStatus();
}

// It comes to hold the places of its chunks, and a small one in one piece may hold its elements.
int64_t WeightOf(const format::Variable& variable) {
  const Dims& shape = variable.array.shape();
  int64_t held = variable.chunks.empty() ? SizeOf(variable.array.dtype()) : 64;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    held = SaturatingMultiply(
        held, variable.chunks.empty() ? shape[axis] : shape[axis] / variable.chunks[axis] + 1);
  }
  if (variable.chunks.empty()) held = std::min<int64_t>(held, 64 << 10);
  return SaturatingAdd(held, (2 << 10) + std::ssize(variable.attrs_json));
}

int64_t WeightOf(const FileHeader& header) {
  int64_t weight = sizeof(header);
  if (const auto* archive = std::get_if<SharedArchive>(&header.content)) {
    weight += (*archive)->held_bytes();
  } else if (const auto* index = std::get_if<CheckpointIndex>(&header.content)) {
    for (const auto& [name, shard] : *index) weight += std::ssize(name) + std::ssize(shard) + 112;
  } else if (const auto* container = std::get_if<format::SharedContainer>(&header.content)) {
    weight += (8 << 10) + (*container)->held_bytes();
  } else if (const auto* variable =
                 std::get_if<absl::StatusOr<format::Variable>>(&header.content)) {
    if (variable->ok()) weight = SaturatingAdd(weight, WeightOf(**variable));
  }
  return weight;
}

std::string CacheKeyOf(const Place& place) {
  return absl::StrCat(place.root, "\n", place.login, "\n", place.key);
}

class FileDataset final : public Dataset {
 public:
  FileDataset(Place place, Store::Object object, std::shared_ptr<const FileHeader> header,
              HeaderCache* cache)
      : place_(std::move(place)),
        object_(std::move(object)),
        header_(std::move(header)),
        cache_(cache) {}

  [[nodiscard]] absl::StatusOr<format::Listing> List() const override {
    if (const auto* container = If<format::SharedContainer>()) return (*container)->List();
    if (const auto* archive = If<SharedArchive>()) return (*archive)->List(file());
    return format::Listing{.entries = {{}}};
  }

  [[nodiscard]] absl::StatusOr<Found> Open(const std::string& name,
                                           std::optional<bool> decode) const override {
    Found found{.version = header_->version, .origin = origin_};
    if (const auto* container = If<format::SharedContainer>()) {
      TENFOLD_ASSIGN_OR_RETURN(found.variable, OpenVariable(**container, name, decode));
    } else {
      TENFOLD_ASSIGN_OR_RETURN(found.variable, OpenTensor(name, decode));
    }
    if (IsCacheable()) {
      found.variable.array = WithCache(found.variable.array, place_, ContentOf(name, decode));
    }
    return found;
  }

  [[nodiscard]] absl::StatusOr<SharedCoordinate> CachedCoordinate(
      const std::string& user, const std::string& name, MemoryCharge& charge,
      CoordinateReader read) const override {
    if (!IsCacheable()) return read(*this);
    return coordinates_.Get(user, name, charge, [&](const SharedStore&) { return read(*this); });
  }

  // A remote read names its version.
  [[nodiscard]] absl::Status CheckNotReplaced() const override {
    if (place_.store->is_remote()) return absl::OkStatus();
    const absl::StatusOr<ObjectInfo> now = place_.store->Stat(place_.key);
    if (!now.ok() && !absl::IsNotFound(now.status())) return now.status();
    return now.ok() && now->version == object_.info.version ? absl::OkStatus() : ChangedWhileRead();
  }

  [[nodiscard]] bool may_be_shared() const override { return object_.version_tells; }
  [[nodiscard]] int64_t held_bytes() const override { return header_->weight + (2 << 10); }

 private:
  template <typename Content>
  [[nodiscard]] const Content* If() const {
    return std::get_if<Content>(&header_->content);
  }

  [[nodiscard]] bool IsCacheable() const { return object_.version_tells || place_.is_immutable(); }

  // A caller may read one raw file in many ways.
  [[nodiscard]] cache::Digest ContentOf(const std::string& name, std::optional<bool> decode) const {
    cache::Hasher hasher;
    hasher.Add(object_.info.version, name, decode, header_->content.index());
    if (const auto* stored = If<StoredTensor>()) {
      const auto& [dtype, shape, byte_offset, big_endian] = stored->raw;
      hasher.Add(dtype, shape, byte_offset, big_endian, stored->fortran_order, stored->float8);
    }
    return hasher.Finish();
  }

  // Describing a variable of an HDF5 file costs more than reading a small one.
  [[nodiscard]] absl::StatusOr<format::Variable> CachedVariable(const format::Container& container,
                                                                const std::string& name,
                                                                std::optional<bool> decode) const {
    using Variable = absl::StatusOr<format::Variable>;
    if (cache_ == nullptr) return container.Open(name, decode);
    // No path holds a NUL.
    const std::string id = CacheKeyOf(place_) + '\0' + (!decode ? '-' : *decode ? 'y' : 'n') + name;
    const std::shared_ptr<const FileHeader> kept = cache_->Find(id);
    const Variable* known = kept != nullptr ? std::get_if<Variable>(&kept->content) : nullptr;
    if (known != nullptr && kept->object_version == object_.info.version) return *known;
    Variable variable = container.Open(name, decode);
    if (!variable.ok() && !absl::IsNotFound(variable.status())) return variable;
    const auto fresh = std::make_shared<FileHeader>();
    fresh->object_version = object_.info.version;
    fresh->content.emplace<Variable>(variable);
    if (const int64_t weight = WeightOf(*fresh); weight <= kMaxKeptVariableBytes)
      cache_->Put(id, fresh, weight);
    return variable;
  }

  [[nodiscard]] absl::StatusOr<format::Variable> OpenVariable(const format::Container& cached,
                                                              const std::string& name,
                                                              std::optional<bool> decode) const {
    TENFOLD_ASSIGN_OR_RETURN(format::Variable variable, CachedVariable(cached, name, decode));
    if (place_.store->is_remote() || !object_.version_tells || !variable.chunks.empty() ||
        ElementCount(variable.array.shape()) < 1 << 18) {
      return variable;
    }
    // A large array in one piece gains more by being mapped than by its cached header.
    if (const auto reopened = cached.Reopened(object_)) return reopened->Open(name, decode);
    TENFOLD_ASSIGN_OR_RETURN(const FileFormat format, DetectFormat(*object_.bytes));
    TENFOLD_ASSIGN_OR_RETURN(const auto mapped, OpenContainer(format, place_, object_));
    return mapped->Open(name, decode);
  }

  [[nodiscard]] format::StoredFile file() const { return {place_.store, place_.key, object_}; }

  [[nodiscard]] absl::StatusOr<format::Variable> OpenTensor(const std::string& name,
                                                            std::optional<bool> decode) const {
    if (const auto* archive = If<SharedArchive>()) return (*archive)->Open(file(), name, decode);
    if (!name.empty()) return UnusedName(name);
    return VariableAt(file(), std::get<StoredTensor>(header_->content), object_.bytes, 0);
  }

  Place place_;
  Store::Object object_;
  std::shared_ptr<const Origin> origin_ =
      std::make_shared<Origin>(Origin{place_.root, place_.store->is_remote(), object_.info, nullptr,
                                      LocalPath(*place_.store, place_.key)});
  std::shared_ptr<const FileHeader> header_;
  HeaderCache* cache_;  // Null unless every change shows in the object's version.
  mutable KeptCoordinates coordinates_{place_, object_.info.version};
};

absl::StatusOr<SharedDataset> OpenFileOrShard(const Place& place, HeaderCache& cache,
                                              const MemoryMeter& meter, bool is_shard) {
  TENFOLD_ASSIGN_OR_RETURN(Store::Object object, OpenObjectAt(place));
  const std::string id = CacheKeyOf(place);
  std::shared_ptr<const FileHeader> header = object.version_tells ? cache.Find(id) : nullptr;
  if (header == nullptr || header->object_version != object.info.version) {
    FileHeader fresh{.object_version = object.info.version};
    TENFOLD_RETURN_IF_ERROR(ReadContent(place, object, meter, fresh));
    TENFOLD_ASSIGN_OR_RETURN(fresh.version, Version::OfFile(place, object));
    fresh.weight = WeightOf(fresh);
    header = std::make_shared<const FileHeader>(std::move(fresh));
    if (object.version_tells) cache.Put(id, header, header->weight);
  }
  if (const auto* index = std::get_if<CheckpointIndex>(&header->content)) {
    if (is_shard) return absl::InvalidArgumentError("it is another index");
    Place directory = place;
    directory.key.resize(place.key.rfind('/') + 1);
    return IndexedCheckpoint(directory, {header, index}, cache, meter);
  }
  HeaderCache* variables = object.version_tells ? &cache : nullptr;
  const auto* archive = std::get_if<SharedArchive>(&header->content);
  const int64_t files = archive != nullptr && !is_shard ? (*archive)->split_count() : 1;
  SharedDataset dataset =
      std::make_shared<FileDataset>(place, std::move(object), std::move(header), variables);
  return files > 1 ? OpenSplitCheckpoint(place, std::move(dataset), files, cache, meter) : dataset;
}

}  // namespace

absl::StatusOr<SharedDataset> OpenFileDataset(const Place& place, HeaderCache& cache,
                                              const MemoryMeter& meter) {
  return OpenFileOrShard(place, cache, meter, /*is_shard=*/false);
}

absl::StatusOr<SharedDataset> OpenShardDataset(const Place& place, HeaderCache& cache,
                                               const MemoryMeter& meter) {
  return OpenFileOrShard(place, cache, meter, /*is_shard=*/true);
}

absl::StatusOr<SharedDataset> OpenRawDataset(const Place& place, const RawFormat& raw) {
  TENFOLD_ASSIGN_OR_RETURN(Store::Object object, OpenObjectAt(place));
  TENFOLD_RETURN_IF_ERROR(CheckRawStart(*object.bytes, raw));
  TENFOLD_RETURN_IF_ERROR(ParseRaw(object.bytes, raw).status());
  TENFOLD_ASSIGN_OR_RETURN(const Version version, Version::OfFile(place, object));
  return std::make_shared<FileDataset>(
      place, std::move(object),
      std::make_shared<FileHeader>(FileHeader{.version = version, .content = StoredTensor{raw}}),
      nullptr);
}

}  // namespace tenfold::source
