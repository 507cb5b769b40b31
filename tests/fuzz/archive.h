// What the fuzz targets of archives share.
#pragma once

#include "tenfold/core/source/archive.h"
#include "tests/fuzz/container.h"

namespace tenfold {

// The input as a file, which for half of all inputs passes for a remote one.
inline format::StoredFile FileOf(std::string_view input) {
  const auto store = std::make_shared<format::MemoryStore>();
  store->remote = input.size() % 2 == 1;
  store->objects["file"] = input;
  return store->File("file");
}

inline bool ReadsWhole(const absl::StatusOr<source::SharedArchive>& archive,
                       const format::StoredFile& file) {
  class Opened final : public format::Container {
   public:
    Opened(const source::Archive& archive, const format::StoredFile& file)
        : archive_(archive), file_(file) {}

    [[nodiscard]] absl::StatusOr<format::Listing> List() const override {
      return archive_.List(file_);
    }
    [[nodiscard]] absl::StatusOr<format::Variable> Open(std::string_view name,
                                                        std::optional<bool> decode) const override {
      return archive_.Open(file_, std::string(name), decode);
    }

   private:
    const source::Archive& archive_;
    const format::StoredFile& file_;
  };
  return Passed(archive.status()) && ReadsWhole(Opened(**archive, file));
}

}  // namespace tenfold
