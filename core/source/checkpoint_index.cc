#include "tenfold/core/source/checkpoint_index.h"

#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "tenfold/core/io/header.h"
#include "tenfold/core/store/store.h"

namespace tenfold::source {

absl::StatusOr<CheckpointIndex> ReadCheckpointIndex(const ByteSource& file) {
  constexpr int64_t kMaxBytes = 32 << 20;
  constexpr size_t kMaxTensors = 200'000;
  if (file.size() > kMaxBytes) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the checkpoint's index has %d bytes; the limit is %d", file.size(), kMaxBytes));
  }
  TENFOLD_ASSIGN_OR_RETURN(const std::string text, ReadText(file, 0, kMaxBytes));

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
  const Json outline = Json::parse(text, take, /*allow_exceptions=*/false);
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
