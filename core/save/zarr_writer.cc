// A Zarr 3 group, with an array for each item and their metadata consolidated as zarr-python does.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdio>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "tenfold/core/save/disk.h"
#include "tenfold/core/save/writer.h"

namespace tenfold::save {
namespace {

using format::Json;

// JSON lacks NaN and the infinities, which Zarr spells as text.
Json WithFiniteNumbers(Json value) {
  if (value.is_structured()) {
    for (Json& inside : value) inside = WithFiniteNumbers(std::move(inside));
  }
  if (!value.is_number_float() || std::isfinite(value.get<double>())) return value;
  const double number = value.get<double>();
  return std::isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity";
}

// xarray wants a float, or each part of a complex number, as base64 of a float64.
Json FillAttribute(const Encoding& encoding) {
  Json fill = format::JsonOf(*encoding.fill);
  if (IsInteger(encoding.dtype)) return fill;
  for (Json& part : fill) {
    const double number = part.get<double>();
    part = absl::Base64Escape({reinterpret_cast<const char*>(&number), sizeof(number)});
  }
  return fill;
}

Json Extension(const char* name, Json configuration) {
  return {{"name", name}, {"configuration", std::move(configuration)}};
}

Json CodecsOf(const codec::Encoder& encoder) {
  using Kind = codec::Encoder::Kind;
  Json codecs = Json::array({Extension("bytes", {{"endian", "little"}})});
  if (encoder.kind == Kind::kGzip) codecs.push_back(Extension("gzip", {{"level", encoder.level}}));
  if (encoder.kind == Kind::kZstd)
    codecs.push_back(Extension("zstd", {{"level", encoder.level}, {"checksum", false}}));
  if (encoder.kind == Kind::kBlosc) {
    codecs.push_back(Extension("blosc", {{"cname", "zstd"},
                                         {"clevel", encoder.level},
                                         {"shuffle", "shuffle"},
                                         {"typesize", encoder.shuffled_bytes},
                                         {"blocksize", codec::kBloscBlockBytes}}));
  }
  return codecs;
}

// Text is one chunk.
Json MetadataOf(const Item& item, const codec::Encoder& encoder) {
  const Encoding& encoding = item.encoding;
  Dims chunks = item.texts ? encoding.shape : encoding.chunks;
  std::ranges::replace(chunks, 0, 1);
  Json array = {{"zarr_format", 3},
                {"node_type", "array"},
                {"shape", encoding.shape},
                {"chunk_grid", Extension("regular", {{"chunk_shape", chunks}})},
                {"chunk_key_encoding", Extension("default", {{"separator", "/"}})},
                {"dimension_names", item.dims},
                {"attributes", item.attrs}};
  if (item.texts) {
    array.update({{"data_type", "string"},
                  {"fill_value", ""},
                  {"codecs", Json::array({Extension("vlen-utf8", Json::object())})}});
    return WithFiniteNumbers(std::move(array));
  }
  array["data_type"] = NameOf(encoding.dtype);
  array["fill_value"] =
      encoding.dtype == DType::kBool ? Json(false) : format::JsonOf(encoding.padding());
  array["codecs"] = CodecsOf(encoder);
  if (encoding.declares_fill) array["attributes"]["_FillValue"] = FillAttribute(encoding);
  return WithFiniteNumbers(std::move(array));
}

// The codec vlen-utf8: their number, and then each after its length.
std::string EncodeTexts(const Texts& texts) {
  std::string bytes;
  const auto add_count = [&](size_t count) {
    for (int shift = 0; shift < 32; shift += 8) bytes.push_back(static_cast<char>(count >> shift));
  };
  add_count(texts.size());
  for (const std::string& text : texts) {
    add_count(text.size());
    bytes += text;
  }
  return bytes;
}

// The directory that holds a chunk, which is made if need be, and the chunk's name there.
absl::StatusOr<std::pair<Descriptor, std::string>> PlaceOfChunk(const Draft& draft,
                                                                const std::string& array,
                                                                const Dims& position) {
  Descriptor directory = OpenDirectory(draft.contents(), array);
  std::string name = "c";
  for (const int64_t index : position) {
    if (directory.get() < 0 ||
        (mkdirat(directory.get(), name.c_str(), 0777) != 0 && errno != EEXIST))
      return WriteError();
    directory = OpenDirectory(directory.get(), std::exchange(name, absl::StrCat(index)));
  }
  if (directory.get() < 0) return WriteError();
  return std::pair(std::move(directory), std::move(name));
}

absl::Status WriteMetadata(int directory, const Json& metadata) {
  return WriteNewFile(directory, "zarr.json",
                      BytesOf(metadata.dump(2, ' ', false, Json::error_handler_t::replace)));
}

class ZarrStoreWriter final : public Writer {
 public:
  ZarrStoreWriter(const Contents& contents, Compressing compressing, const Draft& draft,
                  bool is_joined)
      : contents_(contents), compressing_(compressing), draft_(draft), is_joined_(is_joined) {}

  [[nodiscard]] codec::Encoder EncoderOf(size_t item) const override {
    using Kind = codec::Encoder::Kind;
    const auto [compression, level] = compressing_;
    if (compression == Compression::kBlosc)
      return {Kind::kBlosc, level, SizeOf(contents_.items[item].encoding.dtype)};
    if (compression == Compression::kNone) return {};
    return {compression == Compression::kZstd ? Kind::kZstd : Kind::kGzip, level};
  }

  absl::Status Begin() override {
    if (is_joined_) return absl::OkStatus();
    for (const Item& item : contents_.items) {
      if (mkdirat(draft_.contents(), item.name.c_str(), 0777) != 0) return WriteError();
      if (item.texts && !item.texts->empty())
        TENFOLD_RETURN_IF_ERROR(
            WriteChunk(item.name, Dims(item.dims.size(), 0), BytesOf(EncodeTexts(*item.texts))));
    }
    return absl::OkStatus();
  }

  absl::Status End() override {
    if (is_joined_) return absl::OkStatus();
    Json arrays = Json::object();
    for (const Item& item : contents_.items) {
      Json metadata = MetadataOf(item, EncoderOf(arrays.size()));
      TENFOLD_RETURN_IF_ERROR(
          WriteMetadata(OpenDirectory(draft_.contents(), item.name).get(), metadata));
      arrays[item.name] = std::move(metadata);
    }
    return WriteMetadata(
        draft_.contents(),
        {{"zarr_format", 3},
         {"node_type", "group"},
         {"attributes", WithFiniteNumbers(contents_.attrs)},
         {"consolidated_metadata",
          {{"kind", "inline"}, {"must_understand", false}, {"metadata", std::move(arrays)}}}});
  }

  absl::Status Put(size_t position, const graph::Box& box,
                   std::span<const std::byte> bytes) override {
    draft_.Touch();
    const Item& item = contents_.items[position];
    Dims chunk = box.origin;
    for (size_t axis = 0; axis < chunk.size(); ++axis) chunk[axis] /= item.encoding.chunks[axis];
    return WriteChunk(item.name, chunk, bytes);
  }

 private:
  // In a draft that others write too, a chunk appears whole or not at all.
  absl::Status WriteChunk(const std::string& array, const Dims& position,
                          std::span<const std::byte> bytes) const {
    TENFOLD_ASSIGN_OR_RETURN(const auto place, PlaceOfChunk(draft_, array, position));
    const auto& [directory, name] = place;
    if (!is_joined_) return WriteNewFile(directory.get(), name, bytes);
    const std::string scratch = RandomName();
    absl::Status status = WriteNewFile(draft_.folder(), scratch, bytes);
    if (status.ok() &&
        renameat(draft_.folder(), scratch.c_str(), directory.get(), name.c_str()) != 0)
      status = WriteError();
    if (!status.ok()) unlinkat(draft_.folder(), scratch.c_str(), 0);
    return status;
  }

  const Contents& contents_;
  const Compressing compressing_;
  const Draft& draft_;
  const bool is_joined_;
};

}  // namespace

std::unique_ptr<Writer> ZarrWriter(const Contents& contents, Compressing compressing,
                                   const Draft& draft, bool is_joined) {
  return std::make_unique<ZarrStoreWriter>(contents, compressing, draft, is_joined);
}

absl::Status DeclareZarrFills(const Draft& draft, std::span<const Item> items) {
  if (items.empty()) return absl::OkStatus();
  TENFOLD_ASSIGN_OR_RETURN(const RegularFile file,
                           OpenRegular(draft.contents(), "zarr.json", /*follow=*/false));
  std::string text(file.info.st_size, '\0');
  TENFOLD_RETURN_IF_ERROR(file.Read(0, std::as_writable_bytes(std::span(text))));
  const auto replace = [](int directory, const Json& metadata) {
    return unlinkat(directory, "zarr.json", 0) == 0 ? WriteMetadata(directory, metadata)
                                                    : WriteError();
  };
  try {
    Json group = Json::parse(text);
    for (const Item& item : items) {
      Json& array = group.at("consolidated_metadata").at("metadata").at(item.name);
      array.at("attributes")["_FillValue"] = FillAttribute(item.encoding);
      TENFOLD_RETURN_IF_ERROR(replace(OpenDirectory(draft.contents(), item.name).get(), array));
    }
    return replace(draft.contents(), group);
  } catch (const Json::exception&) {
    return FieldError(absl::StatusCode::kDataLoss, "draft", "it is damaged; begin the save again");
  }
}

absl::Status CheckZarrChunks(const Draft& draft, const Item& item) {
  const Dims counts = item.encoding.chunk_counts();
  for (int64_t number = 0; number < ElementCount(counts); ++number) {
    Dims origin = item.encoding.chunks;
    std::string key;
    int64_t rest = number;
    for (size_t axis = counts.size(); axis-- > 0; rest /= counts[axis]) {
      key.insert(0, absl::StrCat("/", rest % counts[axis]));
      origin[axis] *= rest % counts[axis];
    }
    if (faccessat(draft.contents(), absl::StrCat(item.name, "/c", key).c_str(), F_OK, 0) == 0)
      continue;
    if (errno != ENOENT) return WriteError();
    return FieldError(absl::StatusCode::kFailedPrecondition, "draft",
                      absl::StrCat("the chunk of ", Quoted(item.name), " at ", FormatShape(origin),
                                   " has not been written"));
  }
  return absl::OkStatus();
}

}  // namespace tenfold::save
