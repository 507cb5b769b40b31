#include "tenfold/core/reuse/cached_computation.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "tenfold/core/engine/bind.h"
#include "tenfold/core/graph/window.h"
#include "tenfold/core/reuse/results.h"
#include "tenfold/core/reuse/runs.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::reuse {
namespace {

using cache::Cache;
using cache::Kind;

// A result is kept if it is this small, or if so many times as much is read for it.
constexpr int64_t kAlwaysKeptBytes = 4 << 10;
constexpr int64_t kLocalBytesPerResultByte = 8;
constexpr int64_t kRemoteBytesPerResultByte = 2;
constexpr int64_t kBytesPerVersion = 256;  // Of a chunk, in the call's ledger and in its entries.
// Versions are checked before a call is granted its working memory, so those that take more than
// this reserve their memory first.
constexpr int64_t kUnaskedVersionBytes = 64 << 10;
// A leader may leave no entry, as for files that were just written. A call that has waited for so
// many computes for itself, or else identical calls would run one after another.
constexpr int kMostLeadersAwaited = 2;

graph::Nodes NodesOf(std::span<const Array> arrays) {
  graph::Nodes nodes;
  for (const Array& array : arrays) nodes.push_back(array.node());
  return nodes;
}

int64_t BytesOfArrays(std::span<const Array> arrays) {
  int64_t bytes = 0;
  for (const Array& array : arrays) {
    const int64_t size = SizeOf(array.dtype()) + (array.may_miss() ? 1 : 0);
    bytes = SaturatingAdd(bytes, SaturatingMultiply(ElementCount(array.shape()), size));
  }
  return bytes;
}

bool IsWorthKeeping(const Description& description, int64_t bytes, const Context& context) {
  if (description.cache() == nullptr || !description.AreVersionsCheap()) return false;
  const int64_t ratio =
      description.is_remote() ? kRemoteBytesPerResultByte : kLocalBytesPerResultByte;
  return bytes <= std::min({description.cache()->largest_entry_bytes(), context.memory_bytes / 4,
                            std::max(kAlwaysKeptBytes, description.stored_bytes() / ratio)});
}

// If the arrays are only views and steps of whole results, the reductions of those. Otherwise none.
std::vector<std::shared_ptr<const BoundReduction>> ReductionsUnder(std::span<const Array> arrays) {
  std::vector<std::shared_ptr<const BoundReduction>> found;
  bool is_all = true;
  graph::ForEachNode(NodesOf(arrays), [&](const graph::NodePtr& node) {
    if (node->tensor() != nullptr) is_all &= !node->tensor()->bytes->may_block();
    if (node->window() == nullptr) return;
    const auto* reduced = dynamic_cast<const graph::Reduced*>(node->window()->source.get());
    is_all &= reduced != nullptr && graph::BoxOf(*node->window()).shape == reduced->shape();
    if (is_all && std::ranges::count(found, reduced->reduction) == 0) {
      found.push_back(reduced->reduction);
    }
  });
  if (!is_all) found.clear();
  return found;
}

}  // namespace

class CachedComputation::Impl {
 public:
  // One of the two lists is empty.
  Impl(std::vector<BoundReduction> reductions, std::vector<Array> arrays, Context context,
       bool wrap)
      : reductions_(std::move(reductions)),
        arrays_(std::move(arrays)),
        context_(std::move(context)),
        wrap_(wrap) {
    description_.hasher().Add(Kind::kResult, wrap, context_.block_bytes, context_.memory_bytes,
                              context_.spill_directory.empty(), reductions_.size());
    result_bytes_ = BytesOfArrays(arrays_);
    for (const BoundReduction& reduction : reductions_) {
      description_.Add(reduction);
      result_bytes_ = SaturatingAdd(result_bytes_, ResultBytes(reduction.plan));
    }
    description_.Add(NodesOf(arrays_));
    const int64_t chunks = description_.chunks();
    version_bytes_ = chunks <= cache::kMostDependencies ? chunks * kBytesPerVersion : 0;
    if (IsWorthKeeping(description_, result_bytes_, context_) && description_.HasDigest() &&
        ReserveVersions()) {
      own_checksum_ = description_.ChecksumOfOwnArrays();
      key_ = description_.Finish(contents_);
    }
    status_ = Prepare();
  }

  [[nodiscard]] int64_t working_bytes() const {
    if (!status_.ok()) return 0;
    if (found_ != nullptr) return found_->bytes();
    const int64_t own = version_bytes_ + (key_ ? result_bytes_ : 0) + inner_bytes_;
    return SaturatingAdd(own, runs_ ? runs_->working_bytes() : computation_->working_bytes());
  }

  Results Run() {
    // Only a call that has its memory and its thread may lead, so no leader waits for a follower.
    bool leads = false;
    while (key_ && status_.ok() && found_ == nullptr && !leads) {
      leads = flight_->TryLead();
      if (!leads && awaited_++ == kMostLeadersAwaited) break;
      status_ = Follow(/*waits=*/!leads);
    }
    cache::SharedEntry kept;
    const absl::Cleanup land = [&] {
      if (leads) flight_->Land(std::move(kept));
    };
    if (!status_.ok()) return Failed(status_);
    if (key_) cache().Count(Kind::kResult, outcome_);
    if (found_ != nullptr) return Unpacked(*found_);
    std::vector<Runs::NewEntry> runs;
    Results results = Compute(runs);
    if (key_) kept = Keep(results, runs);
    return results;
  }

 private:
  [[nodiscard]] Cache& cache() const { return *description_.cache(); }
  [[nodiscard]] size_t size() const { return reductions_.size() + arrays_.size(); }
  [[nodiscard]] Results Failed(const absl::Status& status) const { return Results(size(), status); }

  bool ReserveVersions() {
    if (version_bytes_ <= kUnaskedVersionBytes || !context_.reserve_memory) return true;
    if (!context_.reserve_memory(version_bytes_)) return false;
    version_bytes_ = 0;
    return true;
  }

  absl::Status Prepare() {
    if (key_) {
      flight_ = cache().FlightFor(*key_);
      TENFOLD_RETURN_IF_ERROR(Consider(cache().Find(Kind::kResult, *key_), Cache::kHit));
      if (found_ == nullptr) TENFOLD_RETURN_IF_ERROR(Follow(/*waits=*/true));
      if (found_ != nullptr) return absl::OkStatus();
      inner_ = ReductionsUnder(arrays_);
      std::vector<BoundReduction> reductions = reductions_;
      for (const auto& reduction : inner_) {
        reductions.push_back(*reduction);
        inner_bytes_ = SaturatingAdd(inner_bytes_, ResultBytes(reduction->plan));
      }
      if (IsWorthKeeping(description_, inner_bytes_, context_)) {
        TENFOLD_ASSIGN_OR_RETURN(
            runs_, Runs::Find(std::move(reductions), context_, description_, contents_));
      }
    }
    if (runs_ != nullptr) {
      for (const Array& array : arrays_) {
        const Array stand_in(graph::Filled(int64_t{0}, array.dtype(), array.shape()));
        inner_bytes_ += WorkingBytes(stand_in, context_.threads(), context_);
      }
      return absl::OkStatus();
    }
    inner_bytes_ = 0;
    arrays_.empty() ? computation_.emplace(reductions_, context_)
                    : computation_.emplace(arrays_, context_, wrap_);
    return absl::OkStatus();
  }

  // Another call's entry is checked like any other, since that call may have read before this
  // began.
  absl::Status Consider(cache::SharedEntry entry, Cache::Outcome outcome) {
    if (entry == nullptr) return absl::OkStatus();
    TENFOLD_RETURN_IF_ERROR(LookAt(std::array{Candidate{&description_, entry.get()}}));
    if (!description_.Uses(*entry)) return absl::OkStatus();
    found_ = std::move(entry);
    outcome_ = outcome;
    return absl::OkStatus();
  }

  absl::Status Follow(bool waits) {
    if (waits) TENFOLD_RETURN_IF_ERROR(flight_->Await(context_.check_stop));
    return Consider(flight_->last(), Cache::kShared);
  }

  [[nodiscard]] Results Unpacked(const cache::Entry& entry) const {
    absl::StatusOr<std::vector<Result>> results = UnpackResults(entry, size());
    if (!results.ok()) return Failed(results.status());
    for (const BoundReduction& reduction : reductions_) {
      if (context_.on_progress) context_.on_progress(ElementCount(reduction.plan.shape));
    }
    return {std::move_iterator(results->begin()), std::move_iterator(results->end())};
  }

  Results Compute(std::vector<Runs::NewEntry>& runs) {
    if (runs_ == nullptr) {
      const absl::Status expected = description_.Expect();
      return expected.ok() ? std::move(*computation_).Run() : Failed(expected);
    }
    Results results = std::exchange(runs_, nullptr)->Run(runs);
    if (arrays_.empty()) return results;
    for (const absl::StatusOr<Result>& result : results) {
      if (!result.ok()) return Failed(result.status());
    }
    std::vector<Array> arrays;
    for (const Array& array : arrays_) {
      const auto replace = [&](const graph::Window& window) {
        const auto& reduced = static_cast<const graph::Reduced&>(*window.source);
        const auto at = std::ranges::find(inner_, reduced.reduction) - inner_.begin();
        const graph::NodePtr whole = reduced.tensor.ArrayOf(reduced.reduction->plan, *results[at]);
        return graph::Remap({&whole, 1}, array.shape(), window.coordinates)[0];
      };
      arrays.emplace_back(graph::ReplaceWindows({&array.node(), 1}, array.shape(), replace)[0]);
    }
    return Computation(arrays, context_, wrap_).Run();
  }

  // Gives the entry of the results, or null.
  cache::SharedEntry Keep(const Results& results, std::span<const Runs::NewEntry> runs) {
    if (!std::ranges::all_of(results, [](const auto& result) { return result.ok(); })) return {};
    // In process, the caller may have written to its own arrays meanwhile.
    if (description_.ChecksumOfOwnArrays() != own_checksum_) return nullptr;
    for (const auto& [key, entry] : runs) cache().Put(Kind::kRun, key, entry, /*to_disk=*/true);
    std::optional<std::vector<cache::Dependencies>> used = description_.Used();
    if (!used) return nullptr;
    const auto entry = std::make_shared<cache::Entry>(cache::Entry{*std::move(used)});
    for (const absl::StatusOr<Result>& result : results) PackResult(*result, *entry);
    cache().Put(Kind::kResult, *key_, entry, /*to_disk=*/true);
    return entry;
  }

  const std::vector<BoundReduction> reductions_;
  const std::vector<Array> arrays_;
  const Context context_;
  const bool wrap_;
  Description description_{Description::Of::kCall};
  ContentDigests contents_;
  size_t own_checksum_ = 0;
  int64_t result_bytes_ = 0;
  int64_t version_bytes_ = 0;  // For the chunks' versions; 0 once that memory is reserved.
  absl::Status status_;

  std::optional<cache::Digest> key_;  // Nothing if the results are not to be cached.
  std::shared_ptr<cache::Flight> flight_;
  int awaited_ = 0;
  Cache::Outcome outcome_ = Cache::kMiss;

  // Unless the status is an error, one of these three gives the results.
  cache::SharedEntry found_;
  std::unique_ptr<Runs> runs_;
  std::optional<Computation> computation_;
  // For `arrays_` that are steps of reductions: those reductions, which `runs_` computes, and the
  // memory for their results and for the steps.
  std::vector<std::shared_ptr<const BoundReduction>> inner_;
  int64_t inner_bytes_ = 0;
};

CachedComputation::CachedComputation(std::vector<BoundReduction> reductions, Context context)
    : impl_(new Impl(std::move(reductions), {}, std::move(context), /*wrap=*/false)) {}
CachedComputation::CachedComputation(std::vector<Array> arrays, Context context, bool wrap)
    : impl_(new Impl({}, std::move(arrays), std::move(context), wrap)) {}
CachedComputation::CachedComputation(CachedComputation&&) noexcept = default;
CachedComputation& CachedComputation::operator=(CachedComputation&&) noexcept = default;
CachedComputation::~CachedComputation() = default;

int64_t CachedComputation::working_bytes() const { return impl_->working_bytes(); }

Results CachedComputation::Run() && { return std::exchange(impl_, nullptr)->Run(); }

absl::StatusOr<BoundReduction> CachedBind(const ReduceSpec& spec, const Input& input,
                                          const Context& context) {
  if (input.labels && BindReads(spec, input)) {
    TENFOLD_RETURN_IF_ERROR(ExpectReads({&*input.labels, 1}));
  }
  const auto reduce = [](const BoundReduction& bound, const Context& quiet) {
    if (!bound.input.values.is_slow()) return Reduce(bound.plan, bound.input, quiet);
    return std::move(CachedComputation(std::vector{bound}, quiet).Run()[0]);
  };
  return engine::BindWith(reduce, spec, input, context);
}

absl::Status ExpectReads(std::span<const Array> arrays) {
  if (std::ranges::none_of(arrays, &Array::is_slow)) return absl::OkStatus();
  Description description(Description::Of::kCall);
  description.Add(NodesOf(arrays));
  return description.Expect();
}

absl::Status ExpectReads(const Input& input) {
  const graph::Nodes nodes = graph::Reduced::NodesOf(input);
  return ExpectReads(std::vector<Array>(nodes.begin(), nodes.end()));
}

}  // namespace tenfold::reuse
