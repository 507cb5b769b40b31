// Reduces chunked arrays in runs of chunks along one axis, and caches what each run comes to, so
// that after an append or a rewrite only the runs that changed are read. It is for exact ops, whose
// bits do not depend on the cuts.
//
// A run is found by its first index. Its entry says how far it reached and has the digest of the
// inputs up to there, labels and weights too, so a run that has since grown is read only from where
// it ended. A last chunk that is not full will be rewritten, and is left out of the last run.
#pragma once

#include <memory>
#include <vector>

#include "tenfold/core/exec/context.h"
#include "tenfold/core/reuse/description.h"

namespace tenfold::reuse {

using Results = std::vector<absl::StatusOr<Result>>;

class Runs {
 public:
  struct NewEntry {
    cache::Digest key;
    cache::SharedEntry entry;
  };

  // Null unless the reductions suit it. `whole` describes them, and has a digest. It checks the
  // versions of what is cached, and plans to read the rest. `contents` outlives it.
  static absl::StatusOr<std::unique_ptr<Runs>> Find(std::vector<BoundReduction> reductions,
                                                    const Context& context,
                                                    const Description& whole,
                                                    ContentDigests& contents);
  virtual ~Runs() = default;

  // As in Computation. Run also gives the entries to keep.
  [[nodiscard]] int64_t working_bytes() const;
  Results Run(std::vector<NewEntry>& entries);

 protected:
  // Indices [first, end) of the axis, of which `cached` has those before `unread`.
  struct Piece {
    [[nodiscard]] bool is_read() const { return unread < end; }

    int64_t first;
    int64_t unread;
    int64_t end;
    std::optional<cache::Digest> key;  // Nothing if it is not to be kept.
    cache::SharedEntry cached = nullptr;
  };

  Runs(std::vector<BoundReduction> reductions, Context context, size_t axis);

  [[nodiscard]] Input InputOf(size_t reduction, int64_t first, int64_t end) const;
  // The entry for a piece that was read, yet to be filled. Null if it is not to be kept.
  std::shared_ptr<cache::Entry> StartEntry(const Piece& piece, std::vector<NewEntry>& entries);

  const std::vector<BoundReduction> reductions_;
  const Context context_;
  const size_t axis_;
  std::vector<Piece> pieces_;

 private:
  // Plans that stay the same as the axis grows. Nothing if there are none.
  [[nodiscard]] virtual std::optional<std::vector<Plan>> LastingPlans() = 0;
  // What one run's entry takes however long the run is, or 0 if it grows with the run.
  [[nodiscard]] virtual int64_t state_bytes() const = 0;
  [[nodiscard]] virtual absl::Status PlanReads() = 0;
  [[nodiscard]] virtual int64_t reading_bytes() const = 0;
  virtual Results ReadAndJoin(std::vector<NewEntry>& entries) = 0;

  [[nodiscard]] Description Describe(int64_t first, int64_t end) const;
  // Where the runs begin, and then where the last one ends. Empty if runs would not pay.
  [[nodiscard]] std::vector<int64_t> Cuts(const Description& whole) const;
  absl::Status FindPieces(std::span<const int64_t> cuts, const cache::Digest& plans);

  cache::Cache* cache_ = nullptr;
  ContentDigests* contents_ = nullptr;
};

// Along a reduced axis, runs are states that merge. Along a kept one, they are parts of the result.
std::unique_ptr<Runs> RunsOfStates(std::vector<BoundReduction> reductions, const Context& context,
                                   size_t axis);
std::unique_ptr<Runs> RunsOfResults(std::vector<BoundReduction> reductions, const Context& context,
                                    size_t axis);

}  // namespace tenfold::reuse
