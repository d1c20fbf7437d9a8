#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

inline void glm4(Maker& m) {
  m.start("glm4");
  m.sizes({{"rope.dimension_count", kHead / 2}});
  while (m.next_layer_of_four_norms()) {
    m.attention();
    m.qkv_biases();
    m.fused_feed_forward();
  }
}

inline void glm4moe(Maker& m, int layers) {
  m.start("glm4moe", {.layers = layers});
  m.sizes({{"rope.dimension_count", kHead / 2}});
  while (m.next_layer({"attn_norm", "post_attention_norm"})) {
    m.attention();
    m.qkv_biases();
    m.qk_norms();
    m.deepseek_feed_forward();
  }
}

inline const Recipe kChatglm("chatglm", [](Maker& m) {
  m.start("chatglm", {.head = kNarrowHead});
  m.sizes({{"rope.dimension_count", 8}});
  while (m.next_layer()) {
    m.fused_attention();
    m.biases({"attn_qkv"});
    m.fused_feed_forward();
  }
});

inline const Recipe kGlm4("glm4", glm4);

inline const Recipe kGlm4Vision("glm4_vision", [](Maker& m) {
  glm4(m);
  m.list("rope.dimension_sections", {2, 3, 3, 0});
});

inline const Recipe kGlm4moe("glm4moe", [](Maker& m) { glm4moe(m, 2); });

inline const Recipe kGlm4moeMtp("glm4moe_mtp", [](Maker& m) {
  glm4moe(m, 3);
  m.mtp_head();
});

}  // namespace quern::test::recipes
