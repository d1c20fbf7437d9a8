// Laguna: windowed layers with their own heads and RoPE, a softplus gate on attention, and DeepSeek's experts.
#include "models/blocks/decoder.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

void build(const Builder& model) {
  build_decoder(model, {.windows = Windows{.period = 4, .first_is_global = true, .plain_rope = true},
                        .qk_norm = QkNorm::kEachHead,
                        .attention_gate = Activation{Activation::kSoftplus},
                        .moe = kDeepSeek3Experts});
}

}  // namespace

const Family kLaguna = {"laguna", build};

}  // namespace quern::models
