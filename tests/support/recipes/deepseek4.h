#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

inline void compressor(Maker& m, const std::string& name, int width, int block) {
  const int projected = block == 4 ? 2 * width : width;
  m.matrix(name + "_kv", kWidth, projected);
  m.compressor_gates(name, projected, block);
  m.norm(name + "_norm", width);
}

// Each token's two experts, of five.
inline void expert_table(Maker& m) {
  constexpr auto kI32 = static_cast<WeightType>(26);
  std::vector<float> experts;
  for (int token = 0; token < kTinyVocabulary; ++token) {
    for (const int expert : {token, token + 1 + token / 5 % 4}) experts.push_back(static_cast<float>(expert % 5));
  }
  m.model.tensors["blk.0.ffn_gate_tid2eid.weight"] = {kI32, {2, kTinyVocabulary, 1, 1}, experts};
}

inline const Recipe kDeepseek4(
    "deepseek4",
    [](Maker& m) {
      constexpr int kWideHead = 96;  // llama.cpp fails if it equals the indexer's
      constexpr int kGroups = 2;
      const std::vector<int32_t> blocks = {0, 4, 128};
      m.start("deepseek4", {.layers = 3, .head = kWideHead});
      m.sizes({{"attention.head_count_kv", 1}, {"attention.q_lora_rank", kHead}, {"rope.dimension_count", 16}});
      m.sizes({{"attention.output_group_count", kGroups}, {"attention.output_lora_rank", kHead / kGroups}});
      m.sizes({{"hash_layer_count", 1}, {"expert_shared_count", 1}, {"expert_gating_func", 4}});
      m.list("attention.compress_ratios", blocks);
      m.real("attention.compress_rope_freq_base", 500);
      m.real("expert_weights_scale", 1.5F);
      m.model.set("expert_weights_norm", true);
      m.window();
      m.yarn();
      m.swiglu_clamps();
      m.mhc_weights("output_hc", kStreams, 1);
      while (m.next_layer()) {
        m.mhc();
        m.matrix("attn_q_a", kWidth, kHead);
        m.norm("attn_q_a_norm", kHead);
        m.matrix("attn_q_b", kHead, kHeads * kWideHead);
        m.matrix("attn_kv", kWidth, kWideHead);
        m.norm("attn_kv_a_norm", kWideHead);
        m.numbers("attn_sinks.weight", {kHeads}, 1, 1);
        m.matrix("attn_output_a", kHeads * kWideHead / kGroups, kHead);
        m.matrix("attn_output_b", kHead, kWidth);
        if (blocks[m.index] > 0) compressor(m, "attn_compressor", kWideHead, blocks[m.index]);
        if (blocks[m.index] == 4) {
          compressor(m, "indexer_compressor", kIndexerHead, 4);
          m.lightning_indexer(6);
        }
        m.experts();
        m.feed_forward("_shexp", kExpertHidden);
        m.index == 0 ? expert_table(m) : m.choice_bias();
      }
    },
    Recipe::kThorough);

}  // namespace quern::test::recipes
