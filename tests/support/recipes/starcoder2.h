#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

inline const Recipe kStarcoder2("starcoder2", [](Maker& m) {
  m.start("starcoder2", {.tied = true, .head = kNarrowHead, .norms = Outline::kLayer});
  while (m.next_layer()) {
    m.attention();
    m.ungated_feed_forward();
    m.biases({"attn_q", "attn_k", "attn_v", "attn_output", "ffn_up", "ffn_down"});
  }
});

}  // namespace quern::test::recipes
