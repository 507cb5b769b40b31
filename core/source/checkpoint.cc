#include "tenfold/core/source/checkpoint.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_format.h"
#include "tenfold/core/format/names.h"
#include "tenfold/core/source/parts.h"
#include "tenfold/core/tensor/mutex.h"
#include "tenfold/core/tensor/retry.h"

namespace tenfold::source {
namespace {

constexpr size_t kMaxShardsWithoutIndex = 1000;

absl::Status InShard(const std::string& shard, const absl::Status& error) {
  if (RetryDelayOf(error)) return error;
  // The tensor is not absent: the checkpoint is incomplete.
  return {absl::IsNotFound(error) ? absl::StatusCode::kDataLoss : error.code(),
          "shard " + Quoted(shard) + ": " + CauseOf(error)};
}

// It opens only the shards that are asked for.
class Checkpoint final : public Dataset {
 public:
  Checkpoint(Place directory, std::shared_ptr<const CheckpointIndex> index, HeaderCache& cache,
             MemoryMeter meter)
      : directory_(std::move(directory)),
        index_(std::move(index)),
        cache_(cache),
        meter_(std::move(meter)) {}

  [[nodiscard]] absl::StatusOr<format::Listing> List() const override {
    format::Listing listing;
    for (const auto& entry : *index_) listing.entries.push_back({entry.first});
    return listing;
  }

  [[nodiscard]] absl::StatusOr<Found> Open(const std::string& name,
                                           std::optional<bool> decode) const override {
    const auto entry = index_->find(name);
    if (entry == index_->end()) return NoTensorInArchive();
    const absl::StatusOr<SharedDataset> shard = Shard(entry->second);
    absl::StatusOr<Found> found = shard.ok() ? (*shard)->Open(name, decode) : shard.status();
    return found.ok() ? found : InShard(entry->second, found.status());
  }

  [[nodiscard]] absl::Status CheckNotReplaced() const override {
    const Lock lock(mutex_);
    for (const auto& [name, shard] : shards_) {
      if (shard.ok()) TENFOLD_RETURN_IF_ERROR((*shard)->CheckNotReplaced());
    }
    return absl::OkStatus();
  }

  [[nodiscard]] bool may_be_shared() const override {
    const Lock lock(mutex_);
    return std::ranges::all_of(shards_, [](const auto& shard) {
      return shard.second.ok() && (*shard.second)->may_be_shared();
    });
  }

 private:
  [[nodiscard]] absl::StatusOr<SharedDataset> Shard(const std::string& name) const {
    const Lock lock(mutex_);
    const auto [shard, is_new] = shards_.try_emplace(name);
    if (is_new) shard->second = OpenShardDataset(directory_.Child(name), cache_, meter_);
    return shard->second;
  }

  Place directory_;
  std::shared_ptr<const CheckpointIndex> index_;
  HeaderCache& cache_;
  MemoryMeter meter_;
  mutable Mutex mutex_;
  mutable std::map<std::string, absl::StatusOr<SharedDataset>> shards_ ABSL_GUARDED_BY(mutex_);
};

struct NamedShard {
  std::string name;
  SharedDataset dataset;
};

absl::Status InTwoShards(const std::string& tensor, const std::string& one,
                         const std::string& other) {
  return absl::InvalidArgumentError("it has no index, and both " + Quoted(one) + " and " +
                                    Quoted(other) + " hold " + Quoted(tensor) +
                                    "; give the path of one file");
}

// Each shard is asked for a name. The attributes are those of the first.
class ShardSet final : public Dataset {
 public:
  explicit ShardSet(std::vector<NamedShard> shards) : shards_(std::move(shards)) {}

  [[nodiscard]] absl::StatusOr<format::Listing> List() const override {
    format::Listing all;
    for (const auto& [name, dataset] : shards_) {
      absl::StatusOr<format::Listing> listing = dataset->List();
      if (!listing.ok()) return InShard(name, listing.status());
      if (dataset == shards_[0].dataset) all.attrs_json = std::move(listing->attrs_json);
      std::ranges::move(listing->entries, std::back_inserter(all.entries));
      std::ranges::move(listing->skipped, std::back_inserter(all.skipped));
    }
    std::ranges::sort(all.entries, {}, &format::Listing::Entry::name);
    std::ranges::stable_sort(all.skipped, {}, &SkippedObject::name);
    return all;
  }

  [[nodiscard]] absl::StatusOr<Found> Open(const std::string& name,
                                           std::optional<bool> decode) const override {
    absl::StatusOr<Found> found = NoTensorInArchive();
    const std::string* holder = nullptr;
    for (const auto& [shard, dataset] : shards_) {
      absl::StatusOr<Found> here = dataset->Open(name, decode);
      if (absl::IsNotFound(here.status())) continue;
      if (!here.ok()) return InShard(shard, here.status());
      if (holder != nullptr) return InTwoShards(name, *holder, shard);
      holder = &shard;
      found = std::move(here);
    }
    return found;
  }

  [[nodiscard]] absl::Status CheckNotReplaced() const override {
    for (const NamedShard& shard : shards_) {
      TENFOLD_RETURN_IF_ERROR(shard.dataset->CheckNotReplaced());
    }
    return absl::OkStatus();
  }

  [[nodiscard]] bool may_be_shared() const override {
    return std::ranges::all_of(
        shards_, [](const NamedShard& shard) { return shard.dataset->may_be_shared(); });
  }

 private:
  std::vector<NamedShard> shards_;
};

absl::Status OpenEachShard(const Place& directory, std::span<NamedShard> shards, HeaderCache& cache,
                           const MemoryMeter& meter) {
  return ForEachPart(shards.size(), directory.store->is_remote(), [&](size_t index) {
    auto& [name, dataset] = shards[index];
    const absl::StatusOr<SharedDataset> file =
        OpenShardDataset(directory.Child(name), cache, meter);
    if (!file.ok()) return InShard(name, file.status());
    dataset = *file;
    return absl::OkStatus();
  });
}

// Whether it is the other's name with one more part before the extension.
bool IsVariantOf(std::string_view name, std::string_view other) {
  const size_t dot = other.rfind('.');
  return name.size() > other.size() && name.starts_with(other.substr(0, dot + 1)) &&
         name.ends_with(other.substr(dot));
}

}  // namespace

SharedDataset IndexedCheckpoint(const Place& directory,
                                std::shared_ptr<const CheckpointIndex> index, HeaderCache& cache,
                                const MemoryMeter& meter) {
  return std::make_shared<Checkpoint>(directory, std::move(index), cache, meter);
}

absl::StatusOr<SharedDataset> OpenSplitCheckpoint(const Place& place, SharedDataset first,
                                                  int64_t count, HeaderCache& cache,
                                                  const MemoryMeter& meter) {
  const auto ending = [&](int64_t number) {
    return absl::StrFormat("-%05d-of-%05d.gguf", number, count);
  };
  const std::string name(format::BaseName(place.key));
  if (count > int64_t{kMaxShardsWithoutIndex}) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "it is the first of %d files; the limit is %d", count, kMaxShardsWithoutIndex));
  }
  if (!name.ends_with(ending(1))) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "it is the first of %d files, and the others are found only if its name ends in %s", count,
        ending(1)));
  }
  std::vector<NamedShard> shards = {{name, std::move(first)}};
  for (int64_t number = 2; number <= count; ++number) {
    shards.push_back({name.substr(0, name.size() - ending(1).size()) + ending(number)});
  }
  Place directory = place;
  directory.key.resize(place.key.size() - name.size());
  TENFOLD_RETURN_IF_ERROR(OpenEachShard(directory, std::span(shards).subspan(1), cache, meter));
  return std::make_shared<ShardSet>(std::move(shards));
}

absl::StatusOr<SharedDataset> OpenShards(const Place& directory, std::vector<std::string> names,
                                         HeaderCache& cache, const MemoryMeter& meter) {
  if (names.size() > kMaxShardsWithoutIndex) {
    return absl::InvalidArgumentError(
        absl::StrFormat("it has no index, and holds over %d files of tensors; give the path of one",
                        kMaxShardsWithoutIndex));
  }
  // A variant comes after the file that it is a variant of.
  std::ranges::stable_sort(names, {}, &std::string::size);
  std::vector<NamedShard> shards(names.size());
  for (size_t index = 0; index < names.size(); ++index) shards[index].name = names[index];
  TENFOLD_RETURN_IF_ERROR(OpenEachShard(directory, shards, cache, meter));
  if (shards.size() == 1) return std::make_shared<ShardSet>(std::move(shards));

  std::vector<NamedShard> kept;
  std::map<std::string, size_t> holders;
  for (NamedShard& shard : shards) {
    absl::StatusOr<format::Listing> listing = shard.dataset->List();
    if (!listing.ok()) return InShard(shard.name, listing.status());
    const auto repeat = std::ranges::find_if(
        listing->entries, [&](const auto& entry) { return holders.contains(entry.name); });
    if (repeat != listing->entries.end()) {
      const std::string& other = kept[holders[repeat->name]].name;
      if (IsVariantOf(shard.name, other)) continue;
      return InTwoShards(repeat->name, other, shard.name);
    }
    for (auto& entry : listing->entries) holders.emplace(std::move(entry.name), kept.size());
    kept.push_back(std::move(shard));
  }
  return std::make_shared<ShardSet>(std::move(kept));
}

}  // namespace tenfold::source
