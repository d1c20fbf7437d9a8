// Gemma, and Gemma 2, which adds windows, a norm after each sublayer, and soft caps on scores and logits.
#include "models/blocks/gemma.h"
#include "models/blocks/ends.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

void build(const Builder& model) { build_decoder(model, gemma_decoder(model)); }

void adjust_heads(const Builder& layer, Heads& heads) {
  constexpr std::string_view kCap = "attn_logit_softcapping";
  heads.score_cap = layer.keys().has(kCap) ? layer.keys().factor(kCap, 0) : 50;
  // No key says so, and its depth is what tells the 27B model from the others.
  if (layer.layers() == 46) scale_as_gemma_27b(layer, heads);
}

void build_second(const Builder& model) {
  Decoder decoder = gemma_decoder(model);
  decoder.norm_place = NormPlace::kBoth;
  decoder.windows = {.period = 2, .default_size = 4096};
  decoder.adjust_heads = adjust_heads;
  decoder.logit_cap = read_logit_cap(model, 30);
  build_decoder(model, decoder);
}

}  // namespace

const Family kGemma = {"gemma", build, 1e-6F};
const Family kGemma2 = {"gemma2", build_second, 1e-6F};

}  // namespace quern::models
