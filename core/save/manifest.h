// What the first stage of a save tells the later ones. It lies in the draft's folder.
#pragma once

#include "tenfold/core/save/writer.h"

namespace tenfold::save {

struct Manifest {
  Compressing compressing;
  bool overwrite = false;
  std::vector<Item> deferred;  // Only their names and encodings.
};

absl::Status WriteManifest(const Draft& draft, const Manifest& manifest);
// Fails if the draft was begun for another target.
absl::StatusOr<Manifest> ReadManifest(const Draft& draft);

// A writer of boxes tells the commit that it has stored a deferred item's optional fill.
absl::Status NoteFill(const Draft& draft, const Manifest& manifest, const Item& item);
absl::StatusOr<bool> IsFillNoted(const Draft& draft, const Manifest& manifest, const Item& item);

}  // namespace tenfold::save
