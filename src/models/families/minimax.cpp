// MiniMax M2: one norm across all query heads and one across all key heads, and experts in every layer.
#include "models/blocks/decoder.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

void build(const Builder& model) {
  build_decoder(model, {.qk_norm = QkNorm::kAllHeads, .moe = MoeStyle{.default_scores = Routing::kSigmoid}});
}

}  // namespace

const Family kMiniMaxM2 = {"minimax-m2", build};

}  // namespace quern::models
