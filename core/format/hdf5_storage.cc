#include "tenfold/core/format/hdf5_storage.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "tenfold/core/codec/byte_order.h"
#include "tenfold/core/format/contiguous.h"
#include "tenfold/core/format/hdf5_values.h"
#include "tenfold/core/format/names.h"
#include "tenfold/core/format/stored_chunks.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::format::hdf5 {
namespace {

// Chunks are found a page at a time, which pays for opening the file.
constexpr int64_t kPageChunks = 128;
constexpr size_t kKeptPages = 512;

// The numbers that The HDF Group has registered.
constexpr H5Z_filter_t kBzip2Filter = 307;
constexpr H5Z_filter_t kLzfFilter = 32000;
constexpr H5Z_filter_t kBloscFilter = 32001;
constexpr H5Z_filter_t kZstdFilter = 32015;
constexpr std::array<std::pair<H5Z_filter_t, const char*>, 6> kRefusedFilters = {{
    {H5Z_FILTER_NBIT, "nbit"},
    {H5Z_FILTER_SCALEOFFSET, "scaleoffset"},
    {32004, "lz4"},
    {32008, "bitshuffle"},
    {32013, "zfp"},
    {32026, "blosc2"},
}};

absl::StatusOr<codec::Codec> FilterOf(hid_t creation, unsigned index, DType dtype) {
  std::array<unsigned, 8> values{};
  size_t count = values.size();
  std::array<char, 64> name{};
  const H5Z_filter_t id = H5Pget_filter2(creation, index, nullptr, &count, values.data(),
                                         name.size() - 1, name.data(), nullptr);
  TENFOLD_RETURN_IF_ERROR(Check(id));
  switch (id) {
    case H5Z_FILTER_DEFLATE:
      return codec::Zlib();
    case H5Z_FILTER_SHUFFLE:
      return codec::Shuffle(count > 0 ? values[0] : SizeOf(dtype));
    case H5Z_FILTER_FLETCHER32:
      return codec::Fletcher32();
    case H5Z_FILTER_SZIP:
      return codec::Szip({values[0], values[1], values[2], values[3]});
    case kBzip2Filter:
      return codec::Bz2();
    case kLzfFilter:
      return codec::Lzf();
    case kBloscFilter:
      return codec::Blosc();
    case kZstdFilter:
      return codec::Zstd();
    default:
      const auto known = std::ranges::find(kRefusedFilters, id, [](auto one) { return one.first; });
      return Unsupported(absl::StrCat(
          "the HDF5 filter ", Quoted(known == kRefusedFilters.end() ? name.data() : known->second),
          " (", id, ")"));
  }
}

absl::Status ReadChunking(hid_t creation, Storage& storage) {
  codec::Chain& chain = storage.chain;
  std::array<hsize_t, H5S_MAX_RANK> chunk{};
  const int rank = H5Pget_chunk(creation, chunk.size(), chunk.data());
  if (rank != std::ssize(storage.shape) || std::count(chunk.begin(), chunk.begin() + rank, 0) > 0) {
    return absl::DataLossError("its chunks do not fit its shape");
  }
  chain.shape.assign(chunk.begin(), chunk.begin() + rank);
  const int filters = H5Pget_nfilters(creation);
  TENFOLD_RETURN_IF_ERROR(Check(filters));
  for (int index = 0; index < filters; ++index) {
    TENFOLD_ASSIGN_OR_RETURN(chain.codecs.emplace_back(),
                             FilterOf(creation, index, chain.type.dtype));
  }
  unsigned options = 0;
  TENFOLD_RETURN_IF_ERROR(Check(H5Pget_chunk_opts(creation, &options)));
  storage.edges_are_plain = (options & H5D_CHUNK_DONT_FILTER_PARTIAL_CHUNKS) != 0;
  return chain.CheckSize();
}

absl::Status ReadFill(hid_t creation, hid_t type, Storage& storage) {
  H5D_fill_value_t status = H5D_FILL_VALUE_UNDEFINED;
  TENFOLD_RETURN_IF_ERROR(Check(H5Pfill_value_defined(creation, &status)));
  storage.has_own_fill = status == H5D_FILL_VALUE_USER_DEFINED;
  if (!storage.has_own_fill) return absl::OkStatus();
  Element& fill = storage.chain.fill;
  TENFOLD_RETURN_IF_ERROR(Check(H5Pget_fill_value(creation, type, fill.data())));
  codec::SwapBytes(fill, storage.chain.type.swapped_word(), fill.data());
  return absl::OkStatus();
}

class Hdf5Chunks final : public StoredChunks {
 public:
  Hdf5Chunks(std::shared_ptr<const File> file, const std::string& path, const Storage& storage)
      : StoredChunks(storage.chain.type.dtype, storage.shape, storage.chain.shape,
                     storage.chain.fill, file->stored(), path),
        file_(std::move(file)),
        path_(path),
        chain_(storage.chain),
        edges_are_plain_(storage.edges_are_plain) {
    for (size_t axis = 0; axis < shape().size(); ++axis) {
      grid_.push_back((shape()[axis] - 1) / chunk_shape()[axis] + 1);
    }
  }

  [[nodiscard]] int64_t decoding_bytes() const override { return chain_.decoding_bytes(); }

 private:
  using Page = std::vector<absl::StatusOr<ChunkPlace>>;

  [[nodiscard]] int64_t NumberOf(const Dims& position) const {
    int64_t number = 0;
    for (size_t axis = 0; axis < grid_.size(); ++axis)
      number = number * grid_[axis] + position[axis];
    return number;
  }

  [[nodiscard]] absl::StatusOr<ChunkPlace> Find(hid_t dataset, int64_t number) const {
    std::array<hsize_t, H5S_MAX_RANK> first{};
    bool is_edge = false;
    for (size_t axis = grid_.size(); axis-- > 0; number /= grid_[axis]) {
      const int64_t start = number % grid_[axis] * chunk_shape()[axis];
      first[axis] = start;
      is_edge = is_edge || shape()[axis] - start < chunk_shape()[axis];
    }
    TENFOLD_ASSIGN_OR_RETURN(ChunkPlace place, FindChunk(dataset, first.data()));
    if (is_edge && edges_are_plain_) place.skipped_filters = UINT32_MAX;
    return place;
  }

  [[nodiscard]] std::optional<absl::StatusOr<ChunkPlace>> Known(int64_t number) const {
    const std::unique_lock lock = LockLibrary();
    const auto page = pages_.find(number / kPageChunks);
    if (page == pages_.end()) return std::nullopt;
    return page->second[number % kPageChunks];
  }

  [[nodiscard]] absl::StatusOr<ChunkPlace> Look(int64_t number) const {
    if (auto known = Known(number)) return *std::move(known);
    const int64_t first = number - number % kPageChunks;
    const int64_t count = std::min(kPageChunks, ElementCount(grid_) - first);
    Page page;
    TENFOLD_RETURN_IF_ERROR(file_->With([&](hid_t file) -> absl::Status {
      TENFOLD_ASSIGN_OR_RETURN(const Id dataset, OpenObject(file, path_));
      while (std::ssize(page) < count) {
        absl::StatusOr<ChunkPlace> place = Find(dataset, first + std::ssize(page));
        if (Interrupted()) return place.status();
        page.push_back(std::move(place));
      }
      if (pages_.size() == kKeptPages) pages_.clear();
      pages_[first / kPageChunks] = page;
      return absl::OkStatus();
    }));
    return page[number - first];
  }

  [[nodiscard]] bool Prepare(const Dims& position) const override {
    return Known(NumberOf(position)).has_value();
  }

  [[nodiscard]] absl::StatusOr<Place> Locate(const Dims& position) const override {
    TENFOLD_ASSIGN_OR_RETURN(const ChunkPlace found, Look(NumberOf(position)));
    if (found.length == 0) return Place{};
    if (found.length > static_cast<uint64_t>(chain_.stored_bound())) {
      return absl::DataLossError(absl::StrCat(
          "it has ", found.length, " bytes, and may have at most ", chain_.stored_bound()));
    }
    TENFOLD_ASSIGN_OR_RETURN(Place place, InFile(found.offset, found.length));
    place.skipped_codecs = found.skipped_filters;
    return place;
  }

  [[nodiscard]] absl::StatusOr<TensorView> Decode(const Dims& /*position*/, const Place& place,
                                                  Blob stored) const override {
    return chain_.Decode({stored.bytes, std::move(stored.owner)}, place.skipped_codecs);
  }

  std::shared_ptr<const File> file_;
  std::string path_;
  codec::Chain chain_;
  bool edges_are_plain_;
  Dims grid_;
  mutable std::map<int64_t, Page> pages_;  // Guarded by LockLibrary().
};

}  // namespace

absl::StatusOr<Storage> StorageOf(hid_t dataset, const Dims& shape) {
  TENFOLD_ASSIGN_OR_RETURN(const Id creation, Own(H5Dget_create_plist(dataset)));
  if (H5Pget_external_count(creation) != 0) {
    return Unsupported("external storage, which keeps the data in other files,");
  }
  Storage storage{.shape = shape};
  TENFOLD_ASSIGN_OR_RETURN(const Id type, Own(H5Dget_type(dataset)));
  TENFOLD_ASSIGN_OR_RETURN(storage.chain.type, TypeOf(type));
  TENFOLD_RETURN_IF_ERROR(ReadFill(creation, type, storage));
  const H5D_layout_t layout = H5Pget_layout(creation);
  if (layout == H5D_CHUNKED) {
    storage.kind = Storage::Kind::kChunked;
    TENFOLD_RETURN_IF_ERROR(ReadChunking(creation, storage));
    return storage;
  }

  const DType dtype = storage.chain.type.dtype;
  const auto bytes = static_cast<hsize_t>(SaturatingMultiply(ElementCount(shape), SizeOf(dtype)));
  const hsize_t stored_bytes = H5Dget_storage_size(dataset);
  const haddr_t offset = H5Dget_offset(dataset);
  H5D_space_status_t space = H5D_SPACE_STATUS_ERROR;
  TENFOLD_RETURN_IF_ERROR(Check(H5Dget_space_status(dataset, &space)));
  if (bytes == 0 || space == H5D_SPACE_STATUS_NOT_ALLOCATED) return storage;
  if (stored_bytes != bytes || (layout == H5D_COMPACT ? bytes > UINT16_MAX : offset > INT64_MAX)) {
    return absl::DataLossError(
        absl::StrCat("its storage has ", stored_bytes, " bytes, and its shape needs ", bytes));
  }
  if (layout == H5D_COMPACT) {
    storage.kind = Storage::Kind::kCompact;
    storage.compact = Tensor(dtype, shape);
    const std::span<std::byte> out = storage.compact.mutable_bytes();
    TENFOLD_RETURN_IF_ERROR(
        Check(H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, out.data())));
    codec::SwapBytes(out, storage.chain.type.swapped_word(), out.data());
  } else {
    storage.kind = Storage::Kind::kContiguous;
    storage.offset = static_cast<int64_t>(offset);
  }
  return storage;
}

absl::StatusOr<Array> ArrayOf(std::shared_ptr<const File> file, const std::string& path,
                              Storage storage, DType dtype) {
  storage.chain.type.dtype = dtype;
  if (ElementCount(storage.shape) == 0) return Array(Tensor(dtype, storage.shape).view());
  switch (storage.kind) {
    case Storage::Kind::kCompact:
      return Array(
          TensorView{Layout::RowMajor(dtype, storage.shape), storage.compact.view().bytes});
    case Storage::Kind::kContiguous:
      return ContiguousArray(file->stored(), path,
                             {storage.chain.type, storage.shape, storage.offset});
    case Storage::Kind::kChunked:
      return Array(std::make_shared<const Hdf5Chunks>(std::move(file), path, storage));
    case Storage::Kind::kUnwritten:
      break;
  }
  return FilledArray(dtype, storage.shape, storage.chain.fill);
}

}  // namespace tenfold::format::hdf5
