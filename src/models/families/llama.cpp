// Llama 2 and 3, and the models that share their design: SmolLM2, Mistral and, with experts, Mixtral. InternLM2 and
// XVERSE differ only in name.
#include "models/blocks/decoder.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

// llama.cpp's converter drops the window of Mistral 7B v0.1, which its width and its RoPE tell from all other models.
int default_window(const Builder& model) {
  const Keys& keys = model.keys();
  const bool is_first_mistral = keys.size("expert_count", kCount.or_zero(), 0) == 0 &&
                                model.size("feed_forward_length", kWidth) == 14336 &&
                                keys.real("rope.freq_base", 10000) == 10000 && !keys.has("rope.scaling.factor");
  return is_first_mistral ? 4096 : 0;
}

void build(const Builder& model) {
  build_decoder(model,
                {.rope = kAdjacentRope, .windows = Windows{.default_size = default_window(model)}, .moe = MoeStyle{}});
}

void build_plain(const Builder& model) { build_decoder(model, {.rope = kAdjacentRope}); }

}  // namespace

const Family kLlama = {"llama", build};
const Family kInternLm2 = {"internlm2", build_plain};
const Family kXverse = {"xverse", build_plain};

}  // namespace quern::models
