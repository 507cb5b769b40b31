#include "tenfold/core/store/key_sources.h"

#include <arpa/inet.h>
#include <fcntl.h>

#include <algorithm>
#include <functional>
#include <nlohmann/json.hpp>
#include <pugixml.hpp>
#include <span>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "tenfold/core/io/file.h"
#include "tenfold/core/io/words.h"
#include "tenfold/core/store/http.h"
#include "tenfold/core/store/program_output.h"
#include "tenfold/core/store/url.h"

namespace tenfold {
namespace {

constexpr int64_t kMostKeyTextBytes = 1 << 20;
constexpr absl::Duration kProcessPatience = absl::Seconds(30);

absl::Status FailureOf(const char* source, const absl::Status& error) {
  return {error.code(), absl::StrCat(source, ": ", error.message())};
}

// `identity` may hold secrets, so the id has only its hash.
KeySource NamedSource(const char* name, const std::string& identity,
                      std::function<absl::StatusOr<AwsKeys>()> fetch) {
  return {absl::StrCat(name, " ", std::hash<std::string>()(identity)),
          [name, fetch = std::move(fetch)]() -> absl::StatusOr<AwsKeys> {
            absl::StatusOr<AwsKeys> keys = fetch();
            return keys.ok() ? keys : FailureOf(name, keys.status());
          }};
}

// All three sources use the same names, but for the session token's.
absl::StatusOr<AwsKeys> KeysFromFields(const std::function<std::string(const char*)>& field,
                                       const char* token_name) {
  AwsKeys keys{field("AccessKeyId"), field("SecretAccessKey"), field(token_name)};
  TENFOLD_RETURN_IF_ERROR(CheckKeys(keys));
  const std::string expiry = field("Expiration");
  if (!expiry.empty() && !absl::ParseTime(absl::RFC3339_full, expiry, &keys.expiry, nullptr)) {
    return absl::DataLossError("its Expiration is not a time such as 2030-01-31T12:00:00Z");
  }
  return keys;
}

absl::StatusOr<AwsKeys> KeysFromJson(const std::string& text, bool is_from_process) {
  const auto json = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!json.is_object()) return absl::DataLossError("it gave no JSON object");
  if (is_from_process && (!json.contains("Version") || json.at("Version") != 1)) {
    return absl::DataLossError("its Version is not 1");
  }
  const auto field = [&](const char* name) -> std::string {
    return json.contains(name) && json.at(name).is_string() ? json.at(name).get<std::string>() : "";
  };
  return KeysFromFields(field, is_from_process ? "SessionToken" : "Token");
}

// Only STS's code for a refusal is passed on, since its message may quote the token.
absl::StatusOr<std::string> AskForKeys(HttpRequest request) {
  request.range = RangeRequest::For(ByteRange::Whole(kMostKeyTextBytes));
  TENFOLD_ASSIGN_OR_RETURN(const HttpResponse response, StartGet(std::move(request))());
  if (response.status == 200) return std::string(response.blob.text());
  pugi::xml_document error;
  error.load_buffer(response.error_body.data(), response.error_body.size());
  const std::string code = error.child("ErrorResponse").child("Error").child_value("Code");
  return absl::PermissionDeniedError(
      absl::StrCat("it answered ", response.status, code.empty() ? "" : " " + Quoted(code)));
}

absl::StatusOr<std::string> TokenIn(const std::string& path) {
  const absl::StatusOr<std::string> text = ReadSettingsFile(path);
  if (!text.ok()) return FailureOf("its token file", text.status());
  return std::string(absl::StripAsciiWhitespace(*text));
}

absl::StatusOr<AwsKeys> AssumeRole(const WebIdentity& identity) {
  TENFOLD_ASSIGN_OR_RETURN(const std::string token, TokenIn(identity.token_file));
  const std::string form = absl::StrCat(
      "Action=AssumeRoleWithWebIdentity&Version=2011-06-15&RoleArn=",
      UrlEncoded(identity.role_arn, ""), "&RoleSessionName=", UrlEncoded(identity.session_name, ""),
      "&WebIdentityToken=", UrlEncoded(token, ""));
  TENFOLD_ASSIGN_OR_RETURN(
      const std::string text,
      AskForKeys({.url = identity.endpoint, .certificates = identity.certificates, .form = form}));
  pugi::xml_document reply;
  reply.load_buffer(text.data(), text.size(), pugi::parse_default | pugi::parse_trim_pcdata);
  const pugi::xml_node keys = reply.child("AssumeRoleWithWebIdentityResponse")
                                  .child("AssumeRoleWithWebIdentityResult")
                                  .child("Credentials");
  return KeysFromFields([&](const char* name) { return keys.child_value(name); }, "SessionToken");
}

absl::StatusOr<AwsKeys> AskContainerEndpoint(const ContainerEndpoint& endpoint) {
  std::string token = endpoint.token;
  if (!endpoint.token_file.empty()) {
    TENFOLD_ASSIGN_OR_RETURN(token, TokenIn(endpoint.token_file));
  }
  if (!std::ranges::all_of(token, absl::ascii_isprint)) {
    return absl::InvalidArgumentError("its token is not one line of printable ASCII");
  }
  HttpRequest request{.url = endpoint.url,
                      .certificates = endpoint.certificates,
                      .avoids_proxies = endpoint.url.starts_with("http://")};
  if (!token.empty()) request.headers.push_back("Authorization: " + token);
  TENFOLD_ASSIGN_OR_RETURN(const std::string text, AskForKeys(std::move(request)));
  return KeysFromJson(text, /*is_from_process=*/false);
}

// AWS's rule for where keys may come from in clear: loopback, and the agents of ECS and of EKS.
bool MayServeKeysInClear(const std::string& host) {
  in_addr address{};
  return (inet_pton(AF_INET, host.c_str(), &address) == 1 && host.starts_with("127.")) ||
         host == "localhost" || host == "[::1]" || host == "169.254.170.2" ||
         host == "169.254.170.23" || host == "[fd00:ec2::23]";
}

}  // namespace

absl::StatusOr<KeySource> ProcessKeys(const std::string& command) {
  constexpr const char* kName = "credential_process";
  const absl::StatusOr<std::vector<std::string>> words = SplitWords(command);
  if (!words.ok()) return FailureOf(kName, words.status());
  if (words->empty()) return FailureOf(kName, absl::InvalidArgumentError("it names no program"));
  return NamedSource(kName, command,
                     [words = *words, environment = EnvironmentNow()]() -> absl::StatusOr<AwsKeys> {
                       TENFOLD_ASSIGN_OR_RETURN(
                           const std::string text,
                           OutputOfProgram(words, environment, kProcessPatience));
                       return KeysFromJson(text, /*is_from_process=*/true);
                     });
}

absl::StatusOr<KeySource> WebIdentityKeys(const WebIdentity& identity) {
  if (identity.role_arn.empty()) {
    return absl::InvalidArgumentError("a web identity needs AWS_ROLE_ARN, or a profile's role_arn");
  }
  if (!IsWebAddress(identity.endpoint)) {
    return absl::InvalidArgumentError("the endpoint of STS is not an http(s):// URL");
  }
  return NamedSource("the web identity",
                     absl::StrCat(identity.endpoint, " ", identity.role_arn, " ",
                                  identity.session_name, " ", identity.token_file),
                     [identity] { return AssumeRole(identity); });
}

absl::StatusOr<KeySource> ContainerKeys(const ContainerEndpoint& endpoint) {
  if (!IsWebAddress(endpoint.url) ||
      (endpoint.url.starts_with("http://") && !MayServeKeysInClear(UrlHost(endpoint.url)))) {
    return absl::InvalidArgumentError(
        "AWS_CONTAINER_CREDENTIALS_FULL_URI must be an https:// URL, or an http:// one on loopback "
        "or at the agent of ECS or EKS");
  }
  return NamedSource("the container endpoint",
                     absl::StrCat(endpoint.url, " ", endpoint.token, " ", endpoint.token_file),
                     [endpoint] { return AskContainerEndpoint(endpoint); });
}

absl::StatusOr<std::string> ReadSettingsFile(const std::string& path) {
  TENFOLD_ASSIGN_OR_RETURN(const RegularFile file, OpenRegular(AT_FDCWD, path, /*follow=*/true));
  std::string text(std::min<int64_t>(file.info.st_size, kMostKeyTextBytes), '\0');
  TENFOLD_RETURN_IF_ERROR(file.Read(0, std::as_writable_bytes(std::span(text))));
  return text;
}

absl::Status CheckKeys(const AwsKeys& keys) {
  if (keys.access_key.empty() || keys.secret_key.empty()) {
    return absl::InvalidArgumentError("it lacks the access key's ID or its secret");
  }
  if (std::ranges::all_of(keys.access_key + keys.session_token, absl::ascii_isgraph)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError("its key's ID or its session token is not printable ASCII");
}

}  // namespace tenfold
