// Orion: a plain decoder with LayerNorm.
#include "models/blocks/decoder.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

void build(const Builder& model) { build_decoder(model, {.norm = NormKind::kLayer}); }

}  // namespace

const Family kOrion = {"orion", build};

}  // namespace quern::models
