#include "tenfold/core/inspect/inspection.h"

#include "absl/strings/str_join.h"
#include "tenfold/core/exec/tasks.h"
#include "tenfold/core/inspect/names.h"
#include "tenfold/core/tensor/retry.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::inspect {
namespace {

// A round is small enough that a second pass finds its files' pages still in memory.
constexpr int64_t kRoundBytes = int64_t{512} << 20;
constexpr size_t kRoundArrays = 512;
constexpr size_t kRoundChunkedArrays = 64;
constexpr int64_t kExaminationBytes = 16 << 10;

}  // namespace

void Inspection::OpenMore() {
  int64_t bytes = 0;
  size_t chunked = 0;
  while (next_row_ < row_count() && bytes < kRoundBytes && open_.size() < kRoundArrays &&
         chunked < kRoundChunkedArrays) {
    const size_t row = next_row_++;
    std::unique_ptr<Examination> examination = Begin(row);
    if (examination == nullptr) continue;
    for (const graph::NodePtr& array : examination->arrays()) {
      bytes = SaturatingAdd(bytes,
                            SaturatingMultiply(ElementCount(array->shape), SizeOf(array->dtype)));
    }
    if (examination->is_chunked()) {
      ++chunked;
    } else {
      unchecked_.emplace_back(row, examination->arrays());
    }
    open_.push_back({row, std::move(examination)});
  }
}

std::optional<Round> Inspection::NextRound() {
  if (open_.empty()) OpenMore();
  if (open_.empty()) {
    if (unchecked_.empty()) return std::nullopt;
    constexpr int64_t kChecksumBytes = 2 << 20;
    return Round{context_.threads() * kChecksumBytes, [this] { return CheckSources(); }};
  }
  std::vector<PieceTaker*> takers;
  takers.reserve(open_.size());
  for (const Open& open : open_) takers.push_back(open.examination.get());
  reader_.emplace(takers, context_);
  return Round{SaturatingAdd(reader_->working_bytes(), std::ssize(open_) * kExaminationBytes),
               [this] { return RunPass(); }};
}

absl::Status Inspection::RunPass() {
  TENFOLD_ASSIGN_OR_RETURN(const std::vector<absl::Status> statuses, reader_->Run());
  reader_.reset();
  engine::Tasks tasks(context_);
  tasks.ForEach(std::ssize(open_), [&](int64_t i) {
    auto& [row, examination] = open_[i];
    if (!statuses[i].ok() || !examination->Conclude()) examination.reset();
    return Settle(row, statuses[i]);
  });
  std::erase_if(open_, [](const Open& open) { return open.examination == nullptr; });
  return tasks.status();
}

absl::Status Inspection::CheckSources() {
  engine::Tasks tasks(context_);
  tasks.ForEach(std::ssize(unchecked_), [&](int64_t i) {
    return Settle(unchecked_[i].first, graph::CheckUnchanged(unchecked_[i].second));
  });
  unchecked_.clear();
  return tasks.status();
}

absl::Status Inspection::Settle(size_t row, const absl::Status& status) {
  if (status.ok() || IsPassing(status)) return status;
  Fail(row, status);
  return CheckStop();
}

absl::Status Inspection::ChooseSkipped(SourceListing& listing,
                                       std::span<const std::string> patterns,
                                       std::vector<SkippedObject>& chosen) const {
  for (SkippedObject& object : listing.skipped) {
    TENFOLD_RETURN_IF_ERROR(CheckStop());
    if (IsChosen(object.name, patterns)) chosen.push_back(std::move(object));
  }
  return absl::OkStatus();
}

int64_t RowBytes(const SourceListing::Entry& entry) {
  int64_t text = std::ssize(entry.name) + std::ssize(entry.array.status().message());
  if (entry.array.ok()) {
    for (const std::string& dim : entry.array->dims) text += std::ssize(dim) + 32;
  }
  return (1 << 10) + 3 * text;
}

absl::Status NoArrayMatches() {
  return FieldError(absl::StatusCode::kNotFound, "patterns", "no array matches");
}

ArrayType TypeOf(const OpenedArray& opened) {
  const DType dtype = opened.array.dtype();
  return {dtype, opened.stored_dtype.empty() ? std::string(NameOf(dtype)) : opened.stored_dtype,
          opened.array.shape(), opened.dims};
}

absl::StatusOr<size_t> FindSortKey(const std::string& key, std::span<const std::string_view> keys) {
  const size_t found = key.empty() ? 0 : std::ranges::find(keys, key) - keys.begin();
  if (found < keys.size()) return found;
  const std::vector<std::string> names(keys.begin(), keys.end());
  return InvalidField("sort", Quoted(key) + " is not one of " + absl::StrJoin(names, ", "));
}

}  // namespace tenfold::inspect
