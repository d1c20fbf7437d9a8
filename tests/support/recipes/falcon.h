#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

inline const Recipe kFalcon("falcon", [](Maker& m) {
  m.start("falcon", {.head = kNarrowHead, .norms = Outline::kLayer});
  while (m.next_layer({"attn_norm"})) {
    m.fused_attention();
    m.ungated_feed_forward();
  }
});

inline const Recipe kFalcon40b("falcon_40b", [](Maker& m) {
  m.start("falcon", {.head = kNarrowHead, .norms = Outline::kLayer});
  while (m.next_layer({"attn_norm", "attn_norm_2"})) {
    m.fused_attention();
    m.ungated_feed_forward();
  }
});

}  // namespace quern::test::recipes
