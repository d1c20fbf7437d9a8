// Llama 2 and 3, SmolLM2 and Mistral.
#include "hub/import/decoder.h"
#include "hub/import/families.h"

namespace quern::hub {

void plan_llama(const Json& config, Plan& plan) {
  const bool attention_bias = config["attention_bias"].flag_or(false);
  const bool windowed = config["model_type"].text() == "mistral";
  plan_decoder(config,
               {.adjacent_rope = true,
                .qkv_bias = attention_bias,
                .output_bias = attention_bias,
                .ffn_bias = config["mlp_bias"].flag_or(false),
                .window = windowed ? config["sliding_window"].count_or(0) : 0},
               plan);
}

}  // namespace quern::hub
