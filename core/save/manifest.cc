#include "tenfold/core/save/manifest.h"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <string>

#include "tenfold/core/save/disk.h"

namespace tenfold::save {
namespace {

using format::Json;

constexpr char kManifestName[] = "manifest";
constexpr int64_t kMaxManifestBytes = 4 << 20;

// Nothing if it is damaged.
std::optional<Item> DeferredItemOf(const Json& saved) {
  Item item = {.name = saved.at("name")};
  const std::optional<DType> dtype = DTypeNamed(saved.at("dtype").get<std::string>());
  if (!dtype) return std::nullopt;
  Encoding& encoding =
      item.encoding = {saved.at("given_type"), *dtype, saved.at("shape"), saved.at("chunks")};
  if (saved.contains("fill"))
    encoding.fill = LoadScalar(*dtype, saved["fill"].get<Element>().data());
  encoding.guards_fill = saved.at("guards_fill");
  encoding.is_fill_optional = encoding.fill && saved.at("is_fill_optional").get<bool>();
  const bool is_sound =
      item.name.find('/') == std::string::npos && !item.name.starts_with('.') &&
      CheckShape(encoding.shape, "").ok() && CheckShape(encoding.chunks, "").ok() &&
      encoding.chunks.size() == encoding.shape.size() && ElementCount(encoding.chunks) > 0 &&
      ElementCount(encoding.chunks) <= codec::kMaxChunkBytes / SizeOf(*dtype);
  return is_sound ? std::optional(item) : std::nullopt;
}

// An item's name may take all the bytes that a file's can have, so its number is used.
std::string FillNoteOf(const Manifest& manifest, const Item& item) {
  const auto found = std::ranges::find(manifest.deferred, item.name, &Item::name);
  return "fill-" + std::to_string(found - manifest.deferred.begin());
}

}  // namespace

absl::Status NoteFill(const Draft& draft, const Manifest& manifest, const Item& item) {
  const bool is_noted =
      mkdirat(draft.folder(), FillNoteOf(manifest, item).c_str(), 0777) == 0 || errno == EEXIST;
  return is_noted ? absl::OkStatus() : WriteError();
}

absl::StatusOr<bool> IsFillNoted(const Draft& draft, const Manifest& manifest, const Item& item) {
  if (OpenDirectory(draft.folder(), FillNoteOf(manifest, item)).get() >= 0) return true;
  if (errno == ENOENT) return false;
  return WriteError();
}

absl::Status WriteManifest(const Draft& draft, const Manifest& manifest) {
  Json all = {{"target", draft.target().name},
              {"compression", manifest.compressing.compression},
              {"level", manifest.compressing.level},
              {"overwrite", manifest.overwrite},
              {"deferred", Json::array()}};
  for (const Item& item : manifest.deferred) {
    const Encoding& encoding = item.encoding;
    Json saved = {{"name", item.name},
                  {"given_type", encoding.given_type},
                  {"dtype", NameOf(encoding.dtype)},
                  {"shape", encoding.shape},
                  {"chunks", encoding.chunks},
                  {"guards_fill", encoding.guards_fill},
                  {"is_fill_optional", encoding.is_fill_optional}};
    if (encoding.fill) saved["fill"] = *ToElement(*encoding.fill, encoding.dtype);
    all["deferred"].push_back(std::move(saved));
  }
  return WriteNewFile(draft.folder(), kManifestName,
                      std::as_bytes(std::span<const uint8_t>(Json::to_msgpack(all))));
}

absl::StatusOr<Manifest> ReadManifest(const Draft& draft) {
  absl::Status damaged =
      FieldError(absl::StatusCode::kDataLoss, "draft", "it is damaged; begin the save again");
  TENFOLD_ASSIGN_OR_RETURN(const RegularFile file,
                           OpenRegular(draft.folder(), kManifestName, /*follow=*/false));
  std::string bytes(std::min<int64_t>(file.info.st_size, kMaxManifestBytes), '\0');
  TENFOLD_RETURN_IF_ERROR(file.Read(0, std::as_writable_bytes(std::span(bytes))));
  try {
    const Json all = Json::from_msgpack(bytes);
    if (all.at("target") != draft.target().name)
      return InvalidField("draft", "it was begun for another path");
    Manifest manifest = {{all.at("compression"), all.at("level")}, all.at("overwrite")};
    for (const Json& saved : all.at("deferred")) {
      std::optional<Item> item = DeferredItemOf(saved);
      if (!item) return damaged;
      manifest.deferred.push_back(*std::move(item));
    }
    return manifest;
  } catch (const Json::exception&) {
    return damaged;
  }
}

}  // namespace tenfold::save
