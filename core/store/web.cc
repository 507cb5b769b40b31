// The store of a web server.
#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "tenfold/core/store/remote.h"
#include "tenfold/core/store/remote_store.h"
#include "tenfold/core/store/url.h"

namespace tenfold {
namespace {

class SiteStore final : public RemoteStore {
 public:
  // The URL of `base` ends where a key starts, and `query` follows the key.
  SiteStore(HttpRequest base, std::string query, std::string_view spelled_name)
      : base_(std::move(base)),
        query_(std::move(query)),
        spelled_name_(UrlPathAsWritten(spelled_name)),
        name_(UrlDecoded(spelled_name_)) {}

  [[nodiscard]] absl::StatusOr<std::vector<StoreEntry>> List(
      const std::string& /*directory*/) const override {
    return absl::UnimplementedError("a web server cannot be listed; give each name in full");
  }

  // Many servers refuse to show a directory, so nearly any answer will do.
  [[nodiscard]] absl::Status Check() const override {
    HttpRequest request = RequestFor("");
    request.range = RangeRequest::For(ByteRange::Whole(0));
    request.redirect_prefixes.clear();
    request.tally = nullptr;
    const absl::StatusOr<HttpResponse> response = StartGet(std::move(request))();
    // DATA_LOSS says that there is a page, which is longer than was asked for.
    if (!response.ok())
      return absl::IsDataLoss(response.status()) ? absl::OkStatus() : response.status();
    return response->status == 401 || response->status >= 500 ? RefusalOf(*response)
                                                              : absl::OkStatus();
  }

 private:
  [[nodiscard]] HttpRequest RequestFor(const std::string& key) const override {
    HttpRequest request = base_;
    std::string_view rest = key;
    if ((key + "/").starts_with(name_ + "/")) {
      request.url += spelled_name_;
      rest.remove_prefix(std::min(name_.size(), rest.size()));
    }
    request.url += UrlEncoded(rest, "/") + query_;
    return request;
  }

  [[nodiscard]] bool is_bucket() const override { return false; }

  HttpRequest base_;
  std::string query_;
  std::string spelled_name_;
  std::string name_;
};

std::string AsDirectoryUrl(const std::string& url) {
  const std::string origin = UrlOrigin(url);
  const std::string path = UrlPathAsWritten(std::string_view(url).substr(origin.size()));
  // Some services take a whole key as one name.
  const bool is_open = path.ends_with('/') || absl::EndsWithIgnoreCase(path, "%2F");
  return origin + path + (is_open ? "" : "/");
}

}  // namespace

absl::StatusOr<SharedStore> WebStore(const std::string& root, const WebSettings& settings) {
  if (!IsWebAddress(root)) return absl::InvalidArgumentError("it is not an http(s):// URL");
  const size_t query = std::min(root.find('?'), root.size());
  HttpRequest base{.url = AsDirectoryUrl(root.substr(0, query)),
                   .certificates = FirstVariable({"CURL_CA_BUNDLE", "SSL_CERT_FILE"}),
                   .tally = settings.tally};
  base.redirect_prefixes = {base.url};
  for (const std::string& url : settings.redirects) {
    if (!IsWebAddress(url)) {
      return absl::InvalidArgumentError("a redirect must be to an http(s):// URL");
    }
    base.redirect_prefixes.push_back(AsDirectoryUrl(url));
  }
  if (settings.roams) base.redirect_prefixes = {"https://", root.substr(0, root.find("//") + 2)};
  return std::make_shared<SiteStore>(std::move(base), root.substr(query), settings.spelled_name);
}

}  // namespace tenfold
