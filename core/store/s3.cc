// The store of an S3 bucket.
#include <algorithm>
#include <map>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "tenfold/core/store/lru_cache.h"
#include "tenfold/core/store/remote.h"
#include "tenfold/core/store/remote_store.h"
#include "tenfold/core/store/s3_xml.h"
#include "tenfold/core/store/url.h"

namespace tenfold {
namespace {

constexpr int64_t kMaxPageBytes = 8 << 20;
constexpr size_t kKeysInPage = 1000;
// A page costs about as much as asking for so many objects.
constexpr size_t kFewestKeysToList = 16;

struct BucketRegion {
  std::string name;
};

LruCache<BucketRegion>& KnownRegions() { return ProcessCache<BucketRegion, 256 << 10>(); }

// The region that a refusal sends its request to, or "". A wrong host gives 301, and a signature
// for the wrong region 400.
std::string RegionNamedBy(const HttpResponse& refusal) {
  if (refusal.status != 301 && refusal.status != 307 && refusal.status != 400) return "";
  const std::string region =
      refusal.region.empty() ? S3ErrorField(refusal.error_body, "Region") : refusal.region;
  // It becomes one label of a host's name.
  return IsS3Name(region) && region.find('.') == std::string::npos ? region : "";
}

struct Bucket {
  [[nodiscard]] std::string Id() const { return settings.endpoint + " " + name; }

  S3Settings settings;
  std::string name;
};

// `target` is an encoded key, or a query.
HttpRequest BucketRequest(const std::shared_ptr<const Bucket>& bucket, const std::string& target) {
  const S3Settings& settings = bucket->settings;
  const std::shared_ptr<const BucketRegion> known = KnownRegions().Find(bucket->Id());
  HttpRequest request{.certificates = settings.certificates,
                      .credentials = settings.credentials,
                      .tally = settings.tally};
  const auto address = [bucket, target](const std::string& region, HttpRequest& to) {
    to.region = region;
    to.url = bucket->settings.BucketUrl(bucket->name, region);
    if (!target.starts_with('?') && !to.url.ends_with('/')) to.url += '/';
    to.url += target;
  };
  address(known != nullptr ? known->name : settings.region, request);
  request.reroute = [bucket, address](const HttpResponse& refusal, HttpRequest& sent) {
    const std::string region = RegionNamedBy(refusal);
    if (region.empty() || region == sent.region) return false;
    KnownRegions().Put(bucket->Id(), std::make_shared<BucketRegion>(BucketRegion{region}), 0);
    address(region, sent);
    return true;
  };
  if (settings.credentials != nullptr) {
    // The SHA-256 of an empty body.
    request.headers = {
        "x-amz-content-sha256: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"};
  }
  if (settings.pays) request.headers.emplace_back("x-amz-request-payer: requester");
  return request;
}

class BucketStore final : public RemoteStore {
 public:
  BucketStore(Bucket bucket, std::string prefix)
      : bucket_(std::make_shared<Bucket>(std::move(bucket))), prefix_(std::move(prefix)) {}

  [[nodiscard]] absl::StatusOr<std::vector<StoreEntry>> List(
      const std::string& directory) const override {
    std::string prefix = prefix_ + directory;
    if (!prefix.empty() && !prefix.ends_with('/')) prefix += '/';
    std::vector<StoreEntry> entries;
    std::string token;
    // A page may be empty, so pages are counted too.
    for (size_t pages = 0; pages < kMaxListedEntries / 50; ++pages) {
      TENFOLD_ASSIGN_OR_RETURN(
          const S3Page page,
          PageOf(StartPage({{"continuation-token", token}, {"delimiter", "/"}, {"prefix", prefix}}),
                 prefix));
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

  // The sorted keys are cut into runs of a page's length, and a page is asked for at the start of
  // each, all at once. Other objects may lie between the keys, so a page may end before its run
  // does. The rest is listed again if the page was worth its cost, and else asked for one by one.
  [[nodiscard]] absl::StatusOr<ObjectInfos> StatAll(
      std::span<const std::string> keys) const override {
    std::vector<size_t> order(keys.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](size_t index) -> const std::string& { return keys[index]; });
    std::vector<Run> runs;
    for (size_t first = 0; first < order.size(); first += kKeysInPage) {
      runs.push_back(Run(order).subspan(first, std::min(kKeysInPage, order.size() - first)));
    }
    ObjectInfos infos(keys.size());
    std::vector<size_t> unlisted;
    while (!runs.empty()) {
      std::vector<std::pair<Run, PendingResponse>> asked;
      for (const Run run : std::exchange(runs, {})) {
        if (run.size() < kFewestKeysToList) {
          unlisted.insert(unlisted.end(), run.begin(), run.end());
          continue;
        }
        asked.emplace_back(run, StartPageAt(keys[run.front()], keys[run.back()]));
      }
      for (auto& [run, response] : asked) {
        TENFOLD_ASSIGN_OR_RETURN(const size_t told,
                                 Fill(std::exchange(response, nullptr), keys, run, infos));
        if (told >= kFewestKeysToList) {
          runs.push_back(run.subspan(told));
        } else {
          const Run rest = run.subspan(told);
          unlisted.insert(unlisted.end(), rest.begin(), rest.end());
        }
      }
    }
    std::vector<std::string> singles;
    singles.reserve(unlisted.size());
    for (const size_t index : unlisted) singles.push_back(keys[index]);
    TENFOLD_ASSIGN_OR_RETURN(ObjectInfos found, Store::StatAll(singles));
    for (size_t at = 0; at < unlisted.size(); ++at) infos[unlisted[at]] = std::move(found[at]);
    return infos;
  }

  [[nodiscard]] absl::Status Check() const override {
    return PageOf(StartPage({{"max-keys", "1"}, {"prefix", prefix_}}), prefix_).status();
  }

 private:
  using Run = std::span<const size_t>;  // Indices of keys, in the keys' order.

  [[nodiscard]] HttpRequest RequestFor(const std::string& key) const override {
    return BucketRequest(bucket_, UrlEncoded(prefix_ + key, "/"));
  }

  [[nodiscard]] bool is_bucket() const override { return true; }

  // Older libcurls sign the query as it is written, so it is in order of name.
  [[nodiscard]] PendingResponse StartPage(std::map<std::string, std::string> parameters) const {
    parameters["list-type"] = "2";
    std::string query;
    for (const auto& [name, value] : parameters) {
      if (value.empty()) continue;
      absl::StrAppend(&query, query.empty() ? "?" : "&", name, "=", UrlEncoded(value, ""));
    }
    HttpRequest request = BucketRequest(bucket_, query);
    request.range = RangeRequest::For(ByteRange::Whole(kMaxPageBytes));
    return StartGet(std::move(request));
  }

  [[nodiscard]] PendingResponse StartPageAt(const std::string& first,
                                            const std::string& last) const {
    const std::string common(first.begin(), std::ranges::mismatch(first, last).in1);
    // A page starts after a key. This one sorts just before the first, if that ends in a digit.
    std::string before = first.substr(0, first.size() - 1);
    if (absl::ascii_isdigit(first.back())) before += {static_cast<char>(first.back() - 1), '~'};
    return StartPage({{"prefix", prefix_ + common}, {"start-after", prefix_ + before}});
  }

  [[nodiscard]] absl::StatusOr<S3Page> PageOf(const PendingResponse& pending,
                                              std::string_view prefix) const {
    TENFOLD_ASSIGN_OR_RETURN(const HttpResponse response, pending());
    if (response.status != 200) return RefusalOf(response);
    return ParseS3Page(response.blob.text(), prefix);
  }

  // Returns for how many of the run's first keys the page tells. Not every caller may list, and not
  // every service lists in order and with entity tags.
  [[nodiscard]] absl::StatusOr<size_t> Fill(const PendingResponse& pending,
                                            std::span<const std::string> keys, Run run,
                                            ObjectInfos& infos) const {
    // This fails if the call is to stop, or the service is out of reach.
    TENFOLD_RETURN_IF_ERROR(pending().status());
    const absl::StatusOr<S3Page> page = PageOf(pending, prefix_);
    if (!page.ok() || !std::ranges::is_sorted(page->objects, {}, &S3Object::key)) return 0;
    size_t told = 0;
    for (const size_t index : run) {
      const auto object = std::ranges::lower_bound(page->objects, keys[index], {}, &S3Object::key);
      if (object == page->objects.end() && !page->next_token.empty()) break;
      if (object != page->objects.end() && object->key == keys[index]) {
        if (object->info.version.empty()) break;
        infos[index] = object->info;
      }
      ++told;
    }
    return told;
  }

  std::shared_ptr<const Bucket> bucket_;
  std::string prefix_;
};

}  // namespace

absl::StatusOr<SharedStore> S3Store(const std::string& root, const S3Settings& settings) {
  constexpr std::string_view kScheme = "s3://";
  const std::string path = root.starts_with(kScheme) ? root.substr(kScheme.size()) : "";
  const std::string bucket = path.substr(0, path.find('/'));
  if (!IsS3Name(bucket)) return absl::InvalidArgumentError("it is not s3://BUCKET/PREFIX");
  std::string prefix = path.substr(std::min(bucket.size() + 1, path.size()));
  if (!prefix.empty() && !prefix.ends_with('/')) prefix += '/';
  return std::make_shared<BucketStore>(Bucket{settings, bucket}, std::move(prefix));
}

}  // namespace tenfold
