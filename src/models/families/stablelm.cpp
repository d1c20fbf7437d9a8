// StableLM: LayerNorm. In the 12B model both sublayers read one norm, and each head has a norm of its own.
#include "models/blocks/decoder.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

void build(const Builder& model) {
  // Files state `use_parallel_residual` for models that do not have it.
  const bool parallel = !model.layer(0).has("ffn_norm.weight");
  build_decoder(model, {.norm = NormKind::kLayer,
                        .ffn_norm = parallel ? "attn_norm" : "ffn_norm",
                        .parallel = parallel,
                        .qk_norm = model.layer(0).has("attn_q_norm.weight") ? QkNorm::kLayerNormEach : QkNorm::kNone});
}

}  // namespace

const Family kStableLm = {"stablelm", build};

}  // namespace quern::models
