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

}  // namespace tenfold::save
