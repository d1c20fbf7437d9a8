#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

inline void granite(Maker& m, const char* family, int layers = 2) {
  m.start(family, {.layers = layers, .tied = true});
  m.real("embedding_scale", 6);
  m.real("residual_scale", 0.6F);
  m.real("logit_scale", 0.8F);
}

inline void granite_experts(Maker& m) {
  m.sizes({{"expert_shared_feed_forward_length", kExpertHidden}});
  m.experts(kWidth, kHidden);
  m.feed_forward("_shexp", kExpertHidden);
}

inline const Recipe kGranite("granite", [](Maker& m) {
  granite(m, "granite");
  m.real("attention.scale", 0.25F);
  // The files of Granite 4 have these even if no layer is Mamba.
  m.sizes({{"ssm.conv_kernel", 4}, {"ssm.state_size", 16}, {"ssm.group_count", 1}, {"ssm.time_step_rank", 4}});
  while (m.next_layer()) {
    m.attention();
    m.feed_forward();
    m.biases({"attn_q", "attn_k", "attn_v", "attn_output", "ffn_up", "ffn_down"});
  }
});

inline const Recipe kGranitemoe("granitemoe", [](Maker& m) {
  granite(m, "granitemoe");
  while (m.next_layer()) {
    m.attention();
    granite_experts(m);
  }
});

inline const Recipe kGranitehybrid("granitehybrid", [](Maker& m) {
  granite(m, "granitehybrid", 3);
  m.list("attention.head_count_kv", {0, kKvHeads, 0});
  m.model.set("rope.scaling.finetuned", false);
  while (m.next_layer()) {
    m.index == 1 ? m.attention() : m.mamba(1);
    granite_experts(m);
  }
});

inline const Recipe kMinicpm("minicpm", [](Maker& m) {
  granite(m, "minicpm");
  while (m.next_layer()) {
    m.attention();
    m.feed_forward();
  }
});

}  // namespace quern::test::recipes
