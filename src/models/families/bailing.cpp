// Ling, and Ling 2, which adds QK-norm. Both have DeepSeek's experts.
#include "models/blocks/decoder.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

void build(const Builder& model) { build_decoder(model, {.rope = kAdjacentRope, .moe = kDeepSeek2Experts}); }

void build_second(const Builder& model) {
  build_decoder(model, {.qk_norm = QkNorm::kEachHead, .moe = kDeepSeek3Experts});
}

}  // namespace

const Family kBailingMoe = {"bailingmoe", build};
const Family kBailingMoe2 = {"bailingmoe2", build_second};

}  // namespace quern::models
