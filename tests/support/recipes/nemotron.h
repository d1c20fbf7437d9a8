#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

inline const Recipe kNemotron("nemotron", [](Maker& m) {
  m.start("nemotron", {.norms = Outline::kLayer});
  m.sizes({{"rope.dimension_count", kHead / 2}});
  while (m.next_layer()) {
    m.attention();
    m.ungated_feed_forward();
  }
});

inline const Recipe kJais2("jais2", [](Maker& m) {
  m.start("jais2", {.norms = Outline::kLayer});
  while (m.next_layer()) {
    m.attention();
    m.ungated_feed_forward();
    m.biases({"attn_q", "attn_k", "attn_v", "attn_output", "ffn_up", "ffn_down"});
  }
});

}  // namespace quern::test::recipes
