// Tells from a directory's names which files are its checkpoint.
#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "tenfold/core/format/json.h"
#include "tenfold/core/format/names.h"
#include "tenfold/core/io/tensor_file.h"
#include "tenfold/core/source/checkpoint.h"
#include "tenfold/core/tensor/mutex.h"
#include "tenfold/core/tensor/retry.h"

namespace tenfold::source {
namespace {

using FolderEntries = std::vector<StoreEntry>;

// Diffusers writes it above a folder for each part of a pipeline.
constexpr char kPipelineIndex[] = "model_index.json";
constexpr int64_t kMaxPipelineIndexBytes = 64 << 10;
constexpr size_t kMaxNestedFolders = 100;

struct WeightFiles {
  std::array<std::string_view, 3> endings;
  bool is_index = false;
  std::string_view inside;  // What the name must also have.
};

// The first kind that a folder has is its checkpoint. A trainer's other .bin files hold no weights.
constexpr auto kWeightFiles = std::to_array<WeightFiles>({
    {{".safetensors.index.json"}, true},
    {{".safetensors"}},
    {{".bin.index.json"}, true},
    {{"_model.bin"}},
    {{"_model.fp16.bin"}},
    {.endings = {".bin"}, .inside = "-of-0"},
    {{".gguf"}},
    {{".pt", ".pth", ".ckpt"}},
});

std::vector<std::string> FilesOfKind(const FolderEntries& entries, const WeightFiles& kind) {
  std::vector<std::string> names;
  for (const auto& [name, is_directory] : entries) {
    const std::string lower = absl::AsciiStrToLower(name);
    const auto ends_it = [&](std::string_view end) { return !end.empty() && lower.ends_with(end); };
    if (is_directory || lower.find(kind.inside) == std::string::npos) continue;
    if (std::ranges::any_of(kind.endings, ends_it)) names.push_back(name);
  }
  return names;
}

bool HasEntry(const FolderEntries& entries, std::string_view name) {
  return std::ranges::count(entries, name, &StoreEntry::name) > 0;
}

absl::Status RefuseOtherFolder(const FolderEntries& entries) {
  const auto has = [&](std::string_view name) { return HasEntry(entries, name); };
  if (!FilesOfKind(entries, {{".distcp"}}).empty()) return DistributedCheckpoint();
  const char* cause = nullptr;
  if (has("_CHECKPOINT_METADATA") || has("_METADATA") || has("manifest.ocdbt") ||
      has("orbax.checkpoint")) {
    cause = "it is an Orbax checkpoint, which is not read; restore it, and save it as .safetensors";
  } else if (has("snapshots") && (has("repo") || has("manifests") || has("transactions"))) {
    cause = "it is an Icechunk repository, which is not read; write a snapshot of it as plain Zarr";
  }
  return cause == nullptr ? absl::OkStatus() : absl::InvalidArgumentError(cause);
}

absl::Status RefuseTableFolder(const FolderEntries& entries) {
  if (!HasEntry(entries, "_delta_log") && FilesOfKind(entries, {{".parquet"}}).empty()) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      "it holds a table in Parquet, which is not read; pass its columns from Python");
}

// The folders that a pipeline's index names.
absl::StatusOr<FolderEntries> PartsOfPipeline(const Place& directory) {
  TENFOLD_ASSIGN_OR_RETURN(const Blob blob,
                           directory.store->Read({JoinKey(directory.key, kPipelineIndex),
                                                  ByteRange::Whole(kMaxPipelineIndexBytes)}));
  TENFOLD_ASSIGN_OR_RETURN(const format::Json index, format::ParseJson(blob.text()));
  FolderEntries parts;
  if (!index.is_object()) return parts;
  for (const auto& [name, part] : index.items()) {
    const bool is_part = part.is_array() && !part.empty() && part[0].is_string();
    if (is_part && !name.empty() && name[0] != '.' &&
        name.find_first_of(std::string_view("/\\\0", 3)) == std::string::npos) {
      parts.push_back({name, true});
    }
  }
  return parts;
}

// A web server cannot be listed, so it is asked for the names that Hugging Face's libraries write.
absl::StatusOr<FolderEntries> EntriesOfFolder(const Place& directory) {
  absl::StatusOr<FolderEntries> listed = directory.store->List(directory.key);
  if (!absl::IsUnimplemented(listed.status())) return listed;
  std::vector<std::string> keys;
  for (const char* name :
       {kPipelineIndex, "model.safetensors.index.json", "model.safetensors",
        "diffusion_pytorch_model.safetensors.index.json", "diffusion_pytorch_model.safetensors",
        "diffusion_pytorch_model.bin", "pytorch_model.bin.index.json", "pytorch_model.bin"}) {
    keys.push_back(JoinKey(directory.key, name));
  }
  TENFOLD_ASSIGN_OR_RETURN(const ObjectInfos found, directory.store->StatAll(keys));
  FolderEntries entries;
  if (found[0]) {
    TENFOLD_ASSIGN_OR_RETURN(entries, format::About(kPipelineIndex, PartsOfPipeline(directory)));
  }
  for (size_t index = 0; index < keys.size(); ++index) {
    if (found[index]) entries.push_back({std::string(format::BaseName(keys[index]))});
  }
  return entries;
}

// Without an index, only names such as "model-00001-of-00003.gguf" show that a file is missing.
absl::Status CheckNumberedShards(const std::vector<std::string>& names) {
  constexpr size_t kDigits = 5;
  constexpr std::string_view kOf = "-of-";
  const std::set<std::string> held(names.begin(), names.end());
  for (const std::string& name : names) {
    const size_t at = name.rfind(kOf);
    int number = 0;
    int count = 0;
    if (at == std::string::npos || at < kDigits ||
        !absl::SimpleAtoi(name.substr(at - kDigits, kDigits), &number) ||
        !absl::SimpleAtoi(name.substr(at + kOf.size(), kDigits), &count) || number < 1 ||
        number > count) {
      continue;
    }
    // If each has its successor, and the last has the first, all are there.
    std::string next = name;
    next.replace(at - kDigits, kDigits, absl::StrFormat("%05d", number % count + 1));
    // Some writers count from 0.
    std::string zeroth = name;
    zeroth.replace(at - kDigits, kDigits, kDigits, '0');
    if (!held.contains(next) && !held.contains(zeroth)) {
      return absl::DataLossError("it has " + Quoted(name) + ", but lacks " + Quoted(next));
    }
  }
  return absl::OkStatus();
}

// Null if none of the files themselves are weights.
absl::StatusOr<SharedDataset> OpenWeightFiles(const Place& directory, const FolderEntries& entries,
                                              HeaderCache& cache, const MemoryMeter& meter) {
  for (const WeightFiles& kind : kWeightFiles) {
    std::vector<std::string> names = FilesOfKind(entries, kind);
    if (names.empty()) continue;
    if (kind.is_index && names.size() > 1) {
      return absl::InvalidArgumentError("it holds several checkpoints; give the path of one index");
    }
    if (kind.is_index) return OpenFileDataset(directory.Child(names[0]), cache, meter);
    TENFOLD_RETURN_IF_ERROR(CheckNumberedShards(names));
    // A distributed checkpoint may have a trainer's state beside it.
    if (kind.endings[0] == ".pt") TENFOLD_RETURN_IF_ERROR(RefuseOtherFolder(entries));
    return OpenShards(directory, std::move(names), cache, meter);
  }
  return nullptr;
}

// A checkpoint in each folder, whose tensors are named "folder/name". It opens only the folders
// that are asked for.
class NestedCheckpoint final : public Dataset {
 public:
  NestedCheckpoint(Place directory, std::vector<std::string> folders, HeaderCache& cache,
                   MemoryMeter meter)
      : directory_(std::move(directory)),
        folders_(std::move(folders)),
        cache_(cache),
        meter_(std::move(meter)) {}

  [[nodiscard]] absl::StatusOr<bool> HoldsAny() const {
    for (const std::string& folder : folders_) {
      TENFOLD_ASSIGN_OR_RETURN(const SharedDataset part, Folder(folder));
      if (part != nullptr) return true;
    }
    // A table beside weights, such as a run's results, is passed over. Alone, it is named.
    const Lock lock(mutex_);
    TENFOLD_RETURN_IF_ERROR(table_refusal_);
    return false;
  }

  [[nodiscard]] absl::StatusOr<format::Listing> List() const override {
    format::Listing all;
    for (const std::string& folder : folders_) {
      TENFOLD_ASSIGN_OR_RETURN(const SharedDataset part, Folder(folder));
      if (part == nullptr) continue;
      TENFOLD_ASSIGN_OR_RETURN(const format::Listing listing, InFolder(folder, part->List()));
      const std::string prefix = format::ValidUtf8(folder) + "/";
      for (const auto& entry : listing.entries) all.entries.push_back({prefix + entry.name});
      for (const auto& [name, type] : listing.skipped) all.skipped.push_back({prefix + name, type});
    }
    std::ranges::sort(all.entries, {}, &format::Listing::Entry::name);
    std::ranges::stable_sort(all.skipped, {}, &SkippedObject::name);
    return all;
  }

  [[nodiscard]] absl::StatusOr<Found> Open(const std::string& name,
                                           std::optional<bool> decode) const override {
    const size_t slash = name.find('/');
    const std::string folder = name.substr(0, slash);
    if (slash == std::string::npos || std::ranges::count(folders_, folder) == 0) {
      return NoTensorInArchive();
    }
    TENFOLD_ASSIGN_OR_RETURN(const SharedDataset part, Folder(folder));
    if (part == nullptr) return NoTensorInArchive();
    return InFolder(folder, part->Open(name.substr(slash + 1), decode));
  }

  [[nodiscard]] absl::Status CheckNotReplaced() const override {
    const Lock lock(mutex_);
    for (const auto& [folder, part] : parts_) {
      if (part.ok() && *part != nullptr) TENFOLD_RETURN_IF_ERROR((*part)->CheckNotReplaced());
    }
    return absl::OkStatus();
  }

  [[nodiscard]] bool may_be_shared() const override {
    const Lock lock(mutex_);
    return std::ranges::all_of(parts_, [](const auto& entry) {
      const absl::StatusOr<SharedDataset>& part = entry.second;
      return part.ok() && (*part == nullptr || (*part)->may_be_shared());
    });
  }

 private:
  template <typename T>
  static absl::StatusOr<T> InFolder(const std::string& folder, absl::StatusOr<T> result) {
    if (result.ok() || RetryDelayOf(result.status())) return result;
    return absl::Status(result.status().code(),
                        "folder " + Quoted(folder) + ": " + CauseOf(result.status()));
  }

  // Null for one without weights, such as a tokenizer's.
  [[nodiscard]] absl::StatusOr<SharedDataset> Folder(const std::string& name) const {
    const Lock lock(mutex_);
    const auto [part, is_new] = parts_.try_emplace(name);
    if (is_new) part->second = InFolder(name, OpenFolder(name));
    return part->second;
  }

  [[nodiscard]] absl::StatusOr<SharedDataset> OpenFolder(const std::string& name) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const Place folder = directory_.Child(name);
    TENFOLD_ASSIGN_OR_RETURN(const FolderEntries entries, EntriesOfFolder(folder));
    TENFOLD_ASSIGN_OR_RETURN(SharedDataset part, OpenWeightFiles(folder, entries, cache_, meter_));
    if (part != nullptr) return part;
    TENFOLD_RETURN_IF_ERROR(RefuseOtherFolder(entries));
    if (const absl::Status table = RefuseTableFolder(entries); !table.ok()) {
      table_refusal_.Update(InFolder<SharedDataset>(name, table).status());
    }
    return nullptr;
  }

  Place directory_;
  std::vector<std::string> folders_;
  HeaderCache& cache_;
  MemoryMeter meter_;
  mutable Mutex mutex_;
  mutable std::map<std::string, absl::StatusOr<SharedDataset>> parts_ ABSL_GUARDED_BY(mutex_);
  mutable absl::Status table_refusal_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

absl::StatusOr<SharedDataset> OpenCheckpointFolder(const Place& directory, HeaderCache& cache,
                                                   const MemoryMeter& meter) {
  TENFOLD_ASSIGN_OR_RETURN(const FolderEntries entries, EntriesOfFolder(directory));
  // Files beside a pipeline's index are the same weights in another form.
  const bool is_pipeline = HasEntry(entries, kPipelineIndex);
  if (!is_pipeline) {
    TENFOLD_ASSIGN_OR_RETURN(SharedDataset flat, OpenWeightFiles(directory, entries, cache, meter));
    if (flat != nullptr) return flat;
    TENFOLD_RETURN_IF_ERROR(RefuseOtherFolder(entries));
  }
  std::vector<std::string> folders;
  for (const auto& [name, is_directory] : entries) {
    if (is_directory) folders.push_back(name);
  }
  if (folders.empty() && is_pipeline) return OpenWeightFiles(directory, entries, cache, meter);
  if (folders.size() <= kMaxNestedFolders) {
    auto nested = std::make_shared<NestedCheckpoint>(directory, std::move(folders), cache, meter);
    if (is_pipeline) return nested;
    TENFOLD_ASSIGN_OR_RETURN(const bool holds_any, nested->HoldsAny());
    if (holds_any) return nested;
  }
  TENFOLD_RETURN_IF_ERROR(RefuseTableFolder(entries));
  return nullptr;
}

}  // namespace tenfold::source
