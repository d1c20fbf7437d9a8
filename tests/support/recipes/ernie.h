#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

inline const Recipe kErnie45("ernie4_5", [](Maker& m) {
  m.start("ernie4_5", {.tied = true});
  while (m.next_layer()) {
    m.attention();
    m.feed_forward();
  }
});

inline const Recipe kErnie45Moe("ernie4_5_moe", [](Maker& m) {
  m.start("ernie4_5-moe", {.tied = true});
  m.sizes({{"interleave_moe_layer_step", 1}, {"expert_shared_feed_forward_length", kExpertHidden}});
  while (m.next_layer()) {
    m.attention();
    m.deepseek_feed_forward(/*sigmoid=*/false);
    if (m.index > 0) m.choice_bias();
  }
  m.model.erase("expert_weights_scale");
});

}  // namespace quern::test::recipes
