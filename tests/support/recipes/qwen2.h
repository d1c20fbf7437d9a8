#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

inline const Recipe kQwen2(
    "qwen2",
    [](Maker& m) {
      m.start("qwen2");
      m.yarn(kTinyContext / 4);
      m.bias("output", kTinyVocabulary);
      while (m.next_layer()) {
        m.attention();
        m.qkv_biases();
        m.feed_forward();
        m.numbers("ffn_up.scale", {1}, 1.5F, 0.2F);
      }
    },
    Recipe::kThorough);

inline const Recipe kQwen2Narrow("qwen2_narrow", [](Maker& m) {
  m.start("qwen2", {.head = kNarrowHead});
  m.yarn();
  while (m.next_layer()) {
    m.attention();
    m.qkv_biases();
    m.feed_forward();
  }
});

inline const Recipe kQwen2vl("qwen2vl", [](Maker& m) {
  m.start("qwen2vl", {.head = kNarrowHead});
  m.list("rope.dimension_sections", {4, 2, 2, 0});
  while (m.next_layer()) {
    m.attention();
    m.qkv_biases();
    m.feed_forward();
  }
});

inline const Recipe kQwen2moe("qwen2moe", [](Maker& m) {
  m.start("qwen2moe", {.head = kNarrowHead});
  m.sizes({{"expert_shared_feed_forward_length", kHidden}});
  while (m.next_layer()) {
    m.attention();
    m.qkv_biases();
    m.experts();
    m.numbers("ffn_gate_inp_shexp.weight", {kWidth}, 0, 0.2F);
    m.feed_forward("_shexp");
  }
});

}  // namespace quern::test::recipes
