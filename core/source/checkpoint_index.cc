#include "tenfold/core/source/checkpoint_index.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "tenfold/core/io/header.h"
#include "tenfold/core/store/store.h"

namespace tenfold::source {
namespace {

// The parser stopped at the last of `read` bytes.
absl::Status NotJson(std::string_view text, size_t read) {
  const std::string_view before = text.substr(0, std::max<size_t>(read, 1) - 1);
  const size_t last = before.find_last_not_of(" \t\r\n");
  const bool trails = last != std::string_view::npos && before[last] == ',' &&
                      text.find_first_of("}]", before.size()) == before.size();
  const std::string_view lead = trails ? before.substr(0, last) : before;
  return absl::InvalidArgumentError(
      absl::StrFormat("the checkpoint's index is not valid JSON at line %d, column %d%s",
                      std::ranges::count(lead, '\n') + 1, lead.size() - (lead.rfind('\n') + 1) + 1,
                      trails ? ": nothing follows that comma" : ""));
}

}  // namespace

absl::StatusOr<CheckpointIndex> ReadCheckpointIndex(const ByteSource& file) {
  constexpr size_t kMaxTensors = 200'000;
  if (file.size() > kMaxCheckpointIndexBytes) {
    return absl::InvalidArgumentError(
        absl::StrFormat("the checkpoint's index has %d bytes; the limit is %d", file.size(),
                        kMaxCheckpointIndexBytes));
  }
  TENFOLD_ASSIGN_OR_RETURN(const std::string text, ReadText(file, 0, kMaxCheckpointIndexBytes));

  // Nothing is kept as a tree, which could take many times the file's size.
  using Json = nlohmann::json;
  using Event = Json::parse_event_t;
  CheckpointIndex index;
  std::string name;
  bool in_map = false;
  bool is_sound = true;
  const auto take = [&](int depth, Event event, Json& value) {
    if (event == Event::key && depth == 1) in_map = value == "weight_map";
    if (event == Event::key && depth == 2) name = value;
    if (event != Event::key && depth == 2 && in_map) {
      is_sound = is_sound && event == Event::value && value.is_string() &&
                 index.size() < kMaxTensors && index.emplace(name, value.get<std::string>()).second;
    }
    return event == Event::object_start ? depth < 2 : event == Event::object_end;
  };
  Json outline;
  try {
    outline = Json::parse(text, take);
  } catch (const Json::parse_error& error) {
    return NotJson(text, error.byte);
  } catch (const Json::out_of_range&) {
    return absl::InvalidArgumentError("the checkpoint's index holds a number that is too large");
  }
  if (!outline.is_object() || !is_sound || index.empty()) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "it is not a checkpoint's index, whose weight_map gives one file for each of up to %d "
        "tensors",
        kMaxTensors));
  }
  for (const auto& [tensor, shard] : index) {
    if (const absl::Status inside = CheckStaysInside(shard); !inside.ok()) {
      return absl::PermissionDeniedError("the index names " + Quoted(shard) + ": " +
                                         CauseOf(inside));
    }
  }
  return index;
}

}  // namespace tenfold::source
