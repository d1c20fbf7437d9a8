#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

inline const Recipe kHunyuanDense("hunyuan_dense", [](Maker& m) {
  m.start("hunyuan-dense", {.tied = true});
  while (m.next_layer()) {
    m.attention();
    m.qk_norms();
    m.feed_forward();
  }
});

inline const Recipe kHunyuanMoe("hunyuan_moe", [](Maker& m) {
  m.start("hunyuan-moe", {.tied = true});
  m.sizes({{"expert_feed_forward_length", kHidden}, {"expert_shared_count", 1}});
  while (m.next_layer()) {
    m.attention();
    m.qk_norms();
    m.experts(kWidth, kHidden);
    m.feed_forward("_shexp");
  }
});

}  // namespace quern::test::recipes
