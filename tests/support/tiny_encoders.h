// Seeded random encoders. They have no logits, and so stand apart from the recipes.
#pragma once

#include "support/maker.h"

namespace quern::test {

inline const std::vector<std::string> kEncoderFamilies = {"bert", "gemma-embedding", "modern-bert", "nomic-bert"};

inline TinyModel make_tiny_encoder(const std::string& family) {
  using namespace recipes;
  Maker m(WeightType::kF16);
  if (family == "gemma-embedding") {
    m.start(family, {.tied = true});
    m.window();
    while (m.next_layer_of_four_norms()) {
      m.attention();
      m.qk_norms();
      m.feed_forward();
    }
  } else if (family == "modern-bert") {
    m.start(family, {.tied = true, .norms = Outline::kLayerWithoutBias});
    m.window();
    m.norm("token_embd_norm");
    while (m.next_layer()) {
      if (m.index == 0) m.erase("attn_norm");
      m.fused_attention();
      m.fused_feed_forward();
    }
  } else {
    m.start(family, {.tied = true, .norms = Outline::kLayer, .last_norm = "token_embd_norm"});
    m.matrix("token_types", kWidth, 2);
    if (family == "bert") m.matrix("position_embd", kWidth, kTinyContext);
    while (m.next_layer({"attn_output_norm", "layer_output_norm"})) {
      m.attention();
      if (family == "bert") m.ungated_feed_forward();
      if (family != "bert") m.feed_forward();
    }
  }
  return m.model;
}

}  // namespace quern::test
