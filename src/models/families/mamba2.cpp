// Mamba-2 and Codestral Mamba: each layer is one mixer, and there is no attention.
#include "models/blocks/ends.h"
#include "models/blocks/mamba.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

void build(const Builder& model) {
  const Value x = embed(model);
  for (int index = 0; index < model.layers(); ++index) {
    const Builder layer = model.layer(index);
    mamba2(layer, residual(x, layer.rms_norm("attn_norm")));
  }
  add_head(model, x, model.rms_norm("output_norm"));
}

}  // namespace

const Family kMamba2 = {"mamba2", build, 1e-5F};

}  // namespace quern::models
