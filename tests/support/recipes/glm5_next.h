#pragma once

#include "support/maker.h"
#include "support/recipes/kimi.h"

namespace quern::test::recipes {

inline void glm5_attention(Maker& m, int top_k, bool has_indexer) {
  constexpr int kRank = 64;
  m.sizes({{"attention.q_lora_rank", kHead}, {"attention.kv_lora_rank", kRank}, {"rope.dimension_count", 0}});
  m.sizes({{"attention.key_length", kRank}, {"attention.value_length", kRank}, {"attention.indexer.kpool", 4}});
  m.sizes({{"attention.key_length_mla", kHead}, {"attention.value_length_mla", kHead}});
  m.matrix("attn_q_a", kWidth, kHead);
  m.norm("attn_q_a_norm", kHead);
  m.matrix("attn_q_b", kHead, kHeads * kHead);
  m.matrix("attn_kv_a_mqa", kWidth, kRank);
  m.norm("attn_kv_a_norm", kRank);
  m.matrix("attn_k_b", kHead, kRank, kHeads);
  m.matrix("attn_v_b", kRank, kHead, kHeads);
  if (!has_indexer) return;
  m.lightning_indexer(top_k);
  m.indexer_keys();
  m.compressor_gates("indexer_compressor", kIndexerHead, 4);
}

// A delta rule, attention with an indexer, and attention that shares it or is an MTP head's.
inline void glm5_next(Maker& m, bool mtp) {
  m.start("glm5-next", {.layers = 3});
  m.list("attention.head_count_kv", {0, 1, 1});
  m.sizes({{"kda.head_dim", kHead}, {"ssm.conv_kernel", 4}});
  m.real("kda.gate_lower_bound", -5);
  m.real("attention.layer_norm_epsilon", 1e-6F);
  if (!mtp) m.model.set("attention.indexer.types", std::vector<bool>{true, true, false});
  m.swiglu_clamps();
  while (m.next_layer()) {
    if (!mtp || m.index < 2) m.mhc();
    // Quern runs an MTP head without its indexer, so there the budget covers the recorded prompt.
    m.index == 0 ? kimi_delta(m, false) : glm5_attention(m, mtp ? 72 : 24, mtp || m.index == 1);
    if (m.index == 0) m.numbers("ssm_a", {kHeads}, -1, 0.5F);
    m.matrix("attn_output", kHeads * kHead, kWidth);
    m.deepseek_feed_forward();
  }
  if (mtp) m.mtp_head();
}

inline const Recipe kGlm5Next("glm5_next", [](Maker& m) { glm5_next(m, false); });

inline const Recipe kGlm5NextMtp("glm5_next_mtp", [](Maker& m) { glm5_next(m, true); });

}  // namespace quern::test::recipes
