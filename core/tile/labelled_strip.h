// What the ways of reducing labelled tiles have in common.
#pragma once

#include <optional>

#include "tenfold/core/tile/tile_update.h"

namespace tenfold::engine {

// Numbers the states of a strip, which has one for each pair of a label and a group of its tiles.
// The labels count from labels.first; elements with other codes are left out.
struct LabelLayout {
  Range labels;
  int64_t groups;
  // A group's labels are adjacent, which suits long rows. Otherwise a label's groups are.
  bool by_group;

  [[nodiscard]] int64_t size() const { return labels.count * groups; }
  [[nodiscard]] int64_t label_step() const { return by_group ? 1 : groups; }
  [[nodiscard]] int64_t group_step() const { return by_group ? labels.count : 1; }
  [[nodiscard]] int64_t At(int64_t label, int64_t group) const {
    return label * label_step() + group * group_step();
  }
};

// A strip's states, and a way to add elements that all have one label. One thread uses it.
class LabelledStrip {
 public:
  LabelledStrip(const Strip& strip, LabelLayout layout, StateSet& states, ops::Growth& growth)
      : strip_(strip), layout_(layout), states_(states), growth_(growth) {}

  [[nodiscard]] const Strip& strip() const { return strip_; }
  [[nodiscard]] const LabelLayout& layout() const { return layout_; }
  [[nodiscard]] StateSet& states() const { return states_; }

  // The tiles hold these groups of the strip. They are reduced in spare states by the ordinary
  // kernels, and the spare states are merged into those of the label.
  void AddRun(const ops::Tiles& tiles, const ops::Indices& indices, int64_t label, Range groups) {
    const ops::Places places = {strip_.places.walk,
                                {strip_.places.groups.first + groups.first, groups.count},
                                (layout_.labels.first + label) * strip_.tiling.label_step};
    ops::Batch batch(strip_.format, tiles, indices, places, false, strip_.scratch.workspace);
    StateSet& spare = spare_ ? *spare_ : spare_.emplace(strip_.program, layout_.groups, growth_);
    spare.Update(batch, /*restart=*/true);
    states_.Merge(spare, {0, layout_.At(label, groups.first), layout_.group_step(), groups.count,
                          /*follows=*/true});
  }

 private:
  const Strip& strip_;
  const LabelLayout layout_;
  StateSet& states_;
  ops::Growth& growth_;
  std::optional<StateSet> spare_;
};

}  // namespace tenfold::engine
