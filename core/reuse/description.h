// Hashes what a computation is: its plans, its graphs, the identity of each storage, and the
// elements of the caller's own arrays. Two that get one digest give the same bits from the same
// stored objects. Whatever it does not know makes it give no digest at all.
#pragma once

#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "tenfold/core/cache/storage.h"
#include "tenfold/core/graph/reduced.h"

namespace tenfold::reuse {

// The digests of arrays in memory, so that a call hashes each once.
class ContentDigests {
 public:
  // Precondition: the tensor passes CheckLayout.
  absl::StatusOr<cache::Digest> Of(const TensorView& tensor);

 private:
  std::map<std::tuple<SharedBytes, DType, int64_t, Dims, Dims>, cache::Digest> known_;
};

class Description {
 public:
  enum class Of : uint8_t {
    kCall,  // With all that shapes its blocks, on which the last bits of inexact ops depend.
    kRun,   // Only with which elements it has, so that it stays the same as an array grows.
  };
  struct Use {
    const cache::Storage* storage;
    graph::NodePtr leaf;            // Keeps it alive.
    std::optional<graph::Box> box;  // Around what is shown of it, if it has chunks.
  };

  explicit Description(Of what) : what_(what) {}

  void Add(std::span<const graph::NodePtr> roots);
  void Add(const Plan& plan);
  // The plan and the operands.
  void Add(const BoundReduction& reduction);
  cache::Hasher& hasher() { return hasher_; }

  // False if it met something that has no identity, or if hashing the caller's own arrays would
  // cost too much beside reading the storage.
  [[nodiscard]] bool HasDigest() const;
  [[nodiscard]] std::optional<cache::Digest> Finish(ContentDigests& contents) const;
  // Far quicker than their digests, and enough to tell that they were written to.
  [[nodiscard]] size_t ChecksumOfOwnArrays() const;

  // Each storage once, in the order of an entry's dependencies.
  [[nodiscard]] std::span<const Use> uses() const { return uses_; }
  // That of the first storage. Null if there is none.
  [[nodiscard]] cache::Cache* cache() const;
  [[nodiscard]] bool is_remote() const { return is_remote_; }
  // What reading the storage decodes, and in how many chunks.
  [[nodiscard]] int64_t stored_bytes() const;
  [[nodiscard]] int64_t chunks() const;
  // False if those are so quick to read that keeping their versions does not pay.
  [[nodiscard]] bool AreVersionsCheap() const;

  // As in cache::Storage, for each use.
  [[nodiscard]] absl::Status Expect() const;
  [[nodiscard]] bool Has(const cache::Entry& entry) const;
  [[nodiscard]] bool Uses(const cache::Entry& entry) const;
  [[nodiscard]] std::optional<std::vector<cache::Dependencies>> Used() const;

 private:
  // A source as a window sees it, once that is narrowed to what the window shows.
  struct Narrowed {
    std::shared_ptr<const graph::Source> source;
    Dims origin;
  };

  // True the first time. After that it hashes only the thing's number, which records the sharing.
  bool IsNew(std::shared_ptr<const void> thing);
  void AddNode(const graph::NodePtr& node);
  void AddStep(const graph::Step& step);
  void AddTensor(const graph::NodePtr& leaf);
  void AddWindow(const graph::NodePtr& leaf);
  void AddSource(const std::shared_ptr<const graph::Source>& source);
  void AddLayout(const Layout& layout);
  void AddUse(const cache::Storage& storage, const graph::NodePtr& leaf,
              const std::optional<graph::Box>& box);
  const Narrowed& Narrow(const graph::Window& window);

  Of what_;
  cache::Hasher hasher_;
  bool is_known_ = true;
  bool is_remote_ = false;
  std::map<std::shared_ptr<const void>, size_t> numbers_;
  std::map<std::tuple<std::shared_ptr<const graph::Source>, Dims, Dims>, Narrowed> narrowed_;
  std::vector<Use> uses_;
  std::map<const cache::Storage*, size_t> use_of_;
  std::vector<TensorView> own_arrays_;
};

// An entry, and the description of what it should be of.
struct Candidate {
  const Description* description;
  const cache::Entry* entry;
};

// Asks for the versions of all that they depend on, each storage once and all at the same time.
// The only errors are those that end a call. After any other, the entries just do not hold.
absl::Status LookAt(std::span<const Candidate> candidates);

}  // namespace tenfold::reuse
