// Qwen3 and the text of Qwen3-VL, dense or with experts. Each head's queries and keys are normalised before RoPE.
#include "models/blocks/decoder.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

void build(const Builder& model) {
  build_decoder(model, {.qk_norm = QkNorm::kEachHead, .moe = MoeStyle{.splits_dense_width = true}});
}

}  // namespace

const Family kQwen3 = {"qwen3", build, 1e-6F};
const Family kQwen3Moe = {"qwen3moe", build, 1e-6F};
const Family kQwen3Vl = {"qwen3vl", build, 1e-6F};
const Family kQwen3VlMoe = {"qwen3vlmoe", build, 1e-6F};

}  // namespace quern::models
