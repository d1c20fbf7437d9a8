#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

inline const Recipe kSeedOss("seed_oss", [](Maker& m) {
  m.start("seed_oss");
  while (m.next_layer({"attn_norm", "post_attention_norm"})) {
    m.attention();
    m.qkv_biases();
    m.feed_forward();
  }
});

}  // namespace quern::test::recipes
