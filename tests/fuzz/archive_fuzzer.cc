// The input is a .npz archive, a checkpoint's index, or the units of a time coordinate.
#include <cmath>

#include "tenfold/core/io/npy.h"
#include "tenfold/core/source/checkpoint_index.h"
#include "tenfold/core/source/pattern.h"
#include "tenfold/core/source/time_units.h"
#include "tenfold/core/source/zip.h"
#include "tests/fuzz/fuzzer.h"

namespace tenfold {
namespace {

absl::Status ReadArchive(const SharedBytes& archive) {
  TENFOLD_ASSIGN_OR_RETURN(const source::ZipDirectory members, source::ReadZipDirectory(*archive));
  for (const auto& [name, entry] : members) {
    TENFOLD_ASSIGN_OR_RETURN(const int64_t start, source::ZipDataOffset(*archive, entry));
    TENFOLD_ASSIGN_OR_RETURN(const TensorView tensor, ParseNpy(ZipMember(archive, entry, start)));
    Check(CheckLayout(tensor.layout, tensor.bytes->size(), "tensor").ok());
    const Layout flat = Layout::RowMajor(tensor.layout.dtype, {ElementCount(tensor.layout.shape)});
    TENFOLD_RETURN_IF_ERROR(Tensor::CopyOf({flat, tensor.bytes}).status());
    Check(entry.findings->is_verified);
  }
  return absl::OkStatus();
}

bool ReadIndex(const ByteSource& file) {
  const absl::StatusOr<source::CheckpointIndex> index = source::ReadCheckpointIndex(file);
  if (!index.ok()) return false;
  for (const auto& [name, shard] : *index) {
    Check(!shard.starts_with('/') && ("/" + shard + "/").find("/../") == std::string::npos, shard);
    Check(!source::NaturallyBefore(name, shard) || !source::NaturallyBefore(shard, name));
  }
  return true;
}

bool ReadUnits(const std::string& text) {
  bool accepted = false;
  for (const char* calendar : {"", "julian", "noleap", "all_leap", "360_day"}) {
    const std::optional<source::TimeUnits> units = source::ParseTimeUnits({text, calendar});
    Check(!units || (units->step > 0 && std::isfinite(units->origin)));
    accepted = accepted || units.has_value();
  }
  return accepted;
}

}  // namespace

bool Fuzz(std::string_view input) {
  return ReadArchive(BytesOf(input)).ok() || ReadIndex(*BytesOf(input)) ||
         ReadUnits(std::string(input));
}

}  // namespace tenfold
