#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

inline void gpt_neox(Maker& m, bool parallel) {
  m.start("gptneox", {.head = kNarrowHead, .norms = Outline::kLayer});
  m.sizes({{"rope.dimension_count", 4}});
  m.model.set("use_parallel_residual", parallel);
  while (m.next_layer()) {
    m.fused_attention();
    m.ungated_feed_forward();
    m.biases({"attn_qkv", "attn_output", "ffn_up", "ffn_down"});
  }
}

inline const Recipe kGptneox("gptneox", [](Maker& m) { gpt_neox(m, true); });

inline const Recipe kGptneoxSequential("gptneox_sequential", [](Maker& m) { gpt_neox(m, false); });

}  // namespace quern::test::recipes
