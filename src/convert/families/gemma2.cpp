// Gemma 2: a window in every other layer, four norms, and soft caps.
#include <cmath>

#include "convert/decoder.h"
#include "convert/families.h"

namespace quern::convert {

void plan_gemma2(const Json& given, Plan& plan) {
  const Json config = given.with_defaults(
      R"({"head_dim": 256, "query_pre_attn_scalar": 256, "sliding_window": 4096, "tie_word_embeddings": true})");
  config["attention_bias"].require_flag(false);
  config["use_bidirectional_attention"].require_flag(false);
  pass_over(config, {"sliding_window_size"});
  for (const std::string_view cap : {"attn_logit_softcapping", "final_logit_softcapping"})
    plan.set(cap, config[cap].positive());
  plan.set("attention.scale", 1 / std::sqrt(config["query_pre_attn_scalar"].positive()));
  set_windows(config, 2, plan);
  plan_decoder(config,
               {.activation = "gelu_pytorch_tanh", .norms = kFourNorms, .norm_offset = 1, .last_norm_offset = 1}, plan);
}

}  // namespace quern::convert
