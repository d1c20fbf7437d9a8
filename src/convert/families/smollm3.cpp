// SmolLM3: Llama, without positions in some layers.
#include "convert/decoder.h"
#include "convert/families.h"

namespace quern::convert {

void plan_smollm3(const Json& given, Plan& plan) {
  const Json config = given.with_defaults(R"({"rope_theta": 2e6, "tie_word_embeddings": true})");
  config["use_sliding_window"].require_flag(false);
  for (const Json& type : config["layer_types"].items()) type.require_text("full_attention");
  const bool bias = config["attention_bias"].flag_or(false);
  const std::vector<Layer> layers = plan_decoder(
      config,
      {.adjacent_rope = true, .qkv_bias = bias, .output_bias = bias, .ffn_bias = config["mlp_bias"].flag_or(false)},
      plan);

  // Despite its name, this list marks the layers that have RoPE.
  const std::vector<Json> listed = config["no_rope_layers"].items();
  if (!listed.empty() && listed.size() < layers.size())
    config["no_rope_layers"].reject("must have an entry for each layer");
  const int64_t period = config["no_rope_layer_interval"].count_or(4);
  std::vector<bool> has_rope(layers.size());
  for (const Layer& layer : layers)
    has_rope[layer.index] = listed.empty() ? (layer.index + 1) % period != 0 : !listed[layer.index].is_off();
  plan.set("attention.rope_pattern", std::move(has_rope));
}

}  // namespace quern::convert
