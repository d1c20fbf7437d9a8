#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

inline void kimi_delta(Maker& m, bool k3) {
  constexpr int kAll = kHeads * kHead;
  for (const char* part : {"q", "k", "v"}) {
    m.matrix(fmt::format("attn_{}", part), kWidth, kAll);
    m.numbers(fmt::format("ssm_conv1d_{}.weight", part), {4, 1, kAll}, 0, 0.8F);
  }
  m.matrix("ssm_f_a", kWidth, kHead);
  m.matrix("ssm_f_b", kHead, kAll);
  m.numbers("ssm_dt.bias", {kAll}, -3, 1);
  m.numbers("ssm_a", {k3 ? kHeads : 1, k3 ? 1 : kHeads}, -1, 0.5F);
  m.matrix("ssm_beta", kWidth, kHeads);
  m.norm("ssm_norm", kHead);
  if (k3) return m.matrix("ssm_g", kWidth, kAll);
  m.matrix("ssm_g_a", kWidth, kHead);
  m.matrix("ssm_g_b", kHead, kAll);
}

inline void kimi_latent(Maker& m, bool k3) {
  constexpr int kRank = 64;
  constexpr int kShared = 32;
  m.sizes({{"attention.kv_lora_rank", kRank}, {"rope.dimension_count", kShared}});
  m.sizes({{"attention.key_length_mla", kHead + kShared}, {"attention.value_length_mla", kHead}});
  m.sizes({{"attention.key_length", kRank + kShared}, {"attention.value_length", kRank}});
  m.matrix("attn_kv_a_mqa", kWidth, kRank + kShared);
  m.norm("attn_kv_a_norm", kRank);
  m.matrix("attn_k_b", kHead, kRank, kHeads);
  m.matrix("attn_v_b", kRank, kHead, kHeads);
  if (!k3) return m.matrix("attn_q", kWidth, kHeads * (kHead + kShared));
  m.sizes({{"attention.q_lora_rank", kHead}});
  m.matrix("attn_q_a", kWidth, kHead);
  m.norm("attn_q_a_norm", kHead);
  m.matrix("attn_q_b", kHead, kHeads * (kHead + kShared));
  m.matrix("attn_gate", kWidth, kHeads * kHead);
}

inline void kimi(Maker& m, bool k3) {
  constexpr int kLatent = 32;
  m.start(k3 ? "kimi-k3" : "kimi-linear", {.layers = 3});
  m.model.set("attention.head_count_kv", std::vector<int32_t>{0, 0, 1});
  m.sizes({{"kda.head_dim", kHead}, {"ssm.conv_kernel", 4}, {"leading_dense_block_count", 1}});
  m.sizes({{"expert_shared_count", 2}, {"expert_gating_func", 2}});
  m.model.set("expert_weights_scale", 1.5F);
  if (k3) {
    m.sizes({{"attn_res.block_size", 2}, {"expert_latent_length", kLatent}});
    m.model.set("expert_weights_norm", true);
    m.model.set("kda.gate_lower_bound", -5.0F);
    m.model.set("activation.situ_beta", 2.0F);
    m.model.set("activation.situ_linear_beta", 3.0F);
    m.numbers("output_res_score.weight", {kWidth}, 0, 0.2F);
  }
  while (m.next_layer()) {
    m.index < 2 ? kimi_delta(m, k3) : kimi_latent(m, k3);
    m.matrix("attn_output", kHeads * kHead, kWidth);
    if (k3) {
      m.numbers("attn_res_score.weight", {kWidth}, 0, 0.2F);
      m.numbers("ffn_res_score.weight", {kWidth}, 0, 0.2F);
    }
    if (m.index == 0) {
      m.feed_forward();
      continue;
    }
    m.experts(k3 ? kLatent : kWidth);
    m.choice_bias();
    m.feed_forward("_shexp", 2 * kExpertHidden);
    if (!k3) continue;
    m.matrix("ffn_routed_down", kWidth, kLatent);
    m.norm("ffn_routed_norm", kLatent);
    m.matrix("ffn_routed_up", kLatent, kWidth);
  }
}

inline const Recipe kKimiLinear("kimi_linear", [](Maker& m) { kimi(m, false); });

inline const Recipe kKimiK3("kimi_k3", [](Maker& m) { kimi(m, true); }, Recipe::kThorough);

}  // namespace quern::test::recipes
