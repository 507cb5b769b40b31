#include "tenfold/core/source/parts.h"

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <set>

#include "absl/strings/str_cat.h"
#include "tenfold/core/exec/tasks.h"
#include "tenfold/core/io/shown_path.h"
#include "tenfold/core/source/pattern.h"
#include "tenfold/core/tensor/retry.h"
#include "tenfold/core/tensor/wait_scope.h"

namespace tenfold::source {
namespace {

std::string FieldOfPath(size_t given) {
  return given == 0 ? "path" : absl::StrCat("more_paths[", given - 1, "]");
}

// A file that two paths lead to overlaps itself, whether or not it has a coordinate to show that.
absl::Status DropRepeats(std::vector<Part>& parts, Overlap overlap) {
  std::set<std::pair<std::string, std::string>> seen;
  std::vector<Part> distinct;
  for (Part& part : parts) {
    const std::string key = std::filesystem::path(part.place.key).lexically_normal();
    if (seen.emplace(part.place.root, key).second) {
      distinct.push_back(std::move(part));
    } else if (overlap == Overlap::kRefuse) {
      return ErrorIn(part, InvalidField("overlap",
                                        "it is given twice; set overlap to \"first\" "
                                        "to take it once, or to \"all\""));
    }
  }
  parts = std::move(distinct);
  return absl::OkStatus();
}

}  // namespace

absl::Status ErrorIn(const Part& part, const absl::Status& error) {
  // An overloaded server is no fact about the file.
  if (error.ok() || RetryDelayOf(error)) return error;
  return FieldError(error.code(), FieldOf(error).value_or(FieldOfPath(part.given)),
                    Quoted(part.place.shown) + ": " + CauseOf(error));
}

absl::Status Disagreement(const Part& part, std::string_view what, const std::string& has,
                          const Part& other, const std::string& other_has) {
  return ErrorIn(part, absl::InvalidArgumentError(
                           absl::StrCat("it has ", std::string(what), " ", has, ", but ",
                                        Quoted(other.place.shown), " has ", other_has)));
}

absl::Status ForEachPart(size_t count, bool waits, absl::FunctionRef<absl::Status(size_t)> task) {
  std::vector<absl::Status> statuses(count);
  std::atomic<bool> has_failed = false;
  const WaitScope::Check check_stop = WaitScope::Current();
  const auto run = [&](size_t index) {
    if (has_failed) return;
    if (check_stop) statuses[index] = check_stop();
    if (statuses[index].ok()) statuses[index] = task(index);
    if (!statuses[index].ok()) has_failed = true;
  };
  if (waits) engine::AwaitTogether(count, run);
  for (size_t index = 0; index < count && !waits; ++index) run(index);
  for (const absl::Status& status : statuses) TENFOLD_RETURN_IF_ERROR(status);
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Part>> FindParts(const Places& places, const SourceSpec& spec) {
  TENFOLD_RETURN_IF_ERROR(places.CheckAny());
  if (spec.paths.empty()) return InvalidField("path", "give a path");
  if (spec.concat.empty() && (spec.paths.size() > 1 || !spec.more_concat.empty())) {
    return InvalidField("concat", "several files need a dimension along which to join them");
  }
  std::vector<Part> parts;
  for (size_t index = 0; index < spec.paths.size(); ++index) {
    const Part given{{.shown = PathAsShown(spec.paths[index])}, index};
    const absl::StatusOr<Place> place = places.Find(spec.paths[index]);
    TENFOLD_RETURN_IF_ERROR(ErrorIn(given, place.status()));
    const auto matches = spec.concat.empty() ? std::vector{*place} : Expand(*place);
    TENFOLD_RETURN_IF_ERROR(ErrorIn(given, matches.status()));
    for (const Place& match : *matches) parts.push_back({match, index, match.key != place->key});
    if (parts.size() > kMaxJoinedFiles) {
      return InvalidField(FieldOfPath(index),
                          absl::StrCat("at most ", kMaxJoinedFiles, " files are joined"));
    }
  }
  std::ranges::stable_sort(parts, NaturallyBefore,
                           [](const Part& part) -> std::string_view { return part.place.shown; });
  if (spec.paths.size() > 1 && spec.overlap != Overlap::kAll) {
    TENFOLD_RETURN_IF_ERROR(DropRepeats(parts, spec.overlap));
  }
  return parts;
}

absl::Status OpenParts(std::span<Part> parts, const SourceSpec& spec, HeaderCache& cache,
                       MemoryCharge& charge) {
  const auto open = [&](size_t index) {
    Part& part = parts[index];
    const absl::StatusOr<SharedDataset> dataset =
        spec.raw ? OpenRawDataset(part.place, *spec.raw)
                 : OpenDataset(part.place, spec, cache, charge.meter());
    if (absl::IsNotFound(dataset.status()) && IsPattern(part.place.key) && spec.concat.empty()) {
      return ErrorIn(
          part,
          InvalidField("concat", "a pattern needs a dimension along which to join its files"));
    }
    TENFOLD_RETURN_IF_ERROR(ErrorIn(part, dataset.status()));
    part.dataset = *dataset;
    return charge.Add(part.dataset->held_bytes());
  };
  return ForEachPart(parts.size(), !parts.empty() && parts[0].place.store->is_remote(), open);
}

absl::Status CheckNoneReplaced(std::span<const Part> parts) {
  if (parts.size() == 1) return absl::OkStatus();
  for (const Part& part : parts) {
    TENFOLD_RETURN_IF_ERROR(ErrorIn(part, part.dataset->CheckNotReplaced()));
  }
  return absl::OkStatus();
}

}  // namespace tenfold::source
