#include "tenfold/core/store/aws_profile.h"

#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "tenfold/core/store/key_sources.h"
#include "tenfold/core/store/remote_store.h"

namespace tenfold {
namespace {

using IniSections = std::map<std::string, std::map<std::string, std::string>>;

std::string Trimmed(const std::string& text) {
  return std::string(absl::StripAsciiWhitespace(text));
}

// A setting with no value opens a block, and the lines that are indented under it are "block.name".
IniSections ReadIniFile(const std::string& path) {
  IniSections sections;
  std::string section;
  std::string block;
  size_t block_indent = 0;
  const std::vector<std::string> lines = absl::StrSplit(ReadSettingsFile(path).value_or(""), '\n');
  for (const std::string& raw : lines) {
    const std::string line = Trimmed(raw);
    if (line.empty() || line[0] == '#' || line[0] == ';') continue;
    const size_t indent = raw.find_first_not_of(" \t");
    if (indent <= block_indent || line[0] == '[') block.clear();
    if (line[0] == '[') {
      const std::vector<std::string> words = absl::StrSplit(
          line.substr(1, line.find(']') - 1), absl::ByAnyChar(" \t\""), absl::SkipEmpty());
      section = absl::StrJoin(words, " ");
      sections.try_emplace(section);
    } else if (const size_t equals = line.find('='); equals != std::string::npos) {
      const std::string name = absl::AsciiStrToLower(Trimmed(line.substr(0, equals)));
      const std::string value = Trimmed(line.substr(equals + 1));
      sections[section][block + name] = value;
      if (!value.empty() || !block.empty()) continue;
      block = name + ".";
      block_indent = indent;
    }
  }
  return sections;
}

}  // namespace

AwsFiles AwsFiles::FromEnvironment() {
  const auto path_of = [](const char* variable, const char* usual) {
    const std::string path = FirstVariable({variable}, usual);
    return path.starts_with("~/") ? FirstVariable({"HOME"}) + path.substr(1) : path;
  };
  return {path_of("AWS_CONFIG_FILE", "~/.aws/config"),
          path_of("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials")};
}

AwsProfile::AwsProfile(const AwsFiles& files, const std::string& name) {
  // A setting that is there already stays.
  const auto add = [this](const IniSections& file, const std::string& section) {
    const auto found = file.find(section);
    if (found == file.end()) return;
    exists_ = true;
    settings_.insert(found->second.begin(), found->second.end());
  };
  add(ReadIniFile(files.credentials), name);
  const IniSections config = ReadIniFile(files.config);
  add(config, "profile " + name);
  if (name == "default") add(config, name);
  add(config, "services " + Get("services"));
}

std::string AwsProfile::Get(const std::string& setting) const {
  const auto found = settings_.find(setting);
  return found != settings_.end() ? found->second : "";
}

}  // namespace tenfold
