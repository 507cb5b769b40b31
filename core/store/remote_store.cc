#include "tenfold/core/store/remote_store.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "tenfold/core/io/file.h"
#include "tenfold/core/store/object_source.h"
#include "tenfold/core/store/s3_xml.h"

namespace tenfold {
namespace {

// Larger requests would leave connections idle.
constexpr int64_t kMostMergedBytes = 4 << 20;
constexpr int64_t kMostMergedGap = 1 << 10;

bool ExtendRun(ObjectRead& run, const ObjectRead& next) {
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

}  // namespace

std::string FirstVariable(std::initializer_list<const char*> names, const char* otherwise) {
  for (const char* name : names) {
    const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
    if (value != nullptr && *value != '\0') return value;
  }
  return otherwise;
}

std::vector<PendingRead> RemoteStore::Start(std::span<const ObjectRead> reads) const {
  std::vector<size_t> order(reads.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t index) {
    return std::tie(reads[index].key, reads[index].version, reads[index].range.offset);
  });
  std::vector<ObjectRead> runs;
  std::vector<size_t> run_of(reads.size());
  for (const size_t index : order) {
    if (runs.empty() || !ExtendRun(runs.back(), reads[index])) runs.push_back(reads[index]);
    run_of[index] = runs.size() - 1;
  }
  // Requests start in the order in which they will be waited for.
  std::vector<PendingResponse> responses(runs.size());
  std::vector<PendingRead> pending;
  for (size_t index = 0; index < reads.size(); ++index) {
    // libcurl would resolve it, perhaps to above the root.
    if (("/" + reads[index].key + "/").find("/../") != std::string::npos) {
      pending.emplace_back([] { return CheckStaysInside(".."); });
      continue;
    }
    const ObjectRead& run = runs[run_of[index]];
    PendingResponse& response = responses[run_of[index]];
    if (!response) response = StartRun(run);
    pending.emplace_back([this, response, read = reads[index], start = run.range.offset] {
      return PartOf(response(), read, start);
    });
  }
  return pending;
}

// Not by HEAD, whose 404 has no body to say whether the bucket is missing.
absl::StatusOr<ObjectInfo> RemoteStore::Stat(const std::string& key) const {
  TENFOLD_ASSIGN_OR_RETURN(const Blob blob, Read({key, ByteRange::First(0)}));
  return blob.object;
}

absl::StatusOr<Store::Object> RemoteStore::Open(const std::string& key) const {
  TENFOLD_ASSIGN_OR_RETURN(const Blob first, Read({key, ByteRange::First(kObjectBlockBytes)}));
  // A date has whole seconds, so only an entity tag shows every change.
  return Object{ObjectSource(shared_from_this(), key, first.object, &first), first.object,
                !EntityTagOf(first.object.version).empty()};
}

absl::Status RemoteStore::RefusalOf(const HttpResponse& response) const {
  const int status = response.status;
  const std::string code = S3ErrorField(response.error_body, "Code");
  std::string answer =
      absl::StrCat("the server answered ", status, code.empty() ? "" : " " + Quoted(code));
  if (status == 404 && (code == "NoSuchKey" || (!is_bucket() && code != "NoSuchBucket"))) {
    return absl::NotFoundError("there is no such object");
  }
  if (status == 412) return ChangedWhileRead();
  if (status == 401 || status == 403) {
    if (is_bucket()) {
      answer +=
          "; check the credentials. A requester-pays bucket needs AWS_REQUEST_PAYER=requester, or "
          "#requester-pays on its mount. Without the right to list a bucket, an absent object is "
          "refused too";
    }
    return absl::PermissionDeniedError(answer);
  }
  if (status == 408 || status == 429 || status >= 500) {
    if (const int64_t seconds = response.retry_after_seconds; seconds > 0) {
      absl::StrAppend(&answer, ", and asks for a pause of ", seconds, " s");
    }
    return absl::UnavailableError(answer);
  }
  if (!response.region.empty()) {
    answer += "; the bucket is in " + Quoted(response.region) + ", so check AWS_ENDPOINT_URL";
  }
  return absl::FailedPreconditionError(answer);
}

PendingResponse RemoteStore::StartRun(const ObjectRead& run) const {
  HttpRequest request = RequestFor(run.key);
  request.range = RangeRequest::For(run.range, run.version);
  const std::string tag = EntityTagOf(run.version);
  if (!tag.empty()) request.headers.push_back("If-Match: " + tag);
  return StartGet(std::move(request));
}

absl::StatusOr<Blob> RemoteStore::PartOf(const absl::StatusOr<HttpResponse>& response,
                                         const ObjectRead& read, int64_t start) const {
  TENFOLD_RETURN_IF_ERROR(response.status());
  if (response->status != 200) {
    const absl::Status refusal = RefusalOf(*response);
    return absl::IsNotFound(refusal) && !read.version.empty() ? ChangedWhileRead() : refusal;
  }
  Blob blob = response->blob;
  // Not every server heeds If-Match.
  if (!read.version.empty() && blob.object.version != read.version) return ChangedWhileRead();
  if (read.range.kind == ByteRange::Kind::kExact) {
    blob.bytes = blob.bytes.subspan(read.range.offset - start, read.range.length);
  }
  if (blob.object.times) blob.object.times->cannot_be_set |= is_bucket();
  return blob;
}

}  // namespace tenfold
