// The archives that are a plain list of tensors, and how a tensor in any of them is read.
#include "tenfold/core/source/archive.h"

#include <algorithm>
#include <map>

#include "tenfold/core/format/gguf.h"
#include "tenfold/core/format/names.h"
#include "tenfold/core/io/header.h"
#include "tenfold/core/io/npy.h"
#include "tenfold/core/io/safetensors.h"
#include "tenfold/core/io/tensor_file.h"
#include "tenfold/core/source/slabs.h"

namespace tenfold::source {
namespace {

constexpr std::string_view kMemberSuffix = ".npy";

// A .safetensors or GGUF file.
class TensorList final : public Archive {
 public:
  using Tensors = std::map<std::string, absl::StatusOr<StoredTensor>, std::less<>>;

  TensorList(Tensors tensors, std::string attrs_json, int64_t split_count = 1)
      : tensors_(std::move(tensors)),
        attrs_json_(std::move(attrs_json)),
        split_count_(split_count) {}

  [[nodiscard]] absl::StatusOr<format::Listing> List(
      const format::StoredFile& /*file*/) const override {
    format::Listing listing{.attrs_json = attrs_json_};
    for (const auto& entry : tensors_) listing.entries.push_back({entry.first});
    return listing;
  }

  [[nodiscard]] absl::StatusOr<format::Variable> Open(
      const format::StoredFile& file, const std::string& name,
      std::optional<bool> /*decode*/) const override {
    const auto tensor = tensors_.find(name);
    if (tensor == tensors_.end()) return NoTensorInArchive();
    TENFOLD_RETURN_IF_ERROR(tensor->second.status());
    return VariableAt(file, *tensor->second, file.object.bytes, 0);
  }

  [[nodiscard]] int64_t held_bytes() const override {
    int64_t bytes = std::ssize(attrs_json_);
    for (const auto& entry : tensors_) bytes += std::ssize(entry.first) + 256;
    return bytes;
  }
  [[nodiscard]] int64_t split_count() const override { return split_count_; }

 private:
  Tensors tensors_;
  std::string attrs_json_;
  int64_t split_count_;
};

class NpzArchive final : public Archive {
 public:
  explicit NpzArchive(ZipDirectory members) : members_(std::move(members)) {}

  [[nodiscard]] absl::StatusOr<format::Listing> List(
      const format::StoredFile& /*file*/) const override {
    format::Listing listing;
    for (const auto& [name, entry] : members_) {
      listing.entries.push_back({name.substr(0, name.size() - kMemberSuffix.size())});
    }
    std::ranges::sort(listing.entries, {}, &format::Listing::Entry::name);
    return listing;
  }

  [[nodiscard]] absl::StatusOr<format::Variable> Open(
      const format::StoredFile& file, const std::string& name,
      std::optional<bool> /*decode*/) const override {
    const auto member = members_.find(name + std::string(kMemberSuffix));
    if (member == members_.end()) return NoTensorInArchive();
    const ZipEntry& entry = member->second;
    TENFOLD_ASSIGN_OR_RETURN(const int64_t start, ZipDataOffset(*file.object.bytes, entry));
    const SharedBytes bytes =
        ZipMember(file.object.bytes, entry, start, format::DescribeArray(name, file.key));
    TENFOLD_ASSIGN_OR_RETURN(const StoredTensor stored, DescribeNpy(*bytes));
    return VariableInMember(file, stored, entry, bytes, start);
  }

  [[nodiscard]] int64_t held_bytes() const override { return HeldBytesOf(members_); }

 private:
  ZipDirectory members_;
};

absl::StatusOr<Array> StoredArrayAt(const format::StoredFile& file, const StoredTensor& stored,
                                    const SharedBytes& bytes, int64_t start) {
  if (!file.store->is_remote()) {
    TENFOLD_ASSIGN_OR_RETURN(TensorView tensor, ViewOf(bytes, stored));
    return Array(std::move(tensor));
  }
  const auto fetch = [store = file.store, key = file.key, version = file.object.info.version,
                      start](std::span<const ByteRange> ranges) {
    std::vector<ObjectRead> reads;
    for (const ByteRange& range : ranges) {
      reads.push_back({key, ByteRange::Exact(start + range.offset, range.length), version});
    }
    return store->Start(reads);
  };
  return SlabsOf(stored, {bytes, fetch});
}

format::Variable VariableWithoutArray(const StoredTensor& stored) {
  format::Variable variable{.logical_type = stored.logical_type};
  if (stored.float8) variable.stored_dtype = Float8Name(*stored.float8);
  if (stored.blocks != nullptr) variable.stored_dtype = stored.blocks->name;
  return variable;
}

}  // namespace

absl::StatusOr<SharedArchive> ParseSafetensorsArchive(const format::StoredFile& file,
                                                      MemoryCharge& parsing) {
  const ByteSource& bytes = *file.object.bytes;
  TENFOLD_ASSIGN_OR_RETURN(const std::string start, ReadText(bytes, 0, 8));
  // A header that is over the limit is refused before it takes anything.
  if (const auto length = static_cast<int64_t>(LittleEndian(start));
      length >= 0 && length <= std::min(bytes.size(), kMaxSafetensorsHeaderBytes)) {
    TENFOLD_RETURN_IF_ERROR(parsing.Add(kParsingBytesPerJsonByte * length));
  }
  TENFOLD_ASSIGN_OR_RETURN(SafetensorsHeader header, DescribeSafetensors(bytes));
  return std::make_shared<TensorList>(std::move(header.tensors), std::move(header.metadata_json));
}

absl::StatusOr<SharedArchive> ParseGgufArchive(const format::StoredFile& file,
                                               MemoryCharge& parsing) {
  TENFOLD_ASSIGN_OR_RETURN(
      format::GgufHeader header,
      format::DescribeGguf(*file.object.bytes, [&](int64_t bytes) { return parsing.Add(bytes); }));
  return std::make_shared<TensorList>(std::move(header.tensors), std::move(header.attrs_json),
                                      header.split_index == 0 ? header.split_count : 1);
}

absl::StatusOr<SharedArchive> ParseZipArchive(const format::StoredFile& file,
                                              MemoryCharge& parsing) {
  // One that holds a single piece of a tensor is also a sound PyTorch file.
  if (file.key.ends_with(".distcp")) return DistributedCheckpoint();
  TENFOLD_ASSIGN_OR_RETURN(ZipDirectory members, ReadZipDirectory(*file.object.bytes));
  TENFOLD_RETURN_IF_ERROR(parsing.Add(HeldBytesOf(members)));
  TENFOLD_ASSIGN_OR_RETURN(SharedArchive archive, ParseTorchArchive(file, members, parsing));
  if (archive == nullptr) archive = ParseZarrArchive(members);
  if (archive != nullptr) return archive;
  std::erase_if(members, [](const auto& entry) { return !entry.first.ends_with(kMemberSuffix); });
  if (!members.empty()) return std::make_shared<NpzArchive>(std::move(members));
  return absl::InvalidArgumentError(
      "it is a zip archive that holds neither .npy files, PyTorch's tensors nor one Zarr store");
}

absl::Status NoTensorInArchive() { return absl::NotFoundError("it has no such tensor"); }

int64_t HeldBytesOf(const ZipDirectory& members) {
  int64_t bytes = 0;
  for (const auto& entry : members) bytes += std::ssize(entry.first) + 200;
  return bytes;
}

absl::StatusOr<format::Variable> VariableAt(const format::StoredFile& file,
                                            const StoredTensor& stored, const SharedBytes& bytes,
                                            int64_t start) {
  format::Variable variable = VariableWithoutArray(stored);
  if (stored.text) {
    TENFOLD_ASSIGN_OR_RETURN(std::tie(variable.array, variable.logical_type),
                             TextViewOf(bytes, stored));
  } else {
    TENFOLD_ASSIGN_OR_RETURN(variable.array, StoredArrayAt(file, stored, bytes, start));
  }
  return variable;
}

absl::StatusOr<format::Variable> VariableInMember(const format::StoredFile& file,
                                                  const StoredTensor& stored, const ZipEntry& entry,
                                                  const SharedBytes& bytes, int64_t start) {
  if (entry.is_stored() || stored.text) return VariableAt(file, stored, bytes, start);
  format::Variable variable = VariableWithoutArray(stored);
  const int64_t scratch_bytes = std::min(kZipScratchBytes, 2 * entry.size + (64 << 10));
  TENFOLD_ASSIGN_OR_RETURN(variable.array, SlabsOf(stored, {bytes, {}, scratch_bytes}));
  return variable;
}

}  // namespace tenfold::source
