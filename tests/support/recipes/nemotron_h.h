#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

// Mamba-2, attention and a feed-forward network; and in an MTP head, the last two.
inline void nemotron_h(Maker& m, const char* family, int layers) {
  m.start(family, {.layers = layers});
  m.real("attention.layer_norm_epsilon", 1e-5F);
  std::vector<int32_t> kv_heads = {0, kKvHeads, 0, kKvHeads};
  std::vector<int32_t> hidden = {0, 0, kHidden, kHidden};
  kv_heads.resize(layers);
  hidden.resize(layers);
  m.list("attention.head_count_kv", kv_heads);
  m.list("feed_forward_length", hidden);
  while (m.next_layer({"attn_norm"})) {
    if (m.index == 0) m.mamba(2);
    if (kv_heads[m.index] > 0) m.attention();
  }
}

inline void nemotron_experts(Maker& m, int layer, int width) {
  m.index = layer;
  m.sizes({{"expert_shared_count", 1}, {"expert_shared_feed_forward_length", kHidden}});
  m.model.set("expert_weights_norm", true);
  m.real("expert_weights_scale", 1.5F);
  m.experts(width);
  m.erase("ffn_gate_exps");
  m.choice_bias();
  m.ungated_feed_forward("_shexp");
  if (width == kWidth) return;
  m.sizes({{"moe_latent_size", width}});
  m.matrix("ffn_latent_down", kWidth, width);
  m.matrix("ffn_latent_up", width, kWidth);
}

// llama.cpp ends this MTP head with a LayerNorm, and NVIDIA's code in vLLM with an RMS norm. They agree if every matrix
// that adds to the head's state has columns that sum to zero.
inline void center_mtp_head(Maker& m) {
  for (const std::string name : {"nextn.eh_proj", "attn_output", "ffn_down_exps", "ffn_down_shexp"}) {
    TinyModel::Weights& weights = m.model.tensors.at("blk.3." + name + ".weight");
    const int64_t columns = weights.shape[0];
    for (int64_t at = 0; at < std::ssize(weights.values); ++at) {
      if (at / columns % 2 == 1) weights.values[at] = -weights.values[at - columns];
    }
  }
}

inline const Recipe kNemotronH("nemotron_h", [](Maker& m) {
  nemotron_h(m, "nemotron_h", 3);
  m.index = 2;
  m.ungated_feed_forward();
});

inline const Recipe kNemotronHMoe(
    "nemotron_h_moe",
    [](Maker& m) {
      nemotron_h(m, "nemotron_h_moe", 3);
      nemotron_experts(m, 2, kWidth / 2);
    },
    Recipe::kThorough);

inline const Recipe kNemotronHMoeMtp("nemotron_h_moe_mtp", [](Maker& m) {
  nemotron_h(m, "nemotron_h_moe", 4);
  for (const int layer : {2, 3}) nemotron_experts(m, layer, kWidth);
  m.norm("post_attention_norm");
  m.mtp_head();
  center_mtp_head(m);
});

}  // namespace quern::test::recipes
