// Hunyuan, dense or with experts beside a shared one. Each head's queries and keys are normalised after RoPE.
#include "models/blocks/decoder.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

void build(const Builder& model) { build_decoder(model, {.qk_norm = QkNorm::kAfterRope}); }

void build_moe(const Builder& model) {
  build_decoder(model, {.qk_norm = QkNorm::kAfterRope, .moe = MoeStyle{.shared = MoeStyle::kShared}});
}

}  // namespace

const Family kHunyuanDense = {"hunyuan-dense", build};
const Family kHunyuanMoe = {"hunyuan-moe", build_moe};

}  // namespace quern::models
