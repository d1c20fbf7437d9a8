// Llama 2 and 3, SmolLM2, Mistral and Mixtral.
#include "convert/decoder.h"
#include "convert/families.h"

namespace quern::convert {

void plan_llama(const Json& config, Plan& plan) {
  const bool attention_bias = config["attention_bias"].flag_or(false);
  const bool windowed = config["model_type"].text() == "mistral";
  // Without this key, a model that looks like the first Mistral is taken to have its window.
  if (windowed) plan.set_count("attention.sliding_window", config["sliding_window"].count_or(0));
  plan_decoder(config,
               {.adjacent_rope = true,
                .qkv_bias = attention_bias,
                .output_bias = attention_bias,
                .ffn_bias = config["mlp_bias"].flag_or(false),
                .window = windowed ? config["sliding_window"].count_or(0) : 0},
               plan);
}

void plan_mixtral(const Json& config, Plan& plan) {
  // Transformers 5 renames the block in memory, and can be told to save it so.
  const bool renamed = plan.has(plan.model() + "layers.0.mlp.gate.weight");
  const Experts experts = {.source = renamed ? "mlp." : "block_sparse_moe.",
                           .count = config["num_local_experts"].count(),
                           .size = config["intermediate_size"].count(),
                           .names = kNumberedFfn};
  plan_decoder(config.with_defaults(R"({"rope_theta": 1e6, "rms_norm_eps": 1e-5})"),
               {.adjacent_rope = true, .window = config["sliding_window"].count_or(0), .experts = experts}, plan);
}

}  // namespace quern::convert
