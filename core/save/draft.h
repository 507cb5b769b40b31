// A file or a store that is being written, and that takes its target's name in one step.
//
// A file has no name at all until then, where the file system allows it. Otherwise, and for a
// store, the draft lies in a hidden folder beside the target, which its writer keeps locked. Each
// new draft first removes the folders whose writers have died.
#pragma once

#include "tenfold/core/save/target.h"

namespace tenfold::save {

class Draft {
 public:
  enum class Kind : uint8_t {
    kFile,
    kStore,
    kSharedStore,  // Any process that knows its name may add to it.
  };

  explicit Draft(Target target) : target_(std::move(target)) {}
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() { Discard(); }

  // One of these comes first.
  absl::Status Create(Kind kind);
  absl::Status Join(const std::string& shared_name);

  [[nodiscard]] const Target& target() const { return target_; }
  [[nodiscard]] int contents() const {
    return contents_.get();
  }  // The file, or the store's directory.
  [[nodiscard]] int folder() const { return folder_.get(); }  // For what is no part of the result.
  // Shows other machines that it is in use. Thread-safe.
  void Touch() const;

  // Leaves a shared store for others to join, and gives its name.
  std::string Share();
  // Takes a store that was joined away from all others.
  absl::Status Claim();

  // Precondition: it was created here, or claimed.
  absl::Status Commit(bool overwrite);
  // Removes what this object created or claimed, and what it has replaced.
  void Discard();

 private:
  absl::Status MakeFolder(const std::string& prefix);
  absl::Status Rename(bool replaces);
  absl::Status ReplaceStore();

  Target target_;
  Kind kind_ = Kind::kSharedStore;
  std::string folder_name_;
  bool owns_folder_ = false;
  Descriptor folder_;
  Descriptor contents_;
};

}  // namespace tenfold::save
