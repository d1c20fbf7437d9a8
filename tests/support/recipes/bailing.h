#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

inline const Recipe kBailingmoe("bailingmoe", [](Maker& m) {
  m.start("bailingmoe");
  m.sizes({{"expert_shared_count", 2}});
  m.model.set("expert_weights_norm", true);
  while (m.next_layer()) {
    m.attention();
    m.experts();
    m.feed_forward("_shexp", 2 * kExpertHidden);
  }
});

inline const Recipe kBailingmoe2("bailingmoe2", [](Maker& m) {
  m.start("bailingmoe2", {.head = kNarrowHead, .experts = 8});
  m.sizes({{"rope.dimension_count", 8}, {"expert_group_count", 2}, {"expert_group_used_count", 1}});
  while (m.next_layer()) {
    m.fused_attention();
    m.qk_norms();
    m.deepseek_feed_forward();
  }
});

}  // namespace quern::test::recipes
