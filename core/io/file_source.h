// An open file as a source of bytes. A large one is mapped, so what is read in place counts only
// once CheckUnchanged has passed: that is DATA_LOSS if the file shrank, and ABORTED if it was
// written, even through a memory map. Thread-safe.
#pragma once

#include <functional>

#include "tenfold/core/io/file.h"

namespace tenfold {

struct FileSource {
  SharedBytes bytes;
  // Whether every later write will change the file's Stamp. If not, what is read is read twice.
  bool stamp_tells = false;
};

// The same as `stamp_tells`, but false where finding out would take a sync. Precondition: the clock
// has ticked since the file last changed.
bool WritesChangeCtime(const RegularFile& file);

// With `reopen`, the source does without a descriptor when many are open.
using ReopenFile = std::function<absl::StatusOr<RegularFile>()>;
FileSource SourceOf(RegularFile file, ReopenFile reopen = {});

}  // namespace tenfold
