// DeepSeek V2 to R1, Kimi K2, GLM-4.7-Flash and Mistral's large expert models: latent attention, and many small
// experts beside shared ones.
#include "models/blocks/decoder.h"
#include "models/blocks/latent_attention.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

bool is_mistral4(const Builder& layer) { return layer.program().family == kMistral4.name; }

Value attention(const Builder& layer, const Branch& branch) {
  // llama.cpp's converter drops the growth of Mistral Small 4's queries.
  const PositionScale defaults = {is_mistral4(layer) ? 0.1F : 0, original_context(layer)};
  const LatentStyle style = {.rope = RopeStyle{.pairing = Rope::Pairing::kAdjacent, .yarn_scales_scores = true},
                             .position_scale = read_position_scale(layer, defaults)};
  return add_output(layer, branch, latent_attention(layer, style, branch.in, branch.norm), "attn_output");
}

// Supplies what converters may leave out.
void adjust_routing(const Builder& layer, MoeConfig& moe) {
  if (is_mistral4(layer)) return;
  const Keys& keys = layer.keys();
  Routing& routing = moe.routing;
  // A bias for the choice came with the sigmoid, in V3.
  if (routing.choice_bias && keys.size("expert_gating_func", {0, 2}, 0) == 0) routing.scores = Routing::kSigmoid;
  // The two large models are known by their sizes.
  const bool is_v2 = layer.layers() == 60 && moe.experts == 160 && routing.chosen == 6;
  const bool is_v3 = layer.layers() == 61 && moe.experts == 256 && routing.chosen == 8;
  if ((is_v2 || is_v3) && !keys.has("expert_group_count")) {
    routing.groups = 8;
    routing.chosen_groups = is_v2 ? 3 : 4;
  }
  // V2, the one with a softmax, judges a group by its best expert alone.
  if (routing.scores == Routing::kSoftmax) routing.group_best = 1;
}

Decoder describe() {
  Decoder decoder = {.attention = attention, .moe = kDeepSeek2Experts};
  decoder.moe->adjust = adjust_routing;
  return decoder;
}

void build(const Builder& model) { build_decoder(model, describe()); }
void add_mtp_layer(const Builder& layer, Value x) { add_decoder_layer(layer, describe(), x); }

}  // namespace

const Family kDeepSeek2 = {"deepseek2", build, 1e-6F, add_mtp_layer};
const Family kMistral4 = {"mistral4", build, 1e-6F};

}  // namespace quern::models
