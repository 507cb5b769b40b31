// The formats that are one file.
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tenfold/core/format/hdf5.h"
#include "tenfold/core/format/netcdf3.h"
#include "tenfold/core/image/fits.h"
#include "tenfold/core/image/tiff.h"
#include "tenfold/core/io/npy.h"
#include "tenfold/core/io/tensor_file.h"
#include "tenfold/core/source/cached_storage.h"
#include "tenfold/core/source/dataset.h"
#include "tenfold/core/source/first_block.h"
#include "tenfold/core/source/kept_coordinates.h"
#include "tenfold/core/source/slabs.h"
#include "tenfold/core/store/local.h"
#include "tenfold/core/store/object_source.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::source {
namespace {

constexpr std::string_view kMemberSuffix = ".npy";
constexpr int64_t kMaxKeptVariableBytes = 128 << 10;

absl::StatusOr<format::SharedContainer> OpenContainer(FileFormat format, const Place& place,
                                                      const Store::Object& object) {
  const format::StoredFile file{place.store, place.key, object};
  if (format == FileFormat::kTiff) return image::OpenTiff(file);
  if (format == FileFormat::kFits) return image::OpenFits(file);
  return format == FileFormat::kHdf5 ? format::OpenHdf5(file) : format::OpenNetcdf3(file);
}

// What it takes to parse the list of tensors in a safetensors file or in an index. Their readers
// refuse one that is over their limit before they take anything.
absl::StatusOr<int64_t> ParsingBytes(FileFormat format, const ByteSource& file) {
  constexpr int64_t kBytesPerByte = 6;
  int64_t listed = 0;
  if (format == FileFormat::kSafetensors && file.size() >= 8) {
    TENFOLD_RETURN_IF_ERROR(file.CopyTo(0, std::as_writable_bytes(std::span(&listed, 1))));
    if (listed < 0 || listed > std::min<int64_t>(file.size(), 8 << 20)) return 0;
  } else if (format == FileFormat::kUnknown && file.size() <= 32 << 20) {
    listed = file.size();
  }
  return kBytesPerByte * listed;
}

absl::Status ReadContent(const Place& place, Store::Object object, const MemoryMeter& meter,
                         FileHeader& header) {
  const ByteSource& file = *object.bytes;
  TENFOLD_ASSIGN_OR_RETURN(const FileFormat format, DetectFormat(file));
  MemoryCharge parsing(meter);
  const auto charge_for_parsing = [&]() -> absl::Status {
    TENFOLD_ASSIGN_OR_RETURN(const int64_t bytes, ParsingBytes(format, file));
    return parsing.Add(bytes);
  };
  if (format == FileFormat::kNpy) {
    TENFOLD_ASSIGN_OR_RETURN(header.content, DescribeNpy(file));
  } else if (format == FileFormat::kSafetensors) {
    TENFOLD_RETURN_IF_ERROR(charge_for_parsing());
    TENFOLD_ASSIGN_OR_RETURN(header.content, DescribeSafetensors(file));
  } else if (format == FileFormat::kZip) {
    TENFOLD_ASSIGN_OR_RETURN(ZipDirectory members, ReadZipDirectory(file));
    std::erase_if(members, [](const auto& entry) { return !entry.first.ends_with(kMemberSuffix); });
    if (members.empty()) {
      return absl::InvalidArgumentError(
          "it is a zip archive without .npy files, such as a PyTorch checkpoint; save the tensors "
          "as .npz or .safetensors");
    }
    header.content = std::move(members);
  } else if (format == FileFormat::kHdf5 || format == FileFormat::kNetcdf3 ||
             format == FileFormat::kTiff || format == FileFormat::kFits) {
    if (object.version_tells && !place.store->is_remote()) {
      object.bytes = ObjectSource(place.store, place.key, object.info);
    }
    TENFOLD_ASSIGN_OR_RETURN(header.content, OpenContainer(format, place, object));
  } else if (format == FileFormat::kUnknown && absl::EndsWithIgnoreCase(place.key, ".json")) {
    TENFOLD_RETURN_IF_ERROR(charge_for_parsing());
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
  if (const auto* tensors = std::get_if<SafetensorsHeader>(&header.content)) {
    weight += std::ssize(tensors->metadata_json);
    for (const auto& entry : tensors->tensors) weight += std::ssize(entry.first) + 200;
  } else if (const auto* members = std::get_if<ZipDirectory>(&header.content)) {
    for (const auto& entry : *members) weight += std::ssize(entry.first) + 200;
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
    format::Listing listing;
    if (const auto* header = If<SafetensorsHeader>()) {
      for (const auto& entry : header->tensors) listing.entries.push_back({entry.first});
      listing.attrs_json = header->metadata_json;
    } else if (const auto* members = If<ZipDirectory>()) {
      for (const auto& [name, entry] : *members) {
        listing.entries.push_back({name.substr(0, name.size() - kMemberSuffix.size())});
      }
      std::ranges::sort(listing.entries, {}, &format::Listing::Entry::name);
    } else {
      listing.entries.emplace_back();
    }
    return listing;
  }

  [[nodiscard]] absl::StatusOr<Found> Open(const std::string& name,
                                           std::optional<bool> decode) const override {
    Found found{.version = header_->version, .origin = origin_};
    if (const auto* container = If<format::SharedContainer>()) {
      TENFOLD_ASSIGN_OR_RETURN(found.variable, OpenVariable(**container, name, decode));
    } else {
      TENFOLD_ASSIGN_OR_RETURN(found.variable, OpenTensor(name));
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
    TENFOLD_ASSIGN_OR_RETURN(const FileFormat format, DetectFormat(*object_.bytes));
    TENFOLD_ASSIGN_OR_RETURN(const auto mapped, OpenContainer(format, place_, object_));
    return mapped->Open(name, decode);
  }

  [[nodiscard]] absl::StatusOr<format::Variable> OpenTensor(const std::string& name) const {
    if (const auto* stored = If<StoredTensor>()) {
      return name.empty() ? VariableAt(*stored, object_.bytes, 0) : UnusedName(name);
    }
    if (const auto* header = If<SafetensorsHeader>()) {
      const auto tensor = header->tensors.find(name);
      if (tensor == header->tensors.end()) return absl::NotFoundError("it has no such tensor");
      TENFOLD_RETURN_IF_ERROR(tensor->second.status());
      return VariableAt(*tensor->second, object_.bytes, 0);
    }
    const auto& members = std::get<ZipDirectory>(header_->content);
    const auto member = members.find(name + std::string(kMemberSuffix));
    if (member == members.end()) return absl::NotFoundError("it has no such tensor");
    const ZipEntry& entry = member->second;
    TENFOLD_ASSIGN_OR_RETURN(const int64_t start, ZipDataOffset(*object_.bytes, entry));
    const SharedBytes bytes = ZipMember(object_.bytes, entry, start);
    TENFOLD_ASSIGN_OR_RETURN(const StoredTensor stored, DescribeNpy(*bytes));
    if (entry.is_stored() || stored.text) return VariableAt(stored, bytes, start);
    format::Variable variable{.logical_type = stored.logical_type};
    const int64_t scratch_bytes = std::min(kZipScratchBytes, 2 * entry.size + (64 << 10));
    TENFOLD_ASSIGN_OR_RETURN(variable.array, SlabsOf(stored, {bytes, {}, scratch_bytes}));
    return variable;
  }

  // `bytes` are those of the object from `start` on.
  [[nodiscard]] absl::StatusOr<format::Variable> VariableAt(const StoredTensor& stored,
                                                            const SharedBytes& bytes,
                                                            int64_t start) const {
    format::Variable variable{.logical_type = stored.logical_type};
    if (stored.float8) variable.stored_dtype = Float8Name(*stored.float8);
    if (stored.text) {
      TENFOLD_ASSIGN_OR_RETURN(std::tie(variable.array, variable.logical_type),
                               TextViewOf(bytes, stored));
    } else {
      TENFOLD_ASSIGN_OR_RETURN(variable.array, ArrayAt(stored, bytes, start));
    }
    return variable;
  }

  [[nodiscard]] absl::StatusOr<Array> ArrayAt(const StoredTensor& stored, const SharedBytes& bytes,
                                              int64_t start) const {
    if (!place_.store->is_remote()) {
      TENFOLD_ASSIGN_OR_RETURN(TensorView tensor, ViewOf(bytes, stored));
      return Array(std::move(tensor));
    }
    const auto fetch = [store = place_.store, key = place_.key, version = object_.info.version,
                        start](std::span<const ByteRange> ranges) {
      std::vector<ObjectRead> reads;
      for (const ByteRange& range : ranges) {
        reads.push_back({key, ByteRange::Exact(start + range.offset, range.length), version});
      }
      return store->Start(reads);
    };
    return SlabsOf(stored, {bytes, fetch});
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

}  // namespace

absl::StatusOr<SharedDataset> OpenFileDataset(const Place& place, HeaderCache& cache,
                                              const MemoryMeter& meter) {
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
    Place directory = place;
    directory.key.resize(place.key.rfind('/') + 1);
    return CheckpointDataset(directory, {header, index}, cache, meter);
  }
  HeaderCache* variables = object.version_tells ? &cache : nullptr;
  return std::make_shared<FileDataset>(place, std::move(object), std::move(header), variables);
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
