#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

inline const Recipe kLaguna(
    "laguna",
    [](Maker& m) {
      m.start("laguna");
      m.window();
      m.yarn();
      m.list("attention.head_count", {kHeads, 6});
      m.sizes({{"rope.dimension_count", kHead / 2}, {"rope.dimension_count_swa", kHead}});
      m.real("rope.freq_base_swa", 100);
      while (m.next_layer()) {
        m.attention(kHead, 1, m.index == 0 ? kHeads : 6);
        m.qk_norms();
        m.matrix("attn_gate", kWidth, m.index == 0 ? kHeads * kHead : 6);
        m.deepseek_feed_forward();
      }
    },
    Recipe::kThorough);

}  // namespace quern::test::recipes
