// Ministral 3 and Devstral 2: Llama, with queries that grow beyond the original context.
#include "models/blocks/decoder.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

void grow_queries(const Builder& layer, Heads& heads) {
  heads.position_scale = read_position_scale(layer, {.period = original_context(layer)});
}

void build(const Builder& model) {
  build_decoder(model, {.rope = kAdjacentRope, .windows = Windows{}, .adjust_heads = grow_queries, .moe = MoeStyle{}});
}

}  // namespace

const Family kMistral3 = {"mistral3", build};

}  // namespace quern::models
