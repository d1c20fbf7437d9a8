// ERNIE 4.5: Llama, dense or with experts beside shared ones.
#include "models/blocks/decoder.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

void build(const Builder& model) {
  build_decoder(model, {.rope = kAdjacentRope, .moe = MoeStyle{.shared = MoeStyle::kShared}});
}

}  // namespace

const Family kErnie45 = {"ernie4_5", build};
const Family kErnie45Moe = {"ernie4_5-moe", build};

}  // namespace quern::models
