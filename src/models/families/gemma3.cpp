// Gemma 3: most layers attend to a window, and each branch is normalised both on the way in and on the way out.
#include <cmath>

#include "models/blocks/attention.h"
#include "models/blocks/gemma.h"
#include "models/blocks/rope.h"
#include "models/families/list.h"

namespace quern::models {

void build_gemma3(const Builder& model) {
  // The 27B model scales its scores in its own way. No key says so, and its depth is what tells it from the others.
  const bool is_27b = model.layers() == 62;
  // Ollama's files, known by their missing epsilon, also leave out the scaling that every long-context model has.
  const bool lacks_scaling =
      !model.keys().has("attention.layer_norm_rms_epsilon") && model.program().trained_context >= 131072;
  const float default_factor = lacks_scaling ? 8 : 1;
  const float window_base = read_rope_base(model.keys(), "rope.freq_base_swa", 1e4);

  const Value x = embed_scaled(model);
  for (int index = 0; index < model.layers(); ++index) {
    const Builder layer = model.layer(index);

    Heads heads = read_heads(layer);
    heads.cache.windowed = is_windowed(layer, kGemmaGlobalDistance);
    if (is_27b) {
      heads.scale =
          read_score_scale(layer, static_cast<float>(std::sqrt(static_cast<double>(heads.count) / model.width())));
    }
    read_qk_norms(layer, heads);
    const int width = read_rope_width(model.keys(), "rope.dimension_count", heads.cache.key_width);
    heads.set_rope(heads.cache.windowed
                       ? add_plain_rope(model, Rope::Pairing::kNeox, width, window_base)
                       : add_rope(model, Rope::Pairing::kNeox, heads.cache.key_width, 1e6, default_factor));
    const Value attended = self_attention(layer, heads, x, layer.rms_norm("attn_norm"));
    add_normed(layer, layer.linear(attended, {}, "attn_output", x.width), "post_attention_norm", x);

    add_normed(layer, gated_gelu(layer, x), "post_ffw_norm", x);
  }
  add_capped_head(model, x);
}

}  // namespace quern::models
