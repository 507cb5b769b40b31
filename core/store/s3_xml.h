// What S3 says in XML. The text is untrusted. Thread-safe.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tenfold/core/store/store.h"

namespace tenfold {

// Such as "NoSuchKey", or "" if it is not an error of S3's.
std::string S3ErrorCode(std::string_view xml);

struct S3Page {
  std::vector<StoreEntry> entries;  // Those directly under the prefix, and not hidden.
  std::string next_token;           // Empty on the last page.
};

// A reply to ListObjectsV2, asked with the delimiter '/' and this prefix.
absl::StatusOr<S3Page> ParseS3Page(std::string_view xml, std::string_view prefix);

}  // namespace tenfold
