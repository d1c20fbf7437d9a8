// dots.llm1: Qwen3's attention with DeepSeek's experts.
#include "models/blocks/decoder.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

void build(const Builder& model) { build_decoder(model, {.qk_norm = QkNorm::kEachHead, .moe = kDeepSeek3Experts}); }

}  // namespace

const Family kDots1 = {"dots1", build};

}  // namespace quern::models
