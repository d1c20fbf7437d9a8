#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

inline const Recipe kDots1("dots1", [](Maker& m) {
  m.start("dots1", {.head = kNarrowHead});
  m.sizes({{"attention.head_count_kv", kHeads}});
  while (m.next_layer()) {
    for (const char* name : {"attn_q", "attn_k", "attn_v", "attn_output"}) m.matrix(name, kWidth, kWidth);
    m.qk_norms();
    m.deepseek_feed_forward();
  }
});

}  // namespace quern::test::recipes
