#include "tenfold/core/format/zarr.h"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "tenfold/core/format/cf.h"
#include "tenfold/core/format/zarr_chunks.h"
#include "tenfold/core/format/zarr_text.h"
#include "tenfold/core/format/zarr_types.h"

namespace tenfold::format {
namespace {

constexpr int64_t kMaxZarrMetadataBytes = int64_t{16} << 20;
constexpr size_t kMaxZarrNodes = 100'000;
constexpr size_t kZarrNodesAtOnce = 16;

// A directory with metadata.
struct ZarrNode {
  bool is_version3 = false;
  bool is_array = false;
  bool is_from_netcdf = false;
  Json metadata;
  Json attrs;
  std::vector<Anchor> objects;  // Those that hold the two.
};

// Asks at once for each object that is likely to describe a directory, and for the others if need
// be. A zarr.json overrules the rest, so it is always asked for.
class NodeReader {
 public:
  NodeReader(const Store& store, std::string directory, ZarrVersion likely)
      : store_(store), directory_(std::move(directory)) {
    for (size_t which = 0; which < kNames.size(); ++which) {
      if (likely == ZarrVersion::kThree && which != 0) continue;
      if (likely != ZarrVersion::kTwo || which != kGroup) Start(which);
    }
  }

  absl::StatusOr<ZarrNode> Wait() {
    ZarrNode node;
    absl::Status absent = absl::NotFoundError("there is no zarr.json, .zarray or .zgroup");
    for (size_t which = 0; which < kAttrs; ++which) {
      node.objects.clear();
      absl::StatusOr<Json> metadata = Take(which, node);
      // A bucket that may not be listed refuses where it has no object.
      if (absl::IsPermissionDenied(metadata.status())) absent = metadata.status();
      if (absl::IsPermissionDenied(metadata.status()) || absl::IsNotFound(metadata.status())) {
        continue;
      }
      TENFOLD_ASSIGN_OR_RETURN(node.metadata, std::move(metadata));
      node.is_version3 = which == 0;
      node.is_from_netcdf = starts_as_netcdf_;
      node.is_array = which == 1 || (which == 0 && Member(node.metadata, "node_type") == "array");
      absl::StatusOr<Json> attrs =
          node.is_version3 ? Member(node.metadata, "attributes") : Take(kAttrs, node);
      if (!attrs.ok() && !absl::IsNotFound(attrs.status())) return attrs.status();
      node.attrs = attrs.ok() && attrs->is_object() ? *std::move(attrs) : Json::object();
      return node;
    }
    return absent;
  }

 private:
  static constexpr std::array kNames = {"zarr.json", ".zarray", ".zgroup", ".zattrs"};
  static constexpr size_t kGroup = 2;
  static constexpr size_t kAttrs = 3;

  void Start(size_t which) {
    const ObjectRead read{JoinKey(directory_, kNames[which]),
                          ByteRange::Whole(kMaxZarrMetadataBytes)};
    pending_[which] = std::move(store_.Start({&read, 1}).front());
  }

  absl::StatusOr<Json> Take(size_t which, ZarrNode& node) {
    if (!pending_[which]) {
      for (size_t later = which; later < kNames.size(); ++later) {
        if (!pending_[later]) Start(later);
      }
    }
    node.objects.push_back({JoinKey(directory_, kNames[which])});
    TENFOLD_ASSIGN_OR_RETURN(const Blob blob, About(kNames[which], pending_[which]()));
    node.objects.back().object = blob.object;
    node.objects.back().checksum = ChecksumOf(blob.bytes);
    // Outside its NCZarr mode, netCDF-C marks an array only by how it lays out the .zarray.
    starts_as_netcdf_ = blob.text().starts_with(R"({"zarr_format": 2, "shape": )");
    return About(kNames[which], ParseJson(blob.text()));
  }

  const Store& store_;
  std::string directory_;
  std::array<PendingRead, kNames.size()> pending_;
  bool starts_as_netcdf_ = false;  // Of what was last taken.
};

std::vector<std::string> DimensionNames(const ZarrNode& node) {
  const Json& given = Member(node.metadata, "dimension_names");
  const Json& names = given.is_null() ? Member(node.attrs, "_ARRAY_DIMENSIONS") : given;
  std::vector<std::string> dims;
  if (!names.is_array() || names.size() != Member(node.metadata, "shape").size()) return dims;
  for (const Json& name : names) dims.push_back(TextOf(name));
  return dims;
}

// OME-Zarr names the axes of an image's levels in the attributes of the group that holds them.
// Nothing unless it lists the array at `path`.
std::vector<std::string> OmeAxisNames(const Json& group_attrs, std::string_view path, size_t rank) {
  const Json& ome = Member(group_attrs, "ome");
  for (const Json& image : Member(ome.is_null() ? group_attrs : ome, "multiscales")) {
    const auto is_it = [&](const Json& level) { return TextOf(Member(level, "path")) == path; };
    const Json& levels = Member(image, "datasets");
    const Json& axes = Member(image, "axes");
    if (axes.size() != rank || std::none_of(levels.begin(), levels.end(), is_it)) continue;
    std::vector<std::string> names;
    for (const Json& axis : axes) names.push_back(ExtensionName(axis));
    return names;
  }
  return {};
}

// xarray writes a float's _FillValue, or each part of a complex one, as base64 of a float64.
void DecodeBase64Fill(Json& attrs) {
  const auto fill = attrs.find("_FillValue");
  if (fill == attrs.end()) return;
  for (Json& part : *fill) {
    std::string bytes;
    double number = 0;
    if (TextOf(part).ends_with('=') && absl::Base64Unescape(TextOf(part), &bytes) &&
        bytes.size() == sizeof(number)) {
      std::memcpy(&number, bytes.data(), sizeof(number));
      part = number;
    }
  }
}

class Zarr final : public ZarrContainer {
 public:
  Zarr(SharedStore store, std::string root, std::optional<std::string> wanted, ZarrVersion likely)
      : store_(std::move(store)), root_(std::move(root)), likely_(likely) {
    if (!wanted || !store_->is_remote() || !CheckStaysInside(*wanted).ok()) return;
    wanted_ = std::move(wanted);
    wanted_reader_ = std::make_unique<NodeReader>(ReaderAt(*wanted_));
  }

  [[nodiscard]] absl::Status FindWanted() const override {
    return NodeAt(wanted_.value_or("")).status();
  }

  [[nodiscard]] absl::StatusOr<Listing> List() const override {
    TENFOLD_ASSIGN_OR_RETURN(const ZarrNode root, NodeAt(""));
    ListingBuilder listing;
    if (root.is_array) {
      listing.Add("", {}, {});
      return std::move(listing).Finish(Json::object());
    }
    if (root.is_version3) TENFOLD_RETURN_IF_ERROR(CheckZarr3Group(root.metadata));
    std::vector<std::string> paths;
    const absl::Status listed = AddChildren("", paths);
    if (absl::IsUnimplemented(listed) || absl::IsPermissionDenied(listed)) {
      if (!AddConsolidated(root, paths).ok()) {
        return About("the store has no consolidated metadata and cannot be listed; name an array",
                     listed);
      }
    } else {
      TENFOLD_RETURN_IF_ERROR(listed);
    }
    for (size_t next = 0; next < paths.size();) {
      if (paths.size() > kMaxZarrNodes) {
        return Unsupported(absl::StrCat("listing more than ", kMaxZarrNodes, " arrays and groups"));
      }
      std::vector<NodeReader> readers;
      for (size_t at = next; at < std::min(paths.size(), next + kZarrNodesAtOnce); ++at) {
        readers.push_back(ReaderAt(paths[at]));
      }
      for (NodeReader& reader : readers) {
        const std::string path = paths[next++];
        const absl::StatusOr<ZarrNode> node = reader.Wait();
        if (absl::IsDataLoss(node.status()) || absl::IsPermissionDenied(node.status()) ||
            absl::IsUnimplemented(node.status())) {
          listing.Add(path, {}, {});  // Open says what is wrong with it.
        } else if (!node.ok()) {
          if (!absl::IsNotFound(node.status())) return About(Quoted(path), node.status());
        } else if (node->is_array) {
          listing.Add(path, DimensionNames(*node), node->attrs);
        } else if (listed.ok()) {
          TENFOLD_RETURN_IF_ERROR(AddChildren(path, paths));
        }
      }
    }
    return std::move(listing).Finish(root.attrs);
  }

  [[nodiscard]] absl::StatusOr<Variable> Open(std::string_view name,
                                              std::optional<bool> decode) const override {
    if (name.starts_with('/')) name.remove_prefix(1);
    if (!name.empty()) TENFOLD_RETURN_IF_ERROR(CheckStaysInside(name));
    absl::StatusOr<ZarrNode> node = NodeAt(name);
    if (node.ok() ? !node->is_array : absl::IsNotFound(node.status())) return NoSuchArray(name);
    absl::StatusOr<Variable> variable = node.ok() ? OpenNode(name, *node, decode) : node.status();
    return name.empty() ? variable : About(Quoted(name), std::move(variable));
  }

 private:
  [[nodiscard]] std::string Directory(std::string_view path) const {
    return path.empty() ? root_ : JoinKey(root_, path);
  }

  // The root is as likely to be a group as an array.
  [[nodiscard]] NodeReader ReaderAt(std::string_view path) const {
    const bool needs_all = path.empty() && likely_ == ZarrVersion::kTwo;
    return {*store_, Directory(path), needs_all ? ZarrVersion::kUnknown : likely_};
  }

  [[nodiscard]] absl::StatusOr<ZarrNode> NodeAt(std::string_view path) const {
    if (wanted_ != path) return ReaderAt(path).Wait();
    std::call_once(waited_, [&] { wanted_node_ = std::exchange(wanted_reader_, nullptr)->Wait(); });
    return wanted_node_;
  }

  absl::Status AddChildren(const std::string& group, std::vector<std::string>& paths) const {
    TENFOLD_ASSIGN_OR_RETURN(const auto entries, store_->List(Directory(group)));
    for (const StoreEntry& entry : entries) {
      if (entry.is_directory) paths.push_back(JoinKey(group, entry.name));
    }
    return absl::OkStatus();
  }

  // Only names are taken from consolidated metadata, since the rest goes stale.
  absl::Status AddConsolidated(const ZarrNode& root, std::vector<std::string>& paths) const {
    Json consolidated = Member(root.metadata, "consolidated_metadata");
    if (!root.is_version3) {
      TENFOLD_ASSIGN_OR_RETURN(
          const Blob blob,
          store_->Read({JoinKey(root_, ".zmetadata"), ByteRange::Whole(kMaxZarrMetadataBytes)}));
      TENFOLD_ASSIGN_OR_RETURN(consolidated, ParseJson(blob.text()));
    }
    const Json& nodes = Member(consolidated, "metadata");
    if (!nodes.is_object()) return absl::NotFoundError("there is no consolidated metadata");
    for (const auto& [key, unused] : nodes.items()) {
      if (!root.is_version3 && BaseName(key) != ".zarray") continue;
      const std::string_view path = root.is_version3 ? std::string_view(key) : ParentName(key);
      if (!path.empty() && CheckStaysInside(path).ok()) paths.emplace_back(path);
    }
    return absl::OkStatus();
  }

  // Asking the group costs requests, so it is done only for what could be a level, such as "0".
  [[nodiscard]] absl::StatusOr<std::vector<std::string>> AxisNamesInGroup(std::string_view name,
                                                                          size_t rank) const {
    const std::string directory = Directory(name);
    if (rank < 2 || rank > 5 || directory.empty() || !absl::ascii_isdigit(directory.back())) {
      return std::vector<std::string>();
    }
    const absl::StatusOr<ZarrNode> group =
        NodeReader(*store_, std::string(ParentName(directory)), ZarrVersion::kUnknown).Wait();
    if (group.ok()) return OmeAxisNames(group->attrs, BaseName(directory), rank);
    // An array is sound whatever lies above it, but its names must not depend on an outage.
    const absl::Status& error = group.status();
    if (absl::IsUnavailable(error) || absl::IsCancelled(error) || absl::IsDeadlineExceeded(error) ||
        absl::IsAborted(error) || absl::IsResourceExhausted(error)) {
      return About("its group", error);
    }
    return std::vector<std::string>();
  }

  absl::StatusOr<Variable> OpenNode(std::string_view name, ZarrNode& node,
                                    std::optional<bool> decode) const {
    TENFOLD_ASSIGN_OR_RETURN(const ZarrArray array, node.is_version3
                                                        ? ParseZarr3Array(node.metadata)
                                                        : ParseZarr2Array(node.metadata));
    const auto objects = std::make_shared<ObjectGrid>(
        ObjectGrid{store_, Directory(name), array.shape, array.chain.shape, array.key_starts_with_c,
                   array.key_separator});
    const ZarrPlace place{root_, std::string(name), objects, node.objects,
                          std::make_shared<VersionLedger>(objects, node.objects)};
    StoredVariable stored{array.chain.type.dtype, DimensionNames(node), std::move(node.attrs),
                          array.chunk().shape,
                          [&](DType dtype) { return ZarrChunkedArray(place, array, dtype); }};
    if (stored.dims.empty()) {
      TENFOLD_ASSIGN_OR_RETURN(stored.dims, AxisNamesInGroup(name, array.shape.size()));
    }
    stored.nodata = NumberOf(Member(stored.attrs, "nodata"));
    stored.logical_type = array.logical_type;
    stored.name = Directory(name);
    stored.fill_has_six_digits = node.is_from_netcdf;
    if (array.logical_type.is_number()) DecodeBase64Fill(stored.attrs);
    if (stored.attrs.erase("_ARRAY_DIMENSIONS") > 0 && !node.is_version3 && array.has_fill) {
      stored.zarr_fill = LoadScalar(stored.dtype, array.chain.fill.data());
    }
    TENFOLD_ASSIGN_OR_RETURN(
        Variable variable,
        array.logical_type.is_text()
            ? MakeTextVariable(stored, array.shape, DescribeArray(name, root_),
                               [place, array] { return ReadZarrTexts(place, array); })
            : MakeVariable(stored, decode));
    for (const Anchor& anchor : node.objects) {
      absl::StrAppend(&variable.version, anchor.object ? anchor.object->version : "", " ");
    }
    variable.objects = objects;
    variable.ledger = place.ledger;
    node.metadata.erase("shape");
    node.metadata.erase("attributes");
    variable.encoding = DumpJson(node.metadata);
    return variable;
  }

  SharedStore store_;
  std::string root_;
  ZarrVersion likely_;
  std::optional<std::string> wanted_;
  mutable std::once_flag waited_;
  mutable std::unique_ptr<NodeReader> wanted_reader_;
  mutable absl::StatusOr<ZarrNode> wanted_node_;
};

}  // namespace

std::shared_ptr<const ZarrContainer> OpenZarr(SharedStore store, std::string key,
                                              std::optional<std::string> wanted,
                                              ZarrVersion likely) {
  while (key.size() > 1 && key.ends_with('/')) key.pop_back();
  return std::make_shared<Zarr>(std::move(store), std::move(key), std::move(wanted), likely);
}

}  // namespace tenfold::format
