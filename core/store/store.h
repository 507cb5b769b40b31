// Objects of bytes, by key, under one root: a directory, a bucket or a web site. A key is a path
// with '/' between its parts. Stores are thread-safe.
//
// NOT_FOUND means that the object is absent, and nothing else does: a missing bucket, a refusal or
// a dead server has another code. An object that is too short for a range is DATA_LOSS, and one
// that is no longer the version asked for is ABORTED. Errors hold neither the key nor the root.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tenfold/core/tensor/byte_source.h"
#include "tenfold/core/tensor/status.h"

namespace tenfold {

// In seconds by the store's own clock, so that they compare only with others of that store.
struct StoreTimes {
  double changed = 0;  // When it last came to be as it is: by a write, a rename or a chmod.
  double written = 0;  // When its bytes were written, if its writer is to be believed.
  // A write at the moment of this answer would be given a time between these.
  double earliest = 0;
  double latest = 0;
  bool cannot_be_set = false;  // Whether `changed` is beyond a writer's reach.
};

struct ObjectInfo {
  int64_t size = 0;
  // Differs whenever the bytes may. It means nothing to another store, and is empty if this one
  // cannot tell.
  std::string version;
  std::optional<StoreTimes> times;
};

using ObjectInfos = std::vector<std::optional<ObjectInfo>>;  // Nothing for an absent object.

struct ByteRange {
  enum class Kind : uint8_t { kExact, kFirst, kLast, kWhole };

  static ByteRange Exact(int64_t offset, int64_t length) { return {Kind::kExact, offset, length}; }
  // These two give fewer bytes if the object has fewer.
  static ByteRange First(int64_t length) { return {Kind::kFirst, 0, length}; }
  static ByteRange Last(int64_t length) { return {Kind::kLast, 0, length}; }
  // An object of more than `limit` bytes is DATA_LOSS, and is not read.
  static ByteRange Whole(int64_t limit) { return {Kind::kWhole, 0, limit}; }

  // The exact range that this is in an object of `size` bytes.
  [[nodiscard]] absl::StatusOr<ByteRange> Within(int64_t size) const;

  Kind kind = Kind::kExact;
  int64_t offset = 0;
  int64_t length = 0;
};

struct ObjectRead {
  std::string key;
  ByteRange range;
  std::string version;  // If not empty, the object must still be this one; if gone, it is ABORTED.
  bool wants_vouching = false;  // Whether Blob::is_vouched is worth a few more system calls.
};

// Bytes in memory, with no alignment.
struct Blob {
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;
  ObjectInfo object;          // Of the whole object that they came from.
  bool was_inflated = false;  // Whether they came with a Content-Encoding, which was undone.
  bool is_vouched = false;    // Of a local file: whether any later write will change its version.

  [[nodiscard]] std::string_view text() const {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }
};

// Waits for the bytes. It is called at most once, and destroying it uncalled gives the read up.
using PendingRead = std::function<absl::StatusOr<Blob>()>;

struct StoreEntry {
  std::string name;  // The last part of its key.
  bool is_directory = false;
};

inline constexpr size_t kMaxListedEntries = 200'000;
absl::Status TooManyEntries();

class Store {
 public:
  virtual ~Store() = default;

  // One result for each read. A remote store starts them all, merging those that are adjacent in
  // one object, and a local one reads when it is waited for. It never waits, and outlives the
  // results.
  [[nodiscard]] virtual std::vector<PendingRead> Start(std::span<const ObjectRead> reads) const = 0;
  [[nodiscard]] absl::StatusOr<Blob> Read(const ObjectRead& read) const {
    return Start({&read, 1}).front()();
  }

  // A directory is no object: it is NOT_FOUND.
  [[nodiscard]] virtual absl::StatusOr<ObjectInfo> Stat(const std::string& key) const = 0;

  // The same for many objects, in as few requests as the store can. Of their times, only `written`
  // is sure to be set.
  [[nodiscard]] virtual absl::StatusOr<ObjectInfos> StatAll(
      std::span<const std::string> keys) const;

  // Whether a directory on the way from `directory` to one of these keys below it may have been
  // renamed into its place at that time or later.
  [[nodiscard]] virtual bool MayHaveMoved(const std::string& /*directory*/,
                                          std::span<const std::string> /*keys*/,
                                          double /*since*/) const {
    return false;
  }

  // For an absent object: `changed` is no earlier than its removal. Nothing if the store cannot
  // tell.
  [[nodiscard]] virtual std::optional<StoreTimes> AbsentSince(const std::string& /*key*/) const {
    return std::nullopt;
  }

  // What lies directly in `directory` ("" for the root), in order of name and without hidden names.
  // One that is absent is empty. A store that cannot list, as a web site, is UNIMPLEMENTED.
  [[nodiscard]] virtual absl::StatusOr<std::vector<StoreEntry>> List(
      const std::string& directory) const = 0;

  // One version of an object, for readers of headers and of plain tensors. Small reads of a remote
  // one are served from a few cached blocks. Any number may be open, whatever the limit on
  // descriptors. The result needs the store no longer.
  struct Object {
    SharedBytes bytes;
    ObjectInfo info;
    bool version_tells = false;  // Whether every change will show in the version, as caches need.
  };
  [[nodiscard]] virtual absl::StatusOr<Object> Open(const std::string& key) const = 0;

  // Whether the root is there and may be read, by one small request.
  [[nodiscard]] virtual absl::Status Check() const { return absl::OkStatus(); }

  [[nodiscard]] virtual bool is_remote() const = 0;
};

using SharedStore = std::shared_ptr<const Store>;

// "a/b" for "a" and "b", and "b" for "" and "b".
std::string JoinKey(std::string_view directory, std::string_view name);

// For a name that a file or a remote caller gave, before it is joined to a key: it is relative, and
// no part of it is ".." or hidden. Else PERMISSION_DENIED.
absl::Status CheckStaysInside(std::string_view name);

}  // namespace tenfold
