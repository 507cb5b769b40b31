// A profile of AWS's shared `config` and `credentials` files. Thread-safe.
#pragma once

#include <map>
#include <string>

namespace tenfold {

struct AwsFiles {
  // As AWS_CONFIG_FILE and AWS_SHARED_CREDENTIALS_FILE say, or else in ~/.aws.
  static AwsFiles FromEnvironment();

  std::string config;
  std::string credentials;
};

class AwsProfile {
 public:
  // A file that cannot be read counts as empty. The credentials file goes before the other.
  AwsProfile(const AwsFiles& files, const std::string& name);

  [[nodiscard]] bool exists() const { return exists_; }
  // "" if it is not set. What its `services` section says is under names like "s3.endpoint_url".
  [[nodiscard]] std::string Get(const std::string& setting) const;

 private:
  bool exists_ = false;
  std::map<std::string, std::string> settings_;
};

}  // namespace tenfold
