#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

inline void delta_net(Maker& m, bool next) {
  constexpr int kMixed = (2 * kKvHeads + kHeads) * kHead;
  m.matrix("attn_qkv", kWidth, kMixed);
  m.matrix("attn_gate", kWidth, kHeads * kHead);
  m.numbers("ssm_conv1d.weight", {4, kMixed}, 0, 0.8F);
  if (next) {
    m.matrix("ssm_ba", kWidth, 2 * kHeads);
  } else {
    m.matrix("ssm_alpha", kWidth, kHeads);
    m.matrix("ssm_beta", kWidth, kHeads);
  }
  m.bias("ssm_dt", kHeads);
  m.numbers("ssm_a", {kHeads}, -0.1F, 0.09F);
  m.norm("ssm_norm", kHead);
  m.matrix("ssm_out", kHeads * kHead, kWidth);
}

inline void qwen35_sizes(Maker& m, bool next) {
  m.sizes({{"full_attention_interval", 2}, {"rope.dimension_count", 8}, {"ssm.conv_kernel", 4}});
  m.sizes({{"ssm.state_size", kHead}, {"ssm.group_count", kKvHeads}, {"ssm.time_step_rank", kHeads}});
  m.sizes({{"ssm.inner_size", kHeads * kHead}});
  if (!next) m.list("rope.dimension_sections", {2, 1, 1, 0});
}

inline void qwen35_sublayers(Maker& m, bool next, bool experts) {
  if (m.index % 2 == 1) {
    m.attention(kHead, 2);
    m.qk_norms();
  } else {
    delta_net(m, next);
  }
  if (experts) {
    m.experts();
    m.sizes({{"expert_shared_feed_forward_length", kHidden}});
    m.numbers("ffn_gate_inp_shexp.weight", {kWidth}, 0, 0.2F);
  }
  m.feed_forward(experts ? "_shexp" : "");
}

inline void qwen35(Maker& m, const std::string& family, int layers = 3) {
  const bool next = family == "qwen3next";
  m.start(family, {.layers = layers});
  qwen35_sizes(m, next);
  while (m.next_layer({"attn_norm", "post_attention_norm"})) qwen35_sublayers(m, next, family != "qwen35");
}

inline const Recipe kQwen35("qwen35", [](Maker& m) { qwen35(m, "qwen35"); }, Recipe::kThorough);

inline const Recipe kQwen35moe("qwen35moe", [](Maker& m) { qwen35(m, "qwen35moe"); });

inline const Recipe kQwen3next("qwen3next", [](Maker& m) { qwen35(m, "qwen3next"); }, Recipe::kThorough);

inline const Recipe kQwen35Mtp("qwen35_mtp", [](Maker& m) {
  qwen35(m, "qwen35", 4);
  m.mtp_head();
});

inline const Recipe kQwen3nextMtp("qwen3next_mtp", [](Maker& m) {
  qwen35(m, "qwen3next", 4);
  m.mtp_head();
});

inline const Recipe kQwen3nextEarly("qwen3next_early", [](Maker& m) {
  qwen35(m, "qwen3next", 2);
  m.index = 0;
  m.erase("attn_qkv");
  m.erase("attn_gate");
  m.matrix("ssm_in", kWidth, 2 * (kKvHeads + kHeads) * kHead);
});

}  // namespace quern::test::recipes
