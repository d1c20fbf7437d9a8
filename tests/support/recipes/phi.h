#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

inline void phi3(Maker& m, int original_context) {
  m.start("phi3", {.head = kNarrowHead});
  m.sizes({{"rope.dimension_count", 12}, {"rope.scaling.original_context_length", original_context}});
  m.real("rope.scaling.attn_factor", 1.2F);
  m.numbers("rope_factors_short.weight", {6}, 1.5F, 0.5F);
  m.numbers("rope_factors_long.weight", {6}, 6, 4);
  while (m.next_layer()) {
    m.fused_attention();
    m.fused_feed_forward();
  }
}

inline const Recipe kPhi2("phi2", [](Maker& m) {
  m.start("phi2", {.head = kNarrowHead, .norms = Outline::kLayer});
  m.sizes({{"rope.dimension_count", 8}});
  m.biases({"output"});
  while (m.next_layer({"attn_norm"})) {
    m.attention();
    m.ungated_feed_forward();
    m.biases({"attn_q", "attn_k", "attn_v", "attn_output", "ffn_up", "ffn_down"});
  }
});

inline const Recipe kPhi3("phi3", [](Maker& m) { phi3(m, kOriginalContext); });

inline const Recipe kPhi3Short("phi3_short", [](Maker& m) { phi3(m, kTinyContext / 2); });

}  // namespace quern::test::recipes
