// Maincoder: Llama, with each head's queries and keys normalised after RoPE.
#include "models/blocks/decoder.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

void build(const Builder& model) { build_decoder(model, {.rope = kAdjacentRope, .qk_norm = QkNorm::kAfterRope}); }

}  // namespace

const Family kMaincoder = {"maincoder", build};

}  // namespace quern::models
