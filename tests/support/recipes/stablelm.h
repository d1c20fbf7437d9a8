#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

inline const Recipe kStablelm("stablelm", [](Maker& m) {
  m.start("stablelm", {.head = kNarrowHead, .norms = Outline::kLayer});
  m.sizes({{"rope.dimension_count", 4}});
  while (m.next_layer()) {
    m.attention();
    m.qkv_biases();
    m.feed_forward();
  }
});

inline const Recipe kStablelm12b("stablelm_12b", [](Maker& m) {
  m.start("stablelm", {.head = kNarrowHead, .norms = Outline::kLayer});
  m.sizes({{"rope.dimension_count", 4}});
  while (m.next_layer({"attn_norm"})) {
    m.attention();
    m.qk_norms_for_each_head();
    m.feed_forward();
  }
});

}  // namespace quern::test::recipes
