#include "tenfold/core/store/s3_settings.h"

#include <initializer_list>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tenfold/core/store/aws_profile.h"
#include "tenfold/core/store/key_sources.h"
#include "tenfold/core/store/lru_cache.h"
#include "tenfold/core/store/remote_store.h"
#include "tenfold/core/store/url.h"

namespace tenfold {
namespace {

std::string FirstSet(std::initializer_list<std::string> values) {
  for (const std::string& value : values) {
    if (!value.empty()) return value;
  }
  return "";
}

std::string AmazonHost(const char* service, const std::string& region) {
  return absl::StrCat(service, ".", region, ".amazonaws.com",
                      region.starts_with("cn-") ? ".cn" : "");
}

// The variables and the profile that is in force.
class AwsConfiguration {
 public:
  explicit AwsConfiguration(const std::string& chosen_profile)
      : is_chosen_(!chosen_profile.empty()),
        named_(FirstSet({chosen_profile, FirstVariable({"AWS_PROFILE"})})) {}

  // A profile that a mount has chosen goes before the variables, and any other after them.
  [[nodiscard]] std::string Get(std::initializer_list<const char*> variables,
                                std::initializer_list<const char*> settings) const {
    std::string own;
    for (const char* setting : settings) own = FirstSet({own, profile_.Get(setting)});
    return FirstSet({is_chosen_ ? own : "", FirstVariable(variables), own});
  }

  // The first source that is set up, or null if none is. `settings` has its other members.
  [[nodiscard]] absl::StatusOr<std::shared_ptr<Credentials>> FindCredentials(
      const S3Settings& settings) const {
    if (!is_chosen_) {
      AwsKeys keys{FirstVariable({"AWS_ACCESS_KEY_ID"}), FirstVariable({"AWS_SECRET_ACCESS_KEY"}),
                   FirstVariable({"AWS_SESSION_TOKEN"})};
      if (keys.access_key.empty() != keys.secret_key.empty()) {
        return absl::InvalidArgumentError(
            "set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither");
      }
      if (!keys.access_key.empty()) return std::make_shared<Credentials>(std::move(keys));
    }
    TENFOLD_RETURN_IF_ERROR(CheckProfile());
    std::optional<absl::StatusOr<KeySource>> source = FindSource(settings);
    if (!source) return std::shared_ptr<Credentials>();
    TENFOLD_RETURN_IF_ERROR(source->status());
    if (settings.tally == nullptr) return SharedCredentials(**source);
    return std::make_shared<Credentials>(**source, settings.tally);
  }

  [[nodiscard]] absl::Status CheckProfile() const {
    if (named_.empty() || profile_.exists()) return absl::OkStatus();
    return absl::InvalidArgumentError("AWS's config and credentials files have no profile " +
                                      Quoted(named_));
  }

 private:
  // An embedded call resolves its settings anew, and must not fetch keys anew.
  static std::shared_ptr<Credentials> SharedCredentials(const KeySource& source) {
    using Shared = std::shared_ptr<Credentials>;
    LruCache<Shared>& known = ProcessCache<Shared, 64 << 10>();
    if (const std::shared_ptr<const Shared> found = known.Find(source.id)) return *found;
    const auto fresh = std::make_shared<Shared>(std::make_shared<Credentials>(source));
    known.Put(source.id, fresh, 0);
    return *fresh;
  }

  [[nodiscard]] std::optional<absl::StatusOr<KeySource>> FindSource(
      const S3Settings& settings) const {
    const auto web_identity = [&](std::string role, std::string file, const std::string& session) {
      const std::string endpoint =
          Get({"AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL"}, {"sts.endpoint_url", "endpoint_url"});
      return WebIdentityKeys({std::move(role), std::move(file), FirstSet({session, "tenfold"}),
                              FirstSet({endpoint, "https://" + AmazonHost("sts", settings.region)}),
                              settings.certificates});
    };
    const std::string token_file = FirstVariable({"AWS_WEB_IDENTITY_TOKEN_FILE"});
    if (!is_chosen_ && !token_file.empty()) {
      return web_identity(FirstVariable({"AWS_ROLE_ARN"}), token_file,
                          FirstVariable({"AWS_ROLE_SESSION_NAME"}));
    }
    const std::string role = profile_.Get("role_arn");
    if (const std::string file = profile_.Get("web_identity_token_file"); !file.empty()) {
      return web_identity(role, file, profile_.Get("role_session_name"));
    }
    // Keys beside a role would be those of the wrong identity.
    if (role.empty() && !profile_.Get("aws_access_key_id").empty()) return ProfileKeys();
    const std::string command = profile_.Get("credential_process");
    if (role.empty() && !command.empty()) return ProcessKeys(command);
    const bool needs_more =
        !FirstSet({role, profile_.Get("sso_session"), profile_.Get("sso_start_url"),
                   profile_.Get("login_session")})
             .empty();
    if (needs_more && !named_.empty()) {
      return absl::InvalidArgumentError(
          "the profile " + Quoted(named_) +
          " signs in by SSO or assumes a role, which Tenfold leaves to AWS's CLI; use a profile "
          "with credential_process = aws configure export-credentials --profile NAME");
    }
    const std::string url = FirstVariable({"AWS_CONTAINER_CREDENTIALS_FULL_URI"});
    if (url.empty()) return std::nullopt;
    return ContainerKeys({url, FirstVariable({"AWS_CONTAINER_AUTHORIZATION_TOKEN"}),
                          FirstVariable({"AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"}),
                          settings.certificates});
  }

  // The files are read again when the service refuses their keys, so those can be rotated.
  [[nodiscard]] KeySource ProfileKeys() const {
    return {profile_.Get("aws_access_key_id") + " " + name_ + " " + files_.credentials + " " +
                files_.config,
            [files = files_, name = name_]() -> absl::StatusOr<AwsKeys> {
              const AwsProfile now(files, name);
              AwsKeys keys{now.Get("aws_access_key_id"), now.Get("aws_secret_access_key"),
                           now.Get("aws_session_token")};
              const absl::Status status = CheckKeys(keys);
              if (status.ok()) return keys;
              return absl::Status(status.code(), "the profile: " + CauseOf(status));
            }};
  }

  const bool is_chosen_;
  const std::string named_;  // Empty if nothing names a profile.
  const std::string name_ = FirstSet({named_, "default"});
  const AwsFiles files_ = AwsFiles::FromEnvironment();
  const AwsProfile profile_{files_, name_};
};

}  // namespace

absl::StatusOr<S3Settings> S3Settings::Resolve(const S3Choices& choices,
                                               std::shared_ptr<StoreTally> tally) {
  const AwsConfiguration aws(choices.profile);
  if (!choices.profile.empty()) TENFOLD_RETURN_IF_ERROR(aws.CheckProfile());
  const std::string payer = FirstVariable({"AWS_REQUEST_PAYER"});
  S3Settings settings{
      .endpoint = FirstSet({choices.endpoint, aws.Get({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"},
                                                      {"s3.endpoint_url", "endpoint_url"})}),
      .region = FirstSet(
          {choices.region, aws.Get({"AWS_REGION", "AWS_DEFAULT_REGION"}, {"region"}), "us-east-1"}),
      .certificates = FirstSet({aws.Get({"AWS_CA_BUNDLE"}, {"ca_bundle"}),
                                FirstVariable({"CURL_CA_BUNDLE", "SSL_CERT_FILE"})}),
      .pays = choices.pays || !payer.empty(),
      .tally = std::move(tally)};
  if (!IsS3Name(settings.region)) {
    return absl::InvalidArgumentError("the region is " + Quoted(settings.region) +
                                      "; check AWS_REGION, the profile and #region");
  }
  if (!settings.endpoint.empty() && !IsWebAddress(settings.endpoint)) {
    return absl::InvalidArgumentError(
        "the endpoint is not an http(s):// URL; check AWS_ENDPOINT_URL, the profile and #endpoint");
  }
  if (!payer.empty() && payer != "requester") {
    return absl::InvalidArgumentError("AWS_REQUEST_PAYER is " + Quoted(payer) +
                                      "; its one value is 'requester'");
  }
  const bool signs_none = absl::EqualsIgnoreCase(FirstVariable({"AWS_NO_SIGN_REQUEST"}), "yes");
  if (choices.is_anonymous || (signs_none && choices.profile.empty())) return settings;
  TENFOLD_ASSIGN_OR_RETURN(settings.credentials, aws.FindCredentials(settings));
  return settings;
}

std::string S3Settings::BucketUrl(const std::string& bucket,
                                  const std::string& bucket_region) const {
  if (!endpoint.empty()) return JoinKey(endpoint, bucket);
  const std::string amazon = AmazonHost("s3", bucket_region) + "/";
  // Amazon's certificate does not cover a bucket's name that has dots.
  if (bucket.find('.') != std::string::npos) return "https://" + amazon + bucket;
  return "https://" + bucket + "." + amazon;
}

bool IsS3Name(const std::string& text) {
  return !text.empty() && absl::ascii_isalnum(text[0]) && UrlEncoded(text, "") == text;
}

}  // namespace tenfold
