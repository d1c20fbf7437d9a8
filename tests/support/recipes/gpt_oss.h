#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

inline const Recipe kGptOss(
    "gpt_oss",
    [](Maker& m) {
      m.start("gpt-oss");
      m.window();
      m.yarn();
      m.model.set("rope.scaling.yarn_truncate", true);  // as llama.cpp always does
      m.real("rope.freq_base", 150000);
      while (m.next_layer({"attn_norm", "post_attention_norm"})) {
        m.attention();
        m.numbers("attn_sinks.weight", {kHeads}, 2, 2);
        m.experts();
        m.biases({"attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate_inp"});
        // Some of these reach the clamps.
        for (const char* name : {"ffn_gate_exps.bias", "ffn_up_exps.bias"})
          m.numbers(name, {kExpertHidden, Outline().experts}, 0, 8);
        m.numbers("ffn_down_exps.bias", {kWidth, Outline().experts}, 0, 2);
      }
    },
    Recipe::kThorough);

}  // namespace quern::test::recipes
