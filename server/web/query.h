// From a URL to the request of the API that answers it. docs/http.md has the grammar. Thread-safe.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "google/protobuf/message.h"
#include "tenfold/core/tensor/status.h"

namespace tenfold::web {

inline constexpr size_t kMaxUrlBytes = 8192;

enum class Format : uint8_t { kJson, kCsv, kNpy };

struct Query {
  std::string_view method;  // "Compute", "Stat", "List" or "Browse".
  std::unique_ptr<google::protobuf::Message> request;

  // The rest is for Compute.
  Format format = Format::kJson;
  std::vector<std::string> names;       // Of its outputs.
  std::vector<std::string> point_axes;  // Those that one label selects from.
  // The numbers of the reduced axes. Nothing if only the array's names would tell them.
  std::optional<std::vector<int64_t>> reduced_axes = std::vector<int64_t>();
  std::string_view op = "none";  // For metrics: one of the program's own constants.
};

// `url` is a path and a query. Errors name a parameter, "path", or "url" if it is too long.
absl::StatusOr<Query> ParseUrl(std::string_view url);

// An error of the query's request, naming the parameter in place of the request's field.
absl::Status InUrlTerms(const absl::Status& error);

// The part of a URL that stands for a path of the API.
std::string UrlPathOf(std::string_view path);

}  // namespace tenfold::web
