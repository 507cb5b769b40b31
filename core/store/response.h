// Takes one range of an object out of an HTTP response as it arrives, whether or not the server
// heeded `Range`. The response is untrusted, and little more than the range is ever held.
// Not thread-safe.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "tenfold/core/store/store.h"

namespace tenfold {

struct HttpResponse {
  int status = 0;
  Blob blob;               // If the status is 200.
  std::string error_body;  // Otherwise, its start.
  std::string region;      // Where S3 says that the bucket is.
};

// The value of `Range` that asks for it, or "" for all.
std::string RangeHeader(const ByteRange& range);

// The strong entity tag in a version that a response gave, or "".
std::string EntityTagOf(std::string_view version);

class ResponseReader {
 public:
  explicit ResponseReader(const ByteRange& range) : range_(range) {}

  void AddHeaderLine(std::string_view line);
  // False if no more is wanted.
  bool AddBody(std::string_view data);
  [[nodiscard]] bool stopped() const { return stopped_; }

  // A range that was served counts as 200. UNAVAILABLE if the body fell short of it.
  absl::StatusOr<HttpResponse> Finish() &&;

 private:
  [[nodiscard]] bool has_object() const { return status_ == 200 || status_ == 206; }
  absl::Status Begin();
  bool AddOfUnknownSize(std::string_view data);

  ByteRange range_;
  int status_ = 0;
  std::string entity_tag_;
  std::string last_modified_;
  std::string date_;
  int64_t age_ = 0;  // Seconds in a cache.
  std::string content_range_;
  std::string region_;
  std::optional<int64_t> size_;  // Of the object, once the body has begun.

  std::optional<absl::Status> begun_;
  bool stopped_ = false;
  int64_t position_ = 0;  // In the object, of the body's next byte.
  ByteRange wanted_;
  std::shared_ptr<std::byte> buffer_;
  std::string kept_;  // In place of the buffer, for an error or a body of unknown size.
};

}  // namespace tenfold
