// Where a bucket is, and who asks for it. Thread-safe.
#pragma once

#include <memory>
#include <string>

#include "tenfold/core/store/credentials.h"
#include "tenfold/core/store/tally.h"

namespace tenfold {

// What a mount chooses for itself. What is empty is left to the variables and the profile.
struct S3Choices {
  bool operator==(const S3Choices&) const = default;

  std::string endpoint;
  std::string region;
  std::string profile;  // It goes before the variables.
  bool is_anonymous = false;
  bool pays = false;
};

struct S3Settings {
  // From the choices, the AWS_* variables and the shared files, in the order of AWS's own tools. It
  // reaches no network. Settings without a tally share the process's keys from the same source.
  static absl::StatusOr<S3Settings> Resolve(const S3Choices& choices,
                                            std::shared_ptr<StoreTally> tally);

  [[nodiscard]] std::string BucketUrl(const std::string& bucket,
                                      const std::string& bucket_region) const;

  std::string endpoint;                      // Empty for Amazon's.
  std::string region = "us-east-1";          // The first to be tried.
  std::shared_ptr<Credentials> credentials;  // Null for requests without a signature.
  std::string certificates;
  bool pays = false;                  // Whether it agrees to pay for what is read.
  std::shared_ptr<StoreTally> tally;  // May be null.
};

// Whether it can be a bucket's name, or a region's.
bool IsS3Name(const std::string& text);

}  // namespace tenfold
