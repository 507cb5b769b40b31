// Stores behind HTTP. Making one reaches no network. Thread-safe.
#pragma once

#include <string>

#include "tenfold/core/store/store.h"

namespace tenfold {

// Keys are appended to `root`, an http:// or https:// URL, before its query if it has one. It
// cannot list. Redirects are followed while they stay under the root or, with `roams`, anywhere but
// from https to http.
absl::StatusOr<SharedStore> WebStore(const std::string& root, bool roams = false);

struct S3Settings {
  // From the AWS_* variables. No other source of credentials is asked.
  static S3Settings FromEnvironment();

  std::string endpoint;  // Empty for Amazon's.
  std::string region = "us-east-1";
  std::string access_key;  // Empty for requests without a signature.
  std::string secret_key;
  std::string session_token;
  std::string certificates;
};

// `root` is "s3://bucket" or "s3://bucket/prefix". It follows no redirect.
absl::StatusOr<SharedStore> S3Store(const std::string& root, const S3Settings& settings);

}  // namespace tenfold
