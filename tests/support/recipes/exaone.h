#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

inline const Recipe kExaone("exaone", [](Maker& m) {
  m.start("exaone");
  while (m.next_layer()) {
    m.attention();
    m.feed_forward();
  }
});

inline const Recipe kExaone4("exaone4", [](Maker& m) {
  m.start("exaone4", {.tied = true, .head = kNarrowHead});
  while (m.next_layer({"post_attention_norm", "post_ffw_norm"})) {
    m.attention();
    m.qk_norms();
    m.feed_forward();
  }
});

inline const Recipe kExaoneMoe("exaone_moe", [](Maker& m) {
  m.start("exaone-moe", {.layers = 4});
  m.window();
  while (m.next_layer()) {
    m.attention();
    m.qk_norms();
    m.deepseek_feed_forward();
  }
});

}  // namespace quern::test::recipes
