// A counting sort, for long lists of labels or indices that have few distinct values.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <optional>
#include <vector>

namespace tenfold::graph {

// The numbers from 0 to `count` - 1 in order of `key(number)`, and those with equal keys in rising
// order. Nothing if the keys span more than `count` values. Precondition: no key is negative.
template <typename Key>
std::optional<std::vector<int64_t>> OrderByCounting(int64_t count, const Key& key) {
  int64_t low = INT64_MAX;
  int64_t high = 0;
  for (int64_t number = 0; number < count; ++number) {
    low = std::min<int64_t>(low, key(number));
    high = std::max<int64_t>(high, key(number));
  }
  if (count == 0 || high - low >= count) return std::nullopt;
  std::vector<int64_t> next(high - low +
                            1);  // How many have each key, and then where its next goes.
  for (int64_t number = 0; number < count; ++number) ++next[key(number) - low];
  std::exclusive_scan(next.begin(), next.end(), next.begin(), int64_t{0});
  std::vector<int64_t> order(count);
  for (int64_t number = 0; number < count; ++number) order[next[key(number) - low]++] = number;
  return order;
}

}  // namespace tenfold::graph
