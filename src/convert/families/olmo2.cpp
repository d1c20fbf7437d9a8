// OLMo 2, whose norms follow the sublayers, and OLMo 3, which adds windows.
#include "convert/decoder.h"
#include "convert/families.h"

namespace quern::convert {

void plan_olmo2(const Json& config, Plan& plan) {
  static constexpr NormName kNorms[] = {{"post_attention_norm", "post_attention_layernorm"},
                                        {"post_ffw_norm", "post_feedforward_layernorm"}};
  config["attention_bias"].require_flag(false);
  plan_decoder(config.with_defaults(R"({"rms_norm_eps": 1e-5})"), {.qk_norm_across_heads = true, .norms = kNorms},
               plan);
}

void plan_olmo3(const Json& given, Plan& plan) {
  const Json config = given.with_defaults(R"({"rope_theta": 5e5, "sliding_window": 4096})");
  set_windows(config, 4, plan);
  plan_window_rope(config, read_heads(config).size, plan);
  plan_olmo2(config, plan);
}

}  // namespace quern::convert
