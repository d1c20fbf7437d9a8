#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

inline void gpt2(Maker& m, const char* family, int kv_heads) {
  m.start(family, {.tied = true, .head = kNarrowHead, .norms = Outline::kLayerWithoutBias});
  for (const char* key : {"head_count_kv", "key_length", "value_length"})
    m.model.erase(fmt::format("attention.{}", key));
  if (kv_heads != kHeads) m.sizes({{"attention.head_count_kv", kv_heads}});
  m.matrix("position_embd", kWidth, kTinyContext);
  m.bias("output_norm", kWidth);
  while (m.next_layer()) {
    m.matrix("attn_qkv", kWidth, kWidth + 2 * kv_heads * kNarrowHead);
    m.biases({"attn_qkv"});
    m.matrix("attn_output", kWidth, kWidth);
    m.matrix("ffn_up", kWidth, kHidden);
    m.biases({"ffn_up"});
    m.matrix("ffn_down", kHidden, kWidth);
    for (const char* name : {"attn_norm", "ffn_norm", "attn_output", "ffn_down"}) m.bias(name, kWidth);
  }
}

inline const Recipe kGpt2("gpt2", [](Maker& m) { gpt2(m, "gpt2", kHeads); }, Recipe::kThorough);

inline const Recipe kStarcoder("starcoder", [](Maker& m) { gpt2(m, "starcoder", 1); });

}  // namespace quern::test::recipes
