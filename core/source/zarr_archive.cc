// A Zarr store in a zip archive. The members pass for the objects of a store, and each is read from
// one version of the file.
#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "tenfold/core/codec/codec.h"
#include "tenfold/core/format/names.h"
#include "tenfold/core/format/zarr.h"
#include "tenfold/core/source/archive.h"
#include "tenfold/core/store/lru_cache.h"
#include "tenfold/core/store/object_source.h"
#include "tenfold/core/store/version_ledger.h"
#include "tenfold/core/tensor/buffer_pool.h"

namespace tenfold::source {
namespace {

using SharedMembers = std::shared_ptr<const ZipDirectory>;

class ZipStore final : public Store {
 public:
  // A key is root() and a member's name below `folder`.
  ZipStore(const format::StoredFile& file, SharedMembers members, std::string folder)
      : store_(file.store),
        key_(file.key),
        version_(file.object.info.version),
        archive_(store_->is_remote() ? file.object.bytes
                                     : ObjectSource(store_, key_, file.object.info)),
        members_(std::move(members)),
        folder_(std::move(folder)) {}

  // The file's name, so that errors have it.
  [[nodiscard]] std::string root() const { return std::string(format::BaseName(key_)); }

  [[nodiscard]] std::vector<PendingRead> Start(std::span<const ObjectRead> reads) const override {
    std::vector<absl::StatusOr<Wanted>> wanted;
    std::vector<ObjectRead> in_file;
    for (const ObjectRead& read : reads) {
      const absl::StatusOr<Wanted>& one = wanted.emplace_back(Plan(read));
      if (one.ok() && one->fetched) in_file.push_back({key_, *one->fetched, version_});
    }
    std::vector<PendingRead> started = store_->Start(in_file);
    std::vector<PendingRead> pending;
    size_t next = 0;
    for (const absl::StatusOr<Wanted>& one : wanted) {
      PendingRead fetch = one.ok() && one->fetched ? std::move(started[next++]) : nullptr;
      pending.emplace_back([this, one, fetch = std::move(fetch)]() -> absl::StatusOr<Blob> {
        TENFOLD_RETURN_IF_ERROR(one.status());
        TENFOLD_ASSIGN_OR_RETURN(Blob blob, fetch ? Unpack(*one, fetch) : Copy(*one));
        return Blob{blob.bytes, std::move(blob.owner), InfoOfMember(*one->entry)};
      });
    }
    return pending;
  }

  [[nodiscard]] absl::StatusOr<ObjectInfo> Stat(const std::string& key) const override {
    TENFOLD_ASSIGN_OR_RETURN(const ZipEntry* entry, Find(key));
    return InfoOfMember(*entry);
  }

  [[nodiscard]] absl::StatusOr<std::vector<StoreEntry>> List(
      const std::string& directory) const override {
    std::vector<StoreEntry> entries;
    const std::optional<std::string> prefix = MemberAt(directory + "/");
    if (!prefix) return entries;
    for (auto at = members_->lower_bound(*prefix);
         at != members_->end() && at->first.starts_with(*prefix);) {
      const size_t slash = at->first.find('/', prefix->size());
      const std::string path = at->first.substr(0, slash);
      const StoreEntry entry{path.substr(prefix->size()), slash != std::string::npos};
      if (!entry.name.empty() && entry.name[0] != '.') entries.push_back(entry);
      // '0' is the character after '/'.
      at = entry.is_directory ? members_->lower_bound(path + '0') : std::next(at);
    }
    std::ranges::sort(entries, {}, &StoreEntry::name);
    return entries;
  }

  [[nodiscard]] absl::StatusOr<Object> Open(const std::string& key) const override {
    TENFOLD_ASSIGN_OR_RETURN(const ZipEntry* entry, Find(key));
    TENFOLD_ASSIGN_OR_RETURN(SharedBytes bytes, BytesOfMember(*entry));
    return Object{std::move(bytes), InfoOfMember(*entry)};
  }

  [[nodiscard]] bool is_remote() const override { return store_->is_remote(); }

 private:
  // For a member's header, beside its name: 30 bytes, and the extra fields that writers add.
  static constexpr int64_t kLikelyHeaderBytes = 128;

  struct Wanted {
    [[nodiscard]] bool is_whole() const { return range.length == entry->size; }

    const ZipEntry* entry = nullptr;
    ByteRange range;                   // In the member.
    std::optional<ByteRange> fetched;  // In the file, if that is known without waiting.
  };

  // The version looks like a strong entity tag, since a member never changes.
  static ObjectInfo InfoOfMember(const ZipEntry& entry) {
    return {entry.size, absl::StrCat("\"", entry.header_offset, "\"")};
  }

  [[nodiscard]] std::optional<std::string> MemberAt(const std::string& key) const {
    const std::string prefix = root() + "/";
    if (!key.starts_with(prefix)) return std::nullopt;
    return folder_ + key.substr(prefix.size());
  }

  [[nodiscard]] absl::StatusOr<const ZipEntry*> Find(const std::string& key) const {
    const std::optional<std::string> name = MemberAt(key);
    const auto found = name ? members_->find(*name) : members_->end();
    if (found == members_->end()) return absl::NotFoundError("the archive has no such member");
    return &found->second;
  }

  // A whole member comes in one request with its header, whose length is not known beforehand.
  [[nodiscard]] absl::StatusOr<Wanted> Plan(const ObjectRead& read) const {
    Wanted wanted;
    TENFOLD_ASSIGN_OR_RETURN(wanted.entry, Find(read.key));
    const ZipEntry& entry = *wanted.entry;
    TENFOLD_ASSIGN_OR_RETURN(wanted.range, read.range.Within(entry.size));
    if (wanted.range.length == 0) return wanted;
    if (wanted.is_whole()) {
      if (entry.packed_size > codec::Deflate().encoded_bound(entry.size)) return wanted;
      const int64_t length =
          kLikelyHeaderBytes + std::ssize(folder_) + std::ssize(read.key) + entry.packed_size;
      wanted.fetched = ByteRange::Exact(entry.header_offset,
                                        std::min(length, archive_->size() - entry.header_offset));
    } else if (const int64_t start = entry.findings->data_offset; start > 0 && entry.is_stored()) {
      wanted.fetched = ByteRange::Exact(start + wanted.range.offset, wanted.range.length);
    }
    if (wanted.fetched && wanted.fetched->length <= 0) wanted.fetched.reset();
    return wanted;
  }

  [[nodiscard]] absl::StatusOr<Blob> Unpack(const Wanted& wanted, const PendingRead& fetch) const {
    TENFOLD_ASSIGN_OR_RETURN(Blob blob, fetch());
    if (!wanted.is_whole()) return blob;
    const ZipEntry& entry = *wanted.entry;
    TENFOLD_ASSIGN_OR_RETURN(const int64_t start, ZipDataOffset(*archive_, entry, blob.text()));
    const int64_t header_bytes = start - entry.header_offset;
    if (header_bytes + entry.packed_size > std::ssize(blob.bytes)) return Copy(wanted);
    codec::Bytes bytes{blob.bytes.subspan(header_bytes, entry.packed_size), blob.owner};
    if (!entry.is_stored()) {
      TENFOLD_ASSIGN_OR_RETURN(
          bytes, format::About("the zip member", codec::Deflate().decode(bytes, entry.size)));
    }
    TENFOLD_RETURN_IF_ERROR(VerifyZipMember(entry, bytes.data));
    return Blob{bytes.data, std::move(bytes.owner)};
  }

  [[nodiscard]] absl::StatusOr<Blob> Copy(const Wanted& wanted) const {
    if (wanted.range.length == 0) return Blob{};
    TENFOLD_ASSIGN_OR_RETURN(const SharedBytes member, BytesOfMember(*wanted.entry));
    std::shared_ptr<std::byte> buffer = PooledBuffer(wanted.range.length);
    const std::span<std::byte> bytes(buffer.get(), wanted.range.length);
    TENFOLD_RETURN_IF_ERROR(member->CopyTo(wanted.range.offset, bytes));
    if (wanted.is_whole()) TENFOLD_RETURN_IF_ERROR(VerifyZipMember(*wanted.entry, bytes));
    return Blob{bytes, std::move(buffer)};
  }

  // A deflated shard is read in many parts, so the places in its stream are kept.
  [[nodiscard]] absl::StatusOr<SharedBytes> BytesOfMember(const ZipEntry& entry) const {
    const std::string id = absl::StrCat(entry.header_offset);
    if (SharedBytes kept = inflating_.Find(id)) return kept;
    TENFOLD_ASSIGN_OR_RETURN(const int64_t start, ZipDataOffset(*archive_, entry));
    SharedBytes bytes = ZipMember(archive_, entry, start);
    if (!entry.is_stored()) inflating_.Put(id, bytes, std::min(kZipScratchBytes, entry.size / 16));
    return bytes;
  }

  SharedStore store_;
  std::string key_;
  std::string version_;
  SharedBytes archive_;  // Each read names the version.
  SharedMembers members_;
  std::string folder_;
  mutable LruCache<ByteSource> inflating_{2 * kZipScratchBytes};
};

class ZarrArchive final : public Archive {
 public:
  ZarrArchive(ZipDirectory members, std::string folder)
      : members_(std::make_shared<const ZipDirectory>(std::move(members))),
        folder_(std::move(folder)) {}

  [[nodiscard]] absl::StatusOr<format::Listing> List(
      const format::StoredFile& file) const override {
    return ZarrIn(file)->List();
  }

  [[nodiscard]] absl::StatusOr<format::Variable> Open(const format::StoredFile& file,
                                                      const std::string& name,
                                                      std::optional<bool> decode) const override {
    TENFOLD_ASSIGN_OR_RETURN(format::Variable variable, ZarrIn(file)->Open(name, decode));
    // The file's version covers every chunk.
    std::exchange(variable.ledger, nullptr)->Trust();
    variable.objects = nullptr;
    return variable;
  }

  [[nodiscard]] int64_t held_bytes() const override { return HeldBytesOf(*members_); }

 private:
  [[nodiscard]] format::SharedContainer ZarrIn(const format::StoredFile& file) const {
    const auto store = std::make_shared<const ZipStore>(file, members_, folder_);
    return format::OpenZarr(store, store->root());
  }

  SharedMembers members_;
  std::string folder_;  // Empty, or it ends in '/'.
};

}  // namespace

// Zarr's own writer puts the store at the top, and zipping a directory puts it under its path.
SharedArchive ParseZarrArchive(ZipDirectory& members) {
  constexpr auto kMarks = std::to_array<std::string_view>({"zarr.json", ".zarray", ".zgroup"});
  std::vector<std::string_view> nodes;  // The folders of the arrays and groups.
  for (const auto& [name, entry] : members) {
    const size_t start = name.rfind('/') + 1;
    if (std::ranges::count(kMarks, std::string_view(name).substr(start)) > 0) {
      nodes.emplace_back(name.data(), start);
    }
  }
  if (nodes.empty()) return nullptr;
  std::string root(std::ranges::min(nodes));
  const auto is_inside = [&](std::string_view node) { return node.starts_with(root); };
  if (!std::ranges::all_of(nodes, is_inside)) return nullptr;
  return std::make_shared<ZarrArchive>(std::move(members), std::move(root));
}

}  // namespace tenfold::source
