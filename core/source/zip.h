// The members of a zip archive, as .npz and PyTorch files hold them. The archive is untrusted.
// Thread-safe.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "tenfold/core/tensor/byte_source.h"
#include "tenfold/core/tensor/status.h"

namespace tenfold::source {

struct ZipEntry {
  [[nodiscard]] bool is_stored() const { return method == 0; }

  uint16_t flags = 0;
  uint16_t method = 0;
  uint32_t crc = 0;
  int64_t packed_size = 0;
  int64_t size = 0;
  int64_t header_offset = 0;

  // What reading has shown, so that a cached entry is read for it only once.
  struct Findings {
    std::atomic<int64_t> data_offset = 0;
    std::atomic<bool> is_verified = false;  // Whether its checksum is right.
  };
  std::shared_ptr<Findings> findings = std::make_shared<Findings>();
};

using ZipDirectory = std::map<std::string, ZipEntry, std::less<>>;
absl::StatusOr<ZipDirectory> ReadZipDirectory(const ByteSource& archive);

// Where the member's packed bytes start. Refuses one that is neither stored nor deflated. The
// archive's bytes from the member's header on may be given, if they are at hand.
absl::StatusOr<int64_t> ZipDataOffset(const ByteSource& archive, const ZipEntry& entry,
                                      std::string_view header = {});

// Checks that these are all of its unpacked bytes.
absl::Status VerifyZipMember(const ZipEntry& entry, std::span<const std::byte> bytes);

// The most that reading a member takes, however large it is.
inline constexpr int64_t kZipScratchBytes = 10 << 20;

// The member's unpacked bytes. CheckUnchanged verifies its checksum, reading what it must for that.
// If there is a `subject`, errors about the member's own bytes begin with it.
SharedBytes ZipMember(SharedBytes archive, const ZipEntry& entry, int64_t data_offset,
                      std::string subject = "");

}  // namespace tenfold::source
