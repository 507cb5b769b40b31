#include "tenfold/core/store/remote.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "tenfold/core/io/file.h"
#include "tenfold/core/store/http.h"
#include "tenfold/core/store/object_source.h"
#include "tenfold/core/store/s3_xml.h"

namespace tenfold {
namespace {

// Larger requests would leave connections idle.
constexpr int64_t kMostMergedBytes = 4 << 20;
constexpr int64_t kMostMergedGap = 1 << 10;
constexpr int64_t kMaxPageBytes = 8 << 20;

std::string FirstVariable(std::initializer_list<const char*> names, const char* otherwise = "") {
  for (const char* name : names) {
    const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
    if (value != nullptr && *value != '\0') return value;
  }
  return otherwise;
}

bool IsWebAddress(const std::string& url) {
  const size_t host = url.find("://") + 3;
  return (url.starts_with("http://") || url.starts_with("https://")) && host < url.size() &&
         url[host] != '/' && std::ranges::none_of(url, absl::ascii_iscntrl);
}

absl::Status RefusalOf(const HttpResponse& response, bool is_s3) {
  const int status = response.status;
  const std::string code = S3ErrorCode(response.error_body);
  const std::string answer =
      absl::StrCat("the server answered ", status, code.empty() ? "" : " " + Quoted(code));
  if (status == 404 && (code == "NoSuchKey" || (!is_s3 && code != "NoSuchBucket"))) {
    return absl::NotFoundError("there is no such object");
  }
  if (status == 412) return ChangedWhileRead();
  if (status == 401 || status == 403) {
    return absl::PermissionDeniedError(
        answer + (is_s3 ? "; check the AWS_* variables. Without the right to list a bucket, an "
                          "absent object is refused too"
                        : ""));
  }
  if (status == 408 || status == 429 || status >= 500) return absl::UnavailableError(answer);
  if (response.region.empty()) return absl::FailedPreconditionError(answer);
  return absl::FailedPreconditionError(answer + "; set AWS_REGION to the bucket's, " +
                                       Quoted(response.region));
}

class RemoteStore : public Store, public std::enable_shared_from_this<RemoteStore> {
 public:
  // The URL of `base` ends where a key starts, and `query` follows the key.
  RemoteStore(HttpRequest base, std::string query, bool is_s3)
      : base_(std::move(base)), query_(std::move(query)), is_s3_(is_s3) {}

  [[nodiscard]] std::vector<PendingRead> Start(std::span<const ObjectRead> reads) const override {
    std::vector<size_t> order(reads.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](size_t index) {
      return std::tie(reads[index].key, reads[index].version, reads[index].range.offset);
    });
    std::vector<ObjectRead> merged;
    std::vector<size_t> merged_into(reads.size());
    for (const size_t index : order) {
      if (merged.empty() || !Extend(merged.back(), reads[index])) merged.push_back(reads[index]);
      merged_into[index] = merged.size() - 1;
    }
    // Requests start in the order in which they will be waited for.
    std::vector<PendingResponse> responses(merged.size());
    std::vector<PendingRead> pending;
    for (size_t index = 0; index < reads.size(); ++index) {
      // libcurl would resolve it, perhaps to above the root.
      if (("/" + reads[index].key + "/").find("/../") != std::string::npos) {
        pending.emplace_back([] { return CheckStaysInside(".."); });
        continue;
      }
      const ObjectRead& whole = merged[merged_into[index]];
      PendingResponse& response = responses[merged_into[index]];
      if (!response) response = StartGet(RequestFor(whole));
      pending.emplace_back([this, response, read = reads[index], start = whole.range.offset] {
        return PartOf(response(), read, start);
      });
    }
    return pending;
  }

  // Not by HEAD, whose 404 has no body to say whether the bucket is missing.
  [[nodiscard]] absl::StatusOr<ObjectInfo> Stat(const std::string& key) const override {
    TENFOLD_ASSIGN_OR_RETURN(const Blob blob, Read({key, ByteRange::First(0)}));
    return blob.object;
  }

  [[nodiscard]] absl::StatusOr<std::vector<StoreEntry>> List(
      const std::string& /*directory*/) const override {
    return absl::UnimplementedError("a web server cannot be listed; give each name in full");
  }

  [[nodiscard]] absl::StatusOr<Object> Open(const std::string& key) const override {
    TENFOLD_ASSIGN_OR_RETURN(const Blob first, Read({key, ByteRange::First(kObjectBlockBytes)}));
    // A date has whole seconds, so only an entity tag shows every change.
    return Object{ObjectSource(shared_from_this(), key, first.object, &first), first.object,
                  !EntityTagOf(first.object.version).empty()};
  }

  [[nodiscard]] bool is_remote() const override { return true; }

 protected:
  [[nodiscard]] const HttpRequest& base() const { return base_; }

 private:
  static bool Extend(ObjectRead& run, const ObjectRead& next) {
    const auto is_small = [](const ByteRange& range) {
      return range.kind == ByteRange::Kind::kExact && range.offset >= 0 && range.length >= 0 &&
             range.offset < int64_t{1} << 62 && range.length < kMostMergedBytes;
    };
    if (run.key != next.key || run.version != next.version) return false;
    if (!is_small(run.range) || !is_small(next.range)) return false;
    const int64_t start = next.range.offset - run.range.offset;
    const int64_t length = std::max(run.range.length, start + next.range.length);
    if (start > run.range.length + kMostMergedGap || length > kMostMergedBytes) return false;
    run.range.length = length;
    return true;
  }

  [[nodiscard]] HttpRequest RequestFor(const ObjectRead& read) const {
    HttpRequest request = base_;
    request.url += UrlEncoded(read.key, "/") + query_;
    request.range = read.range;
    const std::string tag = EntityTagOf(read.version);
    if (!tag.empty()) request.headers.push_back("If-Match: " + tag);
    return request;
  }

  [[nodiscard]] absl::StatusOr<Blob> PartOf(const absl::StatusOr<HttpResponse>& response,
                                            const ObjectRead& read, int64_t start) const {
    TENFOLD_RETURN_IF_ERROR(response.status());
    if (response->status != 200) {
      const absl::Status refusal = RefusalOf(*response, is_s3_);
      return absl::IsNotFound(refusal) && !read.version.empty() ? ChangedWhileRead() : refusal;
    }
    Blob blob = response->blob;
    // Not every server heeds If-Match.
    if (!read.version.empty() && blob.object.version != read.version) return ChangedWhileRead();
    if (read.range.kind == ByteRange::Kind::kExact) {
      blob.bytes = blob.bytes.subspan(read.range.offset - start, read.range.length);
    }
    return blob;
  }

  HttpRequest base_;
  std::string query_;
  bool is_s3_;
};

class BucketStore final : public RemoteStore {
 public:
  BucketStore(HttpRequest base, std::string bucket_url, std::string prefix)
      : RemoteStore(std::move(base), "", /*is_s3=*/true),
        bucket_url_(std::move(bucket_url)),
        prefix_(std::move(prefix)) {}

  [[nodiscard]] absl::StatusOr<std::vector<StoreEntry>> List(
      const std::string& directory) const override {
    std::string prefix = prefix_ + directory;
    if (!prefix.empty() && !prefix.ends_with('/')) prefix += '/';
    std::vector<StoreEntry> entries;
    std::string token;
    // A page may be empty, so pages are counted too.
    for (size_t pages = 0; pages < kMaxListedEntries / 50; ++pages) {
      HttpRequest request = base();
      request.range = ByteRange::Whole(kMaxPageBytes);
      // Older libcurls sign the query as it is written, so it is in order of name.
      request.url = absl::StrCat(
          bucket_url_, "?",
          token.empty() ? "" : "continuation-token=" + UrlEncoded(token, "") + "&",
          "delimiter=%2F&list-type=2", prefix.empty() ? "" : "&prefix=" + UrlEncoded(prefix, ""));
      TENFOLD_ASSIGN_OR_RETURN(const HttpResponse response, StartGet(request)());
      if (response.status != 200) return RefusalOf(response, /*is_s3=*/true);
      TENFOLD_ASSIGN_OR_RETURN(const S3Page page, ParseS3Page(response.blob.text(), prefix));
      entries.insert(entries.end(), page.entries.begin(), page.entries.end());
      if (entries.size() > kMaxListedEntries) break;
      if (page.next_token.empty()) {
        std::ranges::sort(entries, {}, &StoreEntry::name);
        return entries;
      }
      if (page.next_token == token) return absl::DataLossError("the server repeats a page");
      token = page.next_token;
    }
    return TooManyEntries();
  }

 private:
  std::string bucket_url_;
  std::string prefix_;
};

}  // namespace

absl::StatusOr<SharedStore> WebStore(const std::string& root, bool roams) {
  if (!IsWebAddress(root)) return absl::InvalidArgumentError("it is not an http(s):// URL");
  const size_t query = std::min(root.find('?'), root.size());
  HttpRequest base{.url = root.substr(0, query),
                   .certificates = FirstVariable({"CURL_CA_BUNDLE", "SSL_CERT_FILE"})};
  if (!base.url.ends_with('/')) base.url += '/';
  base.redirect_prefixes = {base.url};
  if (roams) base.redirect_prefixes = {"https://", root.substr(0, root.find("//") + 2)};
  return std::make_shared<RemoteStore>(std::move(base), root.substr(query), /*is_s3=*/false);
}

S3Settings S3Settings::FromEnvironment() {
  return {.endpoint = FirstVariable({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}),
          .region = FirstVariable({"AWS_REGION", "AWS_DEFAULT_REGION"}, "us-east-1"),
          .access_key = FirstVariable({"AWS_ACCESS_KEY_ID"}),
          .secret_key = FirstVariable({"AWS_SECRET_ACCESS_KEY"}),
          .session_token = FirstVariable({"AWS_SESSION_TOKEN"}),
          .certificates = FirstVariable({"AWS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"})};
}

absl::StatusOr<SharedStore> S3Store(const std::string& root, const S3Settings& settings) {
  constexpr std::string_view kScheme = "s3://";
  const auto is_name = [](const std::string& text) {
    return !text.empty() && absl::ascii_isalnum(text[0]) && UrlEncoded(text, "") == text;
  };
  const std::string path = root.starts_with(kScheme) ? root.substr(kScheme.size()) : "";
  const std::string bucket = path.substr(0, path.find('/'));
  if (!is_name(bucket)) return absl::InvalidArgumentError("it is not s3://BUCKET/PREFIX");
  if (!is_name(settings.region)) {
    return absl::InvalidArgumentError("AWS_REGION is " + Quoted(settings.region));
  }
  if (!settings.endpoint.empty() && !IsWebAddress(settings.endpoint)) {
    return absl::InvalidArgumentError("AWS_ENDPOINT_URL is not an http(s):// URL");
  }
  if (settings.access_key.empty() != settings.secret_key.empty()) {
    return absl::InvalidArgumentError(
        "set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither");
  }

  const std::string amazon = "s3." + settings.region + ".amazonaws.com" +
                             (settings.region.starts_with("cn-") ? ".cn" : "");
  std::string bucket_url = "https://" + bucket + "." + amazon + "/";
  // Amazon's certificate does not cover a bucket's name that has dots.
  if (!settings.endpoint.empty() || bucket.find('.') != std::string::npos) {
    bucket_url =
        JoinKey(settings.endpoint.empty() ? "https://" + amazon : settings.endpoint, bucket);
  }
  std::string prefix = path.substr(std::min(bucket.size() + 1, path.size()));
  if (!prefix.empty() && !prefix.ends_with('/')) prefix += '/';
  HttpRequest base{
      .url = bucket_url + (bucket_url.ends_with('/') ? "" : "/") + UrlEncoded(prefix, "/"),
      .certificates = settings.certificates,
      .region = settings.region,
      .access_key = settings.access_key,
      .secret_key = settings.secret_key};
  if (!settings.access_key.empty()) {
    // The SHA-256 of an empty body.
    base.headers = {
        "x-amz-content-sha256: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"};
    if (!settings.session_token.empty()) {
      base.headers.push_back("x-amz-security-token: " + settings.session_token);
    }
  }
  return std::make_shared<BucketStore>(std::move(base), std::move(bucket_url), std::move(prefix));
}

}  // namespace tenfold
