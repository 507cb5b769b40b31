#include "tenfold/core/inspect/names.h"

#include <fnmatch.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_cat.h"
#include "tenfold/core/io/shown_path.h"

namespace tenfold::inspect {
namespace {

constexpr size_t kMaxRenames = 1024;
constexpr size_t kMaxRenameBytes = 1024;

using Wildcards = absl::InlinedVector<std::string_view, 4>;

// Takes the text up to the next "*", and that too, from the start of `rest`.
std::string_view TakeLiteral(std::string_view& rest) {
  const std::string_view literal = rest.substr(0, rest.find('*'));
  rest.remove_prefix(std::min(rest.size(), literal.size() + 1));
  return literal;
}

// What each "*" stands for. Finding each literal at its first place never loses a match, so there
// is no backtracking.
std::optional<Wildcards> MatchWildcards(std::string_view name, std::string_view pattern) {
  const int64_t stars = std::ranges::count(pattern, '*');
  const std::string_view start = TakeLiteral(pattern);
  if (stars == 0 ? name != start : !name.starts_with(start)) return std::nullopt;
  name.remove_prefix(start.size());
  Wildcards texts;
  for (int64_t star = 1; star <= stars; ++star) {
    const std::string_view literal = TakeLiteral(pattern);
    if (star == stars && !name.ends_with(literal)) return std::nullopt;
    const size_t length = star == stars ? name.size() - literal.size() : name.find(literal);
    if (length == std::string_view::npos) return std::nullopt;
    texts.push_back(name.substr(0, length));
    name.remove_prefix(length + literal.size());
  }
  return texts;
}

}  // namespace

std::string ShownName(const std::string& name, const std::string& path) {
  if (!name.empty()) return name;
  const std::filesystem::path file(PathAsShown(path));
  return (file.has_filename() ? file : file.parent_path()).filename();
}

bool IsChosen(const std::string& name, std::span<const std::string> patterns) {
  return patterns.empty() || std::ranges::any_of(patterns, [&](const std::string& pattern) {
           return pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
         });
}

bool NameComesFirst(const std::string& a, const std::string& b) {
  return strverscmp(a.c_str(), b.c_str()) < 0;
}

absl::Status CheckRenames(std::span<const Rename> renames) {
  if (renames.size() > kMaxRenames) {
    return InvalidField("renames", absl::StrCat(renames.size(), " are given; give at most ",
                                                kMaxRenames, ", and use * for what names share"));
  }
  for (size_t i = 0; i < renames.size(); ++i) {
    const auto& [pattern, replacement] = renames[i];
    const std::string field = absl::StrCat("renames[", i, "]");
    if (pattern.empty()) return InvalidField(field + ".pattern", "it is empty");
    if (std::max(pattern.size(), replacement.size()) > kMaxRenameBytes) {
      return InvalidField(field, absl::StrCat("it has a text of over ", kMaxRenameBytes, " bytes"));
    }
    if (std::ranges::count(replacement, '*') > std::ranges::count(pattern, '*')) {
      return InvalidField(field + ".replacement",
                          Quoted(replacement) + " has more * than " + Quoted(pattern));
    }
  }
  return absl::OkStatus();
}

std::optional<std::string> Renamed(std::string_view name, std::string_view pattern,
                                   std::string_view replacement) {
  const std::optional<Wildcards> texts = MatchWildcards(name, pattern);
  if (!texts) return std::nullopt;
  std::string renamed;
  for (size_t star = 0; replacement.find('*') != std::string_view::npos; ++star) {
    renamed.append(TakeLiteral(replacement)).append((*texts)[star]);
  }
  return renamed.append(replacement);
}

}  // namespace tenfold::inspect
