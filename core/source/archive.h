// The parsed header of a file of named tensors. It holds the file neither open nor mapped, so each
// call is given the version that was parsed. Thread-safe.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "tenfold/core/format/container.h"
#include "tenfold/core/io/stored.h"
#include "tenfold/core/source/memory_charge.h"
#include "tenfold/core/source/zip.h"

namespace tenfold::source {

// As format::Container.
class Archive {
 public:
  virtual ~Archive() = default;

  [[nodiscard]] virtual absl::StatusOr<format::Listing> List(
      const format::StoredFile& file) const = 0;
  [[nodiscard]] virtual absl::StatusOr<format::Variable> Open(const format::StoredFile& file,
                                                              const std::string& name,
                                                              std::optional<bool> decode) const = 0;
  [[nodiscard]] virtual int64_t held_bytes() const = 0;
  // More than 1 if it is the first of so many files that hold one model.
  [[nodiscard]] virtual int64_t split_count() const { return 1; }
};

using SharedArchive = std::shared_ptr<const Archive>;

// What it takes to parse a list of tensors in JSON.
inline constexpr int64_t kParsingBytesPerJsonByte = 6;

// What parsing takes is added to `parsing`.
absl::StatusOr<SharedArchive> ParseSafetensorsArchive(const format::StoredFile& file,
                                                      MemoryCharge& parsing);
absl::StatusOr<SharedArchive> ParseGgufArchive(const format::StoredFile& file,
                                               MemoryCharge& parsing);
// Refuses any other gzipped file. What it holds stays charged.
absl::StatusOr<SharedArchive> ParseGzippedFits(const format::StoredFile& file,
                                               MemoryCharge& parsing);
// A .npz file, a PyTorch file or a Zarr store.
absl::StatusOr<SharedArchive> ParseZipArchive(const format::StoredFile& file,
                                              MemoryCharge& parsing);

// These two are null, and leave `members` as it is, if the archive is not of their kind.
absl::StatusOr<SharedArchive> ParseTorchArchive(const format::StoredFile& file,
                                                ZipDirectory& members, MemoryCharge& parsing);
SharedArchive ParseZarrArchive(ZipDirectory& members);

// For those who implement an archive.
absl::Status NoTensorInArchive();
int64_t HeldBytesOf(const ZipDirectory& members);
// `bytes` are those of the file from `start` on.
absl::StatusOr<format::Variable> VariableAt(const format::StoredFile& file,
                                            const StoredTensor& stored, const SharedBytes& bytes,
                                            int64_t start);
// `bytes` are the member's, and `start` is where they lie packed.
absl::StatusOr<format::Variable> VariableInMember(const format::StoredFile& file,
                                                  const StoredTensor& stored, const ZipEntry& entry,
                                                  const SharedBytes& bytes, int64_t start);

}  // namespace tenfold::source
