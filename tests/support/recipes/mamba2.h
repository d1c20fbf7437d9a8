#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

inline const Recipe kMamba2("mamba2", [](Maker& m) {
  m.start("mamba2", {.tied = true});
  m.sizes({{"feed_forward_length", 0}, {"attention.head_count", 0}});
  m.model.erase("attention.head_count_kv");
  while (m.next_layer({"attn_norm"})) {
    m.mamba(2);
  }
});

}  // namespace quern::test::recipes
