#include "tenfold/core/store/response.h"

#include <curl/curl.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "tenfold/core/tensor/buffer_pool.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold {
namespace {

constexpr size_t kMaxErrorBodyBytes = 8 << 10;

std::optional<int64_t> ByteCount(const std::string& text) {
  int64_t count = 0;
  if (absl::SimpleAtoi(text, &count) && count >= 0 && count < int64_t{1} << 62) return count;
  return std::nullopt;
}

std::optional<StoreTimes> TimesOf(const std::string& last_modified, const std::string& date,
                                  int64_t age) {
  const auto written = static_cast<double>(curl_getdate(last_modified.c_str(), nullptr));
  const auto sent = static_cast<double>(curl_getdate(date.c_str(), nullptr));
  if (written <= 0 || sent <= 0) return std::nullopt;
  // A server gives the present in place of a time in the future, and may round either way.
  return StoreTimes{written < sent ? written : HUGE_VAL, sent - 1,
                    sent + static_cast<double>(age) + 1};
}

}  // namespace

std::string RangeHeader(const ByteRange& range) {
  // No range can be empty.
  const int64_t length = std::max<int64_t>(range.length, 1);
  if (range.kind == ByteRange::Kind::kWhole) return "";
  if (range.kind == ByteRange::Kind::kLast) return absl::StrCat("bytes=-", length);
  const int64_t offset = range.length > 0 ? std::max<int64_t>(range.offset, 0) : 0;
  return absl::StrCat("bytes=", offset, "-", SaturatingAdd(offset, length - 1));
}

std::string EntityTagOf(std::string_view version) {
  const std::string_view tag = version.substr(version.find(' ') + 1);
  return std::string(tag.starts_with('"') ? tag : "");
}

void ResponseReader::AddHeaderLine(std::string_view line) {
  if (begun_) return;  // A trailer.
  if (line.starts_with("HTTP/")) {
    // An earlier response was a proxy's, or only informed.
    *this = ResponseReader(range_);
    status_ =
        static_cast<int>(ByteCount(std::string(line.substr(line.find(' ') + 1, 3))).value_or(0));
    return;
  }
  const size_t colon = line.find(':');
  const std::string name = absl::AsciiStrToLower(std::string(line.substr(0, colon)));
  std::string value(line.substr(colon + 1, 256));
  absl::StripAsciiWhitespace(&value);
  // Values are sent back, and shown.
  if (!std::ranges::all_of(value, absl::ascii_isprint)) return;
  if (name == "etag") entity_tag_ = value;
  if (name == "last-modified") last_modified_ = value;
  if (name == "date") date_ = value;
  if (name == "age") age_ = ByteCount(value).value_or(0);
  if (name == "content-range") content_range_ = value;
  if (name == "content-length") size_ = ByteCount(value);
  if (name == "x-amz-bucket-region") region_ = value;
}

absl::Status ResponseReader::Begin() {
  if (status_ == 206) {
    const std::vector<std::string> parts = absl::StrSplit(content_range_, absl::ByAnyChar(" -/"));
    const bool is_whole = parts.size() == 4 && parts[0] == "bytes";
    // S3 lookalikes answer "bytes 0--1/0" for an empty object.
    const bool is_empty = content_range_.ends_with("/0");
    if (!is_empty && (!is_whole || !ByteCount(parts[1]) || !ByteCount(parts[3]))) {
      return absl::DataLossError("the server sent a malformed Content-Range, " +
                                 Quoted(content_range_));
    }
    position_ = is_empty ? 0 : ByteCount(parts[1]).value_or(0);
    size_ = is_empty ? 0 : ByteCount(parts[3]);
  }
  if (!size_) return absl::OkStatus();
  TENFOLD_ASSIGN_OR_RETURN(wanted_, range_.Within(*size_));
  if (position_ > wanted_.offset && wanted_.length > 0) {
    return absl::DataLossError("the server sent another range than was asked for");
  }
  buffer_ = PooledBuffer(wanted_.length);
  return absl::OkStatus();
}

bool ResponseReader::AddOfUnknownSize(std::string_view data) {
  const int64_t start = std::exchange(position_, position_ + std::ssize(data));
  if (range_.kind == ByteRange::Kind::kLast) {
    kept_ += data;
    if (std::ssize(kept_) / 2 > range_.length) kept_.erase(0, kept_.size() - range_.length);
    return true;
  }
  data.remove_prefix(std::clamp<int64_t>(range_.offset - start, 0, std::ssize(data)));
  kept_ += data.substr(0, std::max<int64_t>(range_.length - std::ssize(kept_), 0));
  return range_.kind != ByteRange::Kind::kWhole || position_ <= range_.length;
}

bool ResponseReader::AddBody(std::string_view data) {
  if (!begun_) begun_ = has_object() ? Begin() : absl::OkStatus();
  if (!begun_->ok()) {
    stopped_ = true;
  } else if (!has_object()) {
    kept_ += data.substr(0, kMaxErrorBodyBytes - kept_.size());
    stopped_ = kept_.size() == kMaxErrorBodyBytes;
  } else if (!size_) {
    stopped_ = !AddOfUnknownSize(data);
  } else {
    const int64_t start = std::exchange(position_, position_ + std::ssize(data));
    const int64_t from = std::max(start, wanted_.offset);
    const int64_t end = wanted_.offset + wanted_.length;
    if (const int64_t count = std::min(position_, end) - from; count > 0) {
      std::memcpy(buffer_.get() + (from - wanted_.offset), &data[from - start], count);
    }
    // A body that has all but ended is let end, which keeps the connection.
    stopped_ = position_ - end > 64 << 10;
  }
  return !stopped_;
}

absl::StatusOr<HttpResponse> ResponseReader::Finish() && {
  AddBody("");
  TENFOLD_RETURN_IF_ERROR(begun_.value_or(absl::OkStatus()));
  if (status_ == 416) {
    if (range_.kind == ByteRange::Kind::kExact && range_.length > 0) {
      return absl::DataLossError(
          absl::StrCat("it is truncated: it ends before byte ", range_.offset));
    }
    return HttpResponse{.status = 200};  // Only an empty object has no first or last byte.
  }
  if (!has_object()) return HttpResponse{status_, {}, std::move(kept_), region_};

  Blob blob;
  if (size_) {
    if (position_ < wanted_.offset + wanted_.length && wanted_.length > 0) {
      return absl::UnavailableError("the server sent less than was asked for");
    }
    blob = {{buffer_.get(), static_cast<size_t>(wanted_.length)}, buffer_, {*size_}};
  } else {
    TENFOLD_ASSIGN_OR_RETURN(wanted_, range_.Within(position_));
    const auto owner = std::make_shared<std::string>(std::move(kept_));
    blob = {std::as_bytes(std::span(*owner)).last(wanted_.length), owner, {position_}};
  }
  const std::string& validator = entity_tag_.empty() ? last_modified_ : entity_tag_;
  if (!validator.empty()) blob.object.version = absl::StrCat(blob.object.size, " ", validator);
  blob.object.times = TimesOf(last_modified_, date_, age_);
  return HttpResponse{200, std::move(blob)};
}

}  // namespace tenfold
