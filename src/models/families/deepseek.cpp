// DeepSeekMoE: Llama with many small experts beside shared ones.
#include "models/blocks/decoder.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

void build(const Builder& model) { build_decoder(model, {.rope = kAdjacentRope, .moe = kDeepSeek2Experts}); }

}  // namespace

const Family kDeepSeek = {"deepseek", build};

}  // namespace quern::models
