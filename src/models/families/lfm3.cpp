// LFM3: gated short convolutions, among windowed and global attention with a gate for each head.
#include "models/blocks/convolution.h"
#include "models/blocks/decoder.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

void build(const Builder& model) {
  const bool has_four_norms =
      model.layer(0).has("post_attention_norm.weight") || model.layer(0).has("post_ffw_norm.weight");
  if (!model.keys().is_list("attention.sliding_window_pattern"))
    model.keys().reject("attention.sliding_window_pattern", "it must have a flag for each layer");
  build_decoder(model, {.norm_place = has_four_norms ? NormPlace::kBoth : NormPlace::kBefore,
                        .windows = Windows{.period = 1, .plain_rope = true, .default_base = 1e4F},
                        .qk_norm = QkNorm::kEachHead,
                        .attention_gate = Activation{Activation::kSigmoid},
                        .recurrence = short_convolution});
}

}  // namespace

const Family kLfm3 = {"lfm3", build};

}  // namespace quern::models
