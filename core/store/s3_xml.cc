#include "tenfold/core/store/s3_xml.h"

#include <pugixml.hpp>

#include "absl/time/time.h"
#include "tenfold/core/store/response.h"

namespace tenfold {
namespace {

// As reading the object would give it.
ObjectInfo ListedInfo(const pugi::xml_node& contents) {
  const int64_t size = contents.child("Size").text().as_llong();
  std::string tag = contents.child_value("ETag");
  if (!tag.empty() && !tag.ends_with('"')) tag = '"' + tag + '"';
  ObjectInfo info{size, HttpVersion(size, tag)};
  absl::Time written;
  if (absl::ParseTime(absl::RFC3339_full, contents.child_value("LastModified"), &written,
                      nullptr)) {
    info.times = StoreTimes{.written = static_cast<double>(absl::ToUnixSeconds(written))};
  }
  return info;
}

}  // namespace

std::string S3ErrorField(std::string_view xml, const char* name) {
  pugi::xml_document document;
  document.load_buffer(xml.data(), xml.size());
  return document.child("Error").child_value(name);
}

bool S3BlamesKeys(std::string_view xml) {
  const std::string code = S3ErrorField(xml, "Code");
  return code == "ExpiredToken" || code == "TokenRefreshRequired" || code == "InvalidToken" ||
         code == "InvalidAccessKeyId" || code == "SignatureDoesNotMatch";
}

absl::StatusOr<S3Page> ParseS3Page(std::string_view xml, std::string_view prefix) {
  pugi::xml_document document;
  const bool parsed = document.load_buffer(xml.data(), xml.size());
  const pugi::xml_node result = document.child("ListBucketResult");
  const bool has_more = result.child("IsTruncated").text().as_bool();
  S3Page page{.next_token = has_more ? result.child_value("NextContinuationToken") : ""};
  if (!parsed || result.empty() || (has_more && page.next_token.empty())) {
    return absl::DataLossError("the server sent a malformed listing");
  }
  const auto add = [&](std::string_view name, bool is_directory) {
    if (!name.starts_with(prefix)) return;
    name.remove_prefix(prefix.size());
    if (is_directory && name.ends_with('/')) name.remove_suffix(1);
    if (name.empty() || name.starts_with('.') || name.find('/') != std::string_view::npos) return;
    page.entries.push_back({std::string(name), is_directory});
  };
  for (const pugi::xml_node node : result.children("Contents")) {
    const std::string_view key = node.child_value("Key");
    add(key, false);
    if (!key.starts_with(prefix)) continue;
    page.objects.push_back({std::string(key.substr(prefix.size())), ListedInfo(node)});
  }
  for (const pugi::xml_node node : result.children("CommonPrefixes")) {
    add(node.child_value("Prefix"), true);
  }
  return page;
}

}  // namespace tenfold
