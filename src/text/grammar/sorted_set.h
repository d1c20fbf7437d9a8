#pragma once

#include <algorithm>

namespace quern::grammar {

// Sorts the items and drops the repeats.
template <class Items>
void make_set(Items& items) {
  std::sort(items.begin(), items.end());
  items.erase(std::unique(items.begin(), items.end()), items.end());
}

}  // namespace quern::grammar
