// A panel's values as keys that sort as they do, and the way back.
#pragma once

#include "tenfold/core/simd/keys.h"
#include "tenfold/core/window/method.h"

namespace tenfold::window {

// Key is int32_t or int64_t, as the order's key size says.
template <typename Key>
class PanelKeys {
 public:
  using Float = std::conditional_t<sizeof(Key) == 4, float, double>;

  // Missing elements get the key `absent`.
  PanelKeys(const Panel& panel, simd::KeyOrder order, Key absent);

  [[nodiscard]] const simd::KeyOrder& order() const { return order_; }
  [[nodiscard]] const Key* Line(int64_t line) const { return keys_ + line * pitch_; }

  // Stores the elements that have these keys. Precondition: the writer's dtype holds them all.
  void PutElements(const Key* keys, int64_t count, ops::Writer& out) const;

 private:
  simd::KeyOrder order_;
  simd::Buffer buffer_;
  Key* keys_;
  int64_t pitch_;  // In keys.
};

}  // namespace tenfold::window
