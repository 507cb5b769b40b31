// Stores behind HTTP. Making one reaches no network. Thread-safe.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tenfold/core/store/s3_settings.h"
#include "tenfold/core/store/store.h"
#include "tenfold/core/store/tally.h"

namespace tenfold {

struct WebSettings {
  // Redirects are followed while they stay under the root or under one of these URLs.
  std::vector<std::string> redirects;
  // Whether they are followed anywhere, except from https to http.
  bool roams = false;
  // A name under the root, as a URL spelled it. Keys that are or start with it are sent so.
  std::string spelled_name;
  std::shared_ptr<StoreTally> tally;  // May be null.
};

// Keys are appended to `root`, an http:// or https:// URL, before its query if it has one. It
// cannot list.
absl::StatusOr<SharedStore> WebStore(const std::string& root, const WebSettings& settings = {});

// `root` is "s3://bucket" or "s3://bucket/prefix". It goes to the region that the service names,
// and follows no other redirect.
absl::StatusOr<SharedStore> S3Store(const std::string& root, const S3Settings& settings);

}  // namespace tenfold
