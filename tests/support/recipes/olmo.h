#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

inline const Recipe kOlmo("olmo", [](Maker& m) {
  m.start("olmo", {.tied = true, .head = kNarrowHead, .norms = Outline::kLayerWithoutBias});
  m.erase("output_norm");
  m.real("attention.clamp_kqv", 1);
  while (m.next_layer({})) {
    m.attention();
    m.feed_forward();
  }
});

inline const Recipe kOlmoe("olmoe", [](Maker& m) {
  m.start("olmoe", {.head = kNarrowHead});
  m.sizes({{"attention.head_count_kv", kHeads}});
  while (m.next_layer()) {
    for (const char* name : {"attn_q", "attn_k", "attn_v", "attn_output"}) m.matrix(name, kWidth, kWidth);
    m.qk_norms_across_heads(kHeads);
    m.experts(kWidth, kHidden);
  }
});

inline const Recipe kOlmo2("olmo2", [](Maker& m) {
  m.start("olmo2", {.layers = 4, .head = kNarrowHead});
  m.window();
  m.yarn();
  while (m.next_layer({"post_attention_norm", "post_ffw_norm"})) {
    m.attention();
    m.qk_norms_across_heads();
    m.feed_forward();
  }
});

}  // namespace quern::test::recipes
