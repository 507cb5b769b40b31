// What a call's readers need of each source, worked out from the readers down to the storage. A
// source that is needed in part is narrowed, so that its inputs are needed only in part too.
#pragma once

#include <map>
#include <set>

#include "tenfold/core/graph/reduced.h"
#include "tenfold/core/planner/reader.h"

namespace tenfold::planner {

struct Demand {
  // Whether much the same elements are shown to readers that must wait for one another, or by three
  // or more windows, which no one order of reading may suit.
  [[nodiscard]] bool is_read_again() const;

  // Around all that is shown of it. For a reduction, this is a box of its groups.
  graph::Box box;
  // The same for the readers with each number of reductions one inside another.
  std::map<int, graph::Box> by_level;
  std::set<std::pair<Dims, Dims>> shown;  // The origin and shape of each window's box.
  int uses = 0;  // The windows that show it, where a broadcast counts twice.
  // Whether its steps are to wrap, for some readers, and to be checked, for some.
  bool wraps = false;
  bool checks = false;

  // What stands for it, and has the elements of `box`: one of these two.
  std::shared_ptr<const graph::Source> source;
  std::shared_ptr<const BoundReduction> reduction;
};

// Whether the planner looks at a source's inputs, rather than taking it as storage.
inline bool IsPlanned(const graph::Source& source) {
  return source.grain().needs_planning || source.wraps_storage();
}

class Demands {
 public:
  explicit Demands(std::span<const Reader> readers);

  // The tensors of one reduction's result share theirs. Precondition: a window shows elements of
  // it, in a reader's arrays or in the inputs of what stands for a source that IsPlanned.
  [[nodiscard]] const Demand& Of(const graph::Source& source) const;
  // How many of the sources have reductions or moving windows inside, or are those.
  [[nodiscard]] int64_t planned_count() const;

 private:
  struct Use {
    int level;
    bool wraps;
    bool checks;
  };

  void Add(std::span<const graph::NodePtr> arrays, std::span<const Use> uses);
  void Narrow(const std::shared_ptr<const graph::Source>& source);

  std::map<const void*, Demand> demands_;
  // The deepest comes first, so that a source's turn comes after those of all that use it.
  std::multimap<int, std::shared_ptr<const graph::Source>, std::greater<>> waiting_;
};

}  // namespace tenfold::planner
