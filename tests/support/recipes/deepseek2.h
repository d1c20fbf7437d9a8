#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

struct DeepSeek {
  const char* family = "deepseek2";
  int layers = 2;
  bool sigmoid = true;
  bool unsplit = false;  // as early files have it
};

inline void deepseek2(Maker& m, const DeepSeek& kind) {
  constexpr int kRank = 64;
  constexpr int kShared = 32;
  constexpr int kKey = kHead + kShared;
  m.start(kind.family, {.layers = kind.layers, .experts = 8});
  m.real("attention.layer_norm_rms_epsilon", 1e-6F);
  m.sizes({{"attention.q_lora_rank", kHead}, {"attention.kv_lora_rank", kRank}, {"rope.dimension_count", kShared}});
  if (kind.unsplit) {
    m.sizes({{"attention.head_count_kv", kHeads}, {"attention.key_length", kKey}, {"attention.value_length", kHead}});
  } else {
    m.sizes(
        {{"attention.head_count_kv", 1}, {"attention.key_length", kRank + kShared}, {"attention.value_length", kRank}});
    m.sizes({{"attention.key_length_mla", kKey}, {"attention.value_length_mla", kHead}});
  }
  m.yarn();
  m.real("rope.scaling.yarn_log_multiplier", kind.unsplit ? 0.0707F : 0.1F);
  while (m.next_layer()) {
    m.matrix("attn_q_a", kWidth, kHead);
    m.norm("attn_q_a_norm", kHead);
    m.matrix("attn_q_b", kHead, kHeads * kKey);
    m.matrix("attn_kv_a_mqa", kWidth, kRank + kShared);
    m.norm("attn_kv_a_norm", kRank);
    if (kind.unsplit) {
      m.matrix("attn_kv_b", kRank, kHeads * 2 * kHead);
    } else {
      m.matrix("attn_k_b", kHead, kRank, kHeads);
      m.matrix("attn_v_b", kRank, kHead, kHeads);
    }
    m.matrix("attn_output", kHeads * kHead, kWidth);
    m.deepseek_feed_forward(kind.sigmoid);
  }
}

inline void growing_queries(Maker& m) {
  m.real("attention.temperature_scale", 0.5F);
  m.sizes({{"attention.temperature_length", kOriginalContext}});
}

inline const Recipe kDeepseek2(
    "deepseek2",
    [](Maker& m) {
      deepseek2(m, {});
      growing_queries(m);
      m.sizes({{"expert_group_count", 4}, {"expert_group_used_count", 2}});
    },
    Recipe::kThorough);

inline const Recipe kDeepseek2Early("deepseek2_early",
                                    [](Maker& m) { deepseek2(m, {.sigmoid = false, .unsplit = true}); });

inline const Recipe kDeepseek2Mtp("deepseek2_mtp", [](Maker& m) {
  deepseek2(m, {.layers = 3});
  m.mtp_head();
});

inline const Recipe kMistral4("mistral4", [](Maker& m) {
  deepseek2(m, {.family = "mistral4", .sigmoid = false});
  growing_queries(m);
  m.model.set("expert_weights_norm", true);
});

}  // namespace quern::test::recipes
