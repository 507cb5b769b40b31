// What torch.save writes: a zip archive of one folder, with a pickle in "data.pkl" and the bytes of
// each storage under "data". TorchScript adds "constants.pkl" and "constants" in the same way.
#include <algorithm>

#include "absl/strings/str_format.h"
#include "tenfold/core/format/names.h"
#include "tenfold/core/format/torch.h"
#include "tenfold/core/io/header.h"
#include "tenfold/core/io/pickle.h"
#include "tenfold/core/source/archive.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::source {
namespace {

// The folder is named after the file.
constexpr size_t kMaxTorchFolderBytes = 1 << 10;

// Each tensor's storage is the name of a member.
class TorchArchive final : public Archive {
 public:
  TorchArchive(format::TorchContents contents, ZipDirectory members, bool is_big_endian)
      : contents_(std::move(contents)),
        members_(std::move(members)),
        is_big_endian_(is_big_endian) {}

  [[nodiscard]] absl::StatusOr<format::Listing> List(
      const format::StoredFile& /*file*/) const override {
    format::Listing listing{.attrs_json = contents_.attrs_json, .skipped = contents_.skipped};
    for (const auto& entry : contents_.tensors) listing.entries.push_back({entry.first});
    return listing;
  }

  [[nodiscard]] absl::StatusOr<format::Variable> Open(
      const format::StoredFile& file, const std::string& name,
      std::optional<bool> /*decode*/) const override {
    const auto found = contents_.tensors.find(name);
    if (found == contents_.tensors.end()) return NoTensorInArchive();
    TENFOLD_RETURN_IF_ERROR(found->second.status());
    StoredTensor stored = found->second->stored;
    stored.raw.big_endian = is_big_endian_;
    const std::string& storage = found->second->storage;
    const auto member = members_.find(storage);
    if (member == members_.end()) {
      return absl::DataLossError("the archive lacks the tensor's storage, " + Quoted(storage));
    }
    const ZipEntry& entry = member->second;
    const int64_t spanned = stored.spanned_bytes();
    if (const int64_t end = SaturatingAdd(stored.raw.byte_offset, spanned); end > entry.size) {
      return absl::DataLossError(
          absl::StrFormat("the tensor ends at byte %d of a storage that has %d", end, entry.size));
    }
    TENFOLD_ASSIGN_OR_RETURN(const int64_t start, ZipDataOffset(*file.object.bytes, entry));
    // Verifying reads the whole storage once more, which must not cost many times the call itself.
    const bool verifies =
        !entry.findings->is_verified && !file.store->is_remote() && spanned >= entry.size / 2;
    if (verifies || !entry.is_stored()) {
      const SharedBytes bytes =
          ZipMember(file.object.bytes, entry, start, format::DescribeArray(name, file.key));
      return VariableInMember(file, stored, entry, bytes, start);
    }
    stored.raw.byte_offset += start;
    return VariableAt(file, stored, file.object.bytes, 0);
  }

  [[nodiscard]] int64_t held_bytes() const override {
    int64_t bytes = HeldBytesOf(members_) + std::ssize(contents_.attrs_json);
    for (const auto& [name, tensor] : contents_.tensors) {
      bytes += std::ssize(name) + (tensor.ok() ? std::ssize(tensor->storage) : 0) + 320;
    }
    for (const auto& [name, type] : contents_.skipped) bytes += std::ssize(name + type) + 64;
    return bytes;
  }

 private:
  format::TorchContents contents_;
  ZipDirectory members_;
  bool is_big_endian_;
};

absl::StatusOr<std::string> ReadWholeMember(const SharedBytes& archive, const ZipEntry& entry,
                                            int64_t limit, MemoryCharge& parsing) {
  if (entry.size > limit) {
    return absl::InvalidArgumentError(
        absl::StrFormat("it has %d bytes; the limit is %d", entry.size, limit));
  }
  TENFOLD_RETURN_IF_ERROR(parsing.Add(entry.size + (entry.is_stored() ? 0 : kZipScratchBytes)));
  TENFOLD_ASSIGN_OR_RETURN(const int64_t start, ZipDataOffset(*archive, entry));
  TENFOLD_ASSIGN_OR_RETURN(std::string text, ReadText(*ZipMember(archive, entry, start), 0, limit));
  TENFOLD_RETURN_IF_ERROR(VerifyZipMember(entry, std::as_bytes(std::span(text))));
  return text;
}

// Precondition: there is a member `stem`.pkl.
absl::StatusOr<format::TorchContents> ReadTorchPickle(const SharedBytes& archive,
                                                      const ZipDirectory& members,
                                                      const std::string& stem,
                                                      MemoryCharge& parsing) {
  const std::string name = stem + ".pkl";
  TENFOLD_ASSIGN_OR_RETURN(
      const std::string bytes,
      format::About(format::BaseName(name),
                    ReadWholeMember(archive, members.at(name), kMaxPickleBytes, parsing)));
  TENFOLD_ASSIGN_OR_RETURN(
      format::TorchContents contents,
      format::DescribeTorch(bytes, [&](int64_t taken) { return parsing.Add(taken); }));
  TENFOLD_RETURN_IF_ERROR(parsing.Add(std::ssize(contents.tensors) * std::ssize(stem)));
  for (auto& entry : contents.tensors) {
    if (entry.second.ok()) entry.second->storage.insert(0, stem + "/");
  }
  return contents;
}

}  // namespace

absl::StatusOr<SharedArchive> ParseTorchArchive(const format::StoredFile& file,
                                                ZipDirectory& members, MemoryCharge& parsing) {
  if (members.empty()) return nullptr;
  const std::string& first = members.begin()->first;
  const std::string folder = first.substr(0, first.find('/') + 1);
  if (folder.empty() || folder.size() > kMaxTorchFolderBytes ||
      !members.contains(folder + "data.pkl")) {
    return nullptr;
  }
  // torch.save can be told to leave the checksums out.
  for (auto& [name, entry] : members) entry.findings->is_verified = entry.crc == 0;

  const SharedBytes& archive = file.object.bytes;
  std::string byte_order = "little";
  if (const auto given = members.find(folder + "byteorder"); given != members.end()) {
    TENFOLD_ASSIGN_OR_RETURN(
        byte_order,
        format::About("byteorder", ReadWholeMember(archive, given->second, 16, parsing)));
  }
  if (byte_order != "little" && byte_order != "big") {
    return absl::DataLossError("its byte order is " + Quoted(byte_order));
  }
  TENFOLD_ASSIGN_OR_RETURN(format::TorchContents contents,
                           ReadTorchPickle(archive, members, folder + "data", parsing));
  // A frozen module has all its weights there. They get the names that its code has for them.
  if (members.contains(folder + "constants.pkl")) {
    TENFOLD_ASSIGN_OR_RETURN(format::TorchContents constants,
                             ReadTorchPickle(archive, members, folder + "constants", parsing));
    for (auto& [name, tensor] : constants.tensors) {
      contents.tensors.emplace("CONSTANTS.c" + name, std::move(tensor));
    }
  }
  return std::make_shared<TorchArchive>(std::move(contents), std::move(members),
                                        byte_order == "big");
}

}  // namespace tenfold::source
