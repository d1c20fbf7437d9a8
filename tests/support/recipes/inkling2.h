#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

inline constexpr int kInklingTaps = 4;

inline void inkling_attention(Maker& m, bool windowed) {
  constexpr int kRelative = 8;
  constexpr int kExtent = 50;
  const int head = windowed ? kNarrowHead : kHead;
  m.sizes({{"attention.key_length_swa", kNarrowHead}, {"attention.value_length_swa", kNarrowHead}});
  m.sizes({{"attention.relative_length", kRelative}, {"attention.relative_extent", kExtent}});
  m.attention(head);
  m.matrix("attn_gate", kWidth, kHeads * head);
  m.matrix("attn_sink_proj", kWidth, kHeads);
  m.matrix("attn_rel", kWidth, kHeads * kRelative);
  m.numbers("attn_q_clip.weight", {head, kHeads}, 1, 0.5F);
  m.numbers("attn_rel_clip.weight", {kRelative, kHeads}, 1, 0.5F);
  m.numbers("attn_rel_bias.weight", {kRelative, windowed ? kTinyWindow : kExtent}, 0, 0.6F);
  m.numbers("attn_post_conv.weight", {kInklingTaps, kWidth}, 0, 0.5F);
  for (const std::string name : {"attn_k_conv", "attn_v_conv"}) {
    m.numbers(name + ".weight", {kInklingTaps, kKvHeads * head}, 0, 1.7F);
    if (!windowed) m.matrix(name + "_proj", kWidth, kKvHeads * kInklingTaps);
  }
  if (m.index > 0) m.numbers("attn_res_query.weight", {kWidth, windowed ? 1 : 3}, 0, 1);
  if (windowed) return m.norm("attn_norm");
  for (const char* name : {"attn_q_inp_norm", "attn_k_inp_norm", "attn_v_inp_norm"}) m.norm(name);
}

inline void inkling2(Maker& m, const char* family, const std::vector<bool>& windowed, int block_layers) {
  m.start(family, {.layers = static_cast<int>(windowed.size())});
  m.window();
  m.model.set("attention.sliding_window_pattern", windowed);
  m.sizes({{"vocab_size_unpadded", kTinyVocabulary}, {"attn_res.block_size", block_layers}});
  m.sizes({{"shortconv.l_cache", kInklingTaps}, {"attention.log_scale_floor", kOriginalContext}});
  m.sizes({{"rope.dimension_count", 0}});
  m.real("attention.log_scale_alpha", 0.5F);
  // Some vectors are longer than these, and some shorter.
  m.real("attention.qk_clip", 4.5F);
  m.real("attention.relative_clip", 3);
  m.real("activation.situ_beta", 2);
  m.real("activation.situ_linear_beta", 3);
  m.real("expert_weights_scale", 1.5F);
  m.real("final_logit_softcapping", 5);
  m.norm("token_embd_norm");
  m.numbers("output_res_query.weight", {kWidth}, 0, 1);
  while (m.next_layer({"ffn_norm"})) {
    inkling_attention(m, windowed[m.index]);
    m.numbers("ffn_res_query.weight", {kWidth}, 0, 1);
    m.numbers("ffn_post_conv.weight", {kInklingTaps, kWidth}, 0, 0.5F);
    m.experts();
    m.choice_bias();
    for (const char* name : {"ffn_gate_exps", "ffn_up_exps"}) m.erase(name);
    m.matrix("ffn_gate_up_exps", kWidth, 2 * kExpertHidden, Outline().experts);
  }
}

inline const Recipe kInkling2(
    "inkling2", [](Maker& m) { inkling2(m, "inkling2", {true, false, true}, 2); }, Recipe::kThorough);

inline const Recipe kInkling2Loop("inkling2_loop", [](Maker& m) {
  inkling2(m, "inkling2_loop", {false, true, false, true}, 1);
  m.sizes({{"loop.start", 1}, {"loop.end", 3}, {"loop.count", 2}, {"loop.gate_rank", kHead}});
  for (m.index = 1; m.index < 3; ++m.index) {
    m.numbers("loop_msg_query.weight", {kWidth, 4}, 0, 1);
    for (const std::string input : {"q", "k", "v", "ffn"}) {
      m.matrix("loop_" + input + "_ctrl_down", 2 * kWidth, kHead);
      for (const char* part : {"_ctrl_gain", "_ctrl_forget"}) m.matrix("loop_" + input + part, kHead, kWidth);
    }
  }
});

}  // namespace quern::test::recipes
