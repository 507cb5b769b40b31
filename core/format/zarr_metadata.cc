#include "tenfold/core/format/zarr_metadata.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "tenfold/core/format/names.h"
#include "tenfold/core/format/zarr_filters.h"
#include "tenfold/core/format/zarr_types.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::format {
namespace {

using codec::Chain;
using ZarrFilters = std::vector<ZarrFilter>;

constexpr int kMaxShardDepth = 4;

absl::StatusOr<Dims> ParseExtents(const Json& object, const char* name) {
  const Json& list = Member(object, name);
  if (!list.is_array()) return BadMember(name, list);
  Dims extents;
  for (const Json& item : list) {
    if (!item.is_number_unsigned() || item.get<uint64_t>() > INT64_MAX)
      return BadMember(name, list);
    extents.push_back(item.get<int64_t>());
  }
  TENFOLD_RETURN_IF_ERROR(CheckStoredShape(extents));
  return extents;
}

absl::StatusOr<Dims> ParseChunkShape(const Json& object, const char* name, const Dims& shape) {
  TENFOLD_ASSIGN_OR_RETURN(Dims chunk, ParseExtents(object, name));
  if (chunk.size() != shape.size()) return BadMember(name, Member(object, name));
  for (size_t axis = 0; axis < chunk.size(); ++axis) {
    if (chunk[axis] == 0 && shape[axis] != 0) return BadMember(name, Member(object, name));
    chunk[axis] = std::max<int64_t>(chunk[axis], 1);
  }
  return chunk;
}

std::string_view WithoutNumcodecs(std::string_view name) {
  return name.substr(name.starts_with("numcodecs.") ? 10 : 0);
}

// Those from bytes to bytes. UNIMPLEMENTED only if the name is unknown.
absl::StatusOr<codec::Codec> ParseByteCodec(const std::string& name, const Json& options,
                                            int64_t item_bytes) {
  const std::string_view id = WithoutNumcodecs(name);
  for (const auto make : {codec::Zstd, codec::Blosc, codec::Gzip, codec::Zlib, codec::Lz4,
                          codec::Bz2, codec::Fletcher32}) {
    if (codec::Codec made = make(); made.name == id) return made;
  }
  const std::string location = TextOf(Member(options, "location"));
  if (id == "crc32c") return codec::Crc32c(location == "start");
  if (id == "crc32") return codec::Crc32(location != "end");
  if (id == "adler32") return codec::Adler32(location != "end");
  if (id != "shuffle") return Unsupported("the codec " + Quoted(name));
  // netCDF-C writes numbers as text, and 0 for the size of the array's own elements.
  const Json& given = Member(options, "elementsize");
  int32_t size = 4;
  if (!given.is_null() &&
      (!absl::SimpleAtoi(given.is_string() ? TextOf(given) : DumpJson(given), &size) || size < 0)) {
    return BadMember("elementsize", given);
  }
  return codec::Shuffle(size == 0 ? item_bytes : size);
}

absl::Status AddZarr2Codec(const Json& options, ZarrArray& array) {
  Chain& chain = array.chain;
  const std::string id = TextOf(Member(options, "id"));
  if (VariableTextType(id) && array.logical_type.is_text()) return absl::OkStatus();
  if (IsZarrFilter(id) && !array.logical_type.is_text()) {
    TENFOLD_ASSIGN_OR_RETURN(const auto filter, ParseZarrFilter(id, options, chain.type));
    if (filter) chain.codecs.push_back(filter->make(filter->decoded, filter->encoded));
  } else {
    const int64_t item_bytes =
        array.fixed_text ? array.fixed_text->item_bytes() : SizeOf(chain.type.dtype);
    TENFOLD_ASSIGN_OR_RETURN(chain.codecs.emplace_back(), ParseByteCodec(id, options, item_bytes));
  }
  return absl::OkStatus();
}

bool MayIgnore(const Json& extension) { return Member(extension, "must_understand") == false; }

absl::Status CheckMembers(const Json& metadata, std::initializer_list<std::string_view> known) {
  if (const Json& format = Member(metadata, "zarr_format"); format != 3) {
    return Unsupported("zarr_format " + Shown(format));
  }
  for (const auto& [name, value] : metadata.items()) {
    if (name != "zarr_format" && name != "node_type" && name != "attributes" &&
        std::ranges::find(known, name) == known.end() && !MayIgnore(value)) {
      return Unsupported("the extension " + Quoted(name));
    }
  }
  return absl::OkStatus();
}

Dims IdentityOrder(size_t rank) {
  Dims order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

absl::Status AddTranspose(const Json& options, Chain& chain) {
  TENFOLD_ASSIGN_OR_RETURN(Dims order, ParseExtents(options, "order"));
  if (!std::ranges::is_permutation(order, chain.order)) {
    return BadMember("order", Member(options, "order"));
  }
  for (int64_t& axis : order) axis = chain.order[axis];
  chain.order = std::move(order);
  return absl::OkStatus();
}

// `filters` come before the list: those of a shard are applied to each of its chunks.
absl::Status AddZarr3Codecs(const Json& list, int depth, bool is_variable_text, Chain& chain,
                            ZarrFilters filters = {});

absl::Status AddSharding(const Json& options, int depth, bool is_variable_text, Chain& chain,
                         const ZarrFilters& filters) {
  if (depth == kMaxShardDepth) return Unsupported("the codec 'sharding_indexed', nested so deep,");
  TENFOLD_ASSIGN_OR_RETURN(const Dims stored, ParseChunkShape(options, "chunk_shape", chain.shape));
  const auto sharding = std::make_shared<codec::Sharding>();
  sharding->inner = chain;
  sharding->index_axes = chain.order;
  for (size_t at = 0; at < stored.size(); ++at) {
    const int64_t extent = chain.shape[chain.order[at]];
    if (extent % stored[at] != 0) return BadMember("chunk_shape", Member(options, "chunk_shape"));
    sharding->inner.shape[chain.order[at]] = stored[at];
    sharding->index.shape.push_back(extent / stored[at]);
  }
  TENFOLD_RETURN_IF_ERROR(AddZarr3Codecs(Member(options, "codecs"), depth + 1, is_variable_text,
                                         sharding->inner, filters));

  Chain& index = sharding->index;
  index.type.dtype = DType::kUint64;
  index.shape.push_back(2);
  index.order = IdentityOrder(index.shape.size());
  TENFOLD_RETURN_IF_ERROR(CheckStoredShape(index.shape));
  TENFOLD_RETURN_IF_ERROR(AddZarr3Codecs(Member(options, "index_codecs"), kMaxShardDepth,
                                         /*is_variable_text=*/false, index));
  if (std::ranges::any_of(index.codecs, &codec::Codec::copies)) {
    return BadMember("index_codecs", Member(options, "index_codecs"));
  }
  const Json& location = Member(options, "index_location");
  sharding->index_at_start = location == "start";
  if (!sharding->index_at_start && !location.is_null() && location != "end") {
    return BadMember("index_location", location);
  }
  chain.sharding = sharding;
  return absl::OkStatus();
}

// Codecs of arrays come first, then one that makes bytes, then those of bytes.
absl::Status AddZarr3Codecs(const Json& list, int depth, bool is_variable_text, Chain& chain,
                            ZarrFilters filters) {
  if (!list.is_array()) return BadMember("list of codecs", list);
  bool is_bytes = false;
  for (const Json& entry : list) {
    const std::string name = ExtensionName(entry);
    const Json& options = Member(entry, "configuration");
    const bool is_filter = IsZarrFilter(WithoutNumcodecs(name));
    const bool rearranges = name == "transpose" || name == "sharding_indexed";
    if ((is_filter || rearranges || name == "bytes") && is_bytes) {
      return BadMember("list of codecs", list);
    }
    if (rearranges && !std::ranges::all_of(filters, &ZarrFilter::is_elementwise)) {
      return Unsupported("the codec " + Quoted(name) + " after 'numcodecs.delta'");
    }
    if (name == "transpose") {
      TENFOLD_RETURN_IF_ERROR(AddTranspose(options, chain));
    } else if (is_filter) {
      const codec::StoredType given = filters.empty() ? chain.type : filters.back().encoded;
      TENFOLD_ASSIGN_OR_RETURN(auto filter,
                               ParseZarrFilter(WithoutNumcodecs(name), options, given));
      if (filter) filters.push_back(*std::move(filter));
    } else if (name == "sharding_indexed") {
      TENFOLD_RETURN_IF_ERROR(AddSharding(options, depth, is_variable_text, chain, filters));
      is_bytes = true;
    } else if (is_variable_text && !is_bytes && VariableTextType(name)) {
      is_bytes = true;
    } else if (name == "bytes") {
      if (is_variable_text) return BadMember("list of codecs", list);
      const Json& endian = Member(options, "endian");
      if (!endian.is_null() && endian != "little" && endian != "big") {
        return BadMember("endian", endian);
      }
      (filters.empty() ? chain.type : filters.back().encoded).big_endian = endian == "big";
      for (const ZarrFilter& filter : filters) {
        chain.codecs.push_back(filter.make(filter.decoded, filter.encoded));
      }
      is_bytes = true;
    } else {
      absl::StatusOr<codec::Codec> made = ParseByteCodec(name, options, SizeOf(chain.type.dtype));
      if (absl::IsUnimplemented(made.status()) && MayIgnore(entry)) continue;
      TENFOLD_ASSIGN_OR_RETURN(chain.codecs.emplace_back(), std::move(made));
      if (!is_bytes) return BadMember("list of codecs", list);
    }
  }
  return is_bytes ? absl::OkStatus() : BadMember("list of codecs", list);
}

absl::Status ParseSeparator(const Json& object, const char* name, ZarrArray& array) {
  const Json& separator = Member(object, name);
  if (separator.is_null()) return absl::OkStatus();
  if (separator != "." && separator != "/") return BadMember(name, separator);
  array.key_separator = TextOf(separator)[0];
  return absl::OkStatus();
}

absl::StatusOr<ZarrArray> CheckSizes(ZarrArray array) {
  if (array.logical_type.is_text()) {
    const int64_t count = std::max(ElementCount(array.shape), ElementCount(array.chain.shape));
    const int64_t each = std::max(array.fixed_text ? array.fixed_text->item_bytes() : 0,
                                  std::ssize(array.text_fill));
    TENFOLD_RETURN_IF_ERROR(CheckTextSize(count, SaturatingMultiply(count, each)));
    TENFOLD_RETURN_IF_ERROR(array.chain.CheckSize());
  }
  TENFOLD_RETURN_IF_ERROR(array.chunk().CheckSize());
  if (array.is_sharded()) TENFOLD_RETURN_IF_ERROR(array.chain.sharding->index.CheckSize());
  return array;
}

}  // namespace

absl::StatusOr<ZarrArray> ParseZarr2Array(const Json& metadata) {
  if (const Json& format = Member(metadata, "zarr_format"); format != 2) {
    return Unsupported("zarr_format " + Shown(format));
  }
  ZarrArray array;
  Chain& chain = array.chain;
  const Json& filters = Member(metadata, "filters");
  TENFOLD_RETURN_IF_ERROR(ParseZarr2Type(metadata, array));
  TENFOLD_ASSIGN_OR_RETURN(array.shape, ParseExtents(metadata, "shape"));
  TENFOLD_ASSIGN_OR_RETURN(chain.shape, ParseChunkShape(metadata, "chunks", array.shape));
  TENFOLD_RETURN_IF_ERROR(ParseArrayFill(Member(metadata, "fill_value"), array));
  array.has_fill = !Member(metadata, "fill_value").is_null();
  TENFOLD_RETURN_IF_ERROR(ParseSeparator(metadata, "dimension_separator", array));

  const Json& order = Member(metadata, "order");
  if (order != "C" && order != "F") return BadMember("order", order);
  chain.order = IdentityOrder(array.shape.size());
  if (order == "F") std::ranges::reverse(chain.order);
  if (!filters.is_null() && !filters.is_array()) return BadMember("list of filters", filters);
  for (const Json& filter : filters) TENFOLD_RETURN_IF_ERROR(AddZarr2Codec(filter, array));
  if (const Json& compressor = Member(metadata, "compressor"); !compressor.is_null()) {
    TENFOLD_RETURN_IF_ERROR(AddZarr2Codec(compressor, array));
  }
  return CheckSizes(std::move(array));
}

absl::StatusOr<ZarrArray> ParseZarr3Array(const Json& metadata) {
  TENFOLD_RETURN_IF_ERROR(
      CheckMembers(metadata, {"shape", "data_type", "chunk_grid", "chunk_key_encoding",
                              "fill_value", "codecs", "storage_transformers", "dimension_names"}));
  for (const Json& transformer : Member(metadata, "storage_transformers")) {
    if (MayIgnore(transformer)) continue;
    return Unsupported("the storage transformer " + Quoted(ExtensionName(transformer)));
  }
  ZarrArray array;
  Chain& chain = array.chain;
  TENFOLD_RETURN_IF_ERROR(ParseZarr3Type(Member(metadata, "data_type"), array));
  TENFOLD_ASSIGN_OR_RETURN(array.shape, ParseExtents(metadata, "shape"));
  TENFOLD_RETURN_IF_ERROR(ParseArrayFill(Member(metadata, "fill_value"), array));

  const Json& grid = Member(metadata, "chunk_grid");
  if (ExtensionName(grid) != "regular") {
    return Unsupported("the chunk grid " + Quoted(ExtensionName(grid)));
  }
  TENFOLD_ASSIGN_OR_RETURN(
      chain.shape, ParseChunkShape(Member(grid, "configuration"), "chunk_shape", array.shape));

  const Json& keys = Member(metadata, "chunk_key_encoding");
  array.key_starts_with_c = ExtensionName(keys) == "default";
  if (!array.key_starts_with_c && ExtensionName(keys) != "v2") {
    return Unsupported("the chunk key encoding " + Quoted(ExtensionName(keys)));
  }
  array.key_separator = array.key_starts_with_c ? '/' : '.';
  TENFOLD_RETURN_IF_ERROR(ParseSeparator(Member(keys, "configuration"), "separator", array));

  chain.order = IdentityOrder(array.shape.size());
  const bool is_variable_text = array.logical_type.is_text() && !array.fixed_text;
  TENFOLD_RETURN_IF_ERROR(AddZarr3Codecs(Member(metadata, "codecs"), 0, is_variable_text, chain));
  return CheckSizes(std::move(array));
}

absl::Status CheckZarr3Group(const Json& metadata) {
  return CheckMembers(metadata, {"consolidated_metadata"});
}

}  // namespace tenfold::format
