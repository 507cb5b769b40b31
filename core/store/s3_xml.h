// What S3 says in XML. The text is untrusted. Thread-safe.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tenfold/core/store/store.h"

namespace tenfold {

// Such as "NoSuchKey" for "Code", or "" if it is not an error of S3's.
std::string S3ErrorField(std::string_view xml, const char* name);

// Whether the error is that the keys are wrong or have expired, and not that they lack a right.
bool S3BlamesKeys(std::string_view xml);

struct S3Object {
  std::string key;  // After the prefix.
  ObjectInfo info;
};

struct S3Page {
  std::vector<StoreEntry> entries;  // Those directly under the prefix, and not hidden.
  std::vector<S3Object> objects;    // All under the prefix, in the page's order.
  std::string next_token;           // Empty on the last page.
};

// A reply to ListObjectsV2. Keys that lack the prefix are left out.
absl::StatusOr<S3Page> ParseS3Page(std::string_view xml, std::string_view prefix);

}  // namespace tenfold
