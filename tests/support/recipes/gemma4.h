#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

inline void gemma4_experts(Maker& m) {
  m.experts();
  m.erase("ffn_gate_exps");
  m.erase("ffn_up_exps");
  m.matrix("ffn_gate_up_exps", kWidth, 2 * kExpertHidden, Outline().experts);
  m.numbers("ffn_gate_inp.scale", {kWidth}, 8, 2);
  m.numbers("ffn_down_exps.scale", {Outline().experts}, 1, 0.5F);
  for (const char* name : {"pre_ffw_norm_2", "post_ffw_norm_1", "post_ffw_norm_2"}) m.norm(name);
}

inline void gemma4(Maker& m, bool experts) {
  constexpr int kInput = 32;
  const int layers = experts ? 2 : 4;
  m.start("gemma4", {.layers = layers, .tied = true});
  m.sizes({{"attention.key_length", 2 * kHead}, {"attention.value_length", 2 * kHead}});
  m.sizes({{"attention.key_length_swa", kHead}, {"attention.value_length_swa", kHead}});
  m.sizes({{"attention.sliding_window", kTinyWindow}, {"rope.dimension_count_swa", kHead}});
  m.real("rope.freq_base", 1e6F);
  std::vector<bool> windowed = {true, false, true, false};
  windowed.resize(layers);
  m.model.set("attention.sliding_window_pattern", std::move(windowed));
  m.sizes({{"embedding_length_per_layer_input", experts ? 0 : kInput}});
  m.model.set("final_logit_softcapping", 3.0F);
  m.numbers("rope_freqs.weight", {kHead}, 2, 1);
  if (!experts) {
    m.sizes({{"attention.shared_kv_layers", 2}});
    m.matrix("per_layer_token_embd", layers * kInput, kTinyVocabulary);
    m.matrix("per_layer_model_proj", kWidth, layers * kInput);
    m.norm("per_layer_proj_norm", kInput);
  }
  while (m.next_layer_of_four_norms()) {
    const int head = m.index % 2 == 0 ? kHead : 2 * kHead;
    m.attention(head);
    m.qk_norms(head, 0.4F);
    m.feed_forward();
    m.numbers("layer_output_scale.weight", {1}, 0.8F, 0.1F);
    if (experts) {
      gemma4_experts(m);
      if (m.index == 1) m.erase("attn_v");
      continue;
    }
    m.matrix("inp_gate", kWidth, kInput);
    m.matrix("proj", kInput, kWidth);
    m.norm("post_norm");
    if (m.index < 2) continue;
    for (const char* name : {"attn_k", "attn_v", "attn_k_norm"}) m.erase(name);
  }
}

inline const Recipe kGemma4("gemma4", [](Maker& m) { gemma4(m, false); }, Recipe::kThorough);

inline const Recipe kGemma4moe("gemma4moe", [](Maker& m) { gemma4(m, true); }, Recipe::kThorough);

}  // namespace quern::test::recipes
