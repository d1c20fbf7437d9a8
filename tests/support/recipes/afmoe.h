#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

inline const Recipe kAfmoe("afmoe", [](Maker& m) {
  m.start("afmoe", {.layers = 4});
  m.window();
  while (m.next_layer_of_four_norms()) {
    m.attention();
    m.qk_norms();
    m.matrix("attn_gate", kWidth, kHeads * kHead);
    m.deepseek_feed_forward();
  }
});

}  // namespace quern::test::recipes
