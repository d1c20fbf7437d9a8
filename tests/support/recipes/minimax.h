#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

inline const Recipe kMinimaxM2("minimax_m2", [](Maker& m) {
  m.start("minimax-m2");
  m.sizes({{"rope.dimension_count", kHead / 2}, {"expert_feed_forward_length", kHidden}, {"expert_gating_func", 2}});
  while (m.next_layer()) {
    m.attention();
    m.qk_norms_across_heads();
    m.experts(kWidth, kHidden);
    m.choice_bias();
  }
});

}  // namespace quern::test::recipes
