// A NetCDF-4 file, whose metadata is composed as format/hdf5_blueprint.h describes.
#include <atomic>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "tenfold/core/format/hdf5_blueprint.h"
#include "tenfold/core/format/hdf5_channel.h"
#include "tenfold/core/format/hdf5_process.h"
#include "tenfold/core/save/disk.h"
#include "tenfold/core/save/writer.h"
#include "tenfold/core/tensor/wait_scope.h"

namespace tenfold::save {
namespace {

namespace hdf5 = format::hdf5;

constexpr int kHdf5Deflate = 1;
constexpr int kHdf5Zstd = 32015;

absl::StatusOr<std::string> ComposeMetadata(const hdf5::Blueprint& blueprint) {
  const WaitScope::Check scope = WaitScope::Current();
  const auto check_stop = [&] { return scope ? scope() : absl::OkStatus(); };
  TENFOLD_ASSIGN_OR_RETURN(const hdf5::Reader process, hdf5::Reader::Start());
  TENFOLD_RETURN_IF_ERROR(
      hdf5::Send(process.socket(), hdf5::MessageKind::kCompose, hdf5::Pack(blueprint), check_stop)
          .status());
  TENFOLD_ASSIGN_OR_RETURN(std::optional<hdf5::Message> said,
                           hdf5::Receive(process.socket(), check_stop));
  if (!said)
    return absl::UnavailableError(
        "tenfold-hdf5, which makes NetCDF's metadata, could not start or was killed");
  if (said->kind == hdf5::MessageKind::kAnswer) return std::move(said->body);
  if (said->kind == hdf5::MessageKind::kError) return absl::InternalError(said->body.substr(1));
  return absl::InternalError(
      "tenfold-hdf5, which makes NetCDF's metadata, crashed or ran out of memory");
}

class NetcdfFileWriter final : public Writer {
 public:
  NetcdfFileWriter(const Contents& contents, Compressing compressing, const Draft& draft,
                   int64_t chunks)
      : contents_(contents), compressing_(compressing), draft_(draft), chunks_(chunks) {}

  // A chunk's place is held here, in the request and in the index that comes back.
  [[nodiscard]] int64_t held_bytes() const override { return chunks_ * 256; }

  [[nodiscard]] codec::Encoder EncoderOf(size_t item) const override {
    const Encoding& encoding = contents_.items[item].encoding;
    if (compressing_.compression == Compression::kNone || encoding.chunks.empty()) return {};
    const bool is_zstd = compressing_.compression == Compression::kZstd;
    return {is_zstd ? codec::Encoder::Kind::kZstd : codec::Encoder::Kind::kZlib, compressing_.level,
            SizeOf(encoding.dtype)};
  }

  absl::Status Begin() override {
    blueprint_.attrs = contents_.attrs;
    for (const auto& [name, extent] : contents_.dimensions)
      blueprint_.dimensions.push_back({name, extent});
    for (size_t item = 0; item < contents_.items.size(); ++item)
      blueprint_.variables.push_back(Describe(item));
    // A long save should not learn at its end that its metadata cannot be made.
    constexpr int64_t kFewChunks = 64;
    return chunks_ > kFewChunks ? ComposeMetadata(blueprint_).status() : absl::OkStatus();
  }

  absl::Status Put(size_t item, const graph::Box& box, std::span<const std::byte> bytes) override {
    hdf5::Blueprint::Variable& variable = blueprint_.variables[item];
    if (box.shape.empty()) {
      variable.scalar.assign(reinterpret_cast<const char*>(bytes.data()), bytes.size());
      return absl::OkStatus();
    }
    draft_.Touch();
    const Encoding& encoding = contents_.items[item].encoding;
    const Dims counts = encoding.chunk_counts();
    int64_t number = 0;
    for (size_t axis = 0; axis < counts.size(); ++axis)
      number = number * counts[axis] + box.origin[axis] / encoding.chunks[axis];
    const int64_t offset = end_.fetch_add(std::ssize(bytes));
    const hdf5::ChunkPlace place = {static_cast<uint64_t>(offset), bytes.size()};
    std::memcpy(&variable.places[number * sizeof(place)], &place, sizeof(place));
    return WriteAt(draft_.contents(), offset, bytes);
  }

  absl::Status End() override {
    blueprint_.chunks_end = end_;
    for (size_t item = 0; item < contents_.items.size(); ++item) {
      if (!contents_.items[item].encoding.declares_fill) blueprint_.variables[item].fill.clear();
    }
    TENFOLD_ASSIGN_OR_RETURN(const std::string metadata, ComposeMetadata(blueprint_));
    TENFOLD_RETURN_IF_ERROR(
        WriteAt(draft_.contents(), end_, BytesOf(metadata).subspan(hdf5::kHeadBytes)));
    return WriteAt(draft_.contents(), 0, BytesOf(metadata).first(hdf5::kHeadBytes));
  }

 private:
  [[nodiscard]] hdf5::Blueprint::Variable Describe(size_t position) const {
    const Item& item = contents_.items[position];
    const Encoding& encoding = item.encoding;
    hdf5::Blueprint::Variable variable = {.name = item.name,
                                          .attrs = item.attrs,
                                          .dtype = encoding.dtype,
                                          .chunk_shape = encoding.chunks,
                                          .is_text = item.texts.has_value(),
                                          .texts = item.texts.value_or(Texts())};
    for (const std::string& name : item.dims) {
      const auto& all = blueprint_.dimensions;
      variable.dimensions.push_back(static_cast<int>(
          std::ranges::find(all, name, &hdf5::Blueprint::Dimension::name) - all.begin()));
    }
    if (encoding.declares_fill) {
      const Element fill = *ToElement(*encoding.fill, encoding.dtype);
      variable.fill.assign(reinterpret_cast<const char*>(fill.data()), SizeOf(encoding.dtype));
    }
    if (encoding.chunks.empty()) return variable;
    variable.places.resize(ElementCount(encoding.chunk_counts()) * sizeof(hdf5::ChunkPlace));
    if (const codec::Encoder encoder = EncoderOf(position);
        encoder.kind != codec::Encoder::Kind::kNone) {
      variable.is_shuffled = encoder.shuffled_bytes > 1;
      variable.filter = encoder.kind == codec::Encoder::Kind::kZstd ? kHdf5Zstd : kHdf5Deflate;
      variable.level = encoder.level;
    }
    return variable;
  }

  const Contents& contents_;
  const Compressing compressing_;
  const Draft& draft_;
  const int64_t chunks_;
  hdf5::Blueprint blueprint_;
  std::atomic<int64_t> end_ = hdf5::kHeadBytes;  // Of the chunks so far.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Writer>> NetcdfWriter(const Contents& contents,
                                                     Compressing compressing, const Draft& draft) {
  int64_t chunks = 0;
  for (const Item& item : contents.items) {
    chunks += item.texts ? 0 : ElementCount(item.encoding.chunk_counts());
    if (chunks <= hdf5::kMaxComposedChunks) continue;
    return InvalidField(item.field + ".chunks",
                        absl::StrCat("the file would have over ", hdf5::kMaxComposedChunks,
                                     " chunks, which is the limit for NetCDF; give larger ones"));
  }
  return std::make_unique<NetcdfFileWriter>(contents, compressing, draft, chunks);
}

}  // namespace tenfold::save
