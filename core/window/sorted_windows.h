// Finds the keys of given ranks in each window of a panel.
#pragma once

#include "tenfold/core/window/panel_keys.h"

namespace tenfold::window {

template <typename Key>
class SortedWindows {
 public:
  // For `picks` ranks in each window. The panel and its keys outlive it.
  static std::unique_ptr<SortedWindows> Start(const Panel& panel, const PanelKeys<Key>& keys,
                                              int64_t picks);
  virtual ~SortedWindows() = default;

  // Each pick has a dense matrix of `ranks`, and gets one of `keys`. Precondition: the bands come
  // in order, and each window has more lines than its ranks.
  virtual void Pick(Range rows, const int32_t* ranks, Key* keys) = 0;
};

}  // namespace tenfold::window
