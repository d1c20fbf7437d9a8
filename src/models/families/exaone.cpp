// EXAONE 3, which is a plain decoder. EXAONE 4 has its norms after the sublayers, and K-EXAONE has DeepSeek's experts.
// Where those two have windows, only the windowed layers have positions.
#include "models/blocks/decoder.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

void build(const Builder& model) { build_decoder(model, {}); }

void build_fourth(const Builder& model) {
  const bool is_32b = model.layers() == 64;
  build_decoder(model, {.norm_place = NormPlace::kAfter,
                        .rope_layers = RopeLayers::kWindowed,
                        .windows = Windows{.period = 4, .default_size = is_32b ? 4096 : 0},
                        .qk_norm = QkNorm::kEachHead});
}

void build_moe(const Builder& model) {
  build_decoder(model, {.rope_layers = RopeLayers::kWindowed,
                        .windows = Windows{.period = 4, .default_size = 128},
                        .qk_norm = QkNorm::kEachHead,
                        .moe = kDeepSeek3Experts});
}

}  // namespace

const Family kExaone = {"exaone", build};
const Family kExaone4 = {"exaone4", build_fourth};
const Family kExaoneMoe = {"exaone-moe", build_moe};

}  // namespace quern::models
