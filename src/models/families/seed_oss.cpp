// Seed-OSS: a plain decoder with biases.
#include "models/blocks/decoder.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

void build(const Builder& model) { build_decoder(model, {.ffn_norm = "post_attention_norm"}); }

}  // namespace

const Family kSeedOss = {"seed_oss", build};

}  // namespace quern::models
