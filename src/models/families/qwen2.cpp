// Qwen2, Qwen2.5 and the text of their vision models; and the expert models of Qwen1.5 and 2. Their queries, keys and
// values have biases, which come along with the matrices.
#include "models/blocks/decoder.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

void build(const Builder& model) { build_decoder(model, {}); }

void build_moe(const Builder& model) {
  build_decoder(
      model,
      {.moe = MoeStyle{.always_renormalizes = false, .shared = MoeStyle::kGatedShared, .splits_dense_width = true}});
}

}  // namespace

const Family kQwen2 = {"qwen2", build};
const Family kQwen2Vl = {"qwen2vl", build};
const Family kQwen2Moe = {"qwen2moe", build_moe};

}  // namespace quern::models
