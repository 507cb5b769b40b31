// Where a caller's path leads: under the data root, into a mount or, for a trusted caller,
// anywhere. Thread-safe.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tenfold/core/source/mount.h"
#include "tenfold/core/source/source.h"
#include "tenfold/core/store/store.h"

namespace tenfold::source {

struct Place {
  [[nodiscard]] Place Child(std::string_view name) const;
  // What a caller writes to name it.
  [[nodiscard]] std::string Path() const;
  [[nodiscard]] bool is_immutable() const { return mount != nullptr && mount->is_immutable; }

  SharedStore store;
  std::string root;  // Tells this store from all others, on any machine. Never shown.
  // Tells apart the callers and the credentials that read it, so it belongs in the key of whatever
  // is cached. Never shown.
  std::string login;
  std::string key;
  std::string shown;  // As a caller would write it, but for the next two.
  // Of a URL. They may hold a signature and a password, so no error shows them.
  std::string query;
  std::string userinfo;
  std::shared_ptr<const Mount> mount;   // The data root has one too. Null for any other place.
  bool may_write = false;               // Whether both the place and the caller's rights allow it.
  std::shared_ptr<cache::Cache> cache;  // May be null.
};

class Places {
 public:
  static absl::StatusOr<Places> Create(const SourceOptions& options);

  // Those that the rights give. To their holder, the others do not exist.
  [[nodiscard]] absl::StatusOr<Places> For(const SourceRights& rights) const;
  // Equal for those who may share what is cached without resolving a path.
  [[nodiscard]] const std::string& identity() const { return identity_; }

  // If there is no place at all, an error that says why.
  [[nodiscard]] absl::Status CheckAny() const;
  [[nodiscard]] std::vector<std::string> mount_names() const;
  // The top of the data root and of each mount.
  [[nodiscard]] std::vector<Place> roots() const;

  [[nodiscard]] absl::StatusOr<Place> Find(const std::string& path) const;

 private:
  [[nodiscard]] absl::StatusOr<Place> Resolve(const std::string& path) const;

  std::shared_ptr<cache::Cache> cache_;
  std::optional<Place> unmounted_;
  std::map<std::string, Place> mounts_;
  bool trusted_ = false;
  bool confined_ = true;  // Whether `unmounted_` is a data root.
  bool is_restricted_ = false;
  std::string identity_;
};

// Whether a mount works now, by one small request. Precondition: Places::roots gave the place.
absl::Status CheckMount(const Place& root);

}  // namespace tenfold::source
