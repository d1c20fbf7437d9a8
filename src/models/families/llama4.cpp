// Llama 4's text. Three layers in four have RoPE and attend within a chunk. The others have no positions, and queries
// that grow along the sequence.
#include "models/blocks/decoder.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

constexpr int kChunk = 8192;

void adjust_heads(const Builder& layer, Heads& heads) {
  heads.mask.chunked = heads.cache.windowed;
  const std::optional<PositionScale> growth =
      read_position_scale(layer, {.growth = 0.1F, .period = kChunk, .offset = 1});
  if (!heads.query_transform.rope) {
    heads.position_scale = growth;
  } else if (layer.keys().size("expert_count", kCount.or_zero(), 0) != 128) {  // no key says that Maverick has no norm
    heads.query_transform.norm = Norm{.epsilon = layer.epsilon()};
    heads.query_transform.rope_first = true;
    heads.key_transform = heads.query_transform;
  }
}

void adjust_routing(const Builder& /*layer*/, MoeConfig& moe) {
  moe.routing.chooses_by_logits = true;
  moe.routing.weights_input = true;
}

void build(const Builder& model) {
  MoeStyle moe = kDeepSeek3Experts;
  moe.adjust = adjust_routing;
  const bool has_chunks = model.keys().size("attention.sliding_window", kPositions.or_zero(), kChunk) > 0;
  const bool varies = has_chunks || model.keys().has("attention.rope_pattern");
  build_decoder(model, {.rope = kAdjacentRope,
                        .rope_layers = varies ? RopeLayers::kThreeInFour : RopeLayers::kAll,
                        .windows = Windows{.period = 4, .default_size = kChunk},
                        .adjust_heads = adjust_heads,
                        .moe = moe});
}

}  // namespace

const Family kLlama4 = {"llama4", build};

}  // namespace quern::models
