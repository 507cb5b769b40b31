// The formats that are a directory: Zarr, and checkpoints in shards.
#include <array>

#include "tenfold/core/format/zarr.h"
#include "tenfold/core/source/cached_storage.h"
#include "tenfold/core/source/checkpoint.h"
#include "tenfold/core/source/dataset.h"
#include "tenfold/core/source/kept_coordinates.h"
#include "tenfold/core/store/local.h"

namespace tenfold::source {
namespace {

class ZarrDataset final : public Dataset {
 public:
  // The last two are as in OpenZarr.
  ZarrDataset(Place place, std::optional<std::string> wanted, format::ZarrVersion likely)
      : place_(std::move(place)),
        likely_(likely),
        container_(format::OpenZarr(place_.store, place_.key, std::move(wanted), likely)) {}

  // Waits for the wanted array's metadata. The versions of its coordinates come meanwhile.
  [[nodiscard]] absl::Status FindWanted(const SourceSpec& spec) const {
    if (spec.expects_coordinates || !spec.concat.empty()) {
      TENFOLD_RETURN_IF_ERROR(coordinates_.Check(spec.name));
    }
    return container_->FindWanted();
  }

  [[nodiscard]] absl::StatusOr<format::Listing> List() const override { return container_->List(); }

  [[nodiscard]] absl::StatusOr<Found> Open(const std::string& name,
                                           std::optional<bool> decode) const override {
    Found found;
    TENFOLD_ASSIGN_OR_RETURN(found.variable, container_->Open(name, decode));
    format::Variable& variable = found.variable;
    found.version.AddStamp(place_, variable.version);
    // With no chunk's version to go by, the metadata's at least tells a store from its successor.
    const bool is_trusted = place_.is_immutable();
    if (is_trusted) variable.ledger->Trust();
    const cache::Digest content =
        cache::DigestOf(name, variable.encoding, is_trusted ? variable.version : "");
    // Text is read past the ledger.
    if (!variable.logical_type.is_text()) {
      variable.array =
          WithCache(variable.array, place_, content, is_trusted ? nullptr : variable.ledger);
    }
    const auto& objects = variable.objects;
    found.origin = std::make_shared<Origin>(
        Origin{place_.root, place_.store->is_remote(), std::nullopt, objects,
               LocalPath(*place_.store, objects != nullptr ? objects->directory : place_.key)});
    return found;
  }

  [[nodiscard]] absl::StatusOr<SharedCoordinate> CachedCoordinate(
      const std::string& user, const std::string& name, MemoryCharge& charge,
      CoordinateReader read) const override {
    return coordinates_.Get(user, name, charge, [&](const SharedStore& store) {
      if (store == place_.store) return read(*this);
      Place place = place_;
      place.store = store;
      return read(ZarrDataset(std::move(place), std::nullopt, likely_));
    });
  }

  [[nodiscard]] bool version_covers_coordinates() const override { return false; }

 private:
  Place place_;
  format::ZarrVersion likely_;
  std::shared_ptr<const format::ZarrContainer> container_;
  mutable KeptCoordinates coordinates_{place_};
};

// What the remote places that were Zarr stores last were. It only chooses what is asked for first.
LruCache<format::ZarrVersion>& KnownZarrStores() {
  return ProcessCache<format::ZarrVersion, 1 << 20>();
}

std::string ZarrStoreId(const Place& place) {
  return place.root + "\n" + place.login + "\n" + place.key;
}

void RememberZarrStore(const Place& place, format::ZarrVersion version) {
  if (!place.store->is_remote()) return;
  KnownZarrStores().Put(ZarrStoreId(place), std::make_shared<format::ZarrVersion>(version), 0);
}

// It asks only for the wanted array's own metadata. Null unless that is still there.
absl::StatusOr<SharedDataset> OpenKnownZarrStore(const Place& place, const SourceSpec& spec) {
  const auto version = KnownZarrStores().Find(ZarrStoreId(place));
  if (version == nullptr || *version == format::ZarrVersion::kUnknown) return nullptr;
  auto zarr = std::make_shared<const ZarrDataset>(place, spec.name, *version);
  absl::Status found = zarr->FindWanted(spec);
  if (found.ok()) return zarr;
  // Another search would only wait as long again.
  if (absl::IsUnavailable(found)) return found;
  RememberZarrStore(place, format::ZarrVersion::kUnknown);
  return nullptr;
}

// Null if it is of no known format.
absl::StatusOr<SharedDataset> OpenDirectory(const Place& place, const std::string& wanted,
                                            HeaderCache& cache, const MemoryMeter& meter) {
  // These are found without a listing, which a web server has not and a bucket may refuse.
  constexpr std::array kMarks = {"zarr.json", ".zarray", ".zgroup", "model.safetensors.index.json"};
  std::vector<ObjectRead> reads;
  reads.reserve(kMarks.size());
  for (const char* mark : kMarks) reads.push_back({JoinKey(place.key, mark), ByteRange::First(0)});
  const std::vector<PendingRead> pending = place.store->Start(reads);
  // Made before it is known to be one, so that the array's metadata arrives along with the marks.
  SharedDataset zarr = std::make_shared<ZarrDataset>(place, wanted, format::ZarrVersion::kUnknown);
  absl::Status failure;
  for (size_t index = 0; index < kMarks.size(); ++index) {
    const absl::Status status = pending[index]().status();
    if (status.ok() && index + 1 < kMarks.size()) {
      RememberZarrStore(place,
                        index == 0 ? format::ZarrVersion::kThree : format::ZarrVersion::kTwo);
      return zarr;
    }
    if (status.ok()) return OpenFileDataset(place.Child(kMarks[index]), cache, meter);
    if (!absl::IsNotFound(status)) failure.Update(status);
  }
  TENFOLD_RETURN_IF_ERROR(failure);
  return OpenCheckpointFolder(place, cache, meter);
}

}  // namespace

absl::StatusOr<SharedDataset> OpenDataset(const Place& place, const SourceSpec& spec,
                                          HeaderCache& cache, const MemoryMeter& meter) {
  const bool is_remote = place.store->is_remote();
  if (is_remote) {
    absl::StatusOr<SharedDataset> known = OpenKnownZarrStore(place, spec);
    if (!known.ok() || *known != nullptr) return known;
  }
  absl::StatusOr<SharedDataset> file = absl::NotFoundError("there is no such object");
  if (!is_remote || !(place.key.empty() || place.key.ends_with(".zarr"))) {
    file = OpenFileDataset(place, cache, meter);
  }
  // For a directory, a server may give a refusal or a page.
  const absl::Status& error = file.status();
  const bool may_be_directory =
      absl::IsNotFound(error) ||
      (is_remote && (absl::IsPermissionDenied(error) || absl::IsInvalidArgument(error)));
  if (!may_be_directory) return file;
  absl::StatusOr<SharedDataset> directory = OpenDirectory(place, spec.name, cache, meter);
  if (directory.ok() && *directory != nullptr) return directory;
  if (!absl::IsNotFound(error)) return file;
  if (!directory.ok()) return directory;
  if (is_remote || !absl::IsInvalidArgument(place.store->Read({place.key}).status())) return file;
  return absl::InvalidArgumentError(
      "it is a directory that is neither a Zarr store nor a checkpoint; give a regular file");
}

}  // namespace tenfold::source
